//! The agents' own flags and settings: none is looser inside, and the paths that they name work.

use assert_cmd::prelude::*;
use predicates::str::contains;
use serde_json::json;

use crate::day_to_day::{self, point_codex_at};
use crate::model::{Model, Step};
use crate::support::Scratch;
use crate::{agent, furnished, furnishings};

fn writing() -> Model {
    Model::start(vec![Step::Shell("echo made >made".into())])
}

/// Whether the model's one step wrote its file.
fn has_written(scratch: &Scratch, model: &Model) -> bool {
    assert_eq!(model.heard().results.len(), 1);
    std::fs::remove_file(scratch.project.join("made")).is_ok()
}

pub fn claude() {
    let scratch = furnished();
    let writes = |flags: &[&str], words: &[&str]| {
        let (mut command, model) = (agent(&scratch), writing());
        command.args(flags);
        // A refusal makes it fail in some modes.
        day_to_day::claude(command, &model, &[&["go"], words].concat()).output().unwrap();
        has_written(&scratch, &model)
    };
    assert!(writes(&[], &[]));
    assert!(!writes(&[], &["--allowedTools", "Read", "--permission-mode", "default"]));
    assert!(!writes(&[], &["--permission-mode=plan"]));
    assert!(!writes(&["--prompts"], &[]));
    scratch.write(".claude/settings.json", r#"{"permissions": {"defaultMode": "dontAsk"}}"#);
    assert!(!writes(&[], &[]));
    assert!(writes(&[], &["--dangerously-skip-permissions"]));
}

pub fn codex() {
    let scratch = furnished();
    scratch.write("library/book", "");
    let writes = |settings: &str, words: &str| {
        let model = Model::start(vec![Step::Shell("echo made | tee made ../library/made".into())]);
        point_codex_at(&scratch, &model, settings);
        agent(&scratch).arg("codex").args(words.split(' ')).arg("go").assert().success();
        has_written(&scratch, &model)
    };
    assert!(!writes("", "exec -s read-only --add-dir ../library -o ../answer"));
    assert!(!scratch.home.join("library/made").exists());
    assert_eq!(scratch.read("answer"), "finished");
    assert!(!writes("sandbox_mode = 'read-only'", "exec"));
    assert!(writes(
        "sandbox_mode = 'read-only'",
        "-a on-request exec -s workspace-write --add-dir ../library"
    ));
    assert_eq!(scratch.read("library/made"), "made\n");
}

pub fn others() {
    let modes = [
        (furnishings::gemini as fn(&_, &_) -> _, "--approval-mode=default --skip-trust"),
        (furnishings::copilot, "--allow-tool=read"),
    ];
    for (furnish, mode) in modes {
        let (scratch, model) = (furnished(), writing());
        let job = furnish(&scratch, &model);
        job.start(agent(&scratch), &Vec::from_iter(mode.split(' '))).assert().success();
        assert!(!has_written(&scratch, &model));
    }
}

pub fn worktree() {
    let scratch = furnished();
    scratch.write("project/.claude/settings.json", json!({"language": "word-tracked"}).to_string());
    scratch.on_host("echo old >file && git add -A && git commit -qm first").success();
    for text in ["one", "two"] {
        let job = format!(
            "echo {text} >>file && git commit -qam {text}; echo planted >.git; echo planted >../../../file"
        );
        let (mut command, model) = (agent(&scratch), Model::start(vec![Step::Shell(job)]));
        command.args(["--git", "commit"]);
        day_to_day::claude(command, &model, &["go", "--worktree", "task"]).assert().success();
        assert!(model.heard().request.contains("word-tracked"));
    }
    scratch.on_host("git show worktree-task:file").success().stdout("old\none\ntwo\n");
    scratch
        .on_host("git status --short; git -C .claude/worktrees/task status --short")
        .success()
        .stdout("");
    scratch.on_host("git worktree remove .claude/worktrees/task && git fsck").success();
}

pub fn saved_settings() {
    let scratch = furnished();
    scratch.write(".codex/config.toml", "# Mine\n");
    agent(&scratch).args(["codex", "mcp", "add", "added-inside", "--", "true"]).assert().success();
    assert_eq!(scratch.read(".codex/config.toml"), "# Mine\n");
    scratch.write(".codex/config.toml", "mcp_servers.added-outside.command = 'true'");
    let listed = agent(&scratch).args(["codex", "mcp", "list"]).assert().success();
    listed.stdout(contains("added-inside")).stdout(contains("added-outside"));
}
