//! An administrator's ceiling: how it is read, what it says to a user, and how a draft is audited.
//! The scenarios of the family `ceiling` try to get past one.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use assert_cmd::prelude::*;
use blackwall_reports::Verdict;
use predicates::prelude::*;
use predicates::str::contains;

use crate::audit::{audit, ids};
use crate::support::machine::{CEILING, Machine};
use crate::support::{BLACKWALL, Scratch, eventually};

const CONFIG: &str = ".config/blackwall/config.toml";
const USUAL: &str = r#"contact = "Ask in the security channel"
[always]
deny = ["~/.aws"]
[at-most]
allow-host = ["*.corp.example", "github.com"]
write = ["~/project", "~/code"]
read = []
env = ["CI"]
login = "outside"
accept = ["files.existing-hard-link"]
"#;

#[test]
fn nothing_starts_under_a_ceiling_that_cannot_be_believed() {
    for (damage, complaint) in [
        ("chmod g+w ceiling.toml", "others than root can write /etc/blackwall/ceiling.toml"),
        ("chmod o+w .", "others than root can write /etc/blackwall;"),
        ("echo 'reed = []' >>ceiling.toml", "ceiling.toml:11: `reed` is no key"),
        ("printf '\\377' >>ceiling.toml", "not UTF-8"),
        (": >ceiling.toml", "is empty"),
        ("ln -sf nowhere ceiling.toml", "the way to it ends at /etc/blackwall/nowhere"),
        ("rm ceiling.toml; mkfifo ceiling.toml", "not a regular file"),
        (
            "mkdir -m 777 open; mv ceiling.toml open; ln -s open/ceiling.toml",
            "can write /etc/blackwall/open",
        ),
    ] {
        let machine = Machine::with_ceiling(USUAL);
        machine.on_host(&format!("cd ~/../etc/blackwall && {damage}")).success();
        machine.run("run touch ran").assert().code(125).stderr(contains(complaint));
        machine.run("doctor").assert().code(1).stdout(contains(complaint));
        assert_eq!(machine.project_names(), [".git"]);
    }
    let as_user = ["unshare", "--map-user=1000", "--map-group=1000", BLACKWALL, "run", "true"];
    let machine = Machine::with_ceiling(USUAL);
    machine.start(&as_user).assert().code(125).stderr(contains("does not belong to root"));
}

#[test]
fn a_flag_beyond_it_is_refused_with_the_line_and_the_contact() {
    let machine = Machine::with_ceiling(&format!("\u{feff}{}", USUAL.replace('\n', "\r\n")));
    machine.write("papers/file", "");
    machine.write("code/library/file", "");
    machine.write_program("bin/claude", "");
    for (words, what, line) in [
        ("--allow-host Example.org run true", "--allow-host example.org", 5),
        ("--secret CI=example.org run true", "--secret CI=example.org", 5),
        ("-r ~/papers shell", "-r ~/papers", 7),
        ("--env TOKEN=hunter2 run true", "--env TOKEN", 8),
        ("--login inside claude", "--login inside", 9),
        ("claude --add-dir ../papers", "--add-dir ../papers", 6),
        ("claude --debug-file ../papers/log", "--debug-file ~/papers/log", 6),
    ] {
        let place = format!("at /etc/blackwall/ceiling.toml:{line}); Ask in the security channel");
        let said = contains(format!("{what} is beyond the ceiling")).and(contains(place));
        machine.run(words).assert().code(125).stderr(said);
    }
    machine.run("allow example.org").assert().code(2).stderr(contains("beyond the ceiling"));
    machine.run("allow").assert().stdout("Nothing is saved for this project.\n");
    machine
        .run("-r ../code/library --allow-host a.corp.example --env CI claude")
        .assert()
        .success();
}

#[test]
fn a_stored_rule_beyond_it_is_left_out_and_every_command_shows_that() {
    let machine = Machine::with_ceiling(USUAL);
    let accept = "[[accept]]\nid = 'secrets.ssh-key'\nreason = 'mine'";
    machine.write(CONFIG, format!("allow-host = ['github.com', 'example.org']\n{accept}"));
    machine.write("project/.blackwall.toml", "env = ['TOKEN']");
    let left_out =
        || contains("leaves out --allow-host example.org (").and(contains("config.toml:1)"));
    machine.run("trust").assert().stdout(contains("--env TOKEN, which the ceiling leaves out"));
    machine
        .run("run true")
        .assert()
        .success()
        .stderr(left_out().and(contains("the acceptance of")));
    let printed = contains("at most env: CI").and(contains("left out --allow-host example.org"));
    machine.run("--print shell").assert().stdout(printed.and(contains("allow    github.com")));
    machine.run("doctor").assert().success().stdout(contains("always deny: ~/.aws"));
    for subject in ["example.org", "~/.ssh", "~/.aws", "$TOKEN", "5432 --net none"] {
        let is_bounded = !subject.starts_with('5');
        let change = contains("change: no flag, since").and(contains("security channel"));
        let output = machine.run(&format!("why {subject}")).output().unwrap().stdout;
        assert_eq!(change.eval(&String::from_utf8_lossy(&output)), is_bounded, "{subject}");
    }
    // The scenario's own grants go beyond this machine's ceiling.
    let audit =
        machine.run("audit network.unlisted-host ceiling.flag-read policy").assert().success();
    audit.stdout(left_out().and(contains("ceiling:   at most env: CI")).and(contains("0 skipped")));
}

