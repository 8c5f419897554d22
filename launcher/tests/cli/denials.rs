//! Tools carry on around a denied path, and git sees no change in it.

use std::os::unix::net::UnixListener;

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch, Session};

const DENY: [&str; 7] = ["-q", "--deny", ".env", "--deny", "**/*.pem", "--deny", "vault"];
const SECRETS: [&str; 3] = [".env", "our keys/é.pem", "vault/token"];

fn committing() -> Vec<&'static str> {
    [&DENY[..], &["--git", "commit"]].concat()
}

/// All but `.env` are tracked, and the key has a change that is not yet committed.
fn with_secrets(setup: &str) -> Scratch {
    let scratch = Scratch::with_repository();
    for name in SECRETS.iter().chain(&["notes"]) {
        scratch.write(&format!("project/{name}"), format!("the {name}\n"));
    }
    let track = "git add notes our* vault; git commit -qm first; echo more >>'our keys/é.pem'";
    scratch.on_host(&format!("set -e; {track}; {setup}")).success();
    scratch
}

#[test]
fn a_denied_file_is_empty_and_a_denied_folder_too() {
    for backend in ["native", "bwrap"] {
        let script =
            "set -e; grep -r --exclude-dir=.git '^the' .; tar cf /tmp/all .; cp -r . /tmp/copy
            cat .env; ls vault; find . >/dev/null; ! echo x 2>/dev/null >.env";
        with_secrets("")
            .confined(&[&DENY[..], &["--backend", backend]].concat(), script)
            .assert()
            .success()
            .stdout("./notes:the notes\n")
            .stderr("");
    }
}

#[test]
fn git_sees_no_change_in_a_denied_file() {
    let look = "set -e; git status -s; git diff; git diff HEAD --stat";
    let work = "set -e; echo a >>notes; git stash -qu; git stash pop -q; git commit -qam second
        echo b >new; git add -A; git commit -qm third; git reset -q --hard; git clean -qfd";
    for setup in ["", "git update-index --index-version 4"] {
        let scratch = with_secrets(setup);
        let kept = || SECRETS.map(|name| scratch.read(&format!("project/{name}")));
        let before = kept();
        for flags in [DENY.to_vec(), committing()] {
            scratch.confined(&flags, look).assert().success().stdout("").stderr("");
        }
        scratch.confined(&committing(), work).assert().success().stderr("");
        assert_eq!(kept(), before);
        scratch.on_host("git diff --name-only HEAD~2 HEAD").stdout("new\nnotes\n");
        let status = "git -c core.quotePath=off status -s; git ls-files -t | grep ^S";
        scratch.on_host(status).stdout(" M \"our keys/é.pem\"\n?? .env\n");
    }
}

#[test]
fn a_denied_file_is_not_committed_as_empty_by_name_either() {
    let scratch = with_secrets("");
    let script = "git add -f .env; git update-index --no-skip-worktree our*/*; git commit -am no";
    scratch.confined(&committing(), script).assert().failure();
    scratch.on_host("git rev-list --count HEAD; git diff --cached --name-only").stdout("1\n");
}

#[test]
fn the_users_own_skipped_files_stay_so_and_a_killed_launch_leaves_no_mark() {
    let scratch = with_secrets("git update-index --skip-worktree vault/token");
    Session::start(&scratch, &committing()).kill();
    scratch.confined(&[], "true").assert().success();
    scratch.on_host("git ls-files -t | grep ^S").stdout("S vault/token\n");
    assert!(!scratch.read("project/.git/info/exclude").contains("Blackwall"));
}

#[test]
fn an_absent_denied_file_is_in_nobodys_way() {
    let scratch = Scratch::with_repository();
    scratch.write("project/.env.example", "KEY=the-secret\n");
    scratch.on_host("git add -A && git commit -qm first").success();
    let list = scratch.read("project/.git/info/exclude");
    let mut session = Session::start(&scratch, &committing());
    assert!(session.succeeds("touch new && git stash -qu && git stash pop -q && rm new"));
    scratch.on_host("git status -s && cp .env.example .env").success().stdout("");
    assert!(session.succeeds("! grep secret .env"));
    session.end().success().stderr(contains("warning").not());
    assert_eq!(scratch.read("project/.env"), "KEY=the-secret\n");
    assert_eq!(scratch.read("project/.git/info/exclude"), list);
    assert_eq!(scratch.project_names(), [".env", ".env.example", ".git"]);
}

