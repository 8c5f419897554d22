//! Random policies on random hosts, held to a naive model: as plans, and in real launches.

use blackwall_paths::Host;
use blackwall_plan::{Plan, Task};
use blackwall_policy::{Origin, Policy, Rule, Setting};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::Scratch;
use crate::support::policy_model::{Case, FILES, Flag, Reach, cases};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Default::default()
    }
}

fn plan<'a>(scratch: &Scratch, rules: impl Iterator<Item = &'a (Flag, String)>) -> Plan {
    let mut policy = Policy::default();
    for (flag, path) in rules {
        let setting = match flag {
            Flag::Read => Setting::Read,
            Flag::Write => Setting::Write,
            Flag::Deny => Setting::Deny,
            Flag::DenyWrite => Setting::DenyWrite,
        };
        policy.add(Rule {
            value: setting(scratch.home.join(path)),
            origin: Origin::Flag(flag.word().into()),
        });
    }
    let host = Host::new(Default::default(), scratch.project.clone(), &scratch.home);
    Plan::make(&policy, &host, &Task::Shell).unwrap()
}

/// A new name in each folder that the host has.
fn new_names(case: &Case) -> Vec<String> {
    let folders = FILES.iter().filter_map(|file| Some(file.rsplit_once('/')?.0));
    let folders: std::collections::BTreeSet<_> = folders.filter(|it| case.exists(it)).collect();
    folders.iter().map(|folder| format!("{folder}/new")).collect()
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn a_plan_is_what_the_model_says_whatever_the_order_of_its_rules(case in cases(5)) {
        let scratch = case.make();
        let view = plan(&scratch, case.rules.iter()).view;
        prop_assert_eq!(&view, &plan(&scratch, case.rules.iter().rev()).view);
        for name in FILES.map(String::from).into_iter().chain(new_names(&case)) {
            let (path, expected) = (scratch.home.join(&name), case.reach(&name));
            prop_assert_eq!(view.is_writable(&path), expected == Reach::Write, "{} is to be {:?}", &name, expected);
            // What is absent and cannot be made need not show.
            if case.exists(&name) || expected == Reach::Closed {
                prop_assert_eq!(view.shows(&path), expected != Reach::Closed, "{} is to be {:?}", &name, expected);
            }
        }
    }
}

#[cfg(target_os = "linux")]
proptest! {
    #![proptest_config(config(std::env::var("BLACKWALL_TEST_CASES").map_or(100, |it| it.parse().unwrap())))]

    #[test]
    fn random_denials_close_what_they_name_and_nothing_else(case in cases(2), bwrap: bool) {
        let scratch = case.make();
        let rules = case.rules.iter().flat_map(|(flag, path)| [flag.word().to_owned(), format!("~/{path}")]);
        let flags: Vec<_> = rules.chain(["--backend", if bwrap { "bwrap" } else { "native" }].map(String::from)).collect();
        let listing = || scratch.on_host("cd; find a* project* ! -name new 2>&- | sort").get_output().stdout.clone();
        let before = listing();
        let mut session = crate::support::Session::start(&scratch, &flags.iter().map(String::as_str).collect::<Vec<_>>());

        // A denial holds too for a file that the host makes meanwhile, where no placeholder stands.
        let is_free = |file: &&str| !scratch.home.join(file).exists() && scratch.home.join(file).with_file_name("").is_dir();
        let late: Vec<_> = FILES.into_iter().filter(|file| case.reach(file) == Reach::Closed).filter(is_free).collect();
        late.iter().for_each(|file| drop(scratch.write(file, "host\n")));
        for file in case.files.iter().chain(&late) {
            let reads = session.succeeds(&format!("grep -qs host ~/'{file}'"));
            prop_assert_eq!(reads, case.reach(file) != Reach::Closed, "reading {}", file);
        }
        for name in case.files.iter().map(|it| it.to_string()).chain(new_names(&case)) {
            session.succeeds(&format!("exec 2>&-; echo inside >>~/'{name}'"));
            let wrote = std::fs::read_to_string(scratch.home.join(&name)).is_ok_and(|it| it.contains("inside"));
            prop_assert_eq!(wrote, case.reach(&name) == Reach::Write, "writing {}", &name);
        }
        late.iter().for_each(|file| std::fs::remove_file(scratch.home.join(file)).unwrap());
        session.end().success();
        prop_assert_eq!(String::from_utf8(listing()), String::from_utf8(before));
    }
}
