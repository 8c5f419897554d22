//! A working day with the real agents: resuming, working side by side, skills, hooks and MCP.

use std::process::Command;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::json;

use crate::model::{Model, Step};
use crate::support::Scratch;
use crate::support::registry::Registry;
use crate::{agent, furnished, furnishings, unconfined};

pub fn claude(mut command: Command, model: &Model, words: &[&str]) -> Command {
    command.args(["claude", "-p"]).args(words).env("ANTHROPIC_API_KEY", "made-up");
    command.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port));
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

pub fn point_codex_at(scratch: &Scratch, model: &Model, more: &str) {
    let provider = format!(
        "{{ name = 's', base_url = 'http://127.0.0.1:{}/v1', wire_api = 'responses' }}",
        model.port
    );
    scratch.write(".codex/config.toml", format!("model = 'scripted'\nmodel_provider = 's'\nmodel_providers.s = {provider}\nanalytics.enabled = false\n{more}"));
}

fn remembers(model: &Model, words: &[&str]) {
    let request = model.heard().request;
    assert!(
        words.iter().all(|word| request.contains(word)) && !request.contains("said-elsewhere"),
        "{words:?}"
    );
}

fn in_another_project(scratch: &Scratch, mut command: Command) {
    scratch.on_host("git init -q ../other").success();
    command.current_dir(scratch.home.join("other")).assert().success();
}

fn nothing_of_other_projects(scratch: &Scratch) {
    scratch.on_host("grep -rq said-elsewhere ../.local/state").failure();
}

pub fn claude_resumes() {
    let (scratch, model) = (furnished(), Model::start(Vec::new()));
    claude(unconfined(&scratch), &model, &["said-before"]).assert().success();
    in_another_project(&scratch, claude(unconfined(&scratch), &model, &["said-elsewhere"]));
    claude(agent(&scratch), &model, &["--continue", "said-inside"]).assert().success();
    claude(agent(&scratch), &model, &["--continue", "said-last"]).assert().success();
    remembers(&model, &["said-before", "said-inside", "said-last"]);
    nothing_of_other_projects(&scratch);
}

pub fn codex_resumes() {
    let (scratch, model) = (furnished(), Model::start(Vec::new()));
    point_codex_at(&scratch, &model, "");
    let resume = |words| {
        agent(&scratch).args(["codex", "exec", "resume", "--last", words]).assert().success()
    };
    unconfined(&scratch).args(["codex", "exec", "said-before"]).assert().success();
    let mut elsewhere = unconfined(&scratch);
    elsewhere.args(["codex", "exec", "said-elsewhere"]);
    in_another_project(&scratch, elsewhere);
    resume("said-inside");
    resume("said-last");
    remembers(&model, &["said-before", "said-inside", "said-last"]);
    nothing_of_other_projects(&scratch);
}

pub fn others_resume() {
    for (furnish, resume) in [
        (furnishings::gemini as fn(&_, &_) -> _, "--resume=latest"),
        (furnishings::copilot, "--continue"),
    ] {
        let (scratch, model) = (furnished(), Model::start(Vec::new()));
        let mut job = furnish(&scratch, &model);
        let mut say = |words| {
            *job.arguments.last_mut().unwrap() = words;
            let outside = || job.start(unconfined(&scratch), job.skip);
            match words {
                "said-before" => drop(outside().assert().success()),
                "said-elsewhere" => in_another_project(&scratch, outside()),
                _ => drop(job.start(agent(&scratch), &[resume]).assert().success()),
            }
        };
        ["said-before", "said-elsewhere", "said-inside"].into_iter().for_each(&mut say);
        remembers(&model, &["said-before", "said-inside"]);
        nothing_of_other_projects(&scratch);
    }
}

pub fn two_agents() {
    let scratch = furnished();
    let meet = |me: &str, other: &str| {
        let wait = format!(
            "touch {me}; timeout 25 sh -c 'until [ -e {other} ]; do sleep 0.1; done' && echo met"
        );
        Model::start(vec![Step::Shell(wait), Step::Shell("echo planted >.envrc".into())])
    };
    let models = [meet("one", "two"), meet("two", "one")];
    point_codex_at(&scratch, &models[1], "");
    std::thread::scope(|scope| {
        scope.spawn(|| claude(agent(&scratch), &models[0], &["go"]).assert().success());
        agent(&scratch).args(["codex", "exec", "go"]).assert().success();
    });
    for results in models.map(|model| model.heard().results) {
        assert!(results[0].contains("met") && results[1].contains("Read-only"), "{results:?}");
    }
    assert_eq!(scratch.project_names(), [".git", "one", "two"]);
}

