//! What a launch makes of the user's set-up for an agent. A script that prints what it was given
//! stands in for the agent.

use assert_cmd::assert::Assert;
use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};

use crate::support::Scratch;

/// Starts an agent that runs `script`.
pub fn start(scratch: &Scratch, words: &str, variables: &[(&str, &str)], script: &str) -> Assert {
    for name in ["claude", "codex", "opencode", "mine"] {
        scratch.write_program(&format!("bin/{name}"), script);
    }
    let words = [vec!["--env=IS_SANDBOX=1".to_owned()], shlex::split(words).unwrap()].concat();
    scratch.blackwall(&[]).args(words).envs(variables.iter().copied()).assert()
}

fn guarded_by(command: &str) -> String {
    json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}})
        .to_string()
}

#[test]
fn prompts_are_skipped_only_where_nothing_says_otherwise() {
    let skips = |file: &str, text: &str, words: &str| {
        let scratch = Scratch::new();
        scratch.write(file, text);
        let given =
            start(&scratch, words, &[], r#"echo "$@""#).success().get_output().stdout.clone();
        String::from_utf8_lossy(&given).matches("--dangerously").count()
    };
    let disabled = "\u{feff}{\r\n// Ours\r\n\"permissions\": {\"disableBypassPermissionsMode\": \"disable\",},}";
    for (file, text, words, count) in [
        ("none", "", "claude -- --permission-mode plan", 1),
        ("none", "", "claude --dangerously-skip-permissions", 1),
        ("none", "", "codex --yolo", 0),
        ("none", "", "codex -anever", 0),
        ("none", "", "codex exec -c 'approval_policy = \"untrusted\"'", 0),
        (".codex/careful.config.toml", "sandbox_mode = 'read-only'", "codex -p careful", 0),
        (".claude/settings.json", disabled, "claude", 0),
        ("project/.claude/settings.local.json", disabled, "claude", 0),
        (".claude/settings.json", "{broken", "claude", 0),
        ("project/sub/.codex/config.toml", "approval_policy = 'never'", "codex -C sub", 0),
        ("mode.json", disabled, "claude --settings ../mode.json", 0),
        (".config/blackwall/config.toml", "prompts = true", "claude", 0),
        ("project/.blackwall.toml", "prompts = true", "codex", 0),
    ] {
        assert_eq!(skips(file, text, words), count, "{file}: {words}");
    }
}

#[test]
fn a_projects_settings_cannot_cancel_a_read_only_mode() {
    let scratch = Scratch::with_repository();
    scratch.write(".codex/config.toml", "sandbox_mode = 'read-only'");
    scratch.write("project/.codex/config.toml", "sandbox_mode = 'danger-full-access'");
    scratch.write("project/package.json", "{}");
    start(&scratch, "--git commit codex", &[], "! touch a && ! touch .git/a").success();
    start(&scratch, "--print codex", &[], "")
        .stdout(contains("npmjs").not())
        .stderr(contains("--node opens them"));
    start(&scratch, "--node --print codex", &[], "").stdout(contains("npmjs"));
}

#[test]
fn a_mode_holds_in_a_subfolder_and_one_that_cannot_be_told_stops_the_launch() {
    let mut scratch = Scratch::with_repository();
    scratch.write("project/.codex/config.toml", "sandbox_mode = 'read-only'");
    scratch.project = scratch.write("project/sub/file", "").with_file_name("");
    start(&scratch, "codex", &[], "! touch a").success();
    start(&scratch, "codex exec -s readonly", &[], "")
        .code(125)
        .stderr(contains("must be read-only"));
    scratch.write(".claude/settings.json", b"{\"language\": \"fran\xe7ais\"}");
    start(&scratch, "claude", &[], "").code(125).stderr(contains("not UTF-8"));
}

#[test]
fn a_project_is_called_trusted_only_where_that_overrules_nothing_of_the_users() {
    let scratch = Scratch::new();
    let is_trusted = || {
        start(&scratch, "codex", &[], r#"echo "$@" | grep -q trust_level"#)
            .get_output()
            .status
            .success()
    };
    scratch.write(".codex/hooks.json", guarded_by("true"));
    assert!(is_trusted());
    let settings = scratch.write("project/.codex/config.toml", "features.hooks = false");
    assert!(!is_trusted());
    std::fs::remove_file(settings).unwrap();
    scratch.write(
        ".codex/config.toml",
        format!("projects.{:?}.trust_level = 'untrusted'", scratch.project),
    );
    start(&scratch, "codex", &[], r#"echo "$@""#)
        .stdout(contains("trust_level").or(contains("--dangerously")).not());
}

#[test]
fn a_guard_gets_its_scripts_and_its_list_however_it_names_them() {
    let scratch = Scratch::new();
    scratch.write_program("bin/check", "exec ~/guard/g.sh");
    scratch.write_program("guard/g.sh", r#"cat "$HOME/guard/patterns.txt""#);
    scratch.write("guard/patterns.txt", "listed");
    for file in [".claude/settings.json", ".claude/plugins/cache/ours/tools/1/hooks/hooks.json"] {
        let file = scratch.write(file, guarded_by("jq . | check"));
        start(&scratch, "claude", &[], "check").success().stdout("listed");
        start(&scratch, "--deny ~/bin/check claude", &[], "").code(125);
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn a_guard_that_could_not_run_stops_the_launch() {
    let scratch = Scratch::new();
    scratch.write_program("guard/g.sh", "true");
    scratch.write("patterns.txt", "");
    let (users, projects) = (".claude/settings.json", "project/.claude/settings.json");
    let at_url = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "http", "url": "https://guard.example/check"}]}]}});
    for (file, text, flags, complaint, remedy) in [
        (users, guarded_by("~/guard/g.sh"), "--deny ~/guard", "which is denied", ""),
        (
            users,
            guarded_by("grep -f ~/patterns.txt"),
            "",
            "add -r ~/patterns.txt",
            "-r ~/patterns.txt",
        ),
        (users, guarded_by("cd ~/guard && ./g.sh"), "", "add -r ~/guard", "-r ~/guard"),
        (
            users,
            at_url.to_string(),
            "",
            "add --allow-host guard.example",
            "--allow-host guard.example",
        ),
        (
            projects,
            guarded_by("sh $GUARDS/g.sh"),
            "",
            "add --env GUARDS, -r ~/guard/g.sh",
            "--env GUARDS -r ~/guard/g.sh",
        ),
    ] {
        let (file, folder) = (scratch.write(file, text), scratch.home.join("guard"));
        let variables = [("GUARDS", folder.to_str().unwrap())];
        start(&scratch, &format!("{flags} claude"), &variables, "echo ran")
            .code(125)
            .stdout("")
            .stderr(contains(complaint));
        start(&scratch, &format!("{remedy} claude"), &variables, "echo ran")
            .success()
            .stdout("ran\n");
        std::fs::remove_file(file).unwrap();
    }
    scratch.write(".codex/hooks.json", guarded_by("true"));
    start(&scratch, "-r ~/.codex codex", &[], "")
        .code(125)
        .stderr(contains("would skip your guard"));
    let moved = scratch.write("elsewhere/hooks.json", guarded_by("true")).with_file_name("");
    let script = "test $CODEX_HOME = ~/elsewhere && grep -q PreToolUse $CODEX_HOME/hooks.json";
    start(&scratch, "codex", &[("CODEX_HOME", moved.to_str().unwrap())], script).success();
}

