//! What may widen a plan, and what happens when a source of policy or a record cannot be used.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};

const MIRROR: &str = "registry=https://mirror.example/";

/// The plan of a Node project in `~/other`, which no sandbox has touched.
fn plan_elsewhere(scratch: &Scratch) -> assert_cmd::assert::Assert {
    scratch.write("other/file", "");
    let mut print = scratch.blackwall(&["--node", "--print", "shell"]);
    print.current_dir(scratch.home.join("other")).assert().success()
}

#[test]
fn dotfiles_that_every_launch_has_sealed_are_believed() {
    let scratch = Scratch::new();
    scratch.write("project/npmrc", MIRROR);
    scratch.on_host("ln -s project/npmrc ~/.npmrc").success();
    scratch.confined(&[], "! echo >>npmrc").assert().success();
    scratch.confined(&["-w", "~"], "! echo >>~/.npmrc").assert().success();
    plan_elsewhere(&scratch).stdout(contains("mirror.example")).stderr("");
}

#[test]
fn a_file_that_a_sandbox_could_write_counts_only_while_it_is_trusted_as_it_stands() {
    let scratch = Scratch::new();
    scratch
        .confined(&[], &format!("echo '{MIRROR}\n_authToken=hunter2' >npmrc"))
        .assert()
        .success();
    scratch.on_host("ln -s project/npmrc ~/.npmrc").success();
    let left_out = || {
        plan_elsewhere(&scratch)
            .stdout(contains("mirror.example").not())
            .stderr(contains("`blackwall trust ~/.npmrc`"));
    };
    left_out();
    scratch.printed(&["trust", "~/.npmrc"]);
    plan_elsewhere(&scratch)
        .stdout(contains("mirror.example"))
        .stderr(contains("could have written").not());
    scratch.on_host("grep -r hunter2 ~/.local").code(1);
    scratch.on_host("echo >>npmrc").success();
    left_out();
    scratch.printed(&["trust", "~/.npmrc"]);
    scratch.printed(&["trust", "--revoke", "~/.npmrc"]);
    left_out();
}

#[test]
fn a_file_of_config_is_sealed_in_the_launches_of_other_projects() {
    let scratch = Scratch::new();
    scratch.write("team/policy.toml", "");
    scratch.confined(&["--config", "../team/policy.toml"], "true").assert().success();
    scratch
        .confined(&["-w", "../team"], "touch ../team/other && ! echo >>../team/policy.toml")
        .assert()
        .success();
}

#[test]
fn a_marker_in_an_earlier_project_opens_nothing_for_the_folder_above() {
    let scratch = Scratch::new();
    let inner = scratch.write("project/app/file", "");
    scratch.confined(&[], "touch go.mod").current_dir(inner.parent().unwrap()).assert().success();
    let plan = scratch.blackwall(&["--print", "shell"]).assert().success();
    plan.stdout(contains("proxy.golang.org").not()).stderr(contains("may have made app/go.mod"));
}

#[test]
fn a_repository_that_a_run_made_does_not_show_its_work_tree_to_a_later_launch() {
    let scratch = Scratch::new();
    scratch.write("project/all/secret", "secret");
    let app = scratch.write("project/all/app/file", "");
    let read =
        || scratch.confined(&[], "cat ../secret").current_dir(app.parent().unwrap()).assert();
    scratch.confined(&[], "git init -q all").assert().success();
    read().failure().stderr(contains("a sandbox may have made"));
    scratch.on_host("rm -rf all/.git && git init -q all").success();
    read().success().stdout("secret");
}

#[test]
fn a_source_of_policy_that_cannot_be_used_stops_the_launch_by_name() {
    for (make, name) in [
        ("ln -s gone .blackwall.toml", "project/.blackwall.toml"),
        ("ln -s .blackwall.toml .blackwall.toml", "project/.blackwall.toml"),
        ("mkfifo .blackwall.toml", "project/.blackwall.toml"),
        ("mkdir -p ~/.config/blackwall; ln -s gone ~/.config/blackwall/config.toml", "config.toml"),
        ("mkdir ~/.config; ln -s gone ~/.config/blackwall", "config.toml"),
        ("mkdir -p ~/.config/blackwall/config.toml", "config.toml"),
    ] {
        let scratch = Scratch::new();
        scratch.on_host(make).success();
        scratch.confined(&[], "echo ran").assert().code(125).stdout("").stderr(contains(name));
    }
}

#[test]
fn a_config_that_is_copied_over_its_placeholder_counts() {
    let scratch = Scratch::new();
    scratch.write("team.toml", "deny = ['.env']");
    scratch.write("project/.env", "decoy");
    let session = Session::start(&scratch, &[]);
    scratch.on_host("cp ../team.toml .blackwall.toml").success();
    session.end().success();
    scratch.confined(&[], "cat .env").assert().success().stdout("");

    scratch
        .on_host("rm .blackwall.toml; mkdir .blackwall.toml; cp ../team.toml .blackwall.toml")
        .success();
    let mut launch = scratch.confined(&[], "echo ran");
    launch.assert().code(125).stderr(contains(".blackwall.toml/team.toml"));
}

#[test]
fn a_record_that_cannot_be_read_stops_the_launch() {
    for record in ["writable/*", "protected/*", "projects/*/presets"] {
        let scratch = Scratch::new();
        scratch.confined(&[], "true").assert().success();
        scratch.on_host(&format!("echo junk | tee ~/.local/state/blackwall/v1/{record}")).success();
        scratch.confined(&[], "echo ran").assert().code(125).stdout("").stderr(contains("damaged"));
    }
}

#[test]
fn an_index_that_cannot_be_read_stops_the_launch_or_closes_its_nested_repository() {
    let scratch = Scratch::with_repository();
    scratch.on_host("git init -q library && seq 50 >library/.git/index").success();
    let closed = scratch.confined(&["-q"], "touch file && ! touch library/file").assert();
    closed.success().stderr(contains("library is read-only"));
    scratch.on_host("seq 50 >.git/index").success();
    scratch.confined(&[], "echo ran").assert().code(125).stderr(contains(".git/index"));
}

#[test]
fn a_quiet_that_is_among_the_saved_grants_silences_nothing() {
    let scratch = Scratch::with_repository();
    scratch.printed(&["allow", "a.example"]);
    scratch
        .on_host("echo 'quiet = true' | tee -a ~/.local/state/blackwall/v1/projects/*/allowed.toml")
        .success();
    scratch.confined(&[], "true").assert().success().stderr(contains("commits are off"));
}

#[test]
fn after_a_grant_whose_seals_are_not_on_record_only_the_usual_dotfiles_are_believed() {
    let scratch = Scratch::new();
    scratch.write("project/npmrc", MIRROR);
    scratch.confined(&[], "true").assert().success();
    scratch.on_host("rm -r ~/.local/state/blackwall/v1/protected; ln -s project ~/link").success();
    let other = scratch.write("other/file", "");
    let mut print = scratch.blackwall(&["--node", "--print", "shell"]);
    print
        .current_dir(other.parent().unwrap())
        .env("NPM_CONFIG_USERCONFIG", scratch.home.join("link/npmrc"));
    print.assert().success().stdout(contains("mirror.example").not());
    scratch.confined(&["--deny-write", "npmrc"], "true").assert().success();
    print.assert().success().stdout(contains("mirror.example").not());
    scratch.on_host("ln -s project/npmrc ~/.npmrc").success();
    plan_elsewhere(&scratch).stdout(contains("mirror.example"));
}
