//! Changes that wait for `apply`: in sealed folders, an agent's memory, new repositories and worktrees.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::agent_setup::start;
use crate::support::{Scratch, Session};
use crate::undo::command;

const COMMIT: [&str; 2] = ["--git", "commit"];

/// The branch `other` has another text at `path`, and one more file.
fn with_branches(path: &str) -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.write(&format!("project/{path}"), "main\n");
    let other = format!(
        "git add . && git commit -qm main && git switch -qc other && echo other | tee {path} >more"
    );
    scratch
        .on_host(&format!("{other} && git add . && git commit -qm other && git switch -q main"))
        .success();
    scratch
}

#[test]
fn git_switches_merges_and_rebases_across_a_sealed_folder_and_the_hosts_stays() {
    for (backend, how) in
        [("native", "switch"), ("native", "merge"), ("native", "rebase"), ("bwrap", "switch")]
    {
        let scratch = with_branches(".vscode/tasks.json");
        let script = format!("git {how} -q other && git status -s && cat .vscode/*");
        let mut launch = scratch.confined(&["--git", "commit", "--backend", backend], &script);
        launch
            .assert()
            .success()
            .stdout("other\n")
            .stderr(contains("are held").and(contains(".vscode/tasks.json")));
        scratch.on_host("cat .vscode/*").stdout("main\n");
        scratch.confined(&[], "cat .vscode/*").assert().success().stdout("main\n");

        command(&scratch, "diff").success().stdout(contains("-main\n+other\n"));
        command(&scratch, "apply").code(1).stderr(contains("stay held"));
        command(&scratch, "apply .vscode/tasks.json").success();
        scratch.on_host("git status -s").success().stdout("");
        command(&scratch, "undo").success();
        scratch.on_host("cat .vscode/*").stdout("main\n");
    }
}

#[test]
fn a_sealed_file_that_git_could_not_change_is_named() {
    let scratch = with_branches(".envrc");
    scratch
        .confined(&COMMIT, "git switch other")
        .assert()
        .stderr(contains("differ from HEAD: .envrc"));
    assert_eq!(scratch.read("project/.envrc"), "main\n");
}

#[test]
fn held_changes_outlast_a_kill_and_are_dropped_or_refused_one_by_one() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, &[]);
    assert!(session.succeeds("cd .claude && echo a >a && echo b >b && echo c >c"));
    session.kill();
    command(&scratch, "discard .claude/a").success().stderr(contains("1 file"));
    scratch.write("project/.claude/b", "mine\n");
    command(&scratch, "apply .claude").code(1).stderr(contains("changed on both sides"));
    scratch.on_host("cat .claude/*").stdout("mine\nc\n");
    command(&scratch, "discard").success();
    command(&scratch, "apply .claude").code(2).stderr(contains("nothing of run 1 waits"));
}

#[test]
fn two_sandboxes_do_not_see_each_others_held_changes() {
    let scratch = Scratch::new();
    let (mut first, mut second) = (Session::start(&scratch, &[]), Session::start(&scratch, &[]));
    assert!(first.succeeds("touch .claude/first") && !second.succeeds("test -e .claude/first"));
    second.end().success().stderr("");
    first.end().success().stderr(contains(".claude/first"));
}

#[test]
fn a_sealed_folder_that_is_too_large_to_copy_is_read_only() {
    let scratch = Scratch::new();
    scratch.on_host("mkdir .idea && truncate -s 17M .idea/index").success();
    scratch
        .confined(&[], "! touch .idea/x 2>&-")
        .assert()
        .success()
        .stderr(contains(".idea is read-only"));
}

#[test]
fn the_agents_memory_is_shown_and_goes_only_by_name() {
    let scratch = Scratch::with_repository();
    let name = scratch.project.to_str().unwrap().replace(|it: char| !it.is_alphanumeric(), "-");
    let folder = format!(".claude/projects/{name}/memory");
    scratch.write(&format!("{folder}/MEMORY.md"), "mine\n");
    let inside = |script: &str| {
        start(&scratch, "claude", &[], &format!("cd ~/{folder} && {script}")).success()
    };
    inside("echo learnt >>MEMORY.md && echo wrong >wrong.md").stderr(contains("2 notes"));
    command(&scratch, "diff").success().stdout(contains("+learnt").and(contains("+wrong")));
    command(&scratch, "apply").code(1);
    command(&scratch, &format!("apply ../{folder}/MEMORY.md")).success();
    command(&scratch, "discard").success();
    scratch.on_host(&format!("cat ~/{folder}/*")).stdout("mine\nlearnt\n");
    inside("cat *").stdout("mine\nlearnt\n");
}

#[test]
fn a_repository_that_is_made_inside_lasts_there_and_only_its_commits_come_out() {
    let scratch = Scratch::with_repository();
    scratch.on_host("rm -r .git").success();
    let make = "git init -q && echo a >a && git add -A && git commit -qm first && git tag v1 && git config alias.x '!x'";
    scratch.confined(&[], make).assert().success().stderr(contains("blackwall apply"));
    assert_eq!(scratch.project_names(), ["a"]);
    scratch.confined(&[], "git commit -q --allow-empty -m second").assert().success();
    command(&scratch, "apply")
        .success()
        .stderr(contains("settings for alias are not brought over"));
    command(&scratch, "undo").code(2).stderr(contains("has nothing to take back"));
    let state = "git fsck && git status -s && git log --format=%s%d && git ls-files && ! git config alias.x";
    scratch.on_host(state).success().stdout("second (HEAD -> main)\nfirst (tag: v1)\na\n");
}

#[test]
fn a_worktree_that_is_added_inside_is_the_users_afterwards() {
    let scratch = with_branches("file");
    let add = "git worktree add -q tree other && cd tree && git commit -q --allow-empty -m inside";
    scratch.confined(&COMMIT, add).assert().success().stderr(contains("kept the new worktree"));
    let state =
        "git -C tree status -s && git -C tree log -1 --format=%s && git worktree remove tree";
    scratch.on_host(state).success().stdout("inside\n");

    scratch
        .confined(&["--snapshot", "--git", "commit"], "git worktree add -q tree")
        .assert()
        .success();
    command(&scratch, "undo").success();
    scratch.on_host("git worktree add -q tree").success();
}

#[test]
fn the_host_can_fill_a_sealed_name_beside_a_running_sandbox() {
    let scratch = Scratch::with_repository();
    let mut session = Session::start(&scratch, &[]);
    let work = "git init -q ../library && git -C ../library commit -q --allow-empty -m one &&
        git -c protocol.file.allow=always submodule -q add ~/library && echo x >.envrc && echo {} >.mcp.json";
    scratch.on_host(work).success();
    assert!(!session.succeeds("echo planted >>.envrc"));
    session.end().success();
    scratch
        .on_host("git status -s; cat .envrc")
        .stdout("A  .gitmodules\nA  library\n?? .envrc\n?? .mcp.json\nx\n");
}