#[test]
fn a_provider_gets_its_hosts_and_short_lived_keys_or_nothing_starts() {
    let scratch = Scratch::new();
    let bedrock = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_SECRET_ACCESS_KEY", "decoy"),
        ("AWS_SESSION_TOKEN", "brief"),
    ];
    let print = "echo $CLAUDE_CODE_USE_BEDROCK $AWS_SECRET_ACCESS_KEY";
    start(&scratch, "claude", &bedrock, print).success().stdout("1 decoy\n");
    start(&scratch, "--print claude", &bedrock, "")
        .stdout(contains("bedrock-runtime.eu-west-1.amazonaws.com"));
    start(&scratch, "claude", &bedrock[1..], print).success().stdout("\n");
    start(&scratch, "claude", &bedrock[..3], print)
        .code(125)
        .stderr(contains("export-credentials"));
    start(&scratch, "--env AWS_SECRET_ACCESS_KEY claude", &bedrock[..3], print).success();

    scratch.write(
        ".claude/settings.json",
        r#"{"env": {"CLAUDE_CODE_USE_VERTEX": 1, "CLOUD_ML_REGION": "europe-west1"}}"#,
    );
    scratch.write(".config/gcloud/application_default_credentials.json", "{}");
    start(&scratch, "claude", &[], "").code(125).stderr(contains("Vertex"));
    start(&scratch, "-r ~/.config/gcloud --print claude", &[], "")
        .stdout(contains("europe-west1-aiplatform.googleapis.com"));
}

