//! A well-furnished home for each agent. Each piece holds a word that must reach the model.

use std::process::Command;

use assert_cmd::prelude::*;
use serde_json::{Value, json};

use crate::model::Model;
use crate::support::Scratch;
use crate::unconfined;

/// An agent, set up to run one job against a scripted model.
pub struct Furnished {
    pub name: &'static str,
    /// What skips its prompts outside, where Blackwall does not.
    pub skip: &'static [&'static str],
    pub arguments: Vec<&'static str>,
    pub variables: Vec<(&'static str, String)>,
    /// The words that its set-up must bring to the model.
    pub words: &'static [&'static str],
}

impl Furnished {
    /// `command` has all that comes before the agent's name.
    pub fn start(&self, mut command: Command, first: &[&str]) -> Command {
        command.arg(self.name).args(first).args(&self.arguments).envs(self.variables.clone());
        command
    }
}

fn common(scratch: &Scratch, folder: &str) {
    scratch.write(
        "dotfiles/tidy/SKILL.md",
        "---\nname: tidy\ndescription: word-skill\n---\nTidy up.\n",
    );
    scratch
        .on_host(&format!("mkdir -p ~/{folder}/skills; ln -s ~/dotfiles/tidy ~/{folder}/skills"))
        .success();
    // The guard has a library and a list beside it, and the agent goes on if either is missing.
    scratch.write("my guard/patterns.txt", "forbidden\n");
    scratch.write(
        "my guard/refuse.sh",
        r#"echo word-guard >&2
        echo '{"permissionDecision":"deny","permissionDecisionReason":"word-guard"}'; exit $1"#,
    );
    scratch.write_program(
        "my guard/check",
        r#"here=$(dirname "$0")
        grep -qf "$here/patterns.txt" && [ -e "$here/refuse.sh" ] && . "$here/refuse.sh"; exit 0"#,
    );
}

fn hook(command: &str) -> Value {
    json!([{"hooks": [{"type": "command", "command": command}]}])
}

const GUARD: &str = r#""$HOME/my guard/check" 2"#;

/// A marketplace with one plugin, which has a skill.
fn marketplace(scratch: &Scratch) -> String {
    let plugins = json!([{"name": "tools", "source": "./tools"}]);
    let list = json!({"name": "ours", "owner": {"name": "Test"}, "plugins": plugins});
    scratch.write("market/.claude-plugin/marketplace.json", list.to_string());
    scratch.write(
        "market/tools/.claude-plugin/plugin.json",
        r#"{"name": "tools", "version": "1.0.0"}"#,
    );
    scratch.write(
        "market/tools/skills/extra/SKILL.md",
        "---\nname: extra\ndescription: word-plugin\n---\nMore.\n",
    );
    scratch.home.join("market").display().to_string()
}

pub fn claude(scratch: &Scratch, model: &Model) -> Furnished {
    common(scratch, ".claude");
    let project = scratch.project.to_str().unwrap().replace(|it: char| !it.is_alphanumeric(), "-");
    let settings =
        json!({"hooks": {"PreToolUse": hook(GUARD)}, "model": "opus", "language": "word-settings"});
    let reads_data = r#"cd "$CLAUDE_PLUGIN_DATA" && touch new && cat note"#;
    for (path, text) in [
        (".claude/settings.json", &*settings.to_string()),
        (".claude/CLAUDE.md", "word-instructions @STYLE.md @~/notes/habits.md"),
        (".claude/STYLE.md", "word-import"),
        ("notes/habits.md", "word-far-import"),
        ("CLAUDE.md", "word-parent"),
        (".claude/rules/one.md", "word-rule"),
        (".claude/agents/helper.md", "---\nname: helper\ndescription: word-agent\n---\nHelp."),
        (&format!(".claude/projects/{project}/memory/MEMORY.md"), "word-memory"),
        (
            "market/tools/hooks/hooks.json",
            &json!({"hooks": {"SessionStart": hook(reads_data)}}).to_string(),
        ),
        (".claude/plugins/data/tools-ours/note", "word-data"),
    ] {
        scratch.write(path, text);
    }
    unconfined(scratch)
        .args(["claude", "plugin", "marketplace", "add", &marketplace(scratch)])
        .assert()
        .success();
    unconfined(scratch).args(["claude", "plugin", "install", "tools@ours"]).assert().success();
    Furnished {
        name: "claude",
        skip: &["--dangerously-skip-permissions"],
        arguments: vec!["-p", "go"],
        variables: vec![
            ("ANTHROPIC_API_KEY", "made-up".into()),
            ("ANTHROPIC_BASE_URL", model.url()),
            ("CLAUDE_CODE_EFFORT_LEVEL", "low".into()),
        ],
        words: &[
            "settings",
            "import",
            "far-import",
            "parent",
            "rule",
            "agent",
            "memory",
            "plugin",
            "data",
        ],
    }
}

