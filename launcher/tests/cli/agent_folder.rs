//! An agent's private folder: what a denial takes out of it, its repair, and its removal.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::json;

use crate::support::{BLACKWALL, Scratch, Session};

const LOGIN: &str = ".claude/.credentials.json";
const COPIED: [&str; 2] = ["--login", "inside"];

fn with_login() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(LOGIN, json!({"claudeAiOauth": {"accessToken": "decoy"}}).to_string());
    scratch
}

/// Runs a script in the agent's folder, which must succeed, and returns what it prints.
fn inside(scratch: &Scratch, flags: &[&str], script: &str) -> String {
    let script = format!("cd $CLAUDE_CONFIG_DIR && {{ {script}; }}");
    scratch.printed(&[flags, &["--as", "claude", "run", "sh", "-c", &script]].concat())
}

#[test]
fn a_denied_logins_copy_goes_and_a_login_made_inside_stays() {
    let scratch = with_login();
    let deny = ["--login", "inside", "--deny", "~/.claude/.credentials.json"];
    inside(&scratch, &COPIED, "grep decoy .credentials.json");
    inside(&scratch, &deny, "test ! -e .credentials.json && echo own >.credentials.json");
    assert_eq!(inside(&scratch, &deny, "cat .credentials.json"), "own\n");
    assert!(scratch.read(LOGIN).contains("decoy"));
}

#[test]
fn sandboxes_that_disagree_on_a_denial_do_not_share_the_folder() {
    let scratch = with_login();
    let (open, denying) = (["--as", "claude"], ["--as", "claude", "--deny", "~/.claude"]);
    for (first, second) in [(&open[..], &denying[..]), (&denying, &open)] {
        let session = Session::start(&scratch, first);
        scratch.confined(first, "true").assert().success();
        scratch.confined(second, "true").assert().code(125).stderr(contains("another sandbox"));
        session.end().success();
    }
}

#[test]
fn what_came_from_a_denied_memory_file_goes() {
    for has_record in [true, false] {
        let (scratch, deny) = (Scratch::new(), ["--deny", "~/.claude.json"]);
        let servers = json!({"mcpServers": {"a": {"env": {"KEY": "decoy"}}}});
        let mut memory = json!({"primaryApiKey": "decoy", "oauthAccount": {"id": "decoy"}});
        memory["mcpServers"] = servers["mcpServers"].clone();
        memory["projects"] = json!({scratch.project.to_str().unwrap(): servers});
        scratch.write(".claude.json", memory.to_string());
        let back_up = "mkdir backups && cp .claude.json backups/.claude.json.backup.1";
        inside(&scratch, &[], &format!("grep decoy .claude.json && {back_up}"));
        if !has_record {
            std::fs::remove_file(scratch.project_state().join("claude.memory")).unwrap();
        }
        let sign_in = r#"echo '{"primaryApiKey": "own"}' >.claude.json"#;
        inside(&scratch, &deny, &format!("! grep -r decoy . && {sign_in}"));
        inside(&scratch, &deny, "grep own .claude.json");
    }
}

#[test]
fn conversations_from_a_denied_history_are_withheld_until_the_denial_ends() {
    for has_record in [true, false] {
        let (scratch, deny) = (Scratch::new(), ["--deny", "~/.codex/sessions"]);
        let line = json!({"payload": {"cwd": scratch.project, "text": "decoy"}});
        scratch.write(".codex/sessions/1/a.jsonl", format!("{line}\n"));
        let run = |flags: &[&str], script: &str| {
            let script = format!("cd $CODEX_HOME/sessions && {script}");
            scratch.confined(&[flags, &["--as", "codex"]].concat(), &script).assert().success();
        };
        run(&[], "grep decoy 1/a.jsonl && echo more >>1/a.jsonl && echo own >b.jsonl");
        if !has_record {
            std::fs::write(scratch.project_state().join("codex.history"), "").unwrap();
        }
        run(
            &deny,
            if has_record { "! grep -r decoy .. && test -e b.jsonl" } else { "! grep -r decoy .." },
        );
        run(&[], "grep more 1/a.jsonl && test -e b.jsonl");
        run(&deny, "! grep -r decoy ..");
    }
}

#[test]
fn a_sandbox_cannot_break_its_next_launch() {
    let logins = [("inside", "decoy"), ("outside", "sk-ant-oat01-blackwall")];
    for (backend, (login, token)) in
        ["native", "bwrap"].into_iter().flat_map(|it| logins.map(|login| (it, login)))
    {
        let scratch = with_login();
        // Modes do not bind root, so the launcher runs as an ordinary user.
        let run = |script: &str| {
            let mut command = scratch.command("unshare");
            command.args(["--map-user=1000", "--map-group=1000", BLACKWALL, "--backend", backend]);
            command.args(["--login", login, "--go", "--as", "claude", "run", "sh", "-c"]);
            command.arg(format!("cd ~/.claude && {{ {script}; }}")).assert().success()
        };
        let check = &format!(
            "grep {token} .credentials.json && grep -q Trust .claude.json && touch x ~/go/pkg/x"
        );
        for damage in [
            "for it in .credentials.json .claude.json; do rm $it; mkdir $it; echo kept >$it/a; done",
            "for it in .credentials.json .claude.json; do rm $it; mkfifo $it; done",
            "truncate -s 100M .credentials.json .claude.json",
            "chmod 0 .credentials.json .claude.json . ~/go/pkg",
        ] {
            run(damage);
            run(check);
        }
        // A mount point is out of the sandbox's reach only in a launch that mounts something there.
        let damage = "rm -f settings.json CLAUDE.md && rmdir skills hooks && mkdir settings.json && \
            echo kept >settings.json/a && echo kept >skills && mkfifo CLAUDE.md && ln -s x hooks";
        let folder = scratch.project_state().join("claude");
        scratch.command("sh").args(["-c", damage]).current_dir(folder).assert().success();
        run(check);
        run("cat skills.* .cl*.json.*/a .cr*.json.*/a settings.json.*/a")
            .stdout("kept\n".repeat(4));
    }
}

#[test]
fn a_huge_token_does_not_reach_the_users_login() {
    let scratch = with_login();
    let token = r"$(head -c 1048530 /dev/zero | tr '\0' a)";
    let write = format!(r#"echo "{{\"claudeAiOauth\":{{\"accessToken\":\"{token}\"}}}}""#);
    inside(&scratch, &COPIED, &format!("{write} >.credentials.json"));
    inside(&scratch, &COPIED, "true");
    assert!(scratch.read(LOGIN).contains("decoy"));
}

#[test]
fn clean_leaves_a_running_agents_folder_and_later_takes_its_records_too() {
    let scratch = with_login();
    let mut session = Session::start(&scratch, &["--as", "claude", "--login", "inside"]);
    assert!(session.succeeds("touch ~/.claude/talk"));
    let kept = contains("claude: a sandbox is using it").and(contains("removing").not());
    scratch.blackwall(&["clean", "--history"]).assert().success().stdout(kept);
    assert!(session.succeeds("test -e ~/.claude/talk"));
    session.end().success();
    scratch.printed(&["clean", "--history"]);
    assert!(!scratch.project_state().join("claude.login").exists());
    inside(&scratch, &COPIED, "test ! -e talk && grep decoy .credentials.json");
}