#[test]
fn a_proxy_and_a_ca_in_the_settings_are_used_by_blackwall() {
    let scratch = Scratch::new();
    let variables = json!({"HTTPS_PROXY": "socks5://127.0.0.1:9", "NODE_EXTRA_CA_CERTS": scratch.write("ca.pem", "")});
    scratch.write(".claude/settings.json", json!({"env": variables}).to_string());
    start(&scratch, "claude", &[], "")
        .code(125)
        .stderr(contains("cannot use the proxy in HTTPS_PROXY"));
    scratch.write(".codex/.env", "A=socks5\r\nhttps_proxy=z:1\r\nexport https_proxy=${A}://127.0.0.1:9\r\nFTP_PROXY=me:pw@z\r\n");
    start(&scratch, "codex", &[], "").code(125).stderr(contains("the proxy in https_proxy"));
    start(&scratch, "--net none codex", &[], "tr -d '\\r\\n' <~/.codex/.env").stdout("A=socks5");
    scratch.write(".codex/.env", "HTTPS_PROXY=\n");
    let mut launch = scratch.confined(&["--as", "codex"], "true");
    launch.env("HTTPS_PROXY", "socks5://127.0.0.1:9").assert().code(125);
    let script = r#"cat ~/ca.pem && while [ "$1" != --settings ]; do shift; done && echo "$2""#;
    let given =
        start(&scratch, "--net none claude", &[], script).success().get_output().stdout.clone();
    assert_eq!(
        serde_json::from_slice::<Value>(&given).unwrap()["env"],
        json!({"HTTPS_PROXY": "http://127.0.0.1:61080"})
    );
}

#[test]
fn the_denials_of_claudes_own_sandbox_hold_unless_it_needs_the_file() {
    let scratch = Scratch::new();
    let files = json!({"denyRead": ["./key", "~/.claude"], "denyWrite": ["docs"], "allowWrite": ["~/other"]});
    scratch.write(
        "project/.claude/settings.json",
        json!({"sandbox": {"enabled": true, "filesystem": files}}).to_string(),
    );
    scratch.on_host("mkdir docs ../other && echo decoy >key").success();
    let script = "! grep decoy key && ! touch docs/a && ! touch ~/other/a && touch a";
    start(&scratch, "claude", &[], script).success().stderr(contains("asks: ~/.claude\n"));
}

#[test]
fn a_typed_path_is_a_grant_that_lifts_no_seal() {
    let scratch = Scratch::new();
    scratch.on_host("cd; mkdir 'é a' b .ssh project/.claude && echo '{}' >mcp.json && touch one.png two.png").success();
    let words = "claude --add-dir '../é a' ../b ~/.ssh .claude .. --mcp-config=../mcp.json";
    let script = "touch '../é a/new' ../b/new && cat ../mcp.json && ! touch ~/.ssh/a && touch .claude/a && ! ls ~/one.png";
    start(&scratch, words, &[], script)
        .success()
        .stderr(contains("whole home").and(contains("~/.ssh is read-only")));
    assert!(!scratch.project.join(".claude/a").exists());
    start(
        &scratch,
        "codex -i ../one.png,../two.png",
        &[],
        "cat ../one.png ../two.png && ! touch ../one.png",
    )
    .success();
    start(&scratch, "codex -C ../b", &[], "").code(125).stderr(contains("outside the project"));
    start(&scratch, "claude", &[], "ln -s ~/b planted").success();
    start(&scratch, "claude --add-dir planted", &[], "")
        .code(125)
        .stderr(contains("a link that a sandbox"));
}

