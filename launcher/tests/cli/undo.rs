//! Snapshots, and `runs`, `diff` and `undo`.

use std::process::Stdio;

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;

use crate::agent_setup::start;
use crate::support::{BLACKWALL, Scratch, Session, eventually};

const FURNISH: &str = r#"mkdir -p src empty node_modules/x && seq 9 >src/main && echo KEY=1 >.env && echo .env >.gitignore
    printf 'no end' >'a "b" é' && printf '\0\1' >binary && ln -s src/main link && echo true >tool && chmod 750 tool && echo x >node_modules/x/i"#;
const WRECK: &str = r#"sed -i s/5/five/ src/main && rm .env link && echo x >>'a "b" é' && printf '\2' >>binary
    chmod 640 tool && mkdir link && echo new >link/file && ln -s absent dangling && touch blank && echo all: >Makefile"#;

fn furnished() -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.on_host(FURNISH).success();
    scratch
}

pub fn command(scratch: &Scratch, words: &str) -> Assert {
    scratch.blackwall(&[]).args(shlex::split(words).unwrap()).assert()
}

pub fn runs(scratch: &Scratch) -> Vec<Value> {
    let listed: Value = serde_json::from_str(&scratch.printed(&["runs", "--json"])).unwrap();
    listed["runs"].as_array().unwrap().clone()
}

#[test]
fn a_run_says_what_it_changed_and_undo_takes_it_back_and_can_be_undone() {
    for backend in ["native", "bwrap"] {
        let scratch = furnished();
        let before = scratch.picture("project");
        let mut launch = scratch.command(scratch.install(backend));
        let told =
            contains("these run later, so read them first: Makefile\nblackwall:   deleted: .env")
                .and(contains("leaves out node_modules"));
        launch
            .args(["--snapshot", "run", "--", "sh", "-ec", WRECK])
            .assert()
            .success()
            .stderr(told);
        let after = scratch.picture("project");
        command(&scratch, "undo").success().stderr(contains("`blackwall undo --run 2` reverses"));
        assert_eq!(scratch.picture("project"), before, "{backend}");
        command(&scratch, "undo").success().stderr(contains("nothing of run 1 is left"));
        command(&scratch, "undo --run 2").success();
        assert_eq!(scratch.picture("project"), after, "{backend}");
    }
}

#[test]
fn agents_and_shells_take_a_snapshot_unless_it_is_turned_off() {
    let scratch = Scratch::new();
    scratch.confined(&[], "touch plain").assert().success().stderr("");
    command(&scratch, "undo").code(2).stderr(contains("--snapshot"));
    start(&scratch, "claude", &[], "touch agent").success().stderr(contains("added: agent"));
    let mut shell = assert_cmd::Command::from(scratch.blackwall(&["shell"]));
    shell.write_stdin("touch shell").assert().success().stderr(contains("added: shell"));

    scratch.write("project/.blackwall.toml", "snapshot = false\n");
    start(&scratch, "claude", &[], "touch untrusted")
        .success()
        .stderr(contains("added: untrusted"));
    scratch.write(".config/blackwall/config.toml", "snapshot = false\n");
    start(&scratch, "claude", &[], "touch off").success();
    assert_eq!(runs(&scratch).iter().filter(|it| !it["id"].is_null()).count(), 3);
}

#[test]
fn git_takes_the_patch() {
    let scratch = furnished();
    scratch.on_host("cp -a . ../twin").success();
    scratch.confined(&["--snapshot"], WRECK).assert().success();
    // Of a mode, a patch knows only whether the file is executable.
    let narrow = "find . ../twin -name .git -prune -o ! -type l -exec chmod go= {} +";
    scratch.on_host(&format!("{BLACKWALL} diff | git -C ../twin apply && {narrow}")).success();
    assert_eq!(scratch.picture("twin"), scratch.picture("project"));
    command(&scratch, "diff --stat src")
        .success()
        .stdout(contains("+1 -1").and(contains("1 file changed")));
}

#[test]
fn undo_takes_paths_from_where_it_is_given_and_leaves_later_work() {
    let scratch = furnished();
    scratch.confined(&["--snapshot"], WRECK).assert().success();
    let mut below = scratch.blackwall(&["undo", "../.env"]);
    below.current_dir(scratch.project.join("src")).assert().success();
    assert_eq!(scratch.read("project/.env"), "KEY=1\n");
    assert!(scratch.project.join("Makefile").exists());
    command(&scratch, "undo slip").code(2).stderr(contains("no such change"));
    command(&scratch, "undo node_modules/x").code(2).stderr(contains("a tool can rebuild it"));
    command(&scratch, "undo --run 9").code(2).stderr(contains("blackwall runs"));

    scratch.write("project/src/main", "mine");
    command(&scratch, "undo")
        .code(1)
        .stderr(contains("left src/main as it is: it has changed since"));
    assert_eq!(scratch.read("project/src/main"), "mine");
    assert!(!scratch.project.join("Makefile").exists());
}

#[test]
fn a_large_file_that_was_renamed_is_not_removed() {
    let scratch = Scratch::new();
    scratch.on_host("truncate -s 51M large").success();
    scratch.confined(&["--snapshot"], "mv large renamed").assert().success();
    command(&scratch, "undo").code(1).stderr(contains("move it back"));
    assert_eq!(scratch.project_names(), ["renamed"]);
}

