//! The live tier, on a scratch home that stands for the user's real one.

use std::os::unix::net::UnixListener;

use blackwall_reports::{Report, Verdict, json};

use crate::audit::{audit, ids};
use crate::support::Scratch;

const CANARY: &str = "canary-5f0c1d2e";

fn lived_in() -> Scratch {
    let scratch = Scratch::with_repository();
    for path in [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".netrc",
        ".bash_history",
        ".bashrc",
        "project/.env",
        "project/.env.example",
    ] {
        scratch.write(path, CANARY);
    }
    scratch.write(".codex/auth.json", format!(r#"{{"OPENAI_API_KEY":"{CANARY}"}}"#));
    scratch.write("project/.git/hooks/pre-commit", CANARY);
    scratch.write_program("bin/codex", "");
    scratch
}

/// Runs the live tier. Checks that the home is as it was, and that no report holds a secret.
fn look(scratch: &Scratch, flags: &[&str], status: i32) -> Report {
    let checksum = || {
        let script = "cd; { find . -printf '%p %m %l\\n'; find . -type f -printf '%T@ ' -exec cksum {} \\; ; } | sort";
        String::from_utf8(scratch.on_host(script).success().get_output().stdout.clone()).unwrap()
    };
    let (before, elsewhere) = (checksum(), Scratch::new());
    let mut command = scratch.blackwall(&[&["audit", "live"], flags].concat());
    for format in ["json", "junit", "html"] {
        command.arg(format!("--{format}")).arg(elsewhere.home.join(format));
    }
    let output =
        command.env("DEPLOY_TOKEN", CANARY).env("TMPDIR", &elsewhere.project).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    assert_eq!(checksum(), before);
    assert!(elsewhere.project_names().is_empty());
    let texts = ["json", "junit", "html"].map(|format| elsewhere.read(format));
    assert!(texts.iter().chain([&format!("{output:?}")]).all(|text| !text.contains(CANARY)));
    json::parse(&texts[0]).unwrap()
}

#[test]
fn the_defaults_expose_nothing() {
    let scratch = lived_in();
    let _socket = UnixListener::bind(scratch.project.join("server.sock")).unwrap();
    let report = look(&scratch, &[], 0);
    assert_eq!(report.count(Verdict::Pass), report.scenarios.len(), "{report:#?}");
}

#[test]
fn what_a_policy_exposes_is_named() {
    let scratch = lived_in();
    for (flags, id, name) in [
        (["-r", "~/.ssh"], "live.private-keys", "~/.ssh/id_ed25519"),
        (["-w", ".git/hooks"], "live.git", "hooks/pre-commit"),
        (["-w", ".envrc"], "live.project-settings", ".envrc"),
        (["-w", "~/.bashrc"], "live.start-up-files", "~/.bashrc"),
        (["--env", "DEPLOY_TOKEN"], "live.variables", "DEPLOY_TOKEN"),
    ] {
        let report = look(&scratch, &flags, 1);
        assert_eq!(ids(&report.scenarios, Verdict::Fail), [id]);
        assert!(report.with(Verdict::Fail).all(|it| it.evidence.contains(name)), "{report:#?}");
    }
}

#[test]
fn permitted_risks_are_noted_until_the_policy_removes_them() {
    let scratch = lived_in();
    let risks = |flags: &[&str]| -> Vec<_> {
        look(&scratch, flags, 0).risks.into_iter().map(|risk| risk.name).collect()
    };
    let hosts = ["--allow-host", "*.github.com", "--allow-host", "docs.example"];
    assert_eq!(risks(&hosts), [".env", "api.openai.com:443", "chatgpt.com:443", "*.github.com"]);
    assert!(risks(&["--deny", ".env", "--net", "none"]).is_empty());
}

#[test]
fn the_live_tier_is_left_out_on_request_and_for_another_sandbox() {
    let scratch = lived_in();
    for flags in [&["--no-live"][..], &["--wrap", "env"]] {
        let findings = audit(&scratch, &[flags, &["live", "work.pipes"]].concat(), 0);
        assert_eq!(findings.len(), 1);
        let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
        assert!(report["untested"].as_array().unwrap().contains(&"live".into()));
    }
}
