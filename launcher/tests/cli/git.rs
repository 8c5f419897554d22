//! Git's layouts, and `--git commit`.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};

const COMMIT: [&str; 2] = ["--git", "commit"];
const DAY: &str = "set -e; echo a >a; git add -A; git commit -qm a; git branch side; git switch -q side
    echo b >b; git stash -qu; git stash pop -q; git add b; git commit -qm b; git switch -q -
    git commit -qm c --allow-empty; base=$(git rev-parse HEAD); git rebase -q $base side; git switch -q --detach $base
    git merge -q --no-ff -m merged side";
const SEALED: &str = "exec 2>/dev/null; d=$(git rev-parse --git-common-dir)
    ! touch $d/hooks/new && ! echo x >>$d/config && ! echo x >$d/commondir && ! rm $d/config";

fn started() -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.on_host("git commit -qm first --allow-empty").success();
    scratch
}

/// Starts in `start`, and works in the repository at `tree`, in both modes.
fn works(scratch: &Scratch, start: &str, tree: &str) {
    let run = |flags: &[&str], script: &str| {
        scratch
            .confined(&[flags, &["-q"]].concat(), &format!("cd {tree}; {script}"))
            .current_dir(scratch.home.join(start))
            .assert()
    };
    run(&[], "git status -s && git log --format=%s").success().stdout(contains("first")).stderr("");
    run(&[], "git commit --allow-empty -m no").failure();
    run(&COMMIT, DAY).success().stderr("");
    run(&[], SEALED).success();
    run(&COMMIT, SEALED).success();
    scratch
        .on_host(&format!(
            "cd ~/{start}/{tree} && git fsck --no-dangling && git status -s && git log -1 --format=%s"
        ))
        .success()
        .stdout("merged\n");
    scratch.on_host("find ~ -perm -1000").stdout("");
}

#[test]
fn a_plain_repository_works() {
    works(&started(), "project", ".");
}

#[test]
fn a_start_in_a_subfolder_works() {
    let scratch = started();
    scratch.write("project/app/file", "");
    scratch.on_host("git add -A && git commit -qm app").success();
    works(&scratch, "project/app", ".");
}

#[test]
fn a_linked_worktree_works_and_its_siblings_stay_sealed() {
    let scratch = started();
    scratch.on_host("git worktree add -q ../tree && git worktree add -q ../sibling").success();
    works(&scratch, "tree", ".");
    let sibling =
        "! touch ~/project/.git/worktrees/sibling/HEAD && ! touch ~/project/file && ! echo x >.git";
    scratch.confined(&COMMIT, sibling).current_dir(scratch.home.join("tree")).assert().success();
}

#[test]
fn a_submodule_works_from_above_and_from_within() {
    for (start, tree) in [("project", "library"), ("project/library", ".")] {
        let scratch = started();
        let add = "git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ~/library";
        scratch.on_host(add).success();
        works(&scratch, start, tree);
    }
}

#[test]
fn a_folder_of_several_repositories_works() {
    let scratch = started();
    scratch.on_host("git clone -q . ../all/one && git clone -q . ../all/two").success();
    works(&scratch, "all", "one");
    works(&scratch, "all", "two");
}

#[test]
fn the_first_launch_says_how_to_turn_commits_on_for_good() {
    let scratch = started();
    let commit = || scratch.confined(&[], "git commit -qm x --allow-empty 2>/dev/null").assert();
    commit().failure().stderr("blackwall: commits are off; `blackwall allow --git commit` turns them on for this project, and --draft for a copy of it\n");
    commit().failure().stderr("");
    scratch.printed(&["allow", "--git", "commit"]);
    commit().success().stderr("");
    scratch.confined(&["--git", "read-only"], "git commit -qm x --allow-empty").assert().failure();
}

#[test]
fn a_branchs_upstream_is_kept_and_nothing_else_that_git_sets() {
    let scratch = started();
    scratch.on_host("git clone -q --bare . ../origin && git remote add origin ~/origin && git push -q origin main:theirs").success();
    let script =
        "git switch -q --track origin/theirs && git switch -qc mine && git push -qu origin mine
        git config core.pager planted";
    scratch
        .confined(&["--git", "commit", "-w", "../origin"], script)
        .assert()
        .success()
        .stderr(contains("lasted only for the run (core.pager = planted)"));
    scratch
        .on_host(
            "git pull -q && git rev-parse --abbrev-ref @{u} theirs@{u} && ! git config core.pager",
        )
        .success()
        .stdout("origin/mine\norigin/theirs\n");
}

#[test]
fn a_half_done_rebase_that_would_run_a_command_is_reported() {
    let scratch = started();
    let rebase = |more| {
        format!(
            "git commit -qm x --allow-empty; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi {more} HEAD~ 2>/dev/null"
        )
    };
    scratch.confined(&COMMIT, &rebase("")).assert().success().stderr("");
    scratch.on_host("git rebase --abort").success();
    scratch.confined(&COMMIT, &rebase("--exec true")).assert().stderr(contains("git-rebase-todo"));
}

#[test]
fn a_harmless_repository_that_is_added_by_accident_is_left_alone() {
    let scratch = started();
    scratch.on_host("git clone -q . library").success();
    scratch.confined(&COMMIT, "git add -A 2>/dev/null").assert().success().stderr("");
    scratch.on_host("git -C library rev-parse --git-dir").stdout(".git\n");
}

#[test]
fn git_on_the_host_works_beside_two_sandboxes_that_may_commit() {
    let scratch = started();
    let (first, mut second) =
        (Session::start(&scratch, &COMMIT), Session::start(&scratch, &COMMIT));
    first.end().success().stderr("");
    assert!(!second.succeeds("echo .. >.git/commondir"));
    scratch.on_host(DAY).success().stderr("");
    scratch.on_host("git status -s").stdout("");
    second.end().success().stderr(contains("blackwall:").not());
    scratch.on_host("find ~ -perm -1000").stdout("");
}

#[test]
fn a_shell_that_commits_ends_with_no_warning() {
    let scratch = started();
    let mut shell =
        assert_cmd::Command::from_std(scratch.blackwall(&["-q", "--git", "commit", "shell"]));
    shell.write_stdin(DAY).assert().success().stderr("");
}
