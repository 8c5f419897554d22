//! A launch that meets trouble names the cause, and leaves nothing that `clean` cannot find.

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch, Session};

const FLAGS: [&str; 6] = ["--git", "commit", "--deny", ".env", "--deny", "key"];
const LIST: &str = "find . | sort; cat .git/info/exclude; git ls-files -t";

fn listing(scratch: &Scratch, folder: &str) -> String {
    let list = scratch.on_host(&format!("cd ~/{folder}; {LIST}"));
    String::from_utf8_lossy(&list.get_output().stdout).into_owned()
}

#[test]
fn a_narrow_umask_is_the_commands_alone() {
    let scratch = Scratch::with_repository();
    let before = listing(&scratch, "project");
    let launch = format!("umask 177; {BLACKWALL} -q {} run -- sh -c umask", FLAGS.join(" "));
    scratch.on_host(&format!("{launch} && {launch}")).success().stdout("0177\n0177\n").stderr("");
    assert_eq!(listing(&scratch, "project"), before);
}

#[test]
fn a_host_that_has_run_out_of_something_is_told_of_what() {
    let scratch = Scratch::with_repository();
    let before = listing(&scratch, "project");
    let full = "mkdir -p ~/.local; mount -t tmpfs -o size=4k none ~/.local; head -c 4k /dev/zero >~/.local/all";
    for (setup, cause) in [
        ("echo 0 >/proc/sys/user/max_inotify_watches", "max_user_watches"),
        ("echo 0 >/proc/sys/user/max_inotify_instances", "max_user_instances"),
        (full, "No space left"),
    ] {
        let script = format!(
            "{setup}; unshare --map-user=1000 --map-group=1000 {BLACKWALL} {} run true",
            FLAGS.join(" ")
        );
        scratch
            .command("unshare")
            .args(["-rm", "sh", "-ec", &script])
            .assert()
            .failure()
            .stderr(contains(cause));
        assert_eq!(listing(&scratch, "project"), before);
    }
    // Root is held to no such limit.
    if !rustix::process::getuid().is_root() {
        let mut launch = scratch.command("prlimit");
        launch
            .args(["--nproc=1", BLACKWALL, "run", "true"])
            .assert()
            .code(125)
            .stderr(contains("ulimit -u"));
        assert_eq!(listing(&scratch, "project"), before);
    }
}

#[test]
fn clean_finds_what_was_moved_or_copied_during_a_run() {
    let scratch = Scratch::with_repository();
    scratch.on_host("echo a >key; git add key").success();
    let before = listing(&scratch, "project");
    let session = Session::start(&scratch, &FLAGS);
    scratch.on_host("cd; cp -r project copy; cp -a project archive; mv project moved").success();
    session.end().stderr(contains("the project was moved"));
    std::fs::create_dir_all(&scratch.project).unwrap();
    assert_eq!(listing(&scratch, "moved"), before);
    for folder in ["copy", "archive"] {
        scratch.blackwall(&["clean"]).current_dir(scratch.home.join(folder)).assert().success();
        assert_eq!(listing(&scratch, folder), before, "{folder}");
    }
}

#[test]
fn clean_removes_a_file_whose_saving_was_cut_short() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", "a.test"]);
    let left = [scratch.project_state(), scratch.project.clone()]
        .map(|it| it.join(".blackwall-unsaved-draft-Ab12Cd"));
    scratch
        .command("touch")
        .args(["-d", "1 hour ago", ".blackwall-backup"])
        .args(&left)
        .assert()
        .success();
    scratch.printed(&["clean"]);
    assert!(!left.iter().any(|it| it.exists()));
    assert_eq!(scratch.project_names(), [".blackwall-backup"]);
}
