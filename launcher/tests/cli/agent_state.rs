//! What an agent's plan carries in and out. A script stands in for the agent.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::support::{Scratch, Session, eventually};

const LOGIN: &str = ".codex/auth.json";
const WITH_LOGIN_INSIDE: [&str; 4] = ["--as", "codex", "--login", "inside"];

fn login(token: &str) -> String {
    json!({"tokens": {"access_token": token, "account_id": "mine"}}).to_string()
}

fn plan(scratch: &Scratch, agent: &str, variables: &[(&str, &str)]) -> assert_cmd::assert::Assert {
    scratch
        .blackwall(&["--print", "--as", agent, "shell"])
        .envs(variables.iter().copied())
        .assert()
        .success()
}

#[test]
fn all_that_follows_an_agents_name_is_the_agents() {
    let scratch = Scratch::new();
    scratch.write_program("bin/claude", r#"printf '[%s]' "$@""#);
    let given =
        contains("[--help][-r][--][--print]").and(contains("[--dangerously-skip-permissions]"));
    scratch
        .blackwall(&["-q", "claude", "--help", "-r", "--", "--print"])
        .assert()
        .success()
        .stdout(given);
}

#[test]
fn a_token_refreshed_on_either_side_reaches_the_other() {
    let scratch = Scratch::new();
    scratch.write(LOGIN, login("first"));
    let mut session = Session::start(&scratch, &WITH_LOGIN_INSIDE);
    assert!(session.succeeds("sed -i 's/first/second/' $CODEX_HOME/auth.json"));
    eventually("the host had the new token", || scratch.read(LOGIN).contains("second"));
    scratch.write(LOGIN, login("third"));
    eventually("the sandbox had the new token", || {
        session.succeeds("grep -q third $CODEX_HOME/auth.json")
    });
    assert!(session.succeeds("sed -i 's/third/fourth/; s/mine/theirs/' $CODEX_HOME/auth.json"));
    session.end().success();
    assert_eq!(scratch.read(LOGIN), login("third"));
}

#[test]
fn a_login_spoilt_inside_stays_whole_outside_and_a_logout_outside_counts() {
    let scratch = Scratch::new();
    let file = scratch.write(LOGIN, login("first"));
    for damage in [
        "echo '{}' >auth.json",
        "echo nonsense >auth.json",
        "rm auth.json",
        "rm auth.json; mkfifo auth.json",
    ] {
        let script = format!("cd $CODEX_HOME && grep -q first auth.json && {damage}");
        scratch.confined(&WITH_LOGIN_INSIDE, &script).assert().success();
        assert_eq!(scratch.read(LOGIN), login("first"));
    }
    std::fs::remove_file(file).unwrap();
    scratch.confined(&WITH_LOGIN_INSIDE, "test ! -e $CODEX_HOME/auth.json").assert().success();
}

#[test]
fn nothing_done_to_the_stand_ins_reaches_the_login_and_a_logout_outside_counts() {
    let scratch = Scratch::new();
    let file = scratch.write(LOGIN, login("first"));
    let forged = format!("echo '{}' >auth.json", login("forged"));
    for damage in [&forged, "echo nonsense >auth.json", "rm auth.json; mkfifo auth.json", "true"] {
        let script = format!(
            "cd $CODEX_HOME && grep -q mine auth.json && ! grep -e first -e forged auth.json && {damage}"
        );
        scratch.confined(&["--as", "codex"], &script).assert().success();
        assert_eq!(scratch.read(LOGIN), login("first"));
    }
    std::fs::remove_file(file).unwrap();
    scratch.confined(&["--as", "codex"], "test ! -e $CODEX_HOME/auth.json").assert().success();
}

#[test]
fn state_is_kept_for_one_project_and_the_users_files_are_read_only() {
    let scratch = Scratch::new();
    scratch.write(".claude/skills/mine/SKILL.md", "skill\n");
    let script = "cd ~/.claude; cat history skills/mine/SKILL.md; echo kept >history; ! touch skills/x settings.json";
    scratch.confined(&["--as", "claude"], script).assert().success().stdout("skill\n");
    scratch.confined(&["--as", "claude"], script).assert().stdout("kept\nskill\n");
    let other = scratch.write("other/file", "");
    scratch
        .confined(&["--as", "claude"], script)
        .current_dir(other.parent().unwrap())
        .assert()
        .stdout("skill\n");
    scratch.on_host("ls -A ~/.claude").stdout("skills\n");
}

#[test]
fn the_users_answers_to_dialogs_carry_over_and_other_projects_do_not() {
    let scratch = Scratch::new();
    scratch.write(
        ".claude.json",
        json!({"hasCompletedOnboarding": true, "projects": {"/other": {}}}).to_string(),
    );
    let output = scratch
        .confined(&["--as", "claude"], "cat $CLAUDE_CONFIG_DIR/.claude.json")
        .output()
        .unwrap();
    let project = scratch.project.to_str().unwrap();
    let expected = json!({"hasCompletedOnboarding": true, "projects": {project: {"hasTrustDialogAccepted": true}}});
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
}

#[test]
fn a_base_url_opens_one_port_but_never_from_the_project() {
    let scratch = Scratch::new();
    let saved = "\u{feff}{\r\n  // mine\r\n  \"env\": {\"ANTHROPIC_BASE_URL\": \"http://LocalHost:4001/\",},\r\n}\r\n";
    scratch.write("project/.claude/settings.json", saved);
    plan(&scratch, "claude", &[]).stdout(contains("4001").not());
    let moved = scratch.project.join(".claude");
    plan(&scratch, "claude", &[("CLAUDE_CONFIG_DIR", moved.to_str().unwrap())])
        .stdout(contains("port 4001").not());
    plan(&scratch, "claude", &[("ANTHROPIC_BASE_URL", "http://127.0.0.1:4002")])
        .stdout(contains("port 4002"));
    scratch.write(".claude/settings.json", saved);
    plan(&scratch, "claude", &[]).stdout(contains("port 4001")).stderr(contains("cannot").not());
}

#[test]
fn only_the_chosen_provider_is_opened() {
    let scratch = Scratch::new();
    let providers = "\u{feff}model_provider = 'a'\r\n[model_providers]\r\n\
        a = { base_url = 'https://Gateway.example/v1', env_key = 'A_KEY' }\r\n\
        b = { base_url = 'http://127.0.0.1:4003', env_key = 'B_KEY' }\r\n";
    scratch.write(".codex/config.toml", providers);
    let chosen = contains("gateway.example:443").and(contains("A_KEY"));
    plan(&scratch, "codex", &[("A_KEY", "a"), ("B_KEY", "b")])
        .stdout(chosen.and(contains("port 4003").not()).and(contains("B_KEY").not()));
}
