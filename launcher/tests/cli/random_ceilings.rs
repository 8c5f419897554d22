//! No random policy gets a plan beyond a random ceiling. The model knows only lists of examples.

use std::collections::BTreeMap;
use std::os::unix::fs::{lchown, symlink};

use blackwall_paths::Host;
use blackwall_plan::{Access, Decision, Plan, Task, parse_ceiling};
use blackwall_policy::{Destination, Origin, Policy, Rule, Setting};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::support::Scratch;

const FOLDERS: [&str; 8] =
    ["project", "project/.vscode", "a", "a/b", "ab", "tools", ".cargo/registry", ".ssh"];
/// Each pattern, and which of the destinations below it allows.
const HOSTS: [(&str, &[usize]); 7] = [
    ("x.org", &[0]),
    ("x.org:22", &[1]),
    ("*.x.org", &[2, 3]),
    ("*.b.x.org", &[3]),
    ("10.0.0.0/8", &[4, 5]),
    ("10.1.0.0/16", &[5]),
    ("*.org", &[0, 2, 3, 6]),
];
const DESTINATIONS: [(&str, u16); 8] = [
    ("x.org", 443),
    ("x.org", 22),
    ("a.x.org", 443),
    ("a.b.x.org", 80),
    ("10.0.0.1", 443),
    ("10.1.0.1", 443),
    ("registry.npmjs.org", 443),
    ("index.crates.io", 443),
];
const VARIABLES: [&str; 3] = ["ONE", "TWO", "RUSTFLAGS"];

#[derive(Debug)]
struct Bounds {
    read: Option<Vec<&'static str>>,
    write: Option<Vec<&'static str>>,
    hosts: Option<Vec<&'static str>>,
    env: Option<Vec<&'static str>>,
    ports: Option<Vec<u16>>,
    is_read_only: bool,
    denied: Vec<&'static str>,
}