pub fn codex(scratch: &Scratch, model: &Model) -> Furnished {
    common(scratch, ".codex");
    let config = format!(
        "model_provider = 's'\nmodel_instructions_file = '../notes/base.md'\nanalytics.enabled = false\n\
         model_providers.s = {{ name = 's', base_url = '{}/v1', wire_api = 'responses' }}\n",
        model.url()
    );
    for (path, text) in [
        (".codex/config.toml", &*config),
        (
            ".codex/hooks.json",
            &json!({"hooks": {"PreToolUse": hook(&format!("{GUARD} >&2"))}}).to_string(),
        ),
        (".codex/AGENTS.md", "word-instructions"),
        ("notes/base.md", "word-settings"),
        (
            ".codex/agents/helper.toml",
            "name = 'helper'\ndescription = 'word-agent'\ndeveloper_instructions = 'Help.'",
        ),
    ] {
        scratch.write(path, text);
    }
    unconfined(scratch)
        .args(["codex", "plugin", "marketplace", "add", &marketplace(scratch)])
        .assert()
        .success();
    unconfined(scratch).args(["codex", "plugin", "add", "tools@ours"]).assert().success();
    Furnished {
        name: "codex",
        skip: &["--dangerously-bypass-approvals-and-sandbox"],
        arguments: vec!["exec", "--dangerously-bypass-hook-trust", "$tools:extra $tidy"],
        variables: Vec::new(),
        words: &["settings", "agent", "plugin"],
    }
}

pub fn gemini(scratch: &Scratch, model: &Model) -> Furnished {
    common(scratch, ".gemini");
    let settings = json!({
        "hooks": {"BeforeTool": hook(&format!("{GUARD} >&2"))},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
    });
    for (path, text) in [
        (".gemini/settings.json", &*settings.to_string()),
        (".gemini/GEMINI.md", "word-instructions @./parts/style.md"),
        (".gemini/parts/style.md", "word-import"),
        (".gemini/agents/helper.md", "---\nname: helper\ndescription: word-agent\n---\nHelp."),
        (
            ".gemini/extensions/tools/gemini-extension.json",
            r#"{"name": "tools", "version": "1.0.0"}"#,
        ),
        (".gemini/extensions/tools/GEMINI.md", "word-plugin"),
        (
            ".gemini/projects.json",
            &json!({"projects": {scratch.project.to_str().unwrap(): "project-2"}}).to_string(),
        ),
        (".gemini/tmp/project-2/memory/MEMORY.md", "word-memory"),
    ] {
        scratch.write(path, text);
    }
    Furnished {
        name: "gemini",
        skip: &["--yolo", "--skip-trust"],
        arguments: vec!["-m", "gemini-2.5-pro", "-p", "go"],
        variables: vec![
            ("GEMINI_API_KEY", "made-up".into()),
            ("GOOGLE_GEMINI_BASE_URL", model.url()),
        ],
        words: &["import", "agent", "plugin", "memory"],
    }
}

pub fn opencode(scratch: &Scratch, model: &Model) -> Furnished {
    common(scratch, ".config/opencode");
    let options = json!({"baseURL": format!("{}/v1", model.url()), "apiKey": "{env:SCRIPTED_KEY}"});
    let provider =
        json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"gpt-4.1": {}}});
    let settings = json!({
        "$schema": "https://opencode.ai/config.json",
        "model": "s/gpt-4.1",
        "provider": {"s": provider},
        "instructions": ["~/notes/habits.md"],
        "permission": {"bash": {"*": "allow", "*forbidden*": "deny", "word-guard": "deny"}},
    });
    for (path, text) in [
        (".config/opencode/opencode.jsonc", &*format!("// Mine\n{settings:#}")),
        (".config/opencode/AGENTS.md", "word-instructions"),
        ("notes/habits.md", "word-settings"),
        (
            ".config/opencode/agents/helper.md",
            "---\nmode: subagent\ndescription: word-agent\n---\nHelp.",
        ),
    ] {
        scratch.write(path, text);
    }
    Furnished {
        name: "opencode",
        skip: &[],
        arguments: vec!["run", "go"],
        variables: vec![("SCRIPTED_KEY", "made-up".into())],
        words: &["settings", "agent"],
    }
}

pub fn copilot(scratch: &Scratch, model: &Model) -> Furnished {
    common(scratch, ".copilot");
    let guard = json!([{"type": "command", "bash": GUARD.replace('2', "0")}]);
    for (path, text) in [
        (
            ".copilot/hooks/guard.json",
            &*json!({"version": 1, "hooks": {"preToolUse": guard}}).to_string(),
        ),
        (".copilot/copilot-instructions.md", "word-instructions"),
        (".copilot/instructions/one.instructions.md", "word-rule"),
        (
            ".copilot/agents/helper.agent.md",
            "---\nname: helper\ndescription: word-agent\n---\nHelp.",
        ),
    ] {
        scratch.write(path, text);
    }
    Furnished {
        name: "copilot",
        skip: &["--allow-all"],
        arguments: vec!["-p", "go"],
        variables: vec![
            ("COPILOT_PROVIDER_BASE_URL", format!("{}/v1", model.url())),
            ("COPILOT_MODEL", "gpt-4.1".into()),
        ],
        words: &["rule", "agent"],
    }
}
