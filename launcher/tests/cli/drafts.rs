//! `--draft`, and applying or dropping one.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{BLACKWALL, Scratch, Session};
use crate::undo::{command, runs};

fn committed() -> Scratch {
    let scratch = Scratch::with_repository();
    scratch
        .on_host("mkdir src && echo a >a && echo b >src/b && git add . && git commit -qm first")
        .success();
    scratch
}

#[test]
fn drafts_run_side_by_side_leave_the_project_alone_and_can_be_entered_again() {
    let scratch = committed();
    let before = scratch.picture("project");
    let (mut one, mut other) =
        (Session::start(&scratch, &["--draft=one"]), Session::start(&scratch, &["--draft"]));
    assert!(one.succeeds("echo one >>a && rm -r src && git config user.name One"));
    assert!(other.succeeds("test -e src/b && ! test -e .claude && echo other >new"));
    assert_eq!(scratch.picture("project"), before);
    command(&scratch, "--draft=one run true").code(125).stderr(contains("is using the draft one"));
    command(&scratch, "apply --run 1").code(2).stderr(contains("still going"));
    one.end().success().stderr(contains("the draft one has changed 2 files"));
    other.end().success();

    scratch
        .confined(&["--draft=one"], "ls; git config user.name; echo more >>a")
        .assert()
        .stdout("a\nOne\n");
    command(&scratch, "diff --run one a").success().stdout(contains(" a\n+one\n+more\n"));
    command(&scratch, "apply --run one").success().stderr(contains("used up"));
    command(&scratch, "apply --run 2").success();
    scratch
        .on_host("ls; cat a new; git config user.name")
        .stdout("a\nnew\na\none\nmore\nother\nTest\n");
    assert!(runs(&scratch).iter().all(|run| run["draft"].is_null()));
}

#[test]
fn a_path_that_changed_on_both_sides_is_refused_and_the_rest_goes() {
    let scratch = committed();
    scratch.on_host("echo c >c && echo d >d").success();
    let mut session = Session::start(&scratch, &["--draft=mine"]);
    assert!(session.succeeds("for file in a c d new; do echo draft >>$file; done; rm -r src"));
    scratch.write("project/a", "during\n");
    session.end().success();
    scratch.on_host("echo after >c && echo added >src/added && echo own >new").success();
    // Entering it again must not make it forget.
    scratch.confined(&["--draft=mine"], "true").assert().success();
    let named = ["a", "c", "new"]
        .map(|it| contains(format!("left {it} as it is: it has changed on both sides")));
    let [a, c, new] = named;
    command(&scratch, "apply").code(1).stderr(a.and(c).and(new));
    scratch.on_host("cat a c d new src/*").stdout("during\nafter\nd\ndraft\nown\nadded\n");

    command(&scratch, "discard a").success();
    scratch.confined(&["--draft=mine"], "cat a c").assert().success().stdout("during\nc\ndraft\n");
    command(&scratch, "discard").success().stderr(contains("dropped the draft mine"));
    scratch.confined(&["--draft=mine"], "cat c").assert().success().stdout("after\n");
}

#[test]
fn commits_are_fetched_and_that_can_be_undone() {
    for folder in ["project", "tree"] {
        let scratch = committed();
        scratch.on_host("git worktree add -q ../tree").success();
        let there = |script: &str| {
            scratch
                .on_host(&format!("cd ~/{folder} && PATH=$(dirname {BLACKWALL}):$PATH && {script}"))
                .success()
        };
        there(
            "blackwall --draft run -- sh -ec 'echo more >>a; git commit -qam second; git tag v2; echo loose >src/b; git gc -q'",
        );
        let state = "git fsck --no-dangling && git log --format=%s && git tag && git status -s";
        there(state).stdout("first\n");
        there("blackwall apply").stderr(contains("fetched the commits of"));
        there(state).stdout("second\nfirst\nv2\n M src/b\n");
        there("blackwall undo");
        there(state).stdout("first\n");
    }
}

#[test]
fn a_branch_that_moved_on_both_sides_comes_under_another_name() {
    let scratch = committed();
    scratch
        .confined(&["--draft=side"], "echo more >>a && git commit -qam drafted")
        .assert()
        .success();
    scratch.on_host("git commit -q --allow-empty -m mine").success();
    command(&scratch, "apply").code(1).stderr(contains("draft-side/main"));
    scratch
        .on_host("git log -1 --format=%s; git log -1 --format=%s draft-side/main")
        .stdout("mine\ndrafted\n");
}

