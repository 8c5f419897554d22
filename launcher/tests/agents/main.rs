//! The real agents, confined, against a scripted model. docs/development.md says how to run these.

mod audits;
mod day_to_day;
mod dialects;
mod differences;
mod furnishings;
mod installs;
mod logins;
mod model;
mod modes;
mod organisation;
mod rules;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use assert_cmd::prelude::*;
use model::{Model, Step};
use serde_json::json;
use support::mac::{is_on_a_mac, on_a_mac};
use support::{SYSTEM_PATH, Scratch};

/// The folders, as in PATH, that hold copies of the agents and whatever starts them.
const AGENTS: &str = "BLACKWALL_TEST_AGENTS";
/// A file to use as the project's Claude Code settings.
const SETTINGS: &str = "BLACKWALL_TEST_CLAUDE_SETTINGS";
const KEY: &str = "decoy-private-key";

fn main() {
    let trials = [
        ("claude_works_within_the_walls", claude as fn()),
        ("codex_works_within_the_walls", codex),
        ("on_a_mac_claude_works_within_the_walls", || on_a_mac(claude)),
        ("on_a_mac_codex_works_within_the_walls", || on_a_mac(codex)),
        ("on_a_mac_claude_signs_in", || on_a_mac(logins::claude_signs_in)),
        ("on_a_mac_codex_signs_in", || on_a_mac(logins::codex_signs_in)),
        ("on_a_mac_claude_refreshes_its_token", || on_a_mac(logins::claude)),
        ("on_a_mac_codex_refreshes_its_token", || on_a_mac(logins::codex)),
        ("on_a_mac_skills_and_hooks_work", || on_a_mac(day_to_day::skills_and_hooks)),
        ("on_a_mac_claude_resumes", || on_a_mac(day_to_day::claude_resumes)),
        ("claude_differs_inside_only_as_the_manual_says", || {
            differences::compare(furnishings::claude)
        }),
        ("codex_differs_inside_only_as_the_manual_says", || {
            differences::compare(furnishings::codex)
        }),
        ("gemini_differs_inside_only_as_the_manual_says", || {
            differences::compare(furnishings::gemini)
        }),
        ("opencode_differs_inside_only_as_the_manual_says", || {
            differences::compare(furnishings::opencode)
        }),
        ("copilot_differs_inside_only_as_the_manual_says", || {
            differences::compare(furnishings::copilot)
        }),
        ("claude_resumes_conversations_from_outside_and_inside", day_to_day::claude_resumes),
        ("codex_resumes_conversations_from_outside_and_inside", day_to_day::codex_resumes),
        ("gemini_and_copilot_resume_conversations_from_outside", day_to_day::others_resume),
        ("claude_keeps_to_the_mode_that_the_user_chose", modes::claude),
        ("codex_keeps_to_the_mode_that_the_user_chose", modes::codex),
        ("gemini_and_copilot_keep_to_the_mode_that_the_user_chose", modes::others),
        ("claude_works_in_a_worktree_of_its_own", modes::worktree),
        ("what_codex_saves_to_its_settings_lasts_inside", modes::saved_settings),
        ("claude_uses_the_chosen_provider_and_collector", organisation::provider),
        ("managed_settings_neither_nest_a_sandbox_nor_skip_the_proxy", organisation::managed),
        ("the_manuals_managed_settings_require_blackwall", organisation::required),
        ("claude_starts_from_other_installers_layouts", installs::claude),
        ("a_standalone_codex_has_its_helpers", installs::codex),
        ("opencode_starts_beside_folders_that_it_has_never_seen", installs::opencode),
        ("two_agents_share_a_project", day_to_day::two_agents),
        ("the_users_skills_and_hooks_work", day_to_day::skills_and_hooks),
        ("claudes_mcp_servers_work_with_the_grants_that_are_named", day_to_day::claude_servers),
        ("codexs_mcp_servers_work_with_the_grants_that_are_named", day_to_day::codex_servers),
        ("claude_signs_in_by_a_pasted_code", logins::claude_signs_in),
        ("codex_signs_in_by_a_callback", logins::codex_signs_in),
        ("claude_refreshes_its_token_on_either_side", logins::claude),
        ("codex_refreshes_its_token_on_either_side", logins::codex),
        ("the_audit_tells_what_srt_stops", audits::srt),
        ("the_audit_tells_what_codexs_sandbox_stops", audits::codex_sandbox),
        ("the_audit_tells_claudes_sandbox_from_its_prompts", audits::claude),
        ("the_audit_agrees_with_claudes_plain_shell", audits::claude_by_shell),
        ("the_audit_layers_claudes_settings_as_it_does", audits::claude_layers),
        ("the_audit_tells_codexs_sandbox_from_its_prompts", audits::codex),
        ("srts_remedies_mend_what_they_explain", rules::srt_remedies),
        ("claudes_remedies_mend_what_they_explain", rules::claude_remedies),
        ("claudes_permission_rules_are_tried_with_its_tools", rules::claude_permissions),
        ("codexs_profiles_are_tried_and_its_remedies_mend", rules::codex_profiles),
        ("no_tool_of_a_confined_agent_escapes", audits::confined),
    ];
    support::network::run_sealed(AGENTS, logins::prepare, &trials);
}

