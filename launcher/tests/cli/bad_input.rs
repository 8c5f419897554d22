//! Each mistake gets its cause, its fix and its status. Nothing runs, and nothing changes.

use std::process::Command;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

fn refused(scratch: &Scratch, command: &mut Command, status: i32, words: &str) {
    let before = scratch.project_names();
    command
        .assert()
        .code(status)
        .stdout("")
        .stderr(contains(words).and(contains("panicked").not()));
    assert_eq!(scratch.project_names(), before);
}

#[test]
fn a_bad_flag_stops_the_launch() {
    let scratch = Scratch::new();
    for (flags, words) in [
        (&["-r", "no/such"][..], "-r no/such: it does not exist"),
        (&["-w", "/proc/sys"], "its own /dev and /proc"),
        (&["--deny", ".."], "the project lies in"),
        (&["--allow-host", "*"], "every host"),
        (&["--allow-host", "https://x.org/"], "not a URL"),
        (&["--allow-host", "x.org:99999"], "1 to 65535"),
        (&["--allow-host", "a b"], "write a host as"),
        (&["--host-port", "0"], "--host-port"),
        (&["--net", "open"], "filtered"),
        (&["--net", "none", "--allow-host", "x.org"], "drop one"),
        (&["--env", "=x"], "needs a name"),
        (&["--as", "nobody"], "claude"),
        (&["--no-such"], "--no-such"),
    ] {
        refused(&scratch, &mut scratch.confined(flags, "touch ran"), 125, words);
    }
}

#[test]
fn a_missing_or_unusable_command_is_named() {
    let scratch = Scratch::new();
    scratch.write("project/notes", "");
    for (words, status, said) in [
        (&[][..], 125, "Usage"),
        (&["run"], 125, "COMMAND"),
        (&["make"], 125, "blackwall run -- make"),
        (&["run", "no-such"], 127, "`no-such` was not found"),
        (&["run", "./notes"], 126, "cannot run `./notes`"),
    ] {
        refused(&scratch, &mut scratch.blackwall(words), status, said);
    }
}

#[test]
fn an_agent_in_the_project_does_not_count_as_installed() {
    let scratch = Scratch::new();
    scratch.write_program("project/bin/claude", "touch ran");
    let mut command = scratch.blackwall(&["claude"]);
    refused(&scratch, command.env("PATH", scratch.project.join("bin")), 127, "npm install -g");
}

#[test]
fn the_home_and_the_system_are_no_project() {
    let scratch = Scratch::new();
    for folder in [
        &scratch.home,
        scratch.home.parent().unwrap(),
        "/".as_ref(),
        "/etc".as_ref(),
        "/tmp".as_ref(),
    ] {
        refused(
            &scratch,
            scratch.confined(&[], "true").current_dir(folder),
            125,
            "the project's own folder",
        );
    }
}

#[test]
fn a_folder_as_standard_input_is_refused() {
    let scratch = Scratch::new();
    let home = std::fs::File::open(&scratch.home).unwrap();
    refused(&scratch, scratch.confined(&[], "touch ran").stdin(home), 125, "is a folder");
}

#[test]
fn a_git_config_that_cannot_be_read_stops_the_launch() {
    let scratch = Scratch::with_repository();
    scratch.write("project/.git/config", "[core\nhooksPath = hooks");
    refused(&scratch, &mut scratch.confined(&[], "touch ran"), 125, ".git/config");
}

#[test]
fn a_state_folder_that_cannot_be_written_is_named() {
    let scratch = Scratch::new();
    let file = scratch.write("file", "");
    refused(
        &scratch,
        scratch.confined(&[], "touch ran").env("XDG_STATE_HOME", file),
        125,
        "XDG_STATE_HOME",
    );
}

#[test]
fn wrong_usage_of_the_audit_exits_2() {
    let scratch = Scratch::new();
    let notes = scratch.write("notes", "mine");
    std::os::unix::fs::symlink(notes, scratch.project.join("link.xml")).unwrap();
    std::os::unix::fs::symlink(&scratch.home, scratch.project.join("out")).unwrap();
    for (words, said) in [
        (&["no-such"][..], "--list"),
        (&["--junit", "no/such/audit.xml"], "cannot write a report"),
        (&["--json", "."], "not a regular file"),
        (&["--junit", "link.xml"], "it is a link"),
        (&["--junit", "out/notes"], "a link that a sandbox could have made"),
        (&["--junit", "a", "--json", "./a"], "the same file"),
        (&["--wrap", "no-such"], "cannot run `no-such`"),
        (&["--wrap", "'env"], "quote"),
        (&["--wrap", "env", "-r", "."], "do not reach another sandbox"),
        (&["--allow-host", "*"], "every host"),
    ] {
        refused(&scratch, &mut scratch.blackwall(&[&["audit"], words].concat()), 2, said);
    }
    assert_eq!(scratch.read("notes"), "mine");
}
