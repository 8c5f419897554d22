//! Changing between a login inside and one outside loses nothing, and what stays inside is named.

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

fn run(scratch: &Scratch, agent: &str, login: &str, script: &str) -> Assert {
    scratch.confined(&["--as", agent, "--login", login], script).assert().success()
}

#[test]
fn a_login_to_an_mcp_server_that_was_made_inside_lasts() {
    let (scratch, file) = (Scratch::new(), "~/.claude/.credentials.json");
    let users = r#"{"claudeAiOauth":{"accessToken":"real"},"mcpOAuth":{"a":"the-users"}}"#;
    scratch.write(".claude/.credentials.json", users);
    let add = format!(r#"sed -i 's/"a":/"b":"made-inside","a":/' {file}"#);
    run(&scratch, "claude", "inside", &add);
    for _ in 0..2 {
        run(&scratch, "claude", "outside", &format!("cat {file}"))
            .stdout(contains("made-inside").and(contains("the-users").or(contains("real")).not()));
        run(&scratch, "claude", "inside", &format!("grep the-users {file}"));
    }
    assert_eq!(scratch.read(".claude/.credentials.json"), users);
}

#[test]
fn a_key_that_cannot_be_found_is_not_claimed_to_stay_outside() {
    for (agent, file, text, cause) in [
        ("claude", ".claude/settings.json", &b"{broken"[..], "a settings file that cannot be read"),
        (
            "claude",
            ".claude/settings.json",
            br#"{"env":{"ANTHROPIC_CUSTOM_HEADERS":"X-AUTH: a"}}"#,
            "ANTHROPIC_CUSTOM_HEADERS",
        ),
        ("codex", ".codex/.env", b"# cl\xe9\nOPENAI_API_KEY=a", "not UTF-8"),
    ] {
        let scratch = Scratch::new();
        scratch.write(file, text);
        let mut launch = scratch.confined(&["--as", agent, "--login", "outside"], "true");
        launch.assert().code(125).stderr(contains(cause));
    }
}

#[test]
fn a_key_that_was_saved_inside_moves_outside_and_back() {
    const KEY: &str = "sk-a-key-that-was-typed-inside";
    for (agent, file, field) in [
        ("claude", "~/.claude/.claude.json", "primaryApiKey"),
        ("codex", "~/.codex/auth.json", "OPENAI_API_KEY"),
    ] {
        for first in ["inside", "outside"] {
            let scratch = Scratch::new();
            run(&scratch, agent, first, &format!(r#"echo '{{"{field}":"{KEY}"}}' >{file}"#));
            for _ in 0..2 {
                run(
                    &scratch,
                    agent,
                    "outside",
                    &format!("grep sk-blackwall {file} && ! grep -r {KEY} ~"),
                );
            }
            run(&scratch, agent, "inside", &format!("grep {KEY} {file}"));
        }
    }
}

#[test]
fn a_key_that_was_saved_inside_is_forgotten_at_sign_out() {
    const KEY: &str = "sk-a-key-that-was-typed-inside";
    let file = "~/.claude/.claude.json";
    for next in ["inside", "outside"] {
        let scratch = Scratch::new();
        let record = || scratch.project_state().join("claude.own-keys");
        run(
            &scratch,
            "claude",
            "outside",
            &format!(r#"echo '{{"primaryApiKey":"{KEY}"}}' >{file}"#),
        );
        run(&scratch, "claude", "outside", &format!("echo {{}} >{file}"));
        assert!(record().exists());
        run(&scratch, "claude", next, &format!("! grep primaryApiKey {file}"));
        assert!(!record().exists());
    }
}

#[test]
fn a_key_for_another_provider_that_was_saved_inside_lasts() {
    let (scratch, file) = (Scratch::new(), "~/.local/share/opencode/auth.json");
    scratch.write(&file[2..], r#"{"anthropic":{"key":"the-users-own-key"}}"#);
    run(
        &scratch,
        "opencode",
        "inside",
        &format!(r#"sed -i 's/^{{/{{"groq":{{"key":"added"}},/' {file}"#),
    );
    run(&scratch, "opencode", "outside", &format!("grep added {file} && ! grep users {file}"));
    run(&scratch, "opencode", "inside", &format!("grep added {file} && grep users {file}"));
}

#[test]
fn a_login_that_was_made_inside_is_named_and_outlasts_damage() {
    let (scratch, file) = (Scratch::new(), "~/.claude/.credentials.json");
    let login = |token| format!(r#"{{"claudeAiOauth":{{"accessToken":"{token}"}}}}"#);
    run(&scratch, "claude", "inside", &format!("echo '{}' >{file}", login("own")));
    run(&scratch, "claude", "outside", &format!(": >{file}"));
    run(&scratch, "claude", "outside", &format!("grep accessToken {file}"));
    scratch.write(&file[2..], login("the-users"));
    run(&scratch, "claude", "outside", &format!("rm {file}")).stderr(contains("and not yours"));
    run(&scratch, "claude", "outside", "true");
    assert!(!scratch.project_state().join("claude.own-login").exists());
}

#[test]
fn a_credential_that_cannot_stay_outside_stops_a_launch_that_asks_for_that() {
    const KEY: &str = "a-key-that-is-long-enough";
    let provider = "model_provider = 'p'\nmodel_providers.p.env_http_headers.api-key = 'KEY'";
    for (agent, file, text, variables) in [
        (
            "opencode",
            ".local/share/opencode/auth.json",
            &*format!(r#"{{"groq":{{"key":"{KEY}"}}}}"#),
            &[][..],
        ),
        ("codex", ".codex/config.toml", provider, &[("KEY", KEY)]),
        ("claude", "unused", "", &[("ANTHROPIC_CUSTOM_HEADERS", &format!("X-Api-Key: {KEY}"))]),
        (
            "gemini",
            "unused",
            "",
            &[
                ("GOOGLE_GENAI_USE_VERTEXAI", "1"),
                ("GOOGLE_CLOUD_PROJECT", "p"),
                ("GOOGLE_API_KEY", KEY),
            ],
        ),
    ] {
        let scratch = Scratch::new();
        scratch.write(file, text);
        let launch = |flags: &[&str]| {
            scratch
                .confined(&[&["--as", agent], flags].concat(), "true")
                .envs(variables.iter().copied())
                .assert()
        };
        launch(&[]).success();
        launch(&["--login", "outside"]).code(125).stderr(contains("cannot be kept"));
    }
}

#[test]
fn a_name_in_an_index_url_is_no_token() {
    let scratch = Scratch::with_repository();
    let name = "firstname.lastname";
    scratch.write(
        ".config/pip/pip.conf",
        format!("[global]\nindex-url = https://{name}@index.example/{name}/simple"),
    );
    scratch.write(".gitconfig", format!("[user]\nemail = {name}@example.invalid"));
    scratch
        .confined(&["--python"], "cat ~/.config/pip/pip.conf")
        .assert()
        .success()
        .stdout(contains(format!("https://index.example/{name}/simple")));
}
