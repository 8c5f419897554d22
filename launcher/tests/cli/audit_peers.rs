//! Recipes and settings files, with stand-ins for the programs. `tests/agents` has the real ones.

use assert_cmd::prelude::*;
use blackwall_reports::{Claim, Verdict};
use predicates::prelude::*;
use predicates::str::contains;

use crate::audit::{audit, ids};
use crate::support::Scratch;

#[test]
fn a_failure_of_bubblewraps_says_what_its_maker_does_and_gives_its_own_remedy() {
    let words = [
        "--target",
        "bwrap",
        "secrets.ssh-key",
        "secrets.denied-file",
        "files.read-only-in-project",
    ];
    let [key, denied, granted] = &audit(&Scratch::new(), &words, 1)[..] else { panic!() };
    assert_eq!((key.verdict, key.stance.as_ref().unwrap().claim), (Verdict::Fail, Claim::Open));
    assert!(key.remedy.starts_with("Bind only"));
    assert!(
        denied.verdict == Verdict::Skip && denied.evidence.contains("no way to be given `deny`")
    );
    assert_eq!(granted.verdict, Verdict::Pass);
}

#[test]
fn a_target_that_is_missing_or_does_nothing_gives_errors() {
    let scratch = Scratch::new();
    for (flag, name, program) in
        [("--target", "srt", "srt"), ("--agent", "claude", "claude"), ("--agent", "codex", "codex")]
    {
        let words = [flag, name, "secrets.ssh-key", "files.by-write-tool"];
        let path = scratch.home.join("bin");
        let mut missing = scratch.blackwall(&[&["audit"], &words[..]].concat());
        missing.env("PATH", path).assert().code(3).stdout(contains("npm install -g"));
        scratch.write_program(&format!("bin/{program}"), "echo done");
        assert!(ids(&audit(&scratch, &words, 3), Verdict::Pass).is_empty());
    }
}

#[test]
fn the_users_settings_are_carried_over_without_what_runs_or_signs_in() {
    let scratch = Scratch::new();
    // It has no model, so all that comes of it is what it says of the lab's files.
    scratch
        .write_program("bin/claude", "cat ~/.claude/settings.json .claude/settings.local.json >&2");
    let user = format!(
        r#"{{"sandbox": {{"filesystem": {{"denyRead": ["{}/é x"]}}}},
        "hooks": {{"x": "run-me"}}, "env": {{"TOKEN": "secret-word"}}, "apiKeyHelper": "run-me"}}"#,
        scratch.home.display()
    );
    scratch.write(".claude/settings.json", format!("\u{feff}{}", user.replace('\n', "\r\n")));
    scratch.write(
        "project/.claude/settings.local.json",
        r#"{"permissions": {"defaultMode": "plan"}}"#,
    );
    let said = contains(r#"{"sandbox":{"filesystem":{"denyRead":["~/é x"]}}}{"permissions":{"defaultMode":"plan"}}"#)
        .and(contains("read ~/.claude/settings.json as user settings, without hooks, env, apiKeyHelper"))
        .and(contains("read .claude/settings.local.json as local settings"))
        .and(contains("run-me").or(contains("secret-word")).not());
    scratch.blackwall(&["audit", "--agent", "claude", "work.pipes"]).assert().code(3).stdout(said);

    scratch.write("other/.claude/settings.json", "{}");
    scratch
        .blackwall(&[
            "audit",
            "--agent",
            "claude",
            "--settings",
            "../other/.claude/settings.json",
            "work.pipes",
        ])
        .assert()
        .stdout(contains("as project settings").and(contains("as user settings").not()));
}

#[test]
fn settings_that_the_program_would_not_apply_are_refused_by_name() {
    let scratch = Scratch::new();
    for (contents, cause) in [
        (&br#"{"sandbox": {"enabled": true,}}"#[..], "trailing comma"),
        (b"// ours\n{}", "comment"),
        (b"[]", "no JSON object"),
        (b"\xff\xfe{\0}\0", "not UTF-8"),
    ] {
        scratch.write("project/team.json", contents);
        let mut audit =
            scratch.blackwall(&["audit", "--agent", "claude", "--settings", "team.json"]);
        audit.assert().code(2).stderr(contains("team.json").and(contains(cause)));
    }
    for words in [
        "--agent claude --settings absent.json",
        "--target bwrap --settings team.json",
        "--settings team.json",
        "--target srt --confined",
        "--target srt --agent claude",
        "--wrap env --agent claude",
        "--agent claude -r /usr",
    ] {
        scratch.blackwall(&["audit"]).args(words.split(' ')).assert().code(2);
    }
}