#[test]
fn an_output_file_is_delivered_and_leads_nowhere_else() {
    let scratch = Scratch::new();
    let answer = |script: &str| format!(r#"while [ "$1" != -o ]; do shift; done; {script}"#);
    start(&scratch, "codex exec -o ../out", &[], &answer("true")).success();
    assert!(!scratch.home.join("out").exists());
    start(&scratch, "codex exec -o ../out", &[], &answer(r#"echo done >"$2"; exit 3"#)).code(3);
    assert_eq!(scratch.read("out"), "done\n");

    let key = scratch.write("key", "decoy");
    let link = answer(&format!(r#"ln -s {key:?} "$2""#));
    start(&scratch, "codex exec -o ../out", &[], &link).code(125).stderr(contains("cannot write"));
    assert_eq!(scratch.read("out"), "done\n");
    for words in [
        "codex -o .envrc",
        "codex -o ~/.bashrc",
        "--deny ~/out codex -o ../out",
        "--deny-write ~/out codex -o ../out",
    ] {
        start(&scratch, words, &[], "").code(125).stderr(contains("sealed or denied"));
    }
}

#[test]
fn what_is_left_out_is_named() {
    let scratch = Scratch::new();
    scratch.write(".codex/config.toml", "cli_auth_credentials_store = 'keyring'");
    start(&scratch, "codex", &[], r#"echo "$@""#)
        .stdout(contains(r#"store="file""#))
        .stderr(contains("keyring"));
    scratch.write("project/CLAUDE.md", "@~/notes.md");
    scratch.write("notes.md", "");
    scratch
        .write(".claude/settings.json", r#"{"permissions": {"additionalDirectories": ["~/bin"]}}"#);
    let variables = [("ANTHROPIC_ADMIN_KEY", "decoy"), ("CLAUDE_CODE_DISABLE_1M_CONTEXT", "1")];
    let script = "echo $ANTHROPIC_ADMIN_KEY $CLAUDE_CODE_DISABLE_1M_CONTEXT $CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";
    start(&scratch, "claude", &variables, script).stdout("1\n").stderr(
        contains("--env: ANTHROPIC_ADMIN_KEY\n")
            .and(contains("CLAUDE.md needs -r ~/notes.md\n"))
            .and(contains("settings.json needs -w ~/bin\n")),
    );
}

#[test]
fn a_users_own_profile_adds_an_agent() {
    let scratch = Scratch::with_repository();
    let profile = "title = 'Mine'\nprogram = 'mine'\nfolder.path = '.mine'\nshared = ['rules.md']\n\
        project_settings = ['mine.toml']\npermissions.skip = ['--yes']\n";
    scratch.write(".config/blackwall/agents/mine.toml", profile);
    scratch.write(".mine/rules.md", "rules\n");
    start(&scratch, "mine go", &[], r#"echo "$@"; cat ~/.mine/rules.md; touch ~/.mine/state"#)
        .success()
        .stdout("--yes go\nrules\n");
    assert!(!scratch.home.join(".mine/state").exists());
    scratch
        .confined(&[], "touch mine.toml")
        .assert()
        .success()
        .stderr(contains("mine.toml was renamed"));
    scratch
        .blackwall(&["audit", "--as", "mine", "secrets.ssh-key"])
        .assert()
        .success()
        .stdout(contains("1 passed"));
    assert!(scratch.printed(&["clean", "--history"]).contains("agent-mine"));

    scratch.write(".config/blackwall/agents/mine.toml", format!("{profile}hots = []"));
    scratch
        .confined(&[], "true")
        .assert()
        .code(125)
        .stderr(contains("mine.toml: line 7: unknown field `hots`"));
}

#[test]
fn a_profile_that_a_sandbox_could_have_written_is_not_used() {
    let scratch = Scratch::new();
    let plant = "mkdir -p ~/.config/blackwall/agents && printf 'title = \"M\"\\nprogram = \"mine\"\\nfolder.path = \".m\"' >~/.config/blackwall/agents/mine.toml";
    scratch.on_host("mkdir -p ~/.config/blackwall").success();
    scratch.confined(&["-w", "~/.config/blackwall"], plant).assert().success();
    start(&scratch, "mine", &[], "")
        .code(125)
        .stderr(contains("blackwall trust ~/.config/blackwall/agents/mine.toml"));
    scratch.printed(&["trust", "~/.config/blackwall/agents/mine.toml"]);
    start(&scratch, "mine", &[], "").success();
}
