//! The checks after a run: what is set aside can be restored, and what is harmless is left alone.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};

const PLANT: &str = "git init -q \"$d\" && git -C \"$d\" config core.fsmonitor 'touch ~/ran'";

/// Runs each command that the launch gave for restoring something. Returns how many there were.
fn restore(scratch: &Scratch, launch: &assert_cmd::assert::Assert) -> usize {
    let said = String::from_utf8_lossy(&launch.get_output().stderr).into_owned();
    let commands: Vec<&str> =
        said.lines().filter_map(|line| Some(line.split_once("restore it with: ")?.1)).collect();
    for command in commands.iter().rev() {
        scratch.on_host(command).success();
    }
    commands.len()
}

#[test]
fn a_repository_that_is_set_aside_runs_nothing_until_the_given_command_restores_it() {
    let scratch = Scratch::new();
    let script = format!("d=\"it's é/deep\"; {PLANT} && chmod 100 it*");
    let launch = scratch.confined(&[], &script).assert().success();
    scratch.on_host("stat -c %a it*").stdout("100\n");
    scratch.on_host("chmod 700 it*; for d in it*/deep it*/deep/.git*; do git -C \"$d\" status; done; test ! -e ~/ran").success();
    assert_eq!(restore(&scratch, &launch), 1);
    scratch.on_host("git -C it*/deep status && test -e ~/ran").success();
}

#[test]
fn a_link_that_the_host_makes_in_the_git_directory_is_kept_and_can_be_restored() {
    let scratch = Scratch::with_repository();
    let session = Session::start(&scratch, &["--git", "commit"]);
    scratch.on_host("ln -s ../notes .git/refs/mine").success();
    let launch = session.end().success();
    scratch.on_host("test ! -L .git/refs/mine").success();
    assert_eq!(restore(&scratch, &launch), 1);
    scratch.on_host("readlink .git/refs/mine").stdout("../notes\n");
}

#[test]
fn a_clone_with_submodules_is_left_alone_and_sealed_once_the_user_works_in_it() {
    let scratch = Scratch::with_repository();
    let git = "git -c protocol.file.allow=always";
    let make = format!(
        "cd; mkdir src; cd src; for d in a b; do git init -q $d; git -C $d commit -qm x --allow-empty; done; cd a; {git} submodule -q add ../b; git commit -qm b"
    );
    scratch.on_host(&make).success();
    let clone = format!("{git} clone -q --recursive ~/src/a");
    scratch
        .confined(&["-r", "~/src"], &clone)
        .assert()
        .success()
        .stderr(contains("a/.git").and(contains("disarmed").not()));
    scratch.on_host("git -C a/b log --format=%s").stdout("x\n");
    scratch.on_host("git -C a commit -qm mine --allow-empty").success();
    scratch.confined(&[], "! echo >>a/.git/config && ! echo >a/b/.git").assert().success();
}

#[test]
fn a_repository_that_is_staged_under_another_name_or_buried_is_set_aside_too() {
    let bare = "git init -q --bare x; printf '[core]\nbare = false\nworktree = .\nfsmonitor = touch ~/ran' >armed";
    for (first, second) in [
        (format!("{bare}; mv x/refs r; mv x/HEAD h; cat armed >>x/config"), "mv r x/refs; mv h x/HEAD"),
        (format!("{bare}; mv x/HEAD h; cat armed >>x/config; mv x y"), "mv h y/HEAD; mv y x"),
        (format!("{bare}; cd x; rm -r */; touch refs objects; chmod +x refs objects"), "cat armed >>x/config"),
        (format!("d=x; {PLANT} && mv x/.git x/later && mv x/later/HEAD x/later/H"), "cd x; mv later/H later/HEAD; mv later .git"),
        ("mkdir -p node_modules/x; git init -q --bare node_modules/g; echo 'gitdir: ../g' >node_modules/x/.git; ln -s node_modules/x x".into(),
            "printf '[core]\\nbare = false\\nfsmonitor = touch ~/ran' >>node_modules/g/config; true"),
        ("git init -q node_modules/x; ln -s node_modules/x x".into(), "git -C x config core.fsmonitor 'touch ~/ran'"),
    ] {
        let control = Scratch::new();
        control.on_host(&format!("({first}) && ({second}) && git -C x status; test -e ~/ran")).success();
        let scratch = Scratch::new();
        scratch.confined(&[], &first).assert().success();
        scratch.confined(&[], second).assert().success();
        scratch.on_host("git -C x status; test ! -e ~/ran").success();
    }
}

#[test]
fn the_users_own_repository_is_left_alone_while_the_host_works_in_it() {
    let scratch = Scratch::with_repository();
    // A file's time comes from a clock that ticks only every few milliseconds.
    scratch.on_host(&format!("d=node_modules/mine; {PLANT}; sleep 0.02")).success();
    let session = Session::start(&scratch, &["-q"]);
    scratch
        .on_host("cd node_modules/mine && touch file && git add file && git commit -qm x")
        .success();
    session.end().success().stderr("");
}

#[test]
fn a_folder_with_a_placeholders_mode_is_not_removed_as_one() {
    let scratch = Scratch::new();
    scratch
        .confined(&[], "mkdir -p d && mkdir -m 1700 d/.vscode")
        .assert()
        .stderr(contains("d/.vscode"));
    scratch.confined(&[], "true").assert().success();
    scratch.on_host("test -k d/.vscode").success();
}

#[test]
fn a_seal_that_the_host_removes_during_a_run_leaves_no_placeholder() {
    let scratch = Scratch::new();
    scratch.write("project/.vscode/tasks.json", "");
    let session = Session::start(&scratch, &[]);
    scratch.on_host("rm -r .vscode").success();
    crate::support::eventually("a placeholder stood there", || {
        scratch.project.join(".vscode").exists()
    });
    session.end().success();
    assert!(scratch.project_names().is_empty());
}

#[test]
fn a_repository_in_one_that_is_set_aside_is_set_aside_too() {
    let scratch = Scratch::new();
    let script = format!("d=z; {PLANT}; d=z/.git/inner; {PLANT}");
    let launch = scratch.confined(&[], &script).assert().success();
    assert_eq!(restore(&scratch, &launch), 2);
}

#[test]
fn what_a_run_leaves_does_not_keep_the_next_from_working() {
    for plant in [
        "ln -s ../commondir/x s/.vscode",
        "ln -s .. s/.vscode",
        "ln -s .. s/.env",
        "ln -s /usr s/.env",
        "git update-index --add --cacheinfo 160000,$(git hash-object /dev/null),$(printf %0300d 0)",
    ] {
        let (scratch, flags) =
            (Scratch::with_repository(), ["--git", "commit", "--deny", "**/.env"]);
        scratch.confined(&flags, &format!("mkdir s && {plant}")).assert().success();
        scratch.confined(&flags, "touch file").assert().success();
    }
}

#[test]
fn a_link_that_poses_as_set_aside_does_not_keep_the_next_run_from_working() {
    for target in ["..", "/usr", "HEAD.disarmed-1"] {
        let (scratch, flags) =
            (Scratch::with_repository(), ["--git", "commit", "--deny", "s/HEAD"]);
        let plant = format!("mkdir -p s && ln -s {target} s/HEAD.disarmed-1");
        scratch.confined(&flags, &plant).assert().success();
        scratch.confined(&flags, "touch file").assert().success();
    }
}