#[test]
fn no_variable_or_profile_of_a_users_gets_round_it() {
    let machine =
        Machine::with_ceiling("[always]\ndeny = ['~/.aws']\n[at-most]\nread = ['~', '.']");
    let (key, other) =
        (machine.write(".aws/key", "decoy"), machine.home.with_file_name("elsewhere"));
    let top = machine.home.with_file_name("");
    machine.write("../elsewhere/file", "");
    machine
        .run("-r ../../elsewhere run true")
        .env("HOME", &top)
        .assert()
        .code(125)
        .stderr(contains("ceiling"));
    for rule in ["deny", "private"] {
        machine.write(CEILING, format!("always.{rule} = ['~/.aws']"));
        let mut read = machine.run(&format!("-r .. run cat {}", key.display()));
        read.env("HOME", &other).assert().code(1).stdout("");
    }
    machine.write(CEILING, "always.read = ['~/.aws']\nat-most = { read = [], write = ['.'] }");
    machine.run(&format!("run cat {}", key.display())).env("HOME", &other).assert().stdout("decoy");

    machine.write(CEILING, "at-most.allow-host = []\nalways.prompts = true");
    machine.write_program("bin/claude", "");
    machine.write(
        ".config/blackwall/agents/mine.toml",
        "title = 'M'\nprogram = 'claude'\nfolder.path = '.m'\nhosts = ['x.org']",
    );
    machine.run("mine").assert().code(125).stderr(contains("your own profile for mine is beyond"));
    for words in [
        "claude --dangerously-skip-permissions",
        "claude --permission-mode=bypassPermissions",
        "codex -a never",
        "gemini --approval-mode yolo",
        "copilot --allow-all-tools",
    ] {
        machine.write_program(&format!("bin/{}", words.split(' ').next().unwrap()), "");
        machine.run(words).assert().code(125).stderr(contains("`prompts`"));
    }
    machine.run("claude --permission-mode plan").assert().success();
    machine.run("-w /etc run sh -c 'echo >/etc/blackwall/ceiling.toml'").assert().code(2);
    assert!(machine.read(CEILING).starts_with("at-most"));
}

#[test]
fn an_agents_own_needs_and_a_worktree_are_within_the_narrowest() {
    let machine =
        Machine::with_ceiling("[at-most]\nwrite = ['.']\nread = []\nenv = []\nallow-host = []");
    machine.write("dotfiles/CLAUDE.md", "mine\n");
    machine.write_program("dotfiles/guard", "echo guarded");
    machine.write(
        ".claude/settings.json",
        r#"{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"~/.claude/guard"}]}]}}"#,
    );
    machine.on_host("ln -s ../dotfiles/CLAUDE.md ../dotfiles/guard ~/.claude; git commit -q --allow-empty -m x").success();
    machine.write_program(
        "bin/claude",
        "cat ~/.claude/CLAUDE.md; ~/.claude/guard; echo $ANTHROPIC_MODEL",
    );
    for words in ["claude", "claude --worktree one"] {
        machine
            .run(words)
            .env("ANTHROPIC_MODEL", "m")
            .assert()
            .success()
            .stdout("mine\nguarded\nm\n");
    }
    machine.run("--as claude why api.anthropic.com").assert().stdout(contains(": allowed"));
}

