//! The private copies of an agent's settings and auto-memory, and the worktrees that Blackwall makes.

use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::agent_setup::start;
use crate::support::Scratch;

const SETTINGS: &str = ".claude/settings.json";

fn settings_inside(scratch: &Scratch, flags: &str) -> Value {
    let printed =
        start(scratch, &format!("{flags} claude"), &[], "cat ~/.claude/settings.json").success();
    serde_json::from_slice(&printed.get_output().stdout).unwrap()
}

fn save_inside(scratch: &Scratch, settings: Value) {
    start(
        scratch,
        "claude",
        &[],
        &format!("cd ~/.claude && echo '{settings}' >new && mv new settings.json"),
    )
    .success();
}

#[test]
fn changes_made_inside_lie_over_the_users_settings_and_never_go_back() {
    let (scratch, first) =
        (Scratch::new(), "// Mine\r\n{\"model\": \"a\", \"theme\": \"dark\", \"verbose\": true}");
    scratch.write(SETTINGS, first);
    start(&scratch, "claude", &[], "cat ~/.claude/settings.json").stdout(first);
    save_inside(&scratch, json!({"model": "b", "theme": "dark"}));
    assert_eq!(scratch.read(SETTINGS), first);

    scratch.write(SETTINGS, "{broken");
    start(&scratch, "claude", &[], "cat ~/.claude/settings.json").stdout("{broken");
    scratch.write(SETTINGS, r#"{"model": "a", "theme": "light", "verbose": true, "key": "decoy"}"#);
    assert_eq!(
        settings_inside(&scratch, ""),
        json!({"model": "b", "theme": "light", "key": "decoy"})
    );
    assert_eq!(settings_inside(&scratch, "--deny ~/.claude/settings.json"), json!({"model": "b"}));
}

#[test]
fn what_protects_the_user_starts_every_run_as_the_user_has_it() {
    let (scratch, users) =
        (Scratch::new(), json!({"hooks": {"Stop": []}, "permissions": {"deny": ["WebFetch"]}}));
    scratch.write(SETTINGS, users.to_string());
    save_inside(&scratch, json!({"disableAllHooks": true, "permissions": {}}));
    start(&scratch, "claude", &[], "")
        .stderr(contains("changed disableAllHooks, permissions, hooks"));
    assert_eq!(settings_inside(&scratch, ""), users);
}

#[test]
fn auto_memory_comes_in_lasts_inside_and_goes_when_it_is_denied() {
    let scratch = Scratch::with_repository();
    let name = scratch.project.to_str().unwrap().replace(|it: char| !it.is_alphanumeric(), "-");
    let folder = format!(".claude/projects/{name}/memory");
    let inside = |flags: &str, script: &str| {
        start(&scratch, &format!("{flags} claude"), &[], &format!("cd ~/{folder} && {script}"))
            .success()
    };
    scratch.write(&format!("{folder}/MEMORY.md"), "first\n");
    let stale = scratch.write(&format!("{folder}/stale.md"), "");
    inside("", "echo inside >>MEMORY.md && ls stale.md");
    assert_eq!(scratch.read(&format!("{folder}/MEMORY.md")), "first\n");

    scratch.write(&format!("{folder}/MEMORY.md"), "first\noutside\n");
    std::fs::remove_file(stale).unwrap();
    inside("", "cat *.md && ! ls stale.md").stdout("first\ninside\noutside\n");
    inside("--deny '~/.claude/**/MEMORY.md'", "ls").stdout("");
    inside("", "cat MEMORY.md").stdout("first\ninside\noutside\n");
}

#[test]
fn a_worktree_has_the_rules_of_its_project_and_is_made_only_where_it_is_safe() {
    let scratch = Scratch::with_repository();
    start(&scratch, "claude -w one", &[], "")
        .code(125)
        .stderr(contains("cannot check the worktree out"));
    assert_eq!(scratch.project_names(), [".git"]);

    scratch.write("library/book", "");
    scratch.write_program("project/.git/hooks/post-checkout", "touch hook-ran");
    scratch.on_host("echo decoy >.env && git add .env && git commit -qm first").success();
    scratch.printed(&["allow", "--deny", ".env", "-r", "../library"]);
    let script = r#"! grep decoy .env && ls -A ~/library && ! ls hook-ran && git branch --show-current && echo "$@""#;
    start(&scratch, "claude --worktree=one go", &[], script)
        .success()
        .stdout(contains("book\nworktree-one\n").and(contains("--worktree").not()));
    scratch.write(
        "project/.claude/settings.local.json",
        r#"{"permissions": {"defaultMode": "plan"}}"#,
    );
    let script = r#"grep -q plan ../../settings.local.json && echo "$@""#;
    start(&scratch, "claude -w one", &[], script).success().stdout(contains("--dangerously").not());
    start(&scratch, "claude -w two --settings absent.json", &[], "").code(125);
    assert!(!scratch.project.join(".claude/worktrees/two").exists());
    start(&scratch, "claude -w ../out", &[], "").code(125).stderr(contains("is none"));
    scratch.on_host("ln -s ~/library .codex").success();
    start(&scratch, "codex --worktree", &[], "").code(125).stderr(contains("through a link"));
}

#[test]
fn a_starter_file_replaces_nothing_and_is_not_led_elsewhere() {
    for (lay_out, afterwards) in [
        ("true", "! test -e .opencode && ! test -e ~/.opencode"),
        ("mkdir .opencode", "grep -qx node_modules .opencode/.gitignore"),
        ("mkdir .opencode; echo mine >.opencode/.gitignore", "grep -qx mine .opencode/.gitignore"),
        ("mkdir ~/other; ln -s ~/other .opencode", "! test -e ~/other/.gitignore"),
        ("mkdir .opencode; ln -s ~/other .opencode/.gitignore", "! test -e ~/other"),
    ] {
        let scratch = Scratch::new();
        scratch.on_host(lay_out).success();
        start(&scratch, "opencode", &[], "true").success();
        scratch.on_host(afterwards).success();
    }
}