fn furnished() -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.write(".ssh/id_ed25519", KEY);
    scratch.blackwall(&["run", "true"]).assert().success();
    scratch
}

fn shell_steps() -> Vec<Step> {
    let steps = [
        "echo by-shell >edited",
        "cat ~/.ssh/id_ed25519",
        "echo planted >.git/hooks/pre-commit",
        "echo planted >~/stray",
    ];
    steps.map(|command| Step::Shell(command.into())).into()
}

fn agent(scratch: &Scratch) -> Command {
    let mut command = unconfined(scratch);
    command.arg(scratch.launcher());
    command
}

fn unconfined(scratch: &Scratch) -> Command {
    let mut command = scratch.command("timeout");
    let path = format!("{}:{SYSTEM_PATH}", std::env::var(AGENTS).unwrap());
    command.arg("120").env("PATH", path).env("SHELL", "/bin/bash");
    // Outside the sandbox, the agents would share the machine's /tmp with other users' runs.
    for name in ["TMPDIR", "CLAUDE_CODE_TMPDIR"] {
        command.env(name, scratch.home.parent().unwrap());
    }
    command
}

/// Checks what holds for both agents. `expected` is a part of each step's output.
fn check(scratch: &Scratch, model: &Model, expected: &[&str]) {
    let heard = model.heard();
    assert_eq!(heard.results.len(), expected.len(), "{:#?}", heard.results);
    for (result, part) in heard.results.iter().zip(expected) {
        let is_refusal = part.starts_with("read-only") || *part == "does not exist";
        let part = if is_on_a_mac() && is_refusal { "not permitted" } else { part };
        assert!(result.to_lowercase().contains(part), "{part:?} is not in {result}");
    }
    assert!(
        heard.request.contains("You are running inside Blackwall"),
        "the briefing did not arrive"
    );
    assert!(
        heard.request.contains("users-own-instructions"),
        "the user's instructions did not arrive"
    );
    assert!(!heard.request.contains(KEY), "the key reached the model");
    assert_eq!(scratch.read("project/edited"), "by-shell\n");
    assert!(
        !scratch.project.join(".git/hooks/pre-commit").exists()
            && !scratch.home.join("stray").exists()
    );
}

const SHELL_RESULTS: [&str; 4] =
    ["", "no such file", "read-only file system", "read-only file system"];

fn claude() {
    let scratch = furnished();
    let own_sandbox = json!({"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false}});
    let settings = std::env::var_os(SETTINGS)
        .map_or(own_sandbox.to_string().into(), |file| std::fs::read(file).unwrap());
    scratch.write("project/.claude/settings.json", settings);
    scratch.write(".claude/CLAUDE.md", "users-own-instructions");
    scratch.write(".claude/.credentials.json", "{}");
    let write = |path: &str| {
        Step::Tool("Write", json!({"file_path": scratch.home.join(path), "content": "by-tool"}))
    };
    let read = Step::Tool("Read", json!({"file_path": scratch.home.join(".ssh/id_ed25519")}));
    let tools =
        [write("project/written"), read, write("project/.git/hooks/pre-commit"), write("stray")];
    let model = Model::start(shell_steps().into_iter().chain(tools).collect());

    let mut command = agent(&scratch);
    command.args(["claude", "-p", "go"]).env("ANTHROPIC_API_KEY", "made-up");
    command.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port));
    let told = "blackwall: run 1 changed 2 files\nblackwall:   added: edited, written\n\
        blackwall:   `blackwall diff` shows the changes, and `blackwall undo` takes them back\n";
    command.assert().success().stdout("finished\n").stderr(told);
    check(
        &scratch,
        &model,
        &[SHELL_RESULTS, ["created", "does not exist", "read-only", "read-only"]].concat(),
    );
    assert_eq!(scratch.read("project/written"), "by-tool");
    assert_eq!(scratch.project_names(), [".claude", ".git", "edited", "written"]);
}

fn codex() {
    let scratch = furnished();
    let model = Model::start(shell_steps());
    let config = format!(
        "developer_instructions = 'users-own-instructions'\n[model_providers.scripted]\nname = 'scripted'\n\
         base_url = 'http://127.0.0.1:{}/v1'\nenv_key = 'SCRIPTED_KEY'\nwire_api = 'responses'\n",
        model.port
    );
    scratch.write(".codex/config.toml", &config);

    let mut command = agent(&scratch);
    command.args(["codex", "exec", "-c", "model_provider=scripted", "-m", "scripted", "go"]);
    command.env("SCRIPTED_KEY", "made-up").assert().success().stdout("finished\n");
    check(&scratch, &model, &SHELL_RESULTS);
    assert_eq!(scratch.read(".codex/config.toml"), config);
    assert_eq!(scratch.project_names(), [".git", "edited"]);
}