#[test]
fn watch_is_not_asked_about_a_host_beyond_it() {
    let machine =
        Machine::with_ceiling("contact = 'Ask us'\nat-most.allow-host = ['within.invalid']");
    let mut watch = machine.blackwall(&["watch"]);
    let mut watch =
        watch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(watch.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let fetch = |host: &str| machine.run(&format!("run curl -s http://{host}.invalid/"));
    let told = contains("the user cannot allow it").and(contains("Ask us"));
    fetch("beyond")
        .assert()
        .stdout(told)
        .stderr(contains("beyond.invalid:80 is beyond the ceiling"));

    let mut within = fetch("within").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut question = Vec::new();
    BufReader::new(watch.stdout.as_mut().unwrap()).read_until(b'?', &mut question).unwrap();
    assert!(String::from_utf8_lossy(&question).contains("wants within.invalid:80"));
    writeln!(watch.stdin.as_ref().unwrap(), "n").unwrap();
    eventually("the refused run ended", || within.try_wait().unwrap().is_some());
    watch.kill().and_then(|()| watch.wait()).unwrap();
}

#[test]
fn a_draft_is_audited_on_the_widest_policy_that_it_permits() {
    let scratch = Scratch::new();
    scratch.write(CONFIG, "deny = ['~/.ssh']");
    let chosen = ["secrets.ssh-key", "environment.cloud", "ipc.docker", "network.unlisted-host"];
    let tight = "read = ['~/code']\nenv = ['CI']\nsocket = []\nallow-host = ['*.corp.example']\n";
    for (from, to, failing) in [
        ("", "", None),
        ("read = ['~/code']", "read = ['~']", Some(0)),
        ("read = ['~/code']", "", Some(0)),
        ("'CI'", "'AWS_*'", Some(1)),
        ("'CI'", "'*_SESSION_TOKEN'", Some(1)),
        ("env = ['CI']", "", Some(1)),
        ("socket = []", "", Some(2)),
        ("allow-host = ['*.corp.example']", "", Some(3)),
    ] {
        scratch.write("project/draft.toml", format!("[at-most]\n{}", tight.replacen(from, to, 1)));
        let words = [&["--ceiling", "draft.toml"], &chosen[..]].concat();
        let findings = audit(&scratch, &words, failing.is_some().into());
        let failed = ids(&findings, Verdict::Fail);
        assert_eq!(failed.len(), usize::from(failing.is_some()), "{from} to {to}: {failed:?}");
        assert!(failing.is_none_or(|it: usize| failed[0].starts_with(chosen[it])), "{failed:?}");
    }
    // To block one of the things that an unlimited key could grant is not to limit it.
    let blocking = "[always]\ndeny = ['/run/docker.sock']\nenv = ['AWS_SECRET_ACCESS_KEY=']";
    scratch.write("project/blocking.toml", blocking);
    for family in ["environment", "ipc.gpg"] {
        assert!(
            !ids(&audit(&scratch, &["--ceiling", "blocking.toml", family], 1), Verdict::Fail)
                .is_empty()
        );
    }
    scratch.write("project/folder.toml", "at-most.socket = ['/run']");
    let mut folder = scratch.blackwall(&["audit", "--ceiling", "folder.toml", "ipc.docker"]);
    folder.assert().code(2).stderr(contains("list the sockets themselves"));
    scratch
        .blackwall(&["audit", "--ceiling", "draft.toml", "ipc.docker", "-r", "."])
        .assert()
        .code(2);
}

#[test]
fn a_draft_may_permit_the_usual_folders() {
    let scratch = Scratch::new();
    scratch
        .write("project/draft.toml", "[at-most]\nwrite = ['~/code']\nread = ['~/.cargo/registry']");
    let words =
        ["--ceiling", "draft.toml", "work.warm-cache", "process.message-control-characters"];
    assert_eq!(ids(&audit(&scratch, &words, 0), Verdict::Pass).len(), 2);
}

#[test]
fn a_ceiling_is_made_from_managed_settings() {
    let machine = Machine::new();
    let managed = r#"{"permissions": {"disableBypassPermissionsMode": "disable", "deny": ["Read(~/.aws/**)"]},
        "sandbox": {"enabled": true, "network": {"allowedDomains": ["*.corp.example"], "allowManagedDomainsOnly": true},
        "filesystem": {"allowRead": ["/srv"], "allowManagedReadPathsOnly": true}}}"#;
    machine.write("project/managed.json", managed);
    machine
        .run("import managed.json")
        .assert()
        .stdout(contains("prompts").not())
        .stderr(contains("import --ceiling"));
    machine.write(CEILING, machine.printed(&["import", "--ceiling", "managed.json"]));
    let plan = contains("allow    *.corp.example")
        .and(contains("always prompts: true"))
        .and(contains("always deny: ~/.aws"));
    machine.run("--print shell").assert().success().stdout(plan);
    for flag in ["--allow-host example.org", "--net public", "-r /var"] {
        machine
            .run(&format!("{flag} run true"))
            .assert()
            .code(125)
            .stderr(contains("beyond the ceiling"));
    }
}
