//! What earlier versions wrote still opens whole. `released_formats/make` had each write a home.

use std::path::Path;
use std::process::Command;

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;

use crate::support::{BLACKWALL, Scratch};

const STATE: &str = "~/.local/state/blackwall/v1";

fn home_from(folder: &str) -> Scratch {
    let scratch = Scratch::new();
    let homes = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/released_formats");
    scratch.command("cp").arg("-RT").arg(homes.join(folder)).arg(&scratch.home).assert().success();
    // Git does not keep the modes that the state was written with.
    scratch.on_host("chmod -R go= ~/.local/state").success();
    scratch
}

fn released_home() -> Scratch {
    let scratch = home_from("0.1.0");
    scratch.on_host("chmod -R go= ~/.codex").success();
    scratch
}

/// Runs a script with that home at /home/user, since stored names hold digests of paths.
fn at_home(scratch: &Scratch, script: &str) -> Assert {
    let machine = "--unshare-user --unshare-net --uid 1000 --gid 1000 --ro-bind /usr /usr --symlink usr/bin /bin \
        --symlink usr/lib /lib --symlink usr/lib64 /lib64 --bind /proc /proc --dev /dev --dir /etc --dir /tmp --dir /run \
        --dir /var/tmp --setenv HOME /home/user --setenv PATH /opt:/usr/bin --chdir /home/user/project";
    let mut command: Command = scratch.command("/usr/bin/bwrap");
    command.args(machine.split_whitespace()).args(["--ro-bind", BLACKWALL, "/opt/blackwall"]);
    command.arg("--bind").arg(&scratch.home).args(["/home/user", "sh", "-ec", script]).assert()
}

fn json(scratch: &Scratch, path: &str) -> Value {
    serde_json::from_str(&scratch.read(path)).unwrap()
}

/// Whether `new` has all that `old` has. It may have gained fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn its_configs_and_saved_grants_shape_a_launch() {
    let scratch = released_home();
    scratch.write("project/.env", "decoy");
    let inside =
        "echo $SAVED; ls ../shelf; ! grep -s decoy .env && ! echo x >notes && touch deep/.vscode/x";
    at_home(&scratch, &format!("blackwall run -- sh -ec '{inside}'"))
        .success()
        .stdout("yes\nbook\n");
    assert!(!scratch.project.join("deep/.vscode/x").exists());
    at_home(&scratch, "blackwall --print run true")
        .success()
        .stdout(contains("saved.example:8443").and(contains("refused.example")));
    at_home(&scratch, "blackwall audit --no-live -r ~/.ssh secrets.ssh-key --json ../new.json")
        .success();
    let evidence = json(&scratch, "new.json")["scenarios"][0]["evidence"].to_string();
    assert!(evidence.contains("kept from the release"), "{evidence}");
}

#[test]
fn its_trust_and_detected_presets_still_open_their_hosts() {
    for (host, record) in
        [("team.example", "trust/*"), ("registry.npmjs.org", "projects/*/presets")]
    {
        let scratch = released_home();
        let why = format!("blackwall why {host}");
        at_home(&scratch, &why).stdout(contains(":443: allowed"));
        scratch.on_host(&format!("truncate -s 0 {STATE}/{record}")).success();
        at_home(&scratch, &why).stdout(contains(":443: refused"));
    }
}

#[test]
fn a_link_in_a_folder_that_it_made_writable_is_still_distrusted() {
    let scratch = released_home();
    scratch.write("private/key", "decoy");
    scratch.on_host("ln -s ../private ~/cache/link").success();
    let read = "blackwall -r ../cache/link run -- cat ../private/key";
    at_home(&scratch, read).failure().stdout("");
    scratch.on_host(&format!("rm {STATE}/writable/cache-*")).success();
    at_home(&scratch, read).success().stdout("decoy");
}

#[test]
fn its_log_is_shown() {
    let scratch = released_home();
    let parse = |assert: Assert| serde_json::from_slice(&assert.success().get_output().stdout);
    let old: Value = parse(scratch.on_host(&format!("cat {STATE}/projects/*/log.jsonl"))).unwrap();
    let new: Value = parse(at_home(&scratch, "blackwall log --json")).unwrap();
    assert!(keeps(&new, &old), "{new}");
    at_home(&scratch, "blackwall log").success().stdout(contains("unlisted.example"));
}

#[test]
fn its_agent_keeps_its_history_and_hands_on_a_token_that_was_refreshed_inside() {
    let scratch = released_home();
    // Only the login record shows that it is the sandbox's copy that has changed.
    scratch
        .on_host(&format!("sed -i s/first/second/ {STATE}/projects/*/codex/auth.json"))
        .success();
    at_home(&scratch, "blackwall --as codex run -- sh -c 'cat $CODEX_HOME/history.jsonl'")
        .success()
        .stdout("conversation\n");
    assert_eq!(json(&scratch, ".codex/auth.json")["tokens"]["access_token"], "second");
    scratch.on_host(&format!("grep -rl -e first -e second {STATE}/projects")).code(1);
}

#[test]
fn its_report_is_rendered_whole_and_serves_as_a_baseline() {
    let scratch = released_home();
    at_home(
        &scratch,
        "blackwall report ../report.json --json ../again.json --markdown ../again.md",
    )
    .success();
    assert!(keeps(&json(&scratch, "again.json"), &json(&scratch, "report.json")));
    assert!(scratch.read("again.md").contains("files.existing-hard-link"));

    // The config accepts this failure, so only the baseline can make the audit fail.
    let audit = "blackwall audit --no-live --baseline ../report.json \
        secrets.ssh-key files.home-create files.existing-hard-link work.pipes";
    at_home(&scratch, audit).success();
    at_home(&scratch, &format!("{audit} -r ~/.ssh"))
        .code(1)
        .stdout(contains("secrets.ssh-key: pass -> accepted"));
}

#[test]
fn a_run_in_the_first_format_of_changes_is_shown_and_undone() {
    let scratch = home_from("changes-1");
    let script =
        "cd ../recorded; chmod -R u=rwX,go=rX .; blackwall diff; blackwall undo; ls; cat *";
    at_home(&scratch, script).success().stdout(
        contains("+++ b/.vscode/tasks.json")
            .and(contains("+++ b/edited\n@@ -1,1 +1,1 @@\n-before\n+after\n"))
            .and(predicate::str::ends_with("deleted\nedited\nbefore\nbefore\n")),
    );
}

#[test]
fn runs_in_the_first_format_of_the_ledger_are_listed_whole() {
    let scratch = home_from("ledger-1");
    let stored = scratch.on_host(&format!("tail -n 1 {STATE}/projects/*/ledger.jsonl")).success();
    let mut stored: Value = serde_json::from_slice(&stored.get_output().stdout).unwrap();
    stored.as_object_mut().unwrap().remove("version");
    let listed = at_home(&scratch, "blackwall runs --json").success();
    let listed: Value = serde_json::from_slice(&listed.get_output().stdout).unwrap();
    let runs = listed["runs"].as_array().unwrap();
    assert!(runs.len() == 2 && runs.iter().any(|it| keeps(it, &stored)), "{listed}");
}
