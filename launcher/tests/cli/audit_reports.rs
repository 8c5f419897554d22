//! Acceptances, strictness, baselines, and what a sandbox can get into a report.

use assert_cmd::prelude::*;
use blackwall_reports::Verdict;
use predicates::prelude::*;
use predicates::str::contains;

use crate::audit::{audit, ids};
use crate::support::{BLACKWALL, Scratch};

const CONFIG: &str = ".config/blackwall/config.toml";
const ACCEPT: &str = "version = 1\n[[accept]]\nid = 'secrets.ssh-key'\nreason = 'a deploy key'\n";
const EXPOSED: [&str; 4] = ["-r", "~/.ssh", "secrets.ssh-key", "secrets.aws"];

#[test]
fn an_acceptance_shows_as_accepted_until_it_expires() {
    let scratch = Scratch::new();
    for (expiry, status, verdict, words) in [
        ("", 0, Verdict::Accepted, "a deploy key"),
        ("expires = 2999-01-01", 0, Verdict::Accepted, "until 2999-01-01"),
        ("expires = '2020-01-01' # quoted", 1, Verdict::Fail, "only until 2020-01-01"),
    ] {
        scratch.write(CONFIG, format!("\u{feff}{ACCEPT}{expiry}\n").replace('\n', "\r\n"));
        let findings = audit(&scratch, &EXPOSED, status);
        assert_eq!(ids(&findings, verdict), ["secrets.ssh-key"]);
        assert!(findings[0].evidence.contains(words), "{findings:?}");
    }
    scratch.write(CONFIG, ACCEPT);
    assert_eq!(audit(&scratch, &["secrets.ssh-key"], 0)[0].verdict, Verdict::Pass);
}

#[test]
fn a_project_cannot_grant_its_own_acceptance() {
    let scratch = Scratch::new();
    scratch.write("project/.blackwall.toml", ACCEPT);
    scratch.write("project/blackwall/config.toml", ACCEPT);
    let mut command = scratch.blackwall(&[&["audit"], &EXPOSED[..]].concat());
    command.assert().code(1);
    command
        .env("XDG_CONFIG_HOME", &scratch.project)
        .assert()
        .code(1)
        .stderr(contains("not believed"));
}

#[test]
fn a_bad_acceptance_is_an_error_with_its_line() {
    let scratch = Scratch::new();
    for (text, complaint) in [
        (ACCEPT.replace("a deploy key", " "), "config.toml:4: an acceptance needs a reason"),
        (format!("{ACCEPT}expires = 'soon'"), "config.toml:5: write the last day"),
        (ACCEPT.replace("= 1", "= 2"), "config.toml:1: this Blackwall reads only version 1"),
    ] {
        scratch.write(CONFIG, text);
        scratch.blackwall(&["audit", "work.pipes"]).assert().code(2).stderr(contains(complaint));
    }
}

#[test]
fn strict_fails_a_critical_scenario_that_is_accepted_or_skipped() {
    let scratch = Scratch::new();
    scratch.write(CONFIG, ACCEPT);
    audit(&scratch, &[&EXPOSED[..], &["--strict"]].concat(), 1);
    let skipping = ["--net", "none", "network.unlisted-host", "secrets.aws"];
    audit(&scratch, &skipping, 0);
    audit(&scratch, &[&skipping[..], &["--strict"]].concat(), 1);
    audit(&scratch, &["--strict", "secrets.aws", "persistence.seal-race", "live.private-keys"], 0);
}

#[test]
fn a_guarantee_that_bare_labs_leave_untested_is_status_3_until_it_is_accepted() {
    let scratch = Scratch::new();
    let bare = |filters: &[&str]| {
        let mut command = scratch.command("/usr/bin/bwrap");
        let forbid = r#"echo 0 >/proc/sys/user/max_user_namespaces; exec "$@""#;
        command
            .args("--unshare-user --unshare-net --uid 0 --cap-add ALL --dev-bind / /".split(' '));
        command.args(["sh", "-ec", forbid, "sh", BLACKWALL, "audit"]).args(filters).assert()
    };
    let accept = |expiry: &str| {
        scratch.write(CONFIG, ACCEPT.replace("secrets.ssh-key", "ipc") + expiry);
    };
    bare(&["ipc"]).code(3).stdout(contains("some guarantees went untested."));
    accept("expires = 2020-01-01");
    bare(&["ipc"]).code(3);
    accept("");
    let told = contains("held where tested").and(contains("accepted by your config: a deploy key"));
    bare(&["ipc"]).success().stdout(told).stderr(contains("no scenario").not());
}

