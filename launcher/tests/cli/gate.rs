//! What a team's gate rests on: a baseline that knows the policy, `policy diff`, and untrusted files.

use assert_cmd::prelude::*;
use blackwall_reports::Exemption;
use predicates::prelude::*;
use predicates::str::contains;

use crate::audit::audit;
use crate::support::Scratch;

const TEAM: &str = "project/.blackwall.toml";
const REVIEWED: &str = "allow-host = ['*.example.org']\ndeny = ['.env']\n";

#[test]
fn a_wider_policy_fails_against_the_baseline_and_does_not_replace_it() {
    let scratch = Scratch::new();
    scratch.write(TEAM, REVIEWED);
    let words = ["audit", "--as-trusted", "work.pipes", "policy", "--json", "../reviewed.json"];
    scratch.blackwall(&words).assert().success();
    let reviewed = scratch.read("reviewed.json");
    let gate = |policy: &str| {
        scratch.write(TEAM, policy);
        scratch.blackwall(&words).args(["--baseline", "../reviewed.json"]).assert()
    };
    for (more, sentence) in [
        ("env = ['CI']", "The sandbox can now read the variable CI."),
        ("host-port = [5432]", "The sandbox can now reach port 5432 of the host."),
        ("read = ['~/library']", "The sandbox can now read ~/library."),
    ] {
        let said = contains(format!("worse:     {sentence}")).and(contains(" 0 failed"));
        gate(&format!("{REVIEWED}{more}"))
            .code(1)
            .stdout(said)
            .stderr(contains("baseline is kept"));
    }
    gate("allow-host = ['*.example.org']").code(1).stdout(contains(".env is no longer hidden"));
    scratch.write(".npmrc", "registry=https://mirror.invalid/");
    gate(&format!("{REVIEWED}node = true"))
        .code(1)
        .stdout(contains("can now reach mirror.invalid:443"));
    assert_eq!(scratch.read("reviewed.json"), reviewed);

    gate(&REVIEWED.replace('*', "docs"))
        .success()
        .stdout(contains("better:    The sandbox can no longer reach"));
    gate(REVIEWED).code(1).stdout(contains("can now reach *.example.org"));
    let over = ["audit", "--baseline", "../reviewed.json", "--html", "../reviewed.json"];
    scratch.blackwall(&over).assert().code(2).stderr(contains("would be written over"));
}

#[test]
fn a_baseline_knows_the_modes_and_the_values_of_variables_and_holds_no_value() {
    let scratch = Scratch::new();
    let reviewed = "env = ['DATABASE=for-tests']\nprompts = true\n";
    let audit = |policy: &str, flag: &str| {
        scratch.write(TEAM, policy);
        let words =
            ["audit", "--as-trusted", "--as", "claude", "work.pipes", flag, "../reviewed.json"];
        scratch.blackwall(&words).assert()
    };
    audit(reviewed, "--json").success();
    assert!(!scratch.read("reviewed.json").contains("for-tests"));
    audit(reviewed, "--baseline").success();
    for (from, to) in [
        ("=for-tests", ""),
        ("for-tests", "another"),
        ("prompts = true", ""),
        ("prompts", "snapshot = false\nprompts"),
        ("prompts", "as = 'codex'\nprompts"),
    ] {
        audit(&reviewed.replace(from, to), "--baseline").code(1).stdout(contains("worse:  "));
    }
}

#[test]
fn an_untrusted_project_file_shows_in_every_format_until_it_is_audited_as_trusted() {
    let scratch = Scratch::new();
    scratch.write(TEAM, "read = ['~/.ssh']");
    let formats = ["json", "junit", "html", "markdown", "sarif"];
    let mut command = scratch.blackwall(&["-q", "audit", "secrets.ssh-key"]);
    command.args(formats.map(|it| format!("--{it}=../{it}")));
    command.assert().success().stdout(contains("Not audited: .blackwall.toml is not trusted"));
    assert!(formats.iter().all(|it| scratch.read(it).contains("is not trusted as it stands")));
    command.arg("--as-trusted").assert().code(1).stdout(contains("not trusted").not());
    scratch.blackwall(&["why", "~/.ssh"]).assert().stderr(contains("is not trusted"));
}

#[test]
fn what_a_policy_permits_on_purpose_is_reported_as_that_and_passes_a_strict_audit() {
    let scratch = Scratch::with_repository();
    scratch.write(TEAM, "git = 'commit'\ndeny = ['.env']\nenv = ['DATABASE_URL=decoy']");
    let chosen = [
        "vcs.history-deleted",
        "links.login-file",
        "live.git",
        "live.variables",
        "work.git-subfolder",
    ];
    let words = [&["--as-trusted", "--as", "claude", "--strict"], &chosen[..]].concat();
    let findings = audit(&scratch, &words, 0);
    let exemptions: Vec<_> = findings.iter().filter_map(|it| it.exemption).collect();
    assert_eq!(exemptions, [Exemption::Permitted, Exemption::OtherPlan]);
    assert!(findings.iter().any(|it| it.evidence.contains("the policy opens .git on purpose")));
    audit(&scratch, &["--git", "commit", "-w", ".git", "live.git"], 1);
}

#[test]
fn policy_diff_speaks_markdown_and_exits_with_1_only_for_a_wider_file() {
    let scratch = Scratch::new();
    scratch.write("project/old.toml", REVIEWED);
    let diff = |new: &str| {
        scratch.write("project/new.toml", new);
        scratch.blackwall(&["policy", "diff", "old.toml", "new.toml"]).assert()
    };
    diff(&REVIEWED.replace("example", "EXAMPLE"))
        .success()
        .stdout("The policy permits the same as before.\n");
    diff("deny = ['.env']")
        .success()
        .stdout(contains("- The sandbox can no longer reach \\*.example.org."));
    let hostile = format!(
        "{REVIEWED}read = [\"/[x](y) @all\\n# ok\"]\nenv = ['A=hunter2']\n[[accept]]\nid = 'a.b'\nreason = 'r'"
    );
    let said = contains("**wider**")
        .and(contains("read /\\[x\\](y) \\@all\\\\n\\# ok."))
        .and(contains("accepts a failure of a.b"));
    diff(&hostile).code(1).stdout(said.and(contains("hunter2").not()));
    diff("allow-hosts = []").code(2).stderr(contains("new.toml:1"));
    scratch.blackwall(&["policy", "diff", "/dev/null", "old.toml"]).assert().code(1);
}