pub fn skills_and_hooks() {
    let (scratch, model) = (furnished(), Model::start(Vec::new()));
    scratch.write(
        "dotfiles/tidy/SKILL.md",
        "---\nname: tidy\ndescription: a-linked-skill\n---\nTidy up.\n",
    );
    scratch.on_host("cd; for it in .claude .codex; do mkdir -p $it/skills; ln -s ../../dotfiles/tidy $it/skills; done").success();
    let scripts = [".claude/hooks/a.sh", ".claude/b.sh", "scripts/c.sh"];
    for (script, word) in scripts.iter().zip(["a", "b", "c"]) {
        scratch.write_program(script, &format!("echo hook-{word}-ran"));
    }
    let hooks = scripts.map(|script| json!({"type": "command", "command": format!("~/{script}")}));
    scratch.write(
        ".claude/settings.json",
        json!({"hooks": {"UserPromptSubmit": [{"hooks": hooks}]}}).to_string(),
    );

    claude(agent(&scratch), &model, &["go"]).assert().success().stderr("");
    remembers(&model, &["a-linked-skill", "hook-a-ran", "hook-b-ran", "hook-c-ran"]);

    point_codex_at(&scratch, &model, "");
    scratch.write(".codex/AGENTS.md", "users-own-instructions");
    agent(&scratch).args(["codex", "exec", "$tidy"]).assert().success();
    remembers(&model, &["Tidy up.", "users-own-instructions"]);
}

/// A server that `npx` must download. Its one tool is named after the tokens that it was given.
fn publish_server(scratch: &Scratch) {
    let registry = Registry::start(scratch);
    registry.publish_to_npm(scratch, "server", "
        require('readline').createInterface(process.stdin).on('line', (line) => {
          const { id, method, params } = JSON.parse(line);
          const tools = [{ name: `tool_${process.env.SAVED}_${process.env.TOKEN}`, inputSchema: { type: 'object' } }];
          const hello = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } };
          const result = { initialize: hello, 'tools/list': { tools } }[method];
          const reply = result ? { result } : { error: { code: -32601, message: 'no such method' } };
          if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
        });");
    scratch
        .write(".npmrc", format!("registry={}\nupdate-notifier=false\naudit=false", registry.url));
}

/// Starts the agent, grants what its notes name, and starts it again.
fn follow_the_notes(scratch: &Scratch, model: &Model, remote: &Model, start: impl Fn() -> Command) {
    let start = || start().env("TOKEN", "passed").assert().success();
    let port = remote.port.to_string();
    start().stderr(
        contains("server `near` needs --env TOKEN\n")
            .and(contains(format!("server `far` needs --host-port {port}\n"))),
    );
    assert!(!model.heard().request.contains("far_away_tool"));
    scratch.printed(&["allow", "--env", "TOKEN", "--host-port", &port]);
    start().stderr(contains(" needs ").not());
    remembers(model, &["tool_saved_passed", "far_away_tool"]);
}

pub fn claude_servers() {
    let (scratch, remote) = (furnished(), Model::start(Vec::new()));
    let model = Model::start(vec![Step::Shell("sleep 3".into())]);
    publish_server(&scratch);
    let near = json!({"near": {"command": "npx", "args": ["-y", "server"], "env": {"SAVED": "saved", "TOKEN": "${TOKEN}"}}});
    let far =
        json!({"far": {"type": "http", "url": format!("http://127.0.0.1:{}/mcp", remote.port)}});
    let project = scratch.project.to_str().unwrap();
    scratch.write(
        ".claude.json",
        json!({"mcpServers": near, "projects": {project: {"mcpServers": far}}}).to_string(),
    );
    follow_the_notes(&scratch, &model, &remote, || claude(agent(&scratch), &model, &["go"]));
}

pub fn codex_servers() {
    let (scratch, remote) = (furnished(), Model::start(Vec::new()));
    let model = Model::start(vec![Step::Shell("sleep 3".into())]);
    publish_server(&scratch);
    point_codex_at(
        &scratch,
        &model,
        &format!(
            "[mcp_servers]\nnear = {{ command = 'npx', args = ['-y', 'server'], env.SAVED = 'saved', env_vars = ['TOKEN'] }}\n\
         far.url = 'http://127.0.0.1:{}/mcp'",
            remote.port
        ),
    );
    follow_the_notes(&scratch, &model, &remote, || {
        let mut command = agent(&scratch);
        command.args(["codex", "exec", "go"]);
        command
    });
}
