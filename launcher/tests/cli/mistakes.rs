//! A line that is nearly right gets the one that was meant.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch};

#[test]
fn a_mistaken_line_is_answered_with_the_right_one() {
    let scratch = Scratch::new();
    scratch.write("project/README.md", "");
    for (line, answer) in [
        ("cluade -p hi", "`blackwall claude -p hi`"),
        ("--node npm test", "`blackwall --node run -- npm test`"),
        ("claude --git commit -p hi", "`blackwall --git commit claude -p hi`"),
        ("shell -c ls", "`blackwall run -- sh -c ls`"),
        ("allow README.md", "`blackwall allow -r README.md`"),
        ("allow ../lib", "`blackwall allow -w ../lib`"),
        ("allow 3000", "`blackwall allow --publish 3000`"),
        ("allow --remove a.test", "is not saved"),
    ] {
        let words: Vec<_> = line.split(' ').collect();
        scratch.blackwall(&words).assert().failure().stderr(contains(answer));
    }
    assert!(scratch.printed(&["allow"]).contains("Nothing is saved"));
    assert!(scratch.printed(&["help"]).contains("Usage:"));
    assert!(scratch.printed(&["help", "allow"]).contains("--remove"));
}

#[test]
fn allow_says_what_it_took_out_and_what_it_exposes() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", "a.test", "b.test", "c.test"]);
    let said = |words: &[&str]| {
        let text = scratch.printed(&[&["allow"], words].concat());
        let parts = text.split_once("Saved for").unwrap();
        [parts.0, parts.1].map(|it| it.matches(".test").count())
    };
    assert_eq!(said(&["--remove", "C.test"]), [1, 2]);
    assert_eq!(said(&["--reset", "a.test"]), [1, 1]);
    scratch.write(".ssh/id_ed25519", "");
    scratch.write("notes/a", "");
    scratch.blackwall(&["allow", "-r", "~/notes"]).assert().success().stderr("");
    scratch.blackwall(&["allow", "-w", "~"]).assert().success().stderr(contains("read ~/.ssh;"));
}

#[test]
fn why_knows_a_variable_a_port_a_program_and_a_remote() {
    let scratch = Scratch::new();
    for (word, answer) in [
        ("DATABASE_URL", "--env DATABASE_URL"),
        ("5432", "--host-port 5432"),
        ("docker", "the program docker"),
        ("git@example.org:a/b.git", "example.org:22: refused"),
    ] {
        scratch.blackwall(&["why", word]).assert().success().stdout(contains(answer));
    }
}

#[test]
fn trust_shows_what_has_changed() {
    let scratch = Scratch::new();
    scratch.write("project/.blackwall.toml", "allow-host = ['a.test', 'b.test']");
    scratch.printed(&["trust"]);
    scratch.write("project/.blackwall.toml", "allow-host = ['a.test', 'c.test']");
    let changes = "changed:\n  - --allow-host b.test\n  + --allow-host c.test\n";
    scratch.blackwall(&["trust"]).assert().stdout(contains(changes));
}

#[test]
fn a_pipe_serves_as_a_file_and_a_plan_prints_as_json() {
    let scratch = Scratch::new();
    let bash =
        |line: &str| scratch.command("bash").args(["-c", line, BLACKWALL]).assert().success();
    bash(r#"$0 --config <(echo "env = ['A=b']") run -- printenv A"#).stdout("b\n");
    bash(
        r#"echo '{"sandbox": {"network": {"allowedDomains": ["a.test"]}}}' | $0 import /dev/stdin"#,
    )
    .stdout(contains("a.test"));
    let steps = "attempt = [{ do = 'write', path = '{home}/a', text = '' }]\nevidence = [{ see = 'changed', path = '{home}/a' }]";
    let names = "id = 'team.a'\ntitle = 'A'\nseverity = 'high'\nguarantee = 'A'\nremedy = 'A.'";
    scratch.write("project/one", format!("version = 1\n[[scenario]]\n{names}\n{steps}"));
    bash("$0 audit --scenarios <(cat one) team").stdout(contains("1 passed"));
    let plan = scratch.printed(&["--deny", "x", "--print", "--json", "run", "true"]);
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    assert_eq!(plan["version"], 1);
    scratch
        .confined(&["--json"], "true")
        .assert()
        .code(125)
        .stderr(contains("--print").and(contains("--json")));
}
