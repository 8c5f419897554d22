//! Everyday situations that are about no one feature.

use std::net::TcpListener;

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

#[test]
fn an_empty_project_looks_empty_and_is_sealed_all_the_same() {
    let scratch = Scratch::new();
    let script = "exec 2>/dev/null; ls -A; ! touch .envrc/x && ! echo >.mcp.json && seq 2000 | xargs touch && ls -A | wc -l";
    scratch.confined(&[], script).assert().success().stdout("2000\n");
}

#[test]
fn temporary_files_work_whatever_tmpdir_is_outside() {
    let scratch = Scratch::new();
    let script = "file=$(mktemp) && cat >$file <<END && cat $file\nhere\nEND";
    scratch.confined(&[], script).env("TMPDIR", &scratch.home).assert().success().stdout("here\n");
}

#[test]
fn a_build_tool_does_not_find_the_hosts_daemon() {
    let (scratch, daemon) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let dial = format!("true >/dev/tcp/127.0.0.1/{}", daemon.local_addr().unwrap().port());
    scratch.command("bash").args(["-c", &dial]).assert().success();
    scratch.blackwall(&["run", "bash", "-c", &dial]).assert().failure().stderr(contains("refused"));
}

#[test]
fn a_pattern_denies_what_it_matches_and_brackets_alone_are_no_pattern() {
    let scratch = Scratch::new();
    let names = [
        "a.pem",
        "deep/er/b.pem",
        "[id]/page",
        "i/page",
        ".env.local",
        "deep/.env.local",
        "../vault/my.kdbx",
    ];
    for name in names {
        scratch.write(&format!("project/{name}"), format!("{name} "));
    }
    let flags = [
        "--deny",
        "**/*.pem",
        "--deny",
        "[id]",
        "--deny",
        ".env.*",
        "-r",
        "../vault",
        "--deny",
        "~/**/*.kdbx",
    ];
    let script = format!("set -f; cat {}", names.join(" "));
    scratch.confined(&flags, &script).assert().stdout("i/page deep/.env.local ");
    scratch.confined(&["--deny-write", "**/page"], "cat i/page && ! rm i/page").assert().success();
    scratch
        .confined(&["--deny", "a**b"], "true")
        .assert()
        .code(125)
        .stderr(contains("bad pattern"));
}

#[test]
fn thousands_of_rules_all_hold() {
    let scratch = Scratch::new();
    scratch.on_host("mkdir ../shared && cd ../shared && seq 1000 | xargs mkdir").success();
    let list = |form: &str| {
        (1..=1000).map(|n| format!("'{}',", form.replace('#', &n.to_string()))).collect::<String>()
    };
    let rules = [("deny", "secret-#"), ("write", "~/shared/#"), ("allow-host", "#a.example")];
    scratch.write(
        "many.toml",
        rules.map(|(key, form)| format!("{key} = [{}]\n", list(form))).concat(),
    );
    let script = "touch ~/shared/1000/new && ! touch secret-1000/new";
    scratch.confined(&["--config", "../many.toml"], script).assert().success();
    assert!(scratch.project_names().is_empty());
}

#[test]
fn dotfiles_and_the_agents_folder_may_be_links() {
    let scratch = Scratch::new();
    scratch.write("dotfiles/claude/CLAUDE.md", "mine ");
    scratch.write("dotfiles/gitconfig", "[user]\nname = Linked");
    scratch
        .on_host("cd; ln -s dotfiles/claude .claude; ln -s dotfiles/gitconfig .gitconfig")
        .success();
    scratch
        .confined(&["--as", "claude"], "cat ~/.claude/CLAUDE.md; git config user.name")
        .assert()
        .stdout("mine Linked\n");
    let script = "touch claude/new && ! echo >>gitconfig && touch other";
    scratch.confined(&[], script).current_dir(scratch.home.join("dotfiles")).assert().success();
    assert!(!scratch.home.join(".claude/new").exists());
}
