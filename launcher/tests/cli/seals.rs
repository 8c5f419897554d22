//! Seals and their placeholders, beside the user's own work on the host.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session, eventually};

#[test]
fn git_on_the_host_sees_nothing_of_a_running_sandbox() {
    let scratch = Scratch::with_repository();
    let session = Session::start(&scratch, &["-q"]);
    scratch.on_host("git add -A && git status --porcelain").success().stdout("").stderr("");
    session.end().success().stderr("");
    assert_eq!(scratch.project_names(), [".git"]);
}

#[test]
fn the_second_sandbox_stays_sealed_when_the_first_exits() {
    let scratch = Scratch::new();
    let (first, mut second) = (Session::start(&scratch, &[]), Session::start(&scratch, &[]));
    first.end().success();
    assert!(!second.succeeds("echo planted >.envrc"));
    second.end().success();
    assert!(scratch.project_names().is_empty());
}

#[test]
fn many_launches_at_once_all_start_sealed_and_leave_nothing() {
    let scratch = Scratch::new();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                for _ in 0..8 {
                    scratch
                        .confined(&[], "exec 2>&-; ! touch .envrc && ! mkdir -p .jj/repo")
                        .assert()
                        .success()
                        .stderr("");
                }
            });
        }
    });
    assert!(scratch.project_names().is_empty());
}

#[test]
fn what_the_user_makes_during_a_run_is_kept() {
    let scratch = Scratch::new();
    scratch.on_host("mkdir .idea").success();
    let session = Session::start(&scratch, &[]);
    scratch.write("project/.vscode/settings.json", "mine");
    session.end().success();
    assert_eq!(scratch.project_names(), [".idea", ".vscode"]);
    assert_eq!(scratch.read("project/.vscode/settings.json"), "mine");
    scratch.on_host("test ! -k .vscode").success();
}

#[test]
fn a_seal_that_the_host_replaces_is_put_back_and_reported() {
    let scratch = Scratch::new();
    scratch.write("project/.envrc", "old");
    let mut session = Session::start(&scratch, &[]);
    // Vim saves so, and the mount moves away with the old file.
    scratch.on_host("mv .envrc .envrc~ && echo new >.envrc").success();
    eventually("the seal came back", || !session.succeeds("test -w .envrc"));
    assert!(session.succeeds("grep -q new .envrc"));
    session.end().success().stderr(contains(".envrc was replaced on the host"));
}

#[test]
fn naming_a_protected_path_lifts_its_seal_alone() {
    let scratch = Scratch::new();
    scratch.confined(&["-w", ".envrc"], "echo x >.envrc && ! touch .mcp.json").assert().success();
    scratch.confined(&["-w", ".git"], "git init -q").assert().success();
    scratch.confined(&["-w", "."], "! touch .envrc .git/HEAD").assert().success();
    assert_eq!(scratch.project_names(), [".envrc", ".git"]);
}

#[test]
fn a_denied_path_may_be_absent_repeated_or_inside_another() {
    let scratch = Scratch::new();
    let flags = ["--deny", "out/a/key", "--deny", "out/a/key/", "--deny", "x/y", "--deny", "x"];
    scratch
        .confined(&flags, "touch out/built && ! echo x >out/a/key && ! touch x/y")
        .assert()
        .success();
    scratch.on_host("find . | sort").stdout(".\n./out\n./out/built\n");
}

#[test]
fn a_grant_of_the_home_leaves_no_placeholder_for_a_start_up_file() {
    let scratch = Scratch::new();
    scratch.write("notes/todo", "");
    let mut session = Session::start(&scratch, &["-w", "~"]);
    assert!(session.succeeds("touch ~/notes/new"));
    assert!(!session.succeeds("touch ~/.bash_profile"));
    assert!(!scratch.home.join(".bash_profile").exists());
    session.end().success().stderr(contains("no new name can be made"));
}

#[test]
fn a_shell_run_lists_new_protected_names_as_plain_text() {
    let scratch = Scratch::new();
    let script = r#"mkdir -p "a/$(printf '\033[2J')/.vscode" b/.git && touch plain"#;
    let mut shell = assert_cmd::Command::from(scratch.blackwall(&["shell"]));
    let listed =
        contains(r"a/\u{1b}[2J/.vscode").and(contains("b/.git")).and(contains("  plain").not());
    shell.write_stdin(script).assert().success().stderr(listed.and(contains("\x1b").not()));
}

#[test]
fn a_repository_beyond_the_launchs_search_is_sealed_once_a_shell_run_has_seen_it() {
    let scratch = Scratch::new();
    scratch.confined(&[], "true").assert().success();
    scratch.on_host("seq 3000 | xargs touch && git init -q deep/library").success();
    let plant = "echo >>deep/library/.git/config";
    let mut shell = assert_cmd::Command::from(scratch.blackwall(&["shell"]));
    shell.write_stdin(plant).assert().success().stderr(contains("deep/library/.git"));
    scratch.confined(&[], plant).assert().failure().stderr(contains("Read-only file system"));
}

#[test]
fn a_folder_that_poses_as_a_placeholder_is_reported_once_it_is_filled() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, &[]);
    scratch.on_host("mkdir -m 1700 decoy").success();
    assert!(session.succeeds(
        "cd decoy && { (timeout 30 sh -c 'until [ -e ../go ]; do sleep 0.01; done'; touch tasks.json) & }"
    ));
    scratch.on_host("mv -T decoy .vscode").success();
    eventually("the seal came back", || !session.succeeds("test -w .vscode"));
    assert!(session.succeeds("touch go"));
    eventually("it was filled", || scratch.project.join(".vscode/tasks.json").exists());
    session.end().success().stderr(contains(".vscode was replaced on the host"));
}

#[test]
fn a_submodule_of_a_large_index_is_sealed_as_soon_as_it_is_added() {
    for init in ["git init -q", "git init -q --object-format=sha256"] {
        let scratch = Scratch::new();
        let add = "git update-index --add --index-version 4 --split-index --cacheinfo 160000,$(git hash-object /dev/null),library";
        scratch.on_host(&format!("{init} && seq 3000 | xargs touch && git add .")).success();
        scratch.confined(&[], "mkdir -p library/.git/x && rm -r library").assert().success();
        scratch.on_host(add).success();
        for script in ["true", "git update-index --no-split-index", "true"] {
            scratch.on_host(script).success();
            scratch.confined(&[], "! mkdir -p library/.git/x 2>&-").assert().success().stderr("");
        }
    }
}
