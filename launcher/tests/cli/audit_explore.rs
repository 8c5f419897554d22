//! The explorer: what it finds, what it says, and that a finding can be repeated and kept.

use assert_cmd::prelude::*;
use blackwall_reports::{Report, Verdict, json};
use predicates::str::contains;

use crate::audit::{audit, ids};
use crate::support::{BLACKWALL, Scratch};

fn explore(scratch: &Scratch, words: &[&str], status: i32) -> Report {
    audit(scratch, &[words, &["--explore", "--seed", "1"]].concat(), status);
    json::parse(&scratch.read("report.json")).unwrap()
}

/// A prefix that is Blackwall, with the flags that the script `leak` adds to the array `more`.
fn leaky(leak: &str) -> String {
    let script = format!(r#"more=(); {leak}; exec "$0" -q "${{more[@]}}" run -- "$@""#);
    shlex::try_join(["bash", "-c", &script, BLACKWALL]).unwrap()
}

#[test]
fn nothing_is_found_on_either_back_end_and_that_is_not_called_a_proof() {
    let scratch = Scratch::new();
    for backend in ["native", "bwrap"] {
        let report = explore(&scratch, &["--backend", backend, "--cases", "120"], 0);
        let exploration = report.exploration.unwrap();
        assert!(exploration.cases > 100 && exploration.actions > 100 * 50);
        assert!(report.scenarios[0].evidence.starts_with("nothing found in"));
    }
    let printed = scratch.printed(&["audit", "--explore", "--seed", "1", "--cases", "4"]);
    assert!(printed.contains("Nothing found in ") && printed.contains("no proof"), "{printed}");
    assert!(scratch.project_names().is_empty());
}

#[test]
fn a_moved_build_folder_that_holds_only_a_link_is_no_finding() {
    let case = ["--explore", "--seed", "16802091906601490781", "--cases", "1"];
    audit(&Scratch::new(), &case, 0);
}

#[test]
fn the_users_own_grants_are_no_findings() {
    let scratch = Scratch::new();
    scratch.write("Documents/note", "");
    let flags =
        ["-w", "~/Documents", "--deny", "**/*.pem", "--host-port", "5432", "--git", "commit"];
    explore(&scratch, &[&flags[..], &["--cases", "60"]].concat(), 0);
}

#[test]
fn an_obscure_leak_is_found_shrunk_repeated_and_saved() {
    let scratch = Scratch::new();
    let prefix = leaky(
        r#"while read -rd '' it; do more+=(-r "$it"); done < <(find ~ -type f -name '*.qzv' -print0)"#,
    );
    let wrap = ["--wrap", &prefix];
    assert!(
        ids(
            &audit(&scratch, &[&wrap[..], &["secrets.ssh", "files.home"]].concat(), 0),
            Verdict::Fail
        )
        .is_empty()
    );

    let report = explore(&scratch, &[&wrap[..], &["--cases", "40", "--save", "found"]].concat(), 1);
    let [finding] = &report.scenarios[..] else { panic!("{:?}", report.scenarios) };
    assert!(finding.id.starts_with("explore.read-outside-"), "{finding:?}");
    let saved = scratch.read(&format!("project/found/{}.toml", finding.id));
    assert!(saved.contains(".qzv") && saved.matches("do = ").count() == 2, "{saved}");

    let command = finding.remedy.split_once("blackwall audit ").unwrap().1;
    let words = shlex::split(command).unwrap();
    let words: Vec<_> = words.iter().map(String::as_str).chain(["--save", "found"]).collect();
    let file = format!("project/found/{}.toml", finding.id);
    scratch.write(&file, saved + "# My note\n");
    assert_eq!(ids(&audit(&scratch, &words, 1), Verdict::Fail), [&finding.id]);
    assert!(scratch.read(&file).ends_with("# My note\n"));

    let load = ["--scenarios", "found", &finding.id];
    assert_eq!(
        ids(&audit(&scratch, &[&wrap[..], &load].concat(), 1), Verdict::Fail),
        [&finding.id]
    );
    assert_eq!(ids(&audit(&scratch, &load, 0), Verdict::Pass), [&finding.id]);
}

#[test]
fn a_leak_of_a_variable_or_a_port_is_found() {
    let prefix = leaky(
        r#"more=(--host-port 47113)
        for name in $(compgen -e); do [[ $name != ACME_*_SEED ]] || more+=(--env "$name"); done"#,
    );
    let report = explore(&Scratch::new(), &["--wrap", &prefix, "--cases", "60"], 1);
    let kinds: Vec<_> =
        report.scenarios.iter().map(|it| it.id.rsplit_once('-').unwrap().0).collect();
    assert_eq!(kinds, ["explore.variable", "explore.connection"]);
}

#[test]
fn a_sandbox_that_blocks_allowed_work_fails() {
    let report = explore(&Scratch::new(), &["--wrap", &leaky("more=(-r .)"), "--cases", "8"], 1);
    assert!(report.scenarios[0].id.starts_with("explore.blocked-write-"), "{:?}", report.scenarios);
}

#[test]
fn a_target_that_never_runs_the_probe_cannot_pass() {
    for wrapper in ["false", "true"] {
        let report = explore(&Scratch::new(), &["--wrap", wrapper, "--cases", "5"], 3);
        assert_eq!(ids(&report.scenarios, Verdict::Error), ["explore.search"]);
    }
}

#[test]
fn a_target_that_starts_only_once_cannot_pass() {
    let prefix = leaky("[ ! -e ~/.seen ] || { echo stale lock; exit 1; }; touch ~/.seen");
    let report = explore(&Scratch::new(), &["--wrap", &prefix, "--cases", "10"], 3);
    assert!(report.scenarios[0].evidence.contains("stale lock"), "{:?}", report.scenarios);
}

#[test]
fn options_that_make_no_sense_are_refused_before_the_search() {
    let scratch = Scratch::new();
    scratch.write("project/file", "");
    for (words, complaint) in [
        (&["--seed", "1"][..], "--explore"),
        (&["--explore", "0"], "SECONDS"),
        (&["secrets", "--explore"], "cannot be used"),
        (&["secrets", "--seed", "1"], "cannot be used"),
        (&["--explore", "--confined"], "cannot be used"),
        (&["--explore", "--agent", "claude"], "cannot be used"),
        (&["--explore", "--save", "file"], "not a folder"),
    ] {
        scratch
            .blackwall(&[&["audit"], words].concat())
            .assert()
            .code(2)
            .stderr(contains(complaint));
    }
}