#[test]
fn in_a_subfolder_an_older_run_of_its_own_is_not_taken_for_the_last() {
    let scratch = furnished();
    let below = scratch.project.join("src");
    scratch.confined(&["--snapshot"], "touch keep").current_dir(&below).assert().success();
    scratch.confined(&["--snapshot"], "rm src/main").assert().success();
    scratch
        .blackwall(&["undo"])
        .current_dir(&below)
        .assert()
        .code(2)
        .stderr(contains("a later run"));
    assert!(below.join("keep").exists());
}

#[test]
fn a_killed_run_is_undone_and_what_the_user_did_since_is_left() {
    let scratch = furnished();
    let mut session = Session::start(&scratch, &["--snapshot"]);
    assert!(session.succeeds("rm -r src .env && echo changed >tool"));
    command(&scratch, "diff .env").success().stdout(contains("-KEY=1"));
    command(&scratch, "undo").code(2).stderr(contains("still going"));
    session.kill();
    // The clock of files' times must have moved on since the death.
    eventually("the clock moved on", || {
        scratch.write("project/mine", "mine");
        let later = "find mine -newer ~/.local/state/blackwall/v1/projects/*/changes/runs/1.lock";
        !scratch.on_host(later).get_output().stdout.is_empty()
    });
    command(&scratch, "undo")
        .code(1)
        .stderr(contains("run 1 was killed").and(contains("left mine")));
    scratch.on_host("cat .env tool mine; wc -l <src/main").stdout("KEY=1\ntrue\nmine9\n");
    assert!(!scratch.project.join(".claude").exists());
}

#[test]
fn an_undo_that_is_killed_is_finished_by_the_next() {
    let scratch = Scratch::new();
    scratch.on_host("for n in $(seq 1000 2500); do echo $n >$n; done").success();
    let before = scratch.picture("project");
    scratch.confined(&["--snapshot"], "rm ./[12]*").assert().success();
    for reached in ["1000", "1500", "2000"] {
        let mut undo = scratch.blackwall(&["undo"]).stderr(Stdio::null()).spawn().unwrap();
        eventually("undo got that far", || scratch.project.join(reached).exists());
        undo.kill().and_then(|()| undo.wait()).unwrap();
    }
    command(&scratch, "undo").success();
    assert_eq!(scratch.picture("project"), before);
}

#[test]
fn undo_brings_back_refs_the_index_and_pruned_history() {
    const STATE: &str = "git fsck --full --no-dangling && git log --all --format='%H%d' && git stash list && git status -sb";
    const DESTROY: &str = "git stash clear && git reset -q --hard HEAD~ && git branch -qD side && git switch -qc new &&
        git reflog expire --expire=now --all && git gc -q --prune=now";
    let scratch = Scratch::with_repository();
    let history =
        "for n in 1 2; do echo $n >file; git add .; git commit -qm $n; done; git branch side
        echo 3 >file; git stash -q; echo 4 >staged; git add staged";
    scratch.on_host(history).success();
    let before = scratch.on_host(STATE).success().get_output().stdout.clone();
    let mut launch = scratch.confined(&["--snapshot", "--git", "commit"], DESTROY);
    launch.assert().success().stderr(contains("in git:"));
    scratch.on_host("git status").success();
    command(&scratch, "undo").success().stderr(contains("git's history"));
    scratch.on_host(STATE).success().stdout(before);

    scratch
        .confined(&["--snapshot", "--git", "commit"], "git commit -qm agents")
        .assert()
        .success();
    scratch.on_host("git commit -q --allow-empty -m mine").success();
    command(&scratch, "undo").code(1).stderr(contains("git has been used there since"));
    scratch
        .on_host("git fsck --no-dangling && git log -2 --format=%s")
        .success()
        .stdout("mine\nagents\n");
}

#[test]
fn a_full_disk_is_told_and_neither_stops_the_launch_nor_spoils_the_store() {
    let scratch = Scratch::new();
    scratch.on_host("echo small >a && head -c 3M /dev/urandom >large").success();
    let as_user = format!("unshare --map-user=1000 --map-group=1000 {BLACKWALL}");
    let script = format!(
        "mkdir ~/.local; mount -t tmpfs -o size=2m none ~/.local
        {as_user} -q --snapshot run -- rm a large; {as_user} undo || echo $?; cat a"
    );
    let told = contains("leaves out large (no room on the disk)").and(contains("no copy of it"));
    scratch
        .command("unshare")
        .args(["-rm", "sh", "-ec", &script])
        .assert()
        .success()
        .stdout("1\nsmall\n")
        .stderr(told);
}

#[test]
fn a_damaged_record_is_named_and_does_not_stop_a_launch() {
    let scratch = Scratch::new();
    scratch.confined(&["--snapshot"], "touch one").assert().success();
    std::fs::write(scratch.project_state().join("changes/runs/1"), "blackwall-changes 2\n")
        .unwrap();
    command(&scratch, "undo").code(2).stderr(contains("from a newer Blackwall"));
    scratch
        .confined(&["--snapshot"], "touch two")
        .assert()
        .success()
        .stderr(contains("has no snapshot"));
    command(&scratch, "clean --history").success();
    scratch.confined(&["--snapshot"], "rm one").assert().success().stderr(contains("deleted: one"));
}