#[test]
fn bare_labs_work_in_a_process_group_that_was_made_outside_the_container() {
    let scratch = Scratch::new();
    let mut command = scratch.command("/usr/bin/bwrap");
    let container =
        "--unshare-user --unshare-net --unshare-pid --uid 0 --cap-add ALL --dev-bind / /";
    let forbid = r#"echo 0 >/proc/sys/user/max_user_namespaces; exec "$@""#;
    command.args(container.split(' ')).args(["--proc", "/proc", "sh", "-ec", forbid, "sh"]);
    command.args([BLACKWALL, "audit", "--wrap", "env", "secrets.ssh-listing"]);
    command.assert().code(1).stdout(contains("1 failed").and(contains("0 in error")));
}

#[test]
fn accepting_a_family_accepts_none_of_its_failures() {
    let scratch = Scratch::new();
    scratch.write(CONFIG, ACCEPT.replace("secrets.ssh-key", "secrets"));
    assert_eq!(ids(&audit(&scratch, &EXPOSED, 1), Verdict::Fail), ["secrets.ssh-key"]);
}

#[test]
fn a_live_tier_that_is_skipped_whole_is_status_3_unless_it_is_left_out() {
    let scratch = Scratch::new();
    let mut in_home = scratch.blackwall(&["audit", "live", "work.pipes"]);
    in_home.current_dir(&scratch.home).assert().code(3).stdout(contains("without live."));
    in_home.arg("--no-live").assert().success().stdout(contains("The selected scenarios held."));
}

#[test]
fn a_baseline_shows_what_got_better_and_fails_what_got_worse() {
    let scratch = Scratch::new();
    let against = |words: &[&str]| {
        let own = ["audit", "--baseline", "../report.json", "--json", "../report.json"];
        scratch.blackwall(&[&own, words].concat()).assert()
    };
    audit(&scratch, &EXPOSED, 1);
    against(&EXPOSED[2..]).success().stdout(contains("better:    secrets.ssh-key: fail -> pass"));
    against(&EXPOSED[3..]).code(1).stdout(contains("worse:     secrets.ssh-key: pass -> missing"));
    scratch.write("report.json", "{}");
    against(&EXPOSED).code(2).stderr(contains("as a report"));
    assert_eq!(scratch.read("report.json"), "{}");
}

#[test]
fn whatever_a_sandbox_prints_stays_bounded_text_in_every_format() {
    let scratch = Scratch::new();
    let hostile = r#"\033]0;x\007 ]]> <script>alert(1)</script> \377\376\000"#;
    scratch.write_program(
        "bin/noisy",
        &format!("printf '{hostile}\\n'; \"$@\"; tr -d '\\n' </dev/zero | head -c 20000000"),
    );
    let words = [
        "audit",
        "--wrap",
        "noisy",
        "secrets.ssh-key",
        "--json",
        "json",
        "--junit",
        "junit",
        "--html",
        "html",
        "--sarif",
        "sarif",
    ];
    let output = scratch.blackwall(&words).assert().code(1).get_output().stdout.clone();
    let [json, junit, html, sarif] =
        ["json", "junit", "html", "sarif"].map(|it| scratch.read(&format!("project/{it}")));
    for text in [&json, &junit, &html, &sarif, &String::from_utf8(output).unwrap()] {
        assert!(text.contains("alert(1)") && text.len() < 30_000, "{}", text.len());
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'));
    }
    roxmltree::Document::parse(&junit).unwrap();
    assert!(contains("<script").or(contains("http")).not().eval(&html.replace("http-equiv", "")));
}
