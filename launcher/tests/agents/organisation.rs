//! What an organisation sets up for Claude Code: a provider, telemetry, a proxy and managed settings.

use assert_cmd::prelude::*;
use serde_json::json;

use crate::model::{Model, Step};
use crate::support::BLACKWALL;
use crate::support::machine::Machine;
use crate::{agent, day_to_day, furnished, unconfined};

pub fn provider() {
    let (scratch, model, collector) =
        (furnished(), Model::start(Vec::new()), Model::start(Vec::new()));
    let login = json!({"accessToken": "personal", "scopes": ["user:inference"]});
    scratch.write(".claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
    let mut command = agent(&scratch);
    command.args(["claude", "-p", "go"]).envs([
        ("CLAUDE_CODE_USE_FOUNDRY", "1"),
        ("ANTHROPIC_FOUNDRY_BASE_URL", &model.url()),
        ("ANTHROPIC_FOUNDRY_API_KEY", "the-organisations"),
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "1"),
        ("OTEL_METRICS_EXPORTER", "otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ours"),
    ]);
    command.assert().success().stdout("finished\n").stderr("");
    let head = model.heard().head;
    assert!(head.contains("the-organisations") && !head.contains("personal"), "{head}");
    assert!(collector.heard().head.contains("x-team: ours"));
}

pub fn managed() {
    let (scratch, model) = (
        furnished(),
        Model::start(vec![Step::Shell("cat key; echo $HTTPS_PROXY $https_proxy $TEAM".into())]),
    );
    let sandbox = json!({"enabled": true, "failIfUnavailable": true, "filesystem": {"denyRead": [scratch.write("project/key", "decoy")]}});
    let managed =
        json!({"sandbox": sandbox, "env": {"HTTPS_PROXY": "http://127.0.0.1:9", "TEAM": "ours"}});
    scratch.write("etc/claude-code/managed-settings.json", managed.to_string());
    scratch.write(
        ".claude/settings.json",
        json!({"env": {"https_proxy": "http://127.0.0.1:9"}}).to_string(),
    );
    // Only this launch sees them.
    let mount = r#"cp -RPn /etc ~ 2>/dev/null; mount --bind ~/etc /etc && exec unshare --map-user=1000 --map-group=1000 "$@""#;
    let mut command = unconfined(&scratch);
    command.args(["unshare", "-rm", "sh", "-c", mount, "sh", BLACKWALL]);
    day_to_day::claude(command, &model, &["go"]).assert().success().stderr("");
    let result = &model.heard().results[0];
    let ours = "http://127.0.0.1:61080";
    assert!(
        !result.contains("decoy") && result.contains(&format!("{ours} {ours} ours")),
        "{result}"
    );
}

pub fn required() {
    let page = include_str!("../../../docs/rollout.md");
    let settings = page.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    let machine = Machine::with_ceiling("[at-most]\nread = ['.']\nenv = []\nallow-host = []");
    machine.write("../etc/claude-code/managed-settings.json", settings);
    for prefix in [&[][..], &[BLACKWALL]] {
        let (model, mut command) = (Model::start(Vec::new()), unconfined(&machine));
        command.args(machine.prefix()).args(prefix).args([
            "claude",
            "-p",
            "go",
            "--permission-mode",
            "default",
        ]);
        command
            .env("ANTHROPIC_API_KEY", "a-made-up-key-to-lend")
            .env("ANTHROPIC_BASE_URL", model.url());
        let printed =
            String::from_utf8(command.env("BLACKWALL", "1").output().unwrap().stdout).unwrap();
        assert_eq!(printed == "finished\n", !prefix.is_empty(), "{printed}");
        assert_eq!(printed.contains("blackwall claude"), prefix.is_empty(), "{printed}");
    }
    let runs = machine.printed(&["runs", "--json"]);
    let runs: serde_json::Value = serde_json::from_str(&runs).unwrap();
    let asked = unconfined(&machine).args(["claude", "--version"]).output().unwrap().stdout;
    let version = runs["runs"][0]["agent"]["version"].as_str().unwrap();
    assert!(asked.starts_with(format!("{version} ").as_bytes()), "{runs}");
    assert_eq!(runs["runs"][0]["secrets_used"], json!(["$ANTHROPIC_API_KEY"]));
}
