//! Config files, trust and saved grants.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch, Session};

const USER: &str = ".config/blackwall/config.toml";
const PROJECT: &str = "project/.blackwall.toml";

fn with_notes() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("notes/today", "mine");
    scratch.write("project/.env", "secret");
    scratch
}

#[test]
fn a_projects_file_tightens_at_once_and_widens_only_while_trusted_as_it_stands() {
    let scratch = with_notes();
    scratch.write(PROJECT, "read = ['~/notes']\ndeny = ['.env']\nenv = ['MODE=fast']");
    let try_both = || scratch.confined(&[], "cat ~/notes/today .env 2>&-").assert();
    let left_out = || contains("left out: -r ~/notes, --env MODE; `blackwall trust`");
    try_both().stdout("").stderr(left_out());
    assert!(scratch.printed(&["trust", "--print"]).contains("-r ~/notes\n  --env MODE=fast\n"));
    try_both().stdout("");
    scratch.printed(&["trust"]);
    try_both().stdout("mine").stderr("");
    scratch.on_host("echo >>.blackwall.toml").success();
    try_both().stdout("").stderr(left_out());
    scratch.printed(&["trust"]);
    scratch.printed(&["trust", "--revoke"]);
    try_both().stdout("");
}

#[test]
fn trust_is_for_one_place_and_cannot_be_given_from_inside() {
    let scratch = with_notes();
    scratch.write(PROJECT, "read = ['~/notes']");
    let from_inside = format!("{BLACKWALL} trust || env -u BLACKWALL {BLACKWALL} trust");
    scratch
        .confined(&["-r", BLACKWALL], &from_inside)
        .assert()
        .code(2)
        .stderr(contains("run it outside"));
    scratch.confined(&[], "cat ~/notes/today").assert().failure();
    scratch.printed(&["trust"]);
    scratch.on_host("cp -r . ../copy").success();
    scratch
        .confined(&[], "cat ~/notes/today")
        .current_dir(scratch.home.join("copy"))
        .assert()
        .failure();
}

#[test]
fn a_projects_denials_hold_in_its_subfolders() {
    let scratch = Scratch::new();
    scratch.write(PROJECT, "deny = ['app/.env']");
    scratch.write("project/app/.env", "secret");
    scratch
        .confined(&[], "cat .env")
        .current_dir(scratch.project.join("app"))
        .assert()
        .success()
        .stdout("");
}

#[test]
fn lists_add_up_and_later_sources_have_the_last_word_on_a_mode() {
    let scratch = with_notes();
    scratch.write(
        USER,
        "net = 'none'\nread = ['~/notes', '~/not-on-this-machine']\nallow-host = ['a.example']",
    );
    assert!(scratch.printed(&["why", "a.example"]).contains("config.toml:1"));
    scratch.write("more.toml", "net = 'filtered'\nallow-host = ['b.example']");
    let plan = scratch.printed(&[
        "--config",
        "../more.toml",
        "--allow-host",
        "c.example",
        "--print",
        "shell",
    ]);
    assert!(
        ["notes", "a.example", "b.example", "c.example", "more.toml:2"]
            .iter()
            .all(|it| plan.contains(it)),
        "{plan}"
    );
    scratch
        .blackwall(&["--allow-host", "c.example", "shell"])
        .assert()
        .code(125)
        .stderr(contains("config.toml:1"));
}

#[test]
fn a_file_of_config_is_sealed_in_launches_that_do_not_name_it_too() {
    let scratch = Scratch::new();
    scratch.write("project/ci/policy.toml", "");
    for flags in [&["--config", "ci/policy.toml"][..], &[]] {
        scratch.confined(flags, "! echo x >>ci/policy.toml && ! mv ci old").assert().success();
    }
}

#[test]
fn allow_saves_grants_outside_the_project_for_it_alone() {
    let scratch = with_notes();
    scratch.printed(&["allow", "-r", "../notes", "docs.example"]);
    let saved = scratch.printed(&["allow", "-w", "../notes", "-r", "../notes"]);
    assert!(
        saved.ends_with(":\n  -r ../notes\n  -w ../notes\n  --allow-host docs.example\n"),
        "{saved}"
    );
    scratch.confined(&[], "touch ~/notes/new").assert().success();
    assert_eq!(scratch.project_names(), [".env"]);
    scratch.on_host("mkdir ../other").success();
    scratch.confined(&[], "ls ~/notes").current_dir(scratch.home.join("other")).assert().failure();
    scratch.blackwall(&["allow", "-r", "missing"]).assert().code(2).stderr(contains("missing"));
    scratch.printed(&["allow", "--reset"]);
    scratch.confined(&[], "ls ~/notes").assert().failure();
}

