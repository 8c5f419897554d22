//! Starting and ending a run.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;
use sha2::{Digest, Sha256};

use crate::support::{Scratch, eventually};
use crate::{blackwall, confined, first_line};

pub fn the_profile_is_printed_on_any_system() {
    let scratch = Scratch::new();
    let text = scratch.printed(&["--backend", "seatbelt", "--print", "run", "--", "true"]);
    let rules: String = text.lines().filter(|line| !line.starts_with(';')).collect();
    assert!(rules.starts_with("(version 1)(begin(deny default "), "{rules}");
    let project = scratch.project.to_str().unwrap();
    assert!(text.contains(&format!("={project}\n")) && !rules.contains(project));
    assert!(scratch.project_names().is_empty());
}

pub fn nothing_runs_unless_the_profile_is_in_force() {
    let scratch = Scratch::new();
    scratch
        .confined(&["--backend", "seatbelt"], "touch ran")
        .assert()
        .code(125)
        .stderr(contains("needs macOS"));
    for (stand_in, said) in [
        ("exit 71", "did not apply the profile"),
        (r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@""#, "not in force"),
    ] {
        let mut command = confined(&scratch, &[], "touch ran");
        scratch.write_program("../stand-ins/sandbox-exec", stand_in);
        command.assert().code(125).stderr(contains(said));
    }
    assert!(scratch.project_names().is_empty());
}

pub fn the_command_has_a_home_a_temporary_folder_and_an_environment_of_its_own() {
    let scratch = Scratch::with_repository();
    scratch.write("library/file", "shared\n");
    scratch.write(".ssh/id_ed25519", "");
    let script = r#"git config user.name; cat ~/library/file; test ! -e ~/.ssh; echo "[$SECRET]"
        echo x >"$TMPDIR/file"; echo kept >>~/.cargo/registry/file; cat "$CARGO_HOME/registry/file"; exit 7"#;
    for kept in ["kept\n", "kept\nkept\n"] {
        let mut command = confined(&scratch, &["--rust", "-r", "../library"], script);
        command.env("SECRET", "x").assert().code(7).stdout(format!("Test\nshared\n[]\n{kept}"));
    }
    assert!(!scratch.home.join(".cargo").exists());
    assert_eq!(scratch.project_names(), [".git"]);
    blackwall(&scratch, &["run", "no-such"]).assert().code(127);
}

pub fn nothing_is_left_when_the_launcher_ends_or_is_killed() {
    let scratch = Scratch::new();
    for kill in [false, true] {
        let (mut launcher, home) = first_line(
            &scratch,
            &[],
            "python3 -c 'import os; os.setsid(); print(os.environ[\"HOME\"], flush=True); os.execvp(\"sleep\", [\"sleep\", \"600\"])' & :",
        );
        let (input, mut output) = (launcher.stdin.take(), launcher.stdout.take().unwrap());
        assert!(Path::new(&home).exists());
        if kill {
            launcher.kill().unwrap()
        } else {
            drop(input)
        }
        launcher.wait().unwrap();
        // It ends only when every process that could write to it has.
        output.read_to_end(&mut Vec::new()).unwrap();
        eventually("the run's folder went", || !Path::new(&home).parent().unwrap().exists());
    }
}

pub fn the_proxy_serves_only_who_has_this_launchs_secret() {
    let (scratch, server) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let flags = ["--host-port", &port.to_string()];
    let [(mut one, proxy), (mut other, others)] =
        [(); 2].map(|()| first_line(&scratch, &flags, "echo $HTTPS_PROXY"));
    let [proxy, others] = [proxy, others].map(|text| url::Url::parse(&text).unwrap());
    let ask = |request: &[u8], length| {
        let mut stream = TcpStream::connect(("127.0.0.1", proxy.port().unwrap())).unwrap();
        stream.write_all(request).unwrap();
        let mut reply = vec![0; length];
        stream.read_exact(&mut reply).unwrap();
        reply
    };
    for (password, status, code) in [
        (proxy.password().unwrap(), "200", 0),
        (others.password().unwrap(), "407", 1),
        ("", "407", 1),
    ] {
        let header = base64::Engine::encode(
            &base64::prelude::BASE64_STANDARD,
            format!("blackwall:{password}"),
        );
        let request = format!(
            "CONNECT localhost:{port} HTTP/1.1\r\nProxy-Authorization: Basic {header}\r\n\r\n"
        );
        assert_eq!(ask(request.as_bytes(), 12), format!("HTTP/1.1 {status}").as_bytes());
        let socks =
            [b"\x05\x01\x02\x01\x09blackwall", &[password.len() as u8][..], password.as_bytes()]
                .concat();
        assert_eq!(ask(&socks, 4), [5, 2, 1, code]);
    }
    assert_eq!(ask(b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 12), b"HTTP/1.1 407");
    assert_eq!(ask(&[5, 1, 0], 2), [5, 0xff]);
    assert!(one.wait().unwrap().success() && other.wait().unwrap().success());
}

pub fn one_sign_in_serves_every_project_and_is_no_file_of_the_users() {
    let scratch = Scratch::new();
    let login = r#"{"claudeAiOauth":{"accessToken":"a","refreshToken":"r","expiresAt":1}}"#;
    let file = r#""$CLAUDE_CONFIG_DIR/.credentials.json""#;
    let flags = ["--as", "claude", "--login", "inside"];
    confined(&scratch, &flags, &format!("echo '{login}' >{file}")).assert().success();
    let second = scratch.write("second/file", "").with_file_name("");
    confined(&scratch, &flags, &format!("cat {file}"))
        .current_dir(second)
        .assert()
        .stdout(contains(login));
    confined(&scratch, &flags[..2], &format!("cat {file}"))
        .assert()
        .stdout(contains("accessToken").and(contains(r#""r""#).not()));
    assert!(!scratch.home.join(".claude").exists());
}

pub fn what_a_mac_cannot_do_is_refused_by_name() {
    let scratch = Scratch::with_repository();
    for flag in [
        "--draft",
        "--sign",
        "--gpu",
        "--max-memory=1G",
        "--max-processes=9",
        "--time-limit=1h",
        "--private=out",
        "--publish=80:81",
    ] {
        let name = flag.split('=').next().unwrap();
        confined(&scratch, &[flag], "touch ran")
            .assert()
            .code(125)
            .stderr(contains(name.trim_start_matches('-')))
            .stderr(contains("Mac"));
    }
    assert_eq!(scratch.project_names(), [".git"]);
}

pub fn a_bundle_holds_what_a_first_run_shows_and_no_secret() {
    let scratch = Scratch::new();
    scratch.write("project/.env", "hunter2");
    scratch
        .write(".config/blackwall/config.toml", "deny = ['.env']\nenv = ['SET=hunter2', 'PASSED']");
    confined(&scratch, &[], "cat .env").assert().code(1);
    scratch.write_program("../stand-ins/sandbox-exec", "echo unbound variable >&2; exit 65");
    let doctor = || {
        blackwall(&scratch, &["doctor", "--bundle", "../bundle.json"])
            .env("PASSED", "hunter2")
            .assert()
    };
    doctor().code(1);
    let text = scratch.read("bundle.json");
    let bundle: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert!(!text.contains("hunter2") && !text.contains(scratch.home.to_str().unwrap()));
    assert!(
        bundle["plan"].to_string().contains("(deny default") && bundle["doctor"]["works"] == false
    );
    assert!(
        bundle["denials"].as_array().unwrap().iter().any(|it| it["target"] == "~/project/.env")
    );
    assert!(bundle["doctor"].to_string().contains("unbound variable"));
    assert!(
        bundle["audit"]["summary"]["error"].as_u64() > Some(100),
        "{}",
        bundle["audit"]["headline"]
    );
    assert!(bundle["audit"]["subject"]["kernel"].is_string());
    assert!(!text.contains(&hex::encode(Sha256::digest("SET=hunter2"))));
    doctor().code(2).stderr(contains("exists already"));
}

pub fn a_bundle_does_not_quote_settings_that_do_not_load() {
    for line in ["allow-host = ['https://me:hunter2@a.example/']", "env = ['SET=hunter2'"] {
        let scratch = Scratch::new();
        scratch.write(".config/blackwall/config.toml", line);
        blackwall(&scratch, &["doctor", "--bundle", "../bundle.json"]).assert().code(1);
        let text = scratch.read("bundle.json");
        assert!(text.contains("do not load") && !text.contains("hunter2"), "{text}");
        let doctor = &serde_json::from_str::<serde_json::Value>(&text).unwrap()["doctor"];
        assert_eq!(doctor["works"], false, "{text}");
        assert_eq!(doctor["checks"][0]["name"], "system", "{text}");
    }
}
