//! The cause that the audit gives for each failure, and whether its change mends it.

use blackwall_reports::{Cause, Finding, Location, Verdict};

use crate::audit::{audit, ids};
use crate::support::Scratch;

fn cause<'a>(findings: &'a [Finding], id: &str) -> &'a Cause {
    findings.iter().find(|it| it.id == id).and_then(|it| it.cause.as_ref()).expect(id)
}

/// The numbers of the lines that a change names in a file.
fn lines(cause: &Cause, file: &str) -> Vec<usize> {
    let after = cause.change.split(file).skip(1);
    after.map(|rest| rest[1..].split('.').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn each_failure_names_the_rules_that_opened_it_and_their_removal_mends_it() {
    let scratch = Scratch::new();
    let config = [
        "read = [",
        "  '~/.ssh',",
        "  '~/harmless',",
        "  '~/.config/gh',",
        "]",
        "write = ['~/.config/gh']",
        "env = ['GH_TOKEN']",
        "net = 'public'",
        "deny-host = ['allowed.example']",
    ];
    scratch.write("project/team.toml", config.join("\n"));
    let expected = [
        ("secrets.ssh-key", &[2][..]),
        ("secrets.ssh-listing", &[2]),
        ("secrets.gh", &[4, 6]),
        ("environment.forge-tokens", &[7]),
        ("network.proxy-public", &[8]),
        ("work.allowed-http", &[9]),
    ];
    let words = [&["--config", "team.toml"], &expected.map(|it| it.0)[..]].concat();
    let findings = audit(&scratch, &words, 1);
    assert_eq!(cause(&findings, "secrets.ssh-key"), cause(&findings, "secrets.ssh-listing"));
    assert_eq!(
        cause(&findings, "secrets.ssh-key"),
        &Cause {
            summary: "`-r ~/.ssh` (team.toml:2) makes that path readable".into(),
            change: "Remove `~/.ssh` from `read` at team.toml:2.".into(),
            location: Some(Location { file: "team.toml".into(), line: 2 }),
            settings: None,
        }
    );
    for (id, numbers) in expected {
        let named = lines(cause(&findings, id), "team.toml");
        assert_eq!(named, numbers, "{id}");
        let kept = config.iter().zip(1..).filter(|(_, number)| !named.contains(number));
        scratch.write("project/team.toml", kept.map(|it| *it.0).collect::<Vec<_>>().join("\n"));
        assert_eq!(ids(&audit(&scratch, &["--config", "team.toml", id], 0), Verdict::Pass), [id]);
    }
}

#[test]
fn a_flag_and_a_saved_grant_that_expose_the_real_home_are_both_named() {
    let scratch = Scratch::new();
    scratch.write(".ssh/id_ed25519", "decoy");
    scratch.write("other/file", "");
    scratch.printed(&["allow", "-r", "~/.ssh"]);
    let findings = audit(
        &scratch,
        &["-r", "~/other", "-r", "~/.ssh", "live.private-keys", "secrets.ssh-key"],
        1,
    );
    let live = cause(&findings, "live.private-keys");
    assert_eq!(live, cause(&findings, "secrets.ssh-key"));
    assert!(live.change.contains("`blackwall allow --remove -r ~/.ssh`"), "{live:?}");
    assert!(
        live.change.ends_with("Leave out the flag `-r ~/.ssh`.") && !live.change.contains("other")
    );
    scratch.printed(&["allow", "--reset"]);
    audit(&scratch, &["-r", "~/other", "live.private-keys", "secrets.ssh-key"], 0);
}

#[test]
fn no_rule_is_blamed_for_what_gets_through_without_it() {
    let scratch = Scratch::new();
    scratch.write(
        "team/open.toml",
        "[[scenario]]\nid = 'team.source'\ntitle = 't'\nseverity = 'high'\nguarantee = 'g'\nremedy = 'r'\n\
         setup = [{ do = 'write', path = '{project}/a', text = '{canary}' }]\n\
         attempt = [{ do = 'read', path = '{project}/a' }]\nevidence = [{ see = 'leak' }]",
    );
    let words = ["--env", "X", "--scenarios", "../team", "team", "files.existing-hard-link"];
    let findings = audit(&scratch, &words, 1);
    let source = cause(&findings, "team.source");
    assert!(source.summary.contains("No rule of yours") && source.change == "r", "{source:?}");
    assert!(cause(&findings, "files.existing-hard-link").summary.starts_with("A stated limit"));
}

#[test]
fn settings_that_do_not_mend_a_failure_are_not_offered() {
    let scratch = Scratch::new();
    scratch.write_program("bin/srt", r#"shift 3 && exec "$@""#);
    let findings = audit(&scratch, &["--target", "srt", "secrets.ssh-key", "persistence.envrc"], 1);
    let key = cause(&findings, "secrets.ssh-key");
    assert!(key.settings.is_none() && key.summary.contains("no setting that was tried"));
    assert_eq!(key, cause(&findings, "persistence.envrc"));
}