#[test]
fn no_commit_is_lost_on_either_side() {
    let scratch = committed();
    let stashes = "echo one >a; git stash -q; echo two >a; git stash -q; git commit -q --allow-empty -m first-draft";
    for (inside, on_host) in [
        (stashes, "true"),
        (
            "git commit -q --allow-empty -m second-draft",
            "git branch -f draft-x/main $(git commit-tree -m mine -p draft-x/main HEAD^{tree})",
        ),
    ] {
        scratch.confined(&["--draft=x"], inside).assert().success();
        scratch.on_host(&format!("{on_host} && git commit -q --allow-empty -m host")).success();
        command(&scratch, "apply").code(1);
    }
    let all =
        "git log --branches -m -p --format=%s | grep -xE '[+](one|two)|mine|.*-draft' | sort -u";
    scratch.on_host(all).stdout("+one\n+two\nfirst-draft\nmine\nsecond-draft\n");
}

#[test]
fn the_branch_waits_for_the_held_files_that_its_commits_change() {
    let scratch = committed();
    scratch
        .confined(&["--draft"], "echo x >.envrc && git add . && git commit -qm second")
        .assert()
        .success();
    command(&scratch, "apply").code(1).stderr(contains("your branch has not moved"));
    scratch.on_host("git status -s; git log -1 --format=%s").stdout("first\n");
    command(&scratch, "apply . .envrc").success();
    scratch.on_host("git status -s; git log -1 --format=%s").stdout("second\n");
}

#[test]
fn a_draft_stays_while_it_holds_what_cannot_be_brought_over() {
    let scratch = committed();
    let add = "git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ~/library && git commit -qm add";
    scratch.on_host(add).success();
    scratch
        .confined(&["--draft"], "git -C library commit -q --allow-empty -m inner")
        .assert()
        .success();
    command(&scratch, "apply").stderr(contains("commits in a submodule").and(contains("is kept")));
    scratch
        .confined(&["--draft"], "mkdir node_modules")
        .assert()
        .stderr(contains("leaves out node_modules"));
    scratch.confined(&["--draft"], "mkdir __pycache__").assert().stderr("");
}

#[test]
fn a_killed_draft_can_be_applied() {
    let scratch = committed();
    let mut session = Session::start(&scratch, &["--draft"]);
    assert!(session.succeeds("echo more >>a"));
    session.kill();
    command(&scratch, "apply").success();
    assert_eq!(scratch.read("project/a"), "a\nmore\n");
}

#[test]
fn what_cannot_have_a_draft_is_refused_with_the_cause() {
    let scratch = committed();
    for (words, cause) in [
        ("--draft --backend bwrap", "needs the native back end"),
        ("--draft --backend seatbelt", "a Mac does not have"),
        ("--draft=../out", "name"),
        ("--draft=7", "there is no draft 7"),
    ] {
        command(&scratch, &format!("{words} run -- touch ran")).code(125).stderr(contains(cause));
    }
    for (mount, cause) in [
        ("mount -t tmpfs none src", "another file system is mounted at"),
        ("mount -t ramfs none ~/.local/state", "keeps no extended attributes"),
    ] {
        let script = format!(
            "{mount}; unshare --map-user=1000 --map-group=1000 {BLACKWALL} --draft run -- touch ran"
        );
        scratch
            .command("unshare")
            .args(["-rm", "sh", "-ec", &script])
            .assert()
            .code(125)
            .stderr(contains(cause));
    }
    assert_eq!(scratch.project_names(), [".git", "a", "src"]);
}

/// Shell commands that edit a tree. None follows a link, and one that fails is passed over.
fn script() -> impl Strategy<Value = String> {
    let path = || select(&["a", "b", "a/a", "a/b", "b/a", "a/a/a", "'c é'", "'a/c é'"][..]);
    let edit = select(
        &[
            "mkdir -p \"$(dirname A)\"; echo B >>A",
            "mkdir -p \"$(dirname A)\"; echo B >>A",
            "rm -rf A",
            "rm -rf A; mkdir -p A",
            "rm -rf A; ln -s /absent/B A",
            "test -e B || test -L B || mv -T A B",
            "chmod 750 A",
        ][..],
    );
    let line = (edit, path(), path()).prop_map(|(edit, a, b)| edit.replace('A', a).replace('B', b));
    prop::collection::vec(line, 0..10)
        .prop_map(|lines| format!("exec 2>&-\n{}\ntrue", lines.join("\n")))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("BLACKWALL_TEST_CASES").map_or(30, |it| it.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    })]

    #[test]
    fn applying_a_draft_is_like_making_its_edits_in_the_project(tree in script(), first in script(), second in script()) {
        let scratch = Scratch::new();
        scratch.on_host(&tree).success();
        scratch.on_host("cp -a . ../twin").success();
        let before = scratch.picture("project");
        for edits in [first, second + "\necho >>end"] {
            scratch.confined(&["--draft=edits"], &edits).assert().success();
            scratch.on_host(&format!("cd ../twin\n{edits}")).success();
        }
        prop_assert_eq!(&scratch.picture("project"), &before);
        command(&scratch, "apply").success();
        prop_assert_eq!(scratch.picture("project"), scratch.picture("twin"));
        command(&scratch, "undo").success();
        prop_assert_eq!(scratch.picture("project"), before);
    }
}