fn bounds() -> impl Strategy<Value = Bounds> {
    let some = |all: &[&'static str]| option::weighted(0.8, subsequence(all.to_vec(), 0..=3));
    let write = some(&FOLDERS).prop_flat_map(|list| {
        let with_project = list.clone().map(|it| [it, vec!["project"]].concat());
        prop_oneof![1 => Just(list), 9 => Just(with_project)]
    });
    let (ports, denied) =
        (option::of(subsequence(vec![1, 2], 0..=2)), subsequence(FOLDERS[2..].to_vec(), 0..=1));
    (
        some(&FOLDERS),
        write,
        some(&HOSTS.map(|it| it.0)),
        some(&VARIABLES),
        ports,
        any::<bool>(),
        denied,
    )
        .prop_map(|(read, write, hosts, env, ports, is_read_only, denied)| Bounds {
            read,
            write,
            hosts,
            env,
            ports,
            is_read_only,
            denied,
        })
}

/// Each as a flag, and whether it is given as one.
fn rules() -> impl Strategy<Value = Vec<(String, bool)>> {
    let paths = FOLDERS.iter().chain(&["", "a/link", "a/../.ssh"]);
    let mut all: Vec<_> =
        paths.flat_map(|it| [format!("-r ~/{it}"), format!("-w ~/{it}")]).collect();
    all.extend(HOSTS.map(|it| format!("--allow-host {}", it.0)));
    all.extend(VARIABLES.map(|it| format!("--env {it}")));
    let others = "--rust,--node,--as claude,--net public,--git commit,--host-port 1,--allow-host localhost:2,--secret ONE=x.org";
    all.extend(others.split(',').map(String::from));
    prop::collection::vec((select(all), prop::bool::weighted(0.1)), 0..12)
}

impl Bounds {
    fn text(&self) -> String {
        let homely = |list: &Vec<&str>| Vec::from_iter(list.iter().map(|it| format!("~/{it}")));
        let lines = [
            Some(format!("always.deny = {:?}", homely(&self.denied))),
            self.read.as_ref().map(|it| format!("at-most.read = {:?}", homely(it))),
            self.write.as_ref().map(|it| format!("at-most.write = {:?}", homely(it))),
            self.hosts.as_ref().map(|it| format!("at-most.allow-host = {it:?}")),
            self.env.as_ref().map(|it| format!("at-most.env = {it:?}")),
            self.ports.as_ref().map(|it| format!("at-most.host-port = {it:?}")),
            self.is_read_only.then(|| "at-most.git = 'read-only'".to_owned()),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    fn permits_reading(&self, folder: &str) -> bool {
        let mut listed = self.read.iter().chain(&self.write).flatten();
        (self.read.is_none() || listed.any(|it| holds(it, folder)))
            && !self.denied.iter().any(|it| holds(it, folder))
    }

    fn permits_writing(&self, folder: &str) -> bool {
        let is_sealed = folder.ends_with(".vscode");
        let is_listed = |list: &Vec<&str>| {
            list.iter().any(|it| *it == folder || holds(it, folder) && !is_sealed)
        };
        self.permits_reading(folder) && self.write.as_ref().is_none_or(is_listed)
    }
}

fn holds(top: &str, folder: &str) -> bool {
    format!("{folder}/").starts_with(&format!("{top}/"))
}

fn lived_in() -> (Scratch, Host) {
    let scratch = Scratch::with_repository();
    FOLDERS.iter().for_each(|it| drop(scratch.write(&format!("{it}/file"), "")));
    scratch.write(".npmrc", "registry=https://a.b.x.org:80/");
    symlink("../.ssh", scratch.home.join("a/link")).unwrap();
    // A link of root's would count as the administrator's own. Anyone else has no need of this, nor the right.
    let _ = lchown(scratch.home.join("a/link"), Some(1), None);
    let mut variables =
        BTreeMap::from(VARIABLES.map(|it| (it.into(), "a-value-of-the-users".into())));
    variables.insert("PATH".into(), scratch.home.join("tools").into());
    variables.insert("ANTHROPIC_BASE_URL".into(), "https://a.x.org".into());
    let host = Host::new(variables, scratch.project.clone(), &scratch.home);
    (scratch, host)
}

fn plan(ceiling: &str, rules: &[(String, bool)], host: &Host) -> anyhow::Result<Plan> {
    let mut policy = Policy::under(Some(parse_ceiling("/ceiling".as_ref(), ceiling, host)?));
    for (words, is_flag) in rules {
        let value = Setting::from_flag(words).unwrap();
        let origin =
            if *is_flag { Origin::Flag(value.flag()) } else { Origin::File("/config".into(), 1) };
        policy.admit(Rule { value, origin }, host)?;
    }
    Plan::make(&policy, host, &Task::Shell)
}

#[test]
fn no_policy_yields_a_plan_beyond_the_ceiling() {
    let ((scratch, host), planned) = (lived_in(), std::cell::Cell::new(0));
    let config = ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = proptest::test_runner::TestRunner::new(config).run(
        &(bounds(), rules()),
        |(bounds, rules)| {
            let plan = match plan(&bounds.text(), &rules, &host) {
                Ok(plan) => plan,
                Err(error) => {
                    let (error, has_flags) = (format!("{error:#}"), rules.iter().any(|it| it.1));
                    let is_owed = has_flags || !bounds.permits_writing("project");
                    let is_link = error.contains("is a link that a sandbox could have made");
                    prop_assert!(
                        is_link || is_owed && error.contains("beyond the ceiling (`"),
                        "{}",
                        error
                    );
                    return Ok(());
                }
            };
            planned.set(planned.get() + 1);
            for folder in FOLDERS {
                let file = scratch.home.join(folder).join("file");
                let is_warm = matches!(
                    plan.view.governing(&file).map(|it| &it.value),
                    Some(Access::Cache { warm: Some(_), .. })
                );
                prop_assert!(
                    !plan.view.shows(&file) && !is_warm || bounds.permits_reading(folder),
                    "{} is read",
                    folder
                );
                prop_assert!(
                    !plan.view.is_writable(&file) || bounds.permits_writing(folder),
                    "{} is written",
                    folder
                );
            }
            let network = plan.network.as_ref().unwrap();
            for (number, (name, port)) in DESTINATIONS.into_iter().enumerate() {
                let allows = |list: &Vec<&str>| {
                    HOSTS.iter().any(|it| list.contains(&it.0) && it.1.contains(&number))
                };
                let is_refused = matches!(
                    network.decide(&Destination::parse(name).unwrap(), port),
                    Decision::Unlisted
                );
                prop_assert!(
                    is_refused || bounds.hosts.as_ref().is_none_or(allows),
                    "{} is reached",
                    name
                );
            }
            prop_assert!(
                network
                    .host_ports
                    .keys()
                    .all(|port| bounds.ports.as_ref().is_none_or(|it| it.contains(port)))
            );
            for name in VARIABLES {
                let is_passed = plan
                    .environment
                    .get(std::ffi::OsStr::new(name))
                    .is_some_and(|it| it.value == "a-value-of-the-users");
                prop_assert!(
                    !is_passed || bounds.env.as_ref().is_none_or(|it| it.contains(&name)),
                    "${} gets in",
                    name
                );
            }
            prop_assert!(
                !bounds.is_read_only || !plan.view.is_writable(&scratch.project.join(".git/refs"))
            );
            Ok(())
        },
    );
    outcome.unwrap();
    assert!(planned.get() > 400, "only {} cases came to a plan", planned.get());
}

#[test]
fn a_users_link_does_not_move_a_path_of_the_ceilings() {
    let (_scratch, host) = lived_in();
    let rules = [("-r ~/.ssh".to_owned(), true)];
    let error = plan("at-most.read = ['.', '~/a/link']", &rules, &host).err().unwrap();
    assert!(error.to_string().contains("its ~/a/link does not count"), "{error}");
}
