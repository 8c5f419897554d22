//! What the profile refuses, and what the user is told of that.

use std::net::TcpListener;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::{blackwall, confined, first_line};

const SERVE: &str = "python3 -c 'import socket, sys
at = (\"127.0.0.1\", int(sys.argv[1])); server = socket.create_server(at); socket.create_connection(server.getsockname()); print(\"served\")'";

pub fn absent_names_are_sealed_with_no_placeholder() {
    let scratch = Scratch::with_repository();
    let flags = ["--deny", ".env", "--deny", "out/key"];
    let script = "for it in .envrc .env .MCP.json out/key; do ! touch $it 2>/dev/null; done; \
                  ! mkdir .vscode 2>/dev/null; ! mv out in 2>/dev/null; touch out/log; rm out/log; echo held";
    let (mut launcher, line) = first_line(&scratch, &flags, script);
    assert_eq!((&*line, scratch.project_names()), ("held", vec![".git".into(), "out".into()]));
    assert!(launcher.wait().unwrap().success());
    assert_eq!(scratch.project_names(), [".git"]);
}

pub fn a_server_has_its_published_port_and_no_other() {
    let (scratch, service) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (busy, free) = (service.local_addr().unwrap().port().to_string(), free_port());
    let reach =
        format!("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {busy}))'");
    let refused = || contains("Operation not permitted");
    confined(&scratch, &["--publish", &free], &format!("{SERVE} {free}; {reach}"))
        .assert()
        .stdout("served\n")
        .stderr(refused());
    confined(&scratch, &["--publish", &free], &format!("{SERVE} 0")).assert().stderr(refused());
    let denied = ["--publish", &free, "--deny-host", &format!("localhost:{free}")];
    confined(&scratch, &denied, &format!("{SERVE} {free}")).assert().stderr(refused());
    confined(&scratch, &["--share-loopback"], &format!("{SERVE} 0; {reach}")).assert().success();

    confined(&scratch, &["--publish", &busy], &reach)
        .assert()
        .code(125)
        .stderr(contains("cannot publish"));
    scratch.write(".config/blackwall/config.toml", format!("publish = [{busy}]"));
    confined(&scratch, &[], &reach)
        .assert()
        .code(1)
        .stderr(refused().and(contains("is not published")));
}

/// It lies below the ports that the kernel hands out to other tests.
fn free_port() -> String {
    let ports = 20_000 + (std::process::id() % 10_000) as u16..32_000;
    ports.into_iter().find(|it| TcpListener::bind(("127.0.0.1", *it)).is_ok()).unwrap().to_string()
}

pub fn homebrews_data_is_closed_and_its_certificates_are_not() {
    let scratch = Scratch::new();
    let names = [
        "var/postgres/base",
        "var/log/a",
        "etc/redis.conf",
        "etc/openssl@3/private/key",
        "etc/openssl@3/cert.pem",
        "etc/gitconfig",
        "bin/tool",
    ];
    for name in names {
        scratch.write(&format!("../opt/homebrew/{name}"), format!("{name} "));
    }
    let script = format!("cd /opt/homebrew; cat {} 2>/dev/null", names.join(" "));
    confined(&scratch, &[], &script)
        .assert()
        .stdout("etc/openssl@3/cert.pem etc/gitconfig bin/tool ");
    let granted = contains("var/log/a").and(contains("postgres").not());
    confined(&scratch, &["-r", "/opt/homebrew/var/log"], &script).assert().stdout(granted);
}

pub fn a_failed_run_and_why_tell_what_the_log_has() {
    let scratch = Scratch::new();
    scratch.write("notes/a b", "");
    let run = |script: &str| blackwall(&scratch, &["run", "--", "sh", "-c", script]).assert();
    let hints =
        contains("Seatbelt refused ~/notes").and(contains("`blackwall allow --publish 5173`"));
    run(&format!("cat '../notes/a b'; {SERVE} 5173")).code(1).stderr(hints);
    run("false").stderr(contains("Seatbelt").not());
    let why = |subject| blackwall(&scratch, &["why", subject]).assert();
    why("~/notes").stdout(contains(
        "log:    1 refusal in the last hour; the last was file-read-metadata by cat",
    ));
    why("5173").stdout(contains("network-bind by python3"));
    why("~/other").stdout(contains("log:").not());

    let hints = contains("Seatbelt refused ~/.tool").and(contains("have it obey TMPDIR"));
    run("mkdir ~/.tool; touch /tmp/scrap").code(1).stderr(hints);
    why("~/.tool").stdout(contains("by mkdir"));
    why("/tmp/scrap").stdout(contains("denied: $TMPDIR").and(contains("by touch")));
}