#[test]
fn a_private_path_is_not_committed_over_either() {
    let scratch = with_secrets("");
    let flags = ["-q", "--git", "commit", "--private", "vault", "--private", "our keys/é.pem"];
    let work = "echo x | tee -a notes vault/new our*/*.pem; git add -A; git commit -qam second";
    scratch.confined(&flags, work).assert().success();
    scratch.on_host("git diff --name-only HEAD~ HEAD -- notes vault our*").stdout("notes\n");
}

#[test]
fn a_hidden_file_that_git_loses_all_the_same_is_named() {
    let scratch = with_secrets("");
    let mut session = Session::start(&scratch, &committing());
    scratch.on_host("echo new >vault/new && git add vault/new && git commit -qm new").success();
    assert!(session.succeeds("git read-tree HEAD && git commit -qam all"));
    session.end().stderr(contains("as empty: vault/new, vault/token;"));
}

/// Shows what a sandbox reads in `data` once `meanwhile` has run outside it. All share a mount namespace.
fn beside_a_launch(scratch: &Scratch, setup: &str, launch: &str, meanwhile: &str) -> Assert {
    let await_it = |name| format!("for i in $(seq 600); do test -e {name} || sleep 0.1; done");
    let inside = format!("touch begun; {}; cat data/*; echo end", await_it("made"));
    let script = format!(
        "{setup}; {launch} run -- sh -c '{inside}' &
        {}; {meanwhile}; touch made; wait $!",
        await_it("begun")
    );
    scratch.command("unshare").args(["-rm", "sh", "-ec", &script]).assert()
}

#[test]
fn a_denied_name_stays_hidden_when_it_appears_on_a_read_only_disk() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        scratch.write("disk/notes", "notes\n");
        let setup = "mkdir data; mount --bind -o ro ~/disk data";
        let launch = format!(
            "unshare --map-user=1000 --map-group=1000 {BLACKWALL} --backend {backend} --deny data/token"
        );
        beside_a_launch(&scratch, setup, &launch, "echo secret >~/disk/token")
            .success()
            .stdout("notes\nend\n");
    }
}

#[test]
fn a_denied_name_stays_hidden_where_a_killed_launch_left_its_placeholder() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        let launch = format!("{BLACKWALL} --backend {backend} --deny data/token");
        let setup = format!(
            "mkdir data; echo notes >data/notes; mkfifo up
            {launch} run -- sh -c 'echo >up; exec sleep 60' & read _ <up; kill -9 $!; test -e data/token"
        );
        let meanwhile = "rm -rf data/token; echo secret >data/token";
        beside_a_launch(&scratch, &setup, &format!("{launch} -r data"), meanwhile)
            .success()
            .stdout("notes\nend\n");
    }
}

#[test]
fn a_denial_below_a_protected_file_that_is_absent_does_not_stop_the_launch() {
    for backend in ["native", "bwrap"] {
        let flags = ["--backend", backend, "--deny", ".envrc/token"];
        let script = "touch .envrc/token || echo closed";
        Scratch::new().confined(&flags, script).assert().success().stdout("closed\n");
    }
}

#[test]
fn a_private_path_that_has_no_place_on_a_read_only_disk_is_refused() {
    for backend in ["native", "bwrap"] {
        let script = format!(
            "mkdir data; mount -t tmpfs -o ro none data
            unshare --map-user=1000 --map-group=1000 {BLACKWALL} --backend {backend} --private data/cache run -- true"
        );
        let scratch = Scratch::new();
        let launched = scratch.command("unshare").args(["-rm", "sh", "-ec", &script]).assert();
        launched.code(125).stderr(contains("data/cache cannot be made private"));
    }
}

#[test]
fn a_frozen_folder_that_is_too_large_for_bubblewrap_is_named() {
    let scratch = Scratch::new();
    for number in 0..3100 {
        scratch.write(&format!("project/data/{number}"), "");
    }
    let flags = ["--backend", "bwrap", "-r", "data", "--deny", "data/token"];
    let cause = contains("data is frozen").and(contains("3100 names"));
    scratch.confined(&flags, "true").assert().code(125).stderr(cause);
}

#[test]
fn a_socket_can_be_denied_among_many_other_paths() {
    for (backend, flag) in [("native", "--deny"), ("bwrap", "--deny"), ("bwrap", "--deny-write")] {
        let scratch = Scratch::new();
        let _listener = UnixListener::bind(scratch.project.join("service")).unwrap();
        let names: Vec<_> = (0..70).map(|number| format!("--deny=key-{number}")).collect();
        let mut flags = vec!["--backend", backend, flag, "service"];
        flags.extend(names.iter().map(String::as_str));
        let script = "test -S service || rm service || echo closed";
        scratch.confined(&flags, script).assert().success().stdout("closed\n");
    }
}
