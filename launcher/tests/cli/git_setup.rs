//! Git works inside as the user has set it up, and outside as if no sandbox ran.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};

const COMMIT: [&str; 2] = ["--git", "commit"];

fn after(setup: &str) -> Scratch {
    let scratch = Scratch::with_repository();
    scratch.on_host(&format!("set -e; git commit -qm first --allow-empty\n{setup}")).success();
    scratch
}

#[test]
fn harmless_settings_carry_over_and_the_rest_is_named_once() {
    let settings = [
        ("pull.rebase", "true"),
        ("push.autoSetupRemote", "true"),
        ("rebase.autoStash", "true"),
        ("rerere.enabled", "true"),
        ("url.git@example.org:.insteadOf", "ours:"),
        ("commit.template", "~/template"),
    ];
    let set = settings.map(|(key, value)| format!("git config --global {key} '{value}'"));
    let scratch = after(&format!("{}; git config --global http.cookieFile x", set.join(";")));
    scratch.write("template", "the template\n");
    let get = settings.map(|(key, _)| format!("git config {key}")).join(";") + "; cat ~/template";
    let values = settings.map(|it| it.1).join("\n") + "\nthe template\n";
    let told = contains("do not carry over: http.cookiefile;");
    scratch.confined(&COMMIT, &get).assert().stdout(values).stderr(told);
    scratch.confined(&COMMIT, "true").assert().stderr("");
}

#[test]
fn a_filter_runs_and_one_that_cannot_stops_the_commit() {
    let scratch = after(
        "git config --global filter.shout.clean ~/tools/shout; git config --global filter.lost.clean no-such-program
        printf '*.a filter=shout\n*.b filter=lost\n' >.gitattributes; echo raw | tee it.a >it.b",
    );
    scratch.write_program("tools/shout", "tr a-z A-Z");
    scratch.confined(&COMMIT, "git add it.a && git show :it.a").assert().stdout("RAW\n");
    scratch.confined(&COMMIT, "git add it.b").assert().failure();
}

#[test]
fn the_users_global_hooks_run_and_cannot_be_changed() {
    let scratch = after("git config --global core.hooksPath '~/hooks'");
    scratch.write_program("hooks/pre-commit", "echo the hook ran; exit 1");
    let script = "! echo >~/hooks/pre-commit && ! git commit --allow-empty -m no";
    scratch.confined(&COMMIT, script).assert().success().stderr(contains("the hook ran"));
}

#[test]
fn a_user_who_signs_is_told_at_every_launch_that_commits_are_not() {
    let scratch = after("git config --global commit.gpgSign true");
    for flags in [&COMMIT[..], &["-q", "--git", "commit"]] {
        let commit = "git commit -qm x --allow-empty";
        scratch.confined(flags, commit).assert().success().stderr(contains("unsigned"));
    }
}

/// What Husky 9 does at each `npm install`.
const HUSKY: &str = "set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky/_
    echo '*' >.gitignore; echo >husky.sh; printf '#!/bin/sh\necho $0 from %s\n' $WHO >pre-commit; chmod +x pre-commit";

#[test]
fn hooks_that_a_sandbox_installs_run_in_later_ones_and_never_outside() {
    let commit = "git commit -qm x --allow-empty 2>&1";
    for is_installed in [false, true] {
        let on_host = if is_installed { format!("WHO=outside; {HUSKY}") } else { String::new() };
        let scratch = after(&format!("mkdir .husky; touch .husky/pre-commit; {on_host}"));
        let script = format!("(WHO=inside; {HUSKY}) && {commit}");
        scratch.confined(&COMMIT, &script).assert().success().stdout(contains("from inside"));
        scratch.confined(&COMMIT, commit).assert().success().stdout(contains("from ")).stderr("");
        let outside = if is_installed { ".husky/_/pre-commit from outside\n" } else { "" };
        scratch.on_host(commit).success().stdout(outside);
        assert_eq!(scratch.project.join(".husky/_").exists(), is_installed);
    }
}

