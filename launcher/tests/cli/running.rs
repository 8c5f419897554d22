//! `status` and `exec`, and how a run ends.

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};

/// All that tells how a process is confined.
const CONFINEMENT: &str = "grep -E '^(Cap|NoNew|Seccomp:|[UG]id)' /proc/self/status; readlink /proc/self/ns/*
    cat /proc/self/limits /proc/self/cgroup /proc/self/mountinfo; ls /proc/self/fd; env | sort; pwd; umask";

#[test]
fn status_lists_what_runs_and_not_what_was_killed() {
    let scratch = Scratch::new();
    scratch.blackwall(&["status"]).assert().success().stdout("").stderr(contains("no sandbox"));
    let (first, second) = (Session::start(&scratch, &[]), Session::start(&scratch, &[]));
    assert_eq!(scratch.printed(&["status"]).matches("/project").count(), 2);
    let choice = contains(format!("--id {}", first.child.id()));
    scratch.blackwall(&["exec", "true"]).assert().code(125).stderr(choice);
    second.kill();
    let status: serde_json::Value =
        serde_json::from_str(&scratch.printed(&["status", "--json"])).unwrap();
    assert_eq!(status["sandboxes"].as_array().unwrap().len(), 1);
    assert_eq!(status["sandboxes"][0]["id"], first.child.id());
    first.end().success();
    scratch
        .blackwall(&["exec", "true"])
        .assert()
        .code(125)
        .stderr(contains("no sandbox is running"));
}

#[test]
fn exec_has_exactly_the_commands_confinement() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::with_repository();
        scratch.write("project/.env", "the secret");
        scratch.write("project/look", CONFINEMENT);
        let flags =
            ["--backend", backend, "--deny", ".env", "--max-processes", "99", "--max-memory", "1G"];
        let mut session = Session::start(&scratch, &flags);
        assert!(session.succeeds("sh look >/tmp/seen"));
        let exec = |script| {
            let mut command = scratch.blackwall(&["exec", "--", "sh", "-c", script]);
            command.env("TOKEN", "the secret");
            assert_cmd::Command::from_std(command).write_stdin("typed").assert()
        };
        exec("sh look | diff /tmp/seen -").stdout("").success();
        exec("cat .env -; ! touch .git/x ~/x && exit 7").code(7).stdout("typed");
        scratch.blackwall(&["exec", "no-such-program"]).assert().code(127);
        session.end().success();
    }
}

#[test]
fn a_server_that_is_left_running_gets_a_moment_to_close() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        let script = r#"setsid sh -c 'trap "sleep 0.2; echo closed >state; exit" TERM; echo open >state; sleep 30 & wait' &
            setsid sh -c 'trap "" TERM; touch deaf; exec sleep 600' &
            for _ in $(seq 3000); do test -s state -a -e deaf && break; sleep 0.01; done"#;
        scratch.confined(&["--backend", backend], script).assert().success();
        assert_eq!(scratch.read("project/state"), "closed\n");
    }
}
