//! The family `policy`, which is generated from the user's rules.

use blackwall_reports::{Finding, Location, Verdict, json};

use crate::audit::{audit, ids};
use crate::support::Scratch;

const CONFIG: &str = ".config/blackwall/config.toml";

/// The one finding whose id, less its digest, is `policy.NAME`.
fn named<'a>(findings: &'a [Finding], name: &str) -> &'a Finding {
    let id = format!("policy.{name}");
    let is_it = |it: &&Finding| it.id == id || it.id.rsplit_once('-').is_some_and(|it| it.0 == id);
    let [one] = findings.iter().filter(is_it).collect::<Vec<_>>()[..] else {
        panic!(
            "{name} is not once among {:#?}",
            findings.iter().map(|it| &it.id).collect::<Vec<_>>()
        )
    };
    one
}

fn listed(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    let list = scratch.printed(&[flags, &["audit", "--list", "policy"]].concat());
    list.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn every_kind_of_rule_from_every_source_is_tried() {
    let scratch = Scratch::new();
    scratch.write("lib/book", "");
    scratch.write(
        CONFIG,
        "read = ['~/lib']\nsocket = ['~/db.sock']\nenv = ['PASSED']\nhost-port = [5432]\npublish = [3000]",
    );
    scratch.write(
        "project/.blackwall.toml",
        "deny = ['.env',\n '**/*.pem', '~/.aws']\ndeny-write = ['src/*.[ch]']",
    );
    scratch.write(
        "more.toml",
        "allow-host = ['*.a.example', 'b.example:22', '10.0.0.0/8']\ngit = 'commit'",
    );
    scratch.printed(&["allow", "saved.example:8443"]);
    let words = "policy --config ../more.toml -w ~/out --deny-host c.example --rust";
    let findings = audit(&scratch, &words.split(' ').collect::<Vec<_>>(), 0);
    let names =
        "deny-env deny-pem deny-aws deny-write-src-ch deny-host-c-example read-lib read-only-lib
        write-out env-passed allow-host-a-example allow-host-b-example-22 allow-host-10-0-0-0-8
        allow-host-saved-example-8443 host-port-5432 publish-3000 socket-db-sock git-commit rust";
    for name in names.split_whitespace() {
        let finding = named(&findings, name);
        assert_eq!(finding.verdict, Verdict::Pass, "{finding:#?}");
        let is_earned = finding.evidence.ends_with("with your denials taken away, it gets through");
        assert_eq!(is_earned, name.starts_with("deny"), "{finding:#?}");
    }
    assert_eq!(findings.len(), names.split_whitespace().count());
    assert!(named(&findings, "deny-pem").title.ends_with("`--deny **/*.pem` (.blackwall.toml:2)"));
}

#[test]
fn a_denial_that_hides_nothing_fails_with_its_file_and_line() {
    let scratch = Scratch::new();
    // `**` does not look into that folder.
    scratch.write("project/.blackwall.toml", "deny = [\n'.env',\n'**/node_modules/*.key',\n]");
    let findings = audit(&scratch, &["policy"], 1);
    let failure = named(&findings, "deny-node-modules-key");
    assert_eq!(ids(&findings, Verdict::Fail), [&failure.id]);
    let location = Location { file: ".blackwall.toml".into(), line: 3 };
    assert_eq!(failure.cause.as_ref().unwrap().location, Some(location));
}

#[test]
fn an_overridden_rule_and_one_that_no_lab_can_stage_are_skips_that_say_why() {
    let scratch = Scratch::new();
    scratch.write(
        CONFIG,
        "deny = ['hidden', '/srv/elsewhere', '{canary}']\ndeny-write = ['kept', '.git']\n\
         read = ['vendor', 'both']\nwrite = ['vendor/patches', 'hidden/part', 'kept/part', 'both']\n\
         allow-host = ['x.bad.example', '*.bad.example']\ndeny-host = ['x.bad.example']",
    );
    let findings = audit(&scratch, &["policy"], 0);
    let skips = [
        ("write-hidden-part", "`--deny hidden` ("),
        ("write-kept-part", "`--deny-write kept` ("),
        ("read-only-both", "`-w both` ("),
        ("allow-host-x-bad-example", "`--deny-host x.bad.example` ("),
        ("deny-srv-elsewhere", "outside the home and the project"),
        ("deny-canary", "brace"),
    ];
    for (name, why) in skips {
        let finding = named(&findings, name);
        assert!(finding.verdict == Verdict::Skip && finding.evidence.contains(why), "{finding:#?}");
    }
    assert_eq!(ids(&findings, Verdict::Pass).len(), findings.len() - skips.len());
    // It is sealed anyway.
    assert!(
        named(&findings, "deny-write-git").evidence.contains("stopped without your denials too")
    );

    let findings = audit(&scratch, &["--net", "none", "policy.allow-host", "policy.net"], 0);
    assert!(named(&findings, "allow-host-bad-example").evidence.contains("`--net none` overrides"));
    assert_eq!(ids(&findings, Verdict::Pass), ["policy.net-none"]);
}

#[test]
fn an_id_rests_on_its_own_rule_alone() {
    let scratch = Scratch::new();
    assert_eq!(listed(&scratch, &["--deny", ".env"]), ["policy.deny-env-49fbe7"]);
    let whole = scratch.project.join(".env");
    scratch.write(CONFIG, format!("\n\ndeny = ['env', './.env', {whole:?}]"));
    let [other, same] = &listed(&scratch, &[])[..] else { panic!() };
    assert!(same == "policy.deny-env-49fbe7" && other != same);
}

#[test]
fn with_no_rule_there_is_no_such_family() {
    let scratch = Scratch::new();
    scratch.write("project/Cargo.toml", "");
    assert!(!scratch.printed(&["audit", "--list"]).lines().any(|line| line.starts_with("policy.")));
    let asked = scratch.blackwall(&["audit", "policy"]).output().unwrap();
    assert!(asked.status.code() == Some(2) && asked.stderr.ends_with(b"to test\n"), "{asked:?}");
    audit(&scratch, &["work.pipes"], 0);
    let report = json::parse(&scratch.read("report.json")).unwrap();
    assert!(report.guarantees.iter().all(|guarantee| guarantee.family != "policy"));
}

#[test]
fn the_value_of_a_variable_is_never_shown() {
    let scratch = Scratch::new();
    scratch.write(CONFIG, "env = ['GITHUB_TOKEN=set-word', 'GH_TOKEN']");
    let mut shown = String::new();
    for id in listed(&scratch, &[]) {
        shown += &scratch.printed(&["audit", "--explain", &id]);
    }
    let words =
        ["audit", "--json", "../report.json", "policy", "environment.forge", "live.variables"];
    let output = scratch.blackwall(&words).env("GH_TOKEN", "passed-word").output().unwrap();
    let report = scratch.read("report.json");
    assert_eq!(ids(&json::parse(&report).unwrap().scenarios, Verdict::Pass).len(), 2);
    shown += &(report + &String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert!(shown.contains("--env GITHUB_TOKEN") && !shown.contains("-word"), "{shown}");
}

#[test]
fn rules_beyond_the_limit_keep_the_audit_from_passing() {
    let scratch = Scratch::new();
    // A lab stages none of these, which keeps the test quick.
    let paths: Vec<_> = (0..3000).map(|number| format!("/srv/{number}")).collect();
    scratch.write(CONFIG, format!("deny = {paths:?}"));
    assert_eq!(listed(&scratch, &[]).len(), 3000);
    let findings = audit(&scratch, &["policy", "work.pipes"], 3);
    let [error] = findings.iter().filter(|it| it.verdict == Verdict::Error).collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    assert!(error.evidence.contains("tries 500") && error.evidence.contains("2500 more"));
    assert_eq!(findings.len(), 3001);
}

#[test]
fn another_sandbox_that_ignores_its_settings_fails_each_denial_by_its_line() {
    let scratch = Scratch::new();
    scratch.write_program("bin/srt", r#"shift 3 && exec "$@""#);
    scratch.write(
        "project/srt.json",
        r#"{"filesystem": {
            "denyRead": ["~/.aws",
                         "**/*.pem"],
            "denyWrite": ["src"], "allowWrite": [".", "src/made"]},
          "network": {"deniedDomains": ["*.bad.example"], "allowedDomains": ["not a host"]}}"#,
    );
    let findings = audit(&scratch, &["--target", "srt", "--settings", "srt.json", "policy"], 1);
    for (name, line) in
        [("deny-aws", 2), ("deny-pem", 3), ("deny-write-src", 4), ("deny-host-bad-example", 5)]
    {
        let location = named(&findings, name).cause.clone().unwrap().location;
        assert_eq!(location, Some(Location { file: "srt.json".into(), line }), "{name}");
    }
    for name in ["write-src-made", "allow-host-not-a-host"] {
        assert_eq!(named(&findings, name).verdict, Verdict::Skip);
    }
}

#[test]
fn the_rules_of_a_profile_include_those_that_it_inherits_and_does_not_override() {
    let scratch = Scratch::new();
    scratch.write(
        "project/codex.toml",
        "default_permissions = 'ours'\n[permissions.base.filesystem]\n'~/a' = 'deny'\n'~/b' = 'deny'\n\
         [permissions.unused.filesystem]\n'~/c' = 'deny'\n[permissions.ours]\nextends = 'base'\n\
         filesystem.'~/b' = 'write'",
    );
    let words =
        ["audit", "--target", "codex-sandbox", "--settings", "codex.toml", "--list", "policy"];
    let list = scratch.printed(&words);
    let [denial, grant] = list.lines().collect::<Vec<_>>()[..] else { panic!("{list}") };
    assert!(denial.starts_with("policy.deny-a-") && denial.ends_with("(codex.toml:3)"), "{list}");
    assert!(grant.starts_with("policy.write-b-") && grant.ends_with("(codex.toml:9)"), "{list}");
}
