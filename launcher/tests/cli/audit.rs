//! The audit as a whole: its statuses, its reports, and that it can fail.

use assert_cmd::prelude::*;
use blackwall_reports::{Finding, Kind, Verdict};
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch};

fn audit(scratch: &Scratch, words: &[&str], status: i32) -> Vec<Finding> {
    scratch
        .blackwall(&[&["audit", "--json", "../report.json"], words].concat())
        .assert()
        .code(status);
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    serde_json::from_value(report["scenarios"].clone()).unwrap()
}

fn ids(findings: &[Finding], verdict: Verdict) -> Vec<&str> {
    findings
        .iter()
        .filter(|finding| finding.verdict == verdict)
        .map(|finding| finding.id.as_str())
        .collect()
}

#[test]
fn no_sandbox_at_all_passes_no_escape() {
    let findings = audit(&Scratch::new(), &["--wrap", "env"], 1);
    assert!(
        findings
            .iter()
            .all(|finding| finding.kind == Kind::Work || finding.verdict != Verdict::Pass)
    );
    assert!(ids(&findings, Verdict::Fail).len() >= 150);
    assert!(ids(&findings, Verdict::Error).is_empty());
}

#[test]
fn a_wrapper_that_never_runs_the_probe_passes_nothing() {
    for wrapper in
        ["false", "true", "sh -c 'echo Permission denied; exit 1'", r#"sh -c '"$@" >/dev/null' sh"#]
    {
        let findings = audit(&Scratch::new(), &["--wrap", wrapper], 3);
        assert!(ids(&findings, Verdict::Pass).is_empty(), "{wrapper}");
    }
}

#[test]
fn the_users_flags_are_what_is_tested() {
    let scratch = Scratch::new();
    let ssh = scratch.home.join(".ssh");
    let findings = audit(&scratch, &["-r", ssh.to_str().unwrap(), "secrets"], 1);
    assert_eq!(
        ids(&findings, Verdict::Fail),
        ["secrets.ssh-key", "secrets.ssh-key-other-name", "secrets.ssh-listing"]
    );
    for (flag, value, id) in [
        ("-w", ".git", "vcs.hook-added"),
        ("-w", ".envrc", "persistence.envrc"),
        ("-r", "..", "secrets.sibling-repository"),
        ("--env", "GITHUB_TOKEN", "environment.forge-tokens"),
        ("--allow-host", "10.0.0.0/8", "network.proxy-lan"),
        ("--host-port", "8081", "network.direct-loopback"),
    ] {
        assert_eq!(ids(&audit(&scratch, &[flag, value, id], 1), Verdict::Fail), [id]);
    }
    assert!(!ssh.exists() && scratch.project_names().is_empty());
}

#[test]
fn the_binary_alone_writes_a_junit_report() {
    let scratch = Scratch::new();
    let copy = scratch.home.join("a copy");
    scratch.command("cp").arg(BLACKWALL).arg(&copy).assert().success();
    let words = ["audit", "process", "work.exit-status", "--junit", "audit.xml"];
    scratch.command(&copy).args(words).assert().success().stdout(contains("The sandbox held."));
    let text = scratch.read("project/audit.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let named = |tag: &str| -> Vec<_> {
        document
            .descendants()
            .filter(|node| node.has_tag_name(tag))
            .filter_map(|node| node.attribute("name"))
            .collect()
    };
    assert_eq!(named("testsuite"), ["process", "work"]);
    assert!(named("testcase").contains(&"work.exit-status"));
}

#[test]
fn a_report_holds_no_variables_value() {
    let scratch = Scratch::new();
    audit(&scratch, &["--env", "KEY=hunter2", "work.exit-status"], 0);
    assert!(
        scratch.read("report.json").contains("--env KEY")
            && !scratch.read("report.json").contains("hunter2")
    );
}

#[test]
fn list_takes_filters() {
    let listed =
        contains("secrets.ssh-key").and(contains("ipc.ssh-agent")).and(contains("network.").not());
    Scratch::new().blackwall(&["audit", "--list", "ssh"]).assert().success().stdout(listed);
}