#[test]
fn a_crash_while_saving_leaves_the_old_grants_and_trust_whole() {
    let scratch = with_notes();
    scratch.write(PROJECT, "read = ['~/notes']");
    scratch.printed(&["trust"]);
    let saved = scratch.printed(&["allow", "a.example"]);
    for command in ["allow b.example", "trust"] {
        // The kernel ends the process at its first write to a file.
        scratch
            .on_host(&format!("ulimit -c 0; ulimit -f 0; exec {BLACKWALL} {command}"))
            .interrupted();
    }
    assert_eq!(scratch.printed(&["allow"]), saved);
    scratch.confined(&[], "cat ~/notes/today").assert().stdout("mine");
}

#[test]
fn a_config_as_people_save_it_gives_the_same_plan() {
    let scratch = with_notes();
    let plan = |text: &str| {
        scratch.write(USER, text);
        scratch.printed(&["--print", "shell"])
    };
    let clean = plan("read = ['~/notes']\nallow-host = ['docs.example']\ndeny = ['é è']\n");
    assert_eq!(
        plan(
            "\u{feff}read = [\"~/notes/\",] # mine\r\nallow-host = ['Docs.EXAMPLE.']\r\ndeny = ['./é è/**']"
        ),
        clean
    );
}

#[test]
fn a_mistake_in_a_config_is_an_error_with_its_file_and_line() {
    let scratch = Scratch::new();
    for (text, complaint) in [
        ("\nallow_hosts = []", ":2: `allow_hosts` is no key; the nearest is `allow-host`"),
        ("deny = '.env'", ":1: `deny` takes a list"),
        ("deny = [\n'a',\n7]", ":3: `deny` takes text in quotes, not an integer"),
        ("git = 'comit'", ":1: `git` takes \"commit\" or \"read-only\""),
        ("rust = 'yes'", ":1: `rust` takes true or false"),
        ("host-port = [70000]", ":1: a port is from 1 to 65535"),
        ("allow-host = ['*']", ":1: bad host `*`"),
        ("deny = ['$HOME/.ssh']", ":1: only ~/ is expanded"),
        ("[[accept]]\nid = 'a'\nreson = 'b'", ":3: `reson` is no key; the nearest is `reason`"),
        ("future = 1\nversion = 2", ":2: this Blackwall reads only version 1"),
        ("deny = []\ndeny = []", ":2: duplicate key"),
        (&"#".repeat((1 << 20) + 1), ": it is larger than 1 MiB"),
    ] {
        scratch.write(PROJECT, text);
        scratch
            .confined(&[], "echo ran")
            .assert()
            .code(125)
            .stdout("")
            .stderr(contains(format!(".blackwall.toml{complaint}")));
    }
}

#[test]
fn init_writes_a_file_whose_every_example_loads_and_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.printed(&["init"]);
    scratch.confined(&[], "true").assert().success().stderr("");
    scratch.on_host("sed -i -E 's/^# ([a-z-]+ = )/\\1/' .blackwall.toml").success();
    assert!(scratch.printed(&["trust"]).contains("--git commit"));
    scratch.confined(&[], "true").assert().success();
    scratch.blackwall(&["init"]).assert().code(2).stderr(contains("exists already"));
}

#[test]
fn clean_removes_caches_and_leftovers_and_history_only_if_asked() {
    let scratch = Scratch::new();
    let flags = ["--go", "--as", "codex"];
    let has = |path: &str| {
        scratch.confined(&flags, &format!("test -e ~/{path}")).status().unwrap().success()
    };
    let mut session = Session::start(&scratch, &flags);
    assert!(
        session
            .succeeds("mkdir -p ~/go/pkg/mod/a && chmod 500 ~/go/pkg/mod && touch ~/.codex/talk")
    );
    assert!(scratch.printed(&["clean"]).contains("a sandbox is using it"));
    session.kill();
    let shown = scratch.printed(&["clean", "--print"]);
    assert!(
        contains("would remove").and(contains(".envrc")).and(contains("(caches)")).eval(&shown),
        "{shown}"
    );
    assert!(!scratch.project_names().is_empty());
    scratch.printed(&["clean"]);
    assert!(scratch.project_names().is_empty());
    assert!(!has("go/pkg/mod") && has(".codex/talk"));
    scratch.printed(&["clean", "--history"]);
    assert!(!has(".codex/talk"));
}

#[test]
fn completions_offer_commands_agents_and_presets() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.printed(&["completions", "bash"]));
    let complete = ". ../script; COMP_WORDS=(blackwall ''); COMP_CWORD=1; _blackwall blackwall '' blackwall; echo ${COMPREPLY[*]}";
    scratch
        .command("bash")
        .args(["-c", complete])
        .assert()
        .stdout(contains("claude").and(contains("--rust")).and(contains("why")));
}
