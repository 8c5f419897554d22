//! `run` and `shell`: statuses, streams, signals and grants.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Scratch, Session, eventually};

#[test]
fn the_status_is_the_commands_own_or_128_and_its_signal() {
    let scratch = Scratch::new();
    scratch.confined(&[], "exit 42").assert().code(42).stdout("").stderr("");
    scratch.confined(&[], "kill -TERM $$").assert().code(143);
}

#[test]
fn streams_pass_untouched() {
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let scratch = Scratch::new();
    let mut command =
        assert_cmd::Command::from(scratch.confined(&[], "cat; echo aside >/dev/stderr"));
    command.write_stdin(bytes.clone()).assert().success().stdout(bytes).stderr("aside\n");
}

#[test]
fn awkward_paths_and_arguments_pass_exactly() {
    let scratch = Scratch::new();
    let name = OsStr::from_bytes(b"-my \"pr\xc3\xb6ject\" [1] \xff");
    let (project, granted) = (scratch.home.join(name), scratch.home.join("other").join(name));
    std::fs::create_dir_all(&project).unwrap();
    std::fs::create_dir_all(&granted).unwrap();
    let mut command = scratch.blackwall(&["-w"]);
    command.arg(&granted).args([
        "run",
        "sh",
        "-c",
        r#"printf %s "$2" >"$1/out" && touch here"#,
        "sh",
    ]);
    command.arg(&granted).arg(name).current_dir(&project).assert().success();
    assert_eq!(std::fs::read(granted.join("out")).unwrap(), name.as_bytes());
    assert_eq!(project.read_dir().unwrap().count(), 1);
}

#[test]
fn flags_count_before_and_after_the_subcommand() {
    let words = [
        "--env",
        "A=1",
        "run",
        "--env",
        "B=2=3",
        "--env",
        "C",
        "--",
        "sh",
        "-c",
        "echo $A $B $C $D",
    ];
    Scratch::new().blackwall(&words).env("C", "4").env("D", "5").assert().stdout("1 2=3 4\n");
}

#[test]
fn a_write_to_the_home_fails_loudly() {
    Scratch::new()
        .confined(&[], "touch ~/note")
        .assert()
        .failure()
        .stderr(contains("Read-only file system"));
}

#[test]
fn the_command_has_no_capabilities_and_cannot_make_a_user_namespace() {
    let scratch = Scratch::new();
    let status =
        "grep -c '^Cap.*0000000000000000$' /proc/self/status; grep NoNewPrivs /proc/self/status";
    scratch.confined(&[], status).assert().stdout("5\nNoNewPrivs:\t1\n");
    scratch.on_host("unshare --user true").success();
    scratch.confined(&[], "unshare --user true").assert().code(1).stderr(contains("not permitted"));
}

#[test]
fn the_init_is_on_the_sandboxs_network() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let search = format!(
        "cat /proc/[0-9]*/net/tcp | grep -q ':{:04X} '",
        listener.local_addr().unwrap().port()
    );
    let scratch = Scratch::new();
    scratch.on_host(&search).success();
    scratch.confined(&[], &search).assert().code(1).stderr("");
}

#[test]
fn a_signal_to_the_launcher_reaches_the_command() {
    let scratch = Scratch::new();
    let mut child =
        scratch.confined(&[], "trap 'exit 9' TERM; touch ready; sleep 30 & wait").spawn().unwrap();
    eventually("the command started", || scratch.project.join("ready").exists());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(9));
}

#[test]
fn a_killed_launcher_leaves_no_process_and_the_next_launch_clears_up() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, &[]);
    assert!(session.succeeds("exec 9>lock; flock 9; setsid sleep 60 >/dev/null 2>&1 &"));
    let lock = std::fs::File::open(scratch.project.join("lock")).unwrap();
    assert!(lock.try_lock().is_err());
    session.child.kill().unwrap();
    session.child.wait().unwrap();
    eventually("every process died", || lock.try_lock().is_ok());
    assert!(scratch.project_names().len() > 1);

    let elsewhere = scratch.write("elsewhere/file", "");
    // The sandbox's last process may hold on to the placeholders for some milliseconds more.
    eventually("a launch cleared up", || {
        scratch.confined(&[], "true").current_dir(elsewhere.parent().unwrap()).assert().success();
        scratch.project_names() == ["lock"]
    });
}

#[test]
fn shell_starts_the_users_shell() {
    let scratch = Scratch::new();
    scratch.write_program("shells/mine", "echo mine $BLACKWALL");
    scratch
        .blackwall(&["shell"])
        .env("SHELL", scratch.home.join("shells/mine"))
        .assert()
        .stdout("mine 1\n");
}

#[test]
fn print_shows_the_plan_and_does_nothing() {
    let scratch = Scratch::new();
    let flags = ["--print", "--allow-host", "Example.ORG", "--env", "KEY=hunter2"];
    let shown = contains("example.org").and(contains("project/.git")).and(contains("KEY"));
    scratch
        .confined(&flags, "touch ran")
        .assert()
        .success()
        .stdout(shown.and(contains("hunter2").not()));
    scratch.on_host("find ~ -mindepth 1 | wc -l").stdout("1\n");
}

#[test]
fn a_home_and_a_project_behind_links_work_by_either_name() {
    let scratch = Scratch::new();
    let link = scratch.home.with_file_name("link");
    std::os::unix::fs::symlink(&scratch.home, &link).unwrap();
    let mut command =
        scratch.confined(&[], r#"touch ~/project/one "$(pwd -P)/two" && ! touch ~/three"#);
    command.env("HOME", &link).env("PWD", link.join("project")).assert().success();
    assert_eq!(scratch.project_names(), ["one", "two"]);
}

#[test]
fn a_grant_of_the_root_shows_the_home_but_not_what_is_denied() {
    let scratch = Scratch::new();
    scratch.write("notes", "seen\n");
    scratch.write(".ssh/key", "unseen\n");
    let flags = ["-r", "/", "-r", "~", "--deny", "~/.ssh", "--deny", "~/absent"];
    scratch
        .confined(&flags, "cat ~/notes ~/.ssh/key; touch /tmp/x ok")
        .assert()
        .success()
        .stdout("seen\n");
}