#[test]
fn in_a_subfolder_git_changes_all_or_nothing() {
    let scratch = after(
        "mkdir web api; echo 1 | tee web/a package.json >api/a; git add -A; git commit -qm one; git config alias.go switch
        git switch -qc near; echo 2 >web/a; git commit -qam two; git switch -qc far; echo 3 >api/a; git commit -qam three
        git switch -q main",
    );
    let run = |script| {
        scratch.confined(&COMMIT, script).current_dir(scratch.project.join("web")).assert()
    };
    for script in [
        "git switch far",
        "git go far",
        "git merge far",
        "git reset --hard far",
        "git -C .. checkout far",
        "git switch -- far",
        "git --git-dir ../.git --work-tree .. switch far",
        "git restore -s far :/",
        "git pull -q -X ours . far",
        "git format-patch -2 --stdout far >/tmp/all; git am /tmp/all",
    ] {
        run(script).failure().stderr(contains("api/a, which is read-only here"));
        scratch.on_host("git status -sb; cat web/a").stdout("## main\n1\n");
    }
    run("git checkout -q far a && git checkout -q main .").success();
    run("git switch -q near && git switch -qc mine && cat a").success().stdout("2\n");
    run("mkdir ../node_modules")
        .failure()
        .stderr(contains("for the whole workspace, start at the top"));
}

#[test]
fn a_clone_that_a_sandbox_made_can_be_removed_by_the_next() {
    let scratch = after("");
    scratch.confined(&COMMIT, "git clone -q . copy").assert().success();
    scratch.confined(&COMMIT, "rm -rf copy").assert().success().stderr("");
    assert_eq!(scratch.project_names(), [".git"]);
}

#[test]
fn the_host_can_remove_a_clone_and_make_it_again_during_a_run() {
    for flags in [&[][..], &COMMIT] {
        let scratch = after("git clone -q . copy");
        let mut session = Session::start(&scratch, flags);
        scratch.on_host("rm -rf copy").success();
        assert!(session.succeeds("! test -e copy"));
        scratch.on_host("git clone -q . copy").success();
        session.end().success();
        scratch.on_host("git -C copy log --format=%s; find ~ -perm -1000").stdout("first\n");
    }
}

#[test]
fn a_fetch_is_silent_on_both_sides() {
    let scratch = after("git clone -q --bare . ../origin; git remote add origin ~/origin");
    let mut session = Session::start(&scratch, &["-q", "--git", "commit", "-r", "../origin"]);
    let news = "git -C ../origin update-ref refs/heads/main $(git -C ../origin commit-tree -m x -p main main^{tree})";
    scratch
        .on_host(&format!("{news} && git fetch -q && git status -s && {news}"))
        .success()
        .stdout("")
        .stderr("");
    assert!(session.succeeds("git pull -q origin main"));
    session.end().success().stderr("");
}

#[test]
fn saved_grants_and_trust_follow_the_repository() {
    let scratch = after(
        "echo \"env = ['FROM=file']\" >.blackwall.toml; mkdir app; touch app/a; git add -A; git commit -qm two; git worktree add -q ../tree",
    );
    scratch.printed(&["trust"]);
    scratch.printed(&["allow", "--env", "SAVED=yes", "--env", "KEPT=yes"]);
    let seen = |place| {
        scratch
            .confined(&[], "echo $FROM $SAVED $KEPT")
            .current_dir(scratch.home.join(place))
            .assert()
    };
    for place in ["project/app", "tree", "tree/app"] {
        seen(place).stdout("file yes yes\n");
    }
    let mut remove = scratch.blackwall(&["allow", "--remove", "--env", "SAVED"]);
    remove.current_dir(scratch.home.join("tree")).assert().success();
    seen("project").stdout("file yes\n");
    // A folder that only says that it is a worktree gets nothing.
    scratch.on_host("cp -r ../tree ../forged").success();
    seen("forged").stdout(contains("yes").not().and(contains("file").not()));
}

#[test]
fn denials_follow_into_a_submodule_and_a_worktree_that_lacks_the_file() {
    let scratch = after(
        "echo a >key; git add key; git commit -qm two; git worktree add -q ../tree; git clone -q . inner",
    );
    scratch.write("project/.blackwall.toml", "deny = ['key']");
    scratch.printed(&["allow", "--deny", "inner/key", "--env", "SAVED=yes"]);
    let seen = |place| {
        scratch.confined(&[], "cat key; echo $SAVED").current_dir(scratch.home.join(place)).assert()
    };
    seen("project/inner").stdout("\n");
    seen("tree").stdout("yes\n");
}

#[test]
fn settings_that_depend_on_the_remote_or_the_branch_carry_over() {
    let scratch = after(
        "git remote add origin https://work.example/app; git config -f ~/work user.email me@work.example; git config -f ~/main pull.rebase true
        git config --global 'includeIf.hasconfig:remote.*.url:https://work.example/**.path' work; git config --global includeIf.onbranch:main.path main",
    );
    let get = "git config user.email; git config pull.rebase";
    scratch.confined(&COMMIT, get).assert().stdout("me@work.example\ntrue\n").stderr("");
}
