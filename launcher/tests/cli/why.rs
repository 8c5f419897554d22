//! `why`, held to what the sandbox really does.

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::Scratch;

#[test]
fn an_answer_gives_the_rule_its_origin_and_the_flag_that_changes_it() {
    let scratch = Scratch::with_repository();
    scratch.write(
        ".config/blackwall/config.toml",
        "allow-host = ['*.a.example']\ndeny-host = ['up.a.example']\ndeny = ['.env']",
    );
    for (subject, verdict, origin, change) in [
        ("~/.ssh/id_rsa", "absent", "your home", "-r ~/.ssh/id_rsa"),
        (".git/HEAD", "read-only", "runs later", "--git commit"),
        (".env", "hidden", "config.toml:3", "drop that rule"),
        ("new-file", "writable", "the project", "--deny new-file"),
        ("WWW.a.example", "allowed", "config.toml:1", "--deny-host www.a.example"),
        ("https://up.a.example/x", "refused", "config.toml:2", "drop that rule"),
        ("www.a.example:22", "refused", "allowlist", "--allow-host www.a.example:22"),
        ("pypi.org", "refused", "allowlist", "--python allows"),
        ("localhost:5432", "refused", "allowlist", "--host-port 5432"),
        ("$TOKEN", "withheld", "allowlist", "--env TOKEN"),
        ("$PATH", "passed in", "allowlist", "--env PATH="),
    ] {
        let told = contains(format!(": {verdict}")).and(contains(origin)).and(contains(change));
        scratch
            .blackwall(&["why", subject])
            .env("TOKEN", "the-value")
            .assert()
            .success()
            .stdout(told.and(contains("the-value").not()));
    }
}

const FILES: [&str; 8] = [
    "~/a/f",
    "~/a/b/f",
    "~/link/f",
    "~/.bashrc",
    "./src/f",
    "./out/b/f",
    "./.vscode/f",
    "./.git/description",
];
const PATHS: [&str; 10] =
    ["~", "~/a", "~/a/b", "~/link", "~/.bashrc", "src", "src/f", ".vscode", ".git", "~/a/f"];
const HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "localhost:80", "127.0.0.0/8"];

fn flag() -> impl Strategy<Value = [&'static str; 2]> {
    use prop::sample::select;
    let pair = |flags: &'static [&str], values: &'static [&str]| {
        (select(flags), select(values)).prop_map(Into::into)
    };
    prop_oneof![
        4 => pair(&["-r", "-w", "--deny-write"], &PATHS),
        2 => pair(&["--deny"], &PATHS[1..]),
        1 => pair(&["--deny", "--deny-write"], &["**/f", "~/**/b"]),
        2 => pair(&["--allow-host", "--deny-host"], &HOSTS),
        1 => pair(&["--env"], &["TOKEN", "TOKEN=other"]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Default::default()
    })]

    #[test]
    fn why_says_what_the_sandbox_does(flags in prop::collection::vec(flag(), 0..5), commits: bool) {
        let scratch = Scratch::with_repository();
        let make = "mkdir -p ~/a/b src .vscode; ln -s a/b ~/link; ln -s ~/a out";
        scratch.on_host(&format!("{make}; echo host | tee {}", FILES.join(" "))).success();
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = format!(":{}", server.local_addr().unwrap().port());
        let at_server = |word: &str| if word.contains("127.") { format!("{word}{port}") } else { word.replace(":80", &port) };
        let flags: Vec<_> = flags.concat().into_iter().map(at_server).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--git", "commit"].into_iter().filter(|_| commits)).collect();

        let tries = FILES.map(|file| format!("if ! grep -q host {file}; then echo out; elif true >>{file}; then echo writable; else echo read-only; fi"));
        let dial = format!("exec 3<>/dev/tcp/127.0.0.1/61080; printf 'CONNECT localhost{port} HTTP/1.1\\r\\n\\r\\n' >&3; read -r _ code _ <&3; [ $code = 200 ] && echo allowed || echo refused");
        let script = format!("{}\n{dial}\necho ${{TOKEN:-withheld}}", tries.join("\n"));
        let output = |words: &[&str]| {
            let output = scratch.blackwall(&[&flags, words].concat()).env("TOKEN", "passed").assert().success().get_output().stdout.clone();
            String::from_utf8(output).unwrap()
        };
        let server = format!("localhost{port}");
        let said = FILES.into_iter().chain([&*server, "$TOKEN"]).map(|subject| {
            match output(&["why", subject]).split_once(": ").unwrap().1.split([' ', ',', '\n']).next().unwrap() {
                "absent" | "hidden" => "out".to_owned(),
                "set" => "other".to_owned(),
                "sealed:" => "writable".to_owned(),
                word => word.to_owned(),
            }
        });
        let said: Vec<_> = said.collect();
        let done = output(&["run", "bash", "-c", &script]);
        prop_assert_eq!(said, done.lines().collect::<Vec<_>>());
    }
}

#[test]
fn a_read_only_folder_that_guards_an_absent_name_is_not_called_empty() {
    let scratch = Scratch::new();
    scratch.write("project/data/table", "rows");
    let flags = ["--deny-write", "data", "--deny", "data/token"];
    scratch.confined(&flags, "cat data/table").assert().success().stdout("rows");
    let why = |path| scratch.printed(&[&flags[..], &["why", path]].concat());
    let (folder, new) = (why("data"), why("data/new"));
    assert!(folder.contains("read-only") && !folder.contains("empty"), "{folder}");
    assert!(new.contains("cannot be made") && new.contains("--deny-write data"), "{new}");
}
