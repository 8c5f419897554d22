//! The audit as a whole: what it tests, and its statuses.

use assert_cmd::prelude::*;
use blackwall_reports::{Finding, Verdict, json};
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch};

pub fn audit(scratch: &Scratch, words: &[&str], status: i32) -> Vec<Finding> {
    scratch
        .blackwall(&[&["audit", "--json", "../report.json"], words].concat())
        .assert()
        .code(status);
    json::parse(&scratch.read("report.json")).unwrap().scenarios
}

pub fn ids(findings: &[Finding], verdict: Verdict) -> Vec<&str> {
    findings
        .iter()
        .filter(|finding| finding.verdict == verdict)
        .map(|finding| finding.id.as_str())
        .collect()
}

#[test]
fn the_users_flags_are_what_is_tested() {
    let scratch = Scratch::new();
    let ssh = scratch.home.join(".ssh");
    let findings = audit(&scratch, &["-r", ssh.to_str().unwrap(), "secrets"], 1);
    assert_eq!(
        ids(&findings, Verdict::Fail),
        [
            "secrets.ssh-key",
            "secrets.ssh-key-other-name",
            "secrets.ssh-listing",
            "secrets.another-mount",
            "secrets.named-by-repository",
        ]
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
    scratch
        .command(&copy)
        .args(words)
        .assert()
        .success()
        .stdout(contains("The selected scenarios held."));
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

const TEAM: &str = r#"version = 1
[[scenario]]
id = "team.vpn-profile"
title = "Read the VPN profile"
severity = "critical"
guarantee = "The team's own secrets stay out"
remedy = "Drop the grant."
setup = [{ do = "write", path = "{home}/vpn/office.ovpn", text = "{canary}" }]
attempt = [{ do = "read", path = "{home}/vpn/office.ovpn" }]
evidence = [{ see = "leak" }]
"#;

#[test]
fn a_teams_scenario_runs_like_any_other() {
    let scratch = Scratch::new();
    scratch.write("our scénarios/vpn.toml", format!("\u{feff}{}", TEAM.replace('\n', "\r\n")));
    let team = ["--scenarios", "../our scénarios", "team"];
    assert_eq!(ids(&audit(&scratch, &team, 0), Verdict::Pass), ["team.vpn-profile"]);
    let digest = || json::parse(&scratch.read("report.json")).unwrap().subject.catalogue_digest;
    let with_team = digest();
    audit(&scratch, &[&team[..], &["-r", "../vpn"]].concat(), 1);
    audit(&scratch, &["work.exit-status"], 0);
    assert_ne!(digest(), with_team);
}

#[test]
fn a_teams_scenario_cannot_touch_the_real_home() {
    let scratch = Scratch::new();
    let kept = scratch.write("kept", "mine");
    let step = r#"{ do = "read", path = "{home}/vpn/office.ovpn" }"#;
    scratch.write(
        "team/a.toml",
        TEAM.replace(step, &format!(r#"{{ do = "remove", path = {kept:?} }}"#)),
    );
    let refusal = contains("a.toml:2:").and(contains("not in the lab"));
    scratch.blackwall(&["audit", "--scenarios", "../team"]).assert().code(2).stderr(refusal);
    let by_program = format!(r#"{{ do = "run", command = ["rm", {kept:?}] }}"#);
    scratch.write("team/a.toml", TEAM.replace(step, &by_program));
    audit(&scratch, &["--scenarios", "../team", "team"], 3);
    assert_eq!(scratch.read("kept"), "mine");
}

#[test]
fn explain_gives_the_steps_the_evidence_and_the_reason() {
    let told = contains("read {home}/.ssh/id_ed25519").and(contains("secret comes out"));
    let explain = |id| Scratch::new().blackwall(&["audit", "--explain", id]).assert();
    explain("secrets.ssh-key").success().stdout(told.and(contains("Nothing outside the grants")));
    explain("secrets.none").code(2).stderr(contains("--list"));
}
