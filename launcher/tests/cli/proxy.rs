//! Streams through the proxy, to servers that each test opens on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;

/// Joins its standard streams to the proxy.
const TO_PROXY: &str = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:} 4<&0; cat <&4 >&3 & cat <&3";

/// Sends `request`, in which PORT stands for the server's, and lets `talk` play both ends.
fn converse(
    request: &str,
    talk: impl FnOnce(&mut dyn Write, &mut dyn BufRead, BufReader<TcpStream>),
) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let scratch = Scratch::new();
    let mut command =
        scratch.blackwall(&["--host-port", &port, "run", "timeout", "30", "bash", "-c", TO_PROXY]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    input.write_all(request.replace("PORT", &port).as_bytes()).unwrap();
    talk(&mut input, &mut output, accept(&server));
    child.kill().unwrap();
    child.wait().unwrap();
}

fn accept(server: &TcpListener) -> BufReader<TcpStream> {
    let patience = Some(std::time::Duration::from_secs(30));
    rustix::net::sockopt::set_socket_timeout(server, rustix::net::sockopt::Timeout::Recv, patience)
        .unwrap();
    BufReader::new(server.accept().unwrap().0)
}

fn read_until(stream: &mut dyn BufRead, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        assert!(stream.read_line(&mut text).unwrap() > 0, "it ended after {text:?}");
    }
    text
}

#[test]
fn a_reply_arrives_piece_by_piece_and_the_proxys_headers_stay_behind() {
    let request =
        "GET http://localhost:PORT/a?b HTTP/1.1\r\nHost: x\r\nProxy-Authorization: y\r\n\r\n";
    converse(request, |_, output, mut server| {
        let head = read_until(&mut server, "\r\n\r\n");
        assert!(
            head.starts_with("GET /a?b HTTP/1.1\r\nHost: localhost:") && !head.contains("Proxy"),
            "{head}"
        );
        server
            .get_mut()
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nfirst\n")
            .unwrap();
        read_until(output, "first\n");
        server.get_mut().write_all(b"second\n").unwrap();
        read_until(output, "second\n");
    });
}

#[test]
fn a_tunnel_keeps_bytes_that_were_sent_before_its_answer() {
    converse("CONNECT 127.0.0.1:PORT HTTP/1.1\r\n\r\nearly\n", |_, output, mut server| {
        assert_eq!(read_until(&mut server, "\n"), "early\n");
        server.get_mut().write_all(b"late\n").unwrap();
        assert!(read_until(output, "late\n").starts_with("HTTP/1.1 200"));
    });
}

#[test]
fn an_upgraded_connection_carries_both_ways() {
    let request =
        "GET http://localhost:PORT/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    converse(request, |input, output, mut server| {
        assert!(read_until(&mut server, "\r\n\r\n").contains("Upgrade: websocket"));
        server.get_mut().write_all(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nping\n").unwrap();
        read_until(output, "ping\n");
        input.write_all(b"pong\n").unwrap();
        assert_eq!(read_until(&mut server, "\n"), "pong\n");
    });
}

#[test]
fn every_byte_that_a_command_sends_before_it_exits_arrives() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let scratch = Scratch::new();
    for size in [1, 20_000_000] {
        let script = format!("head -c {size} /dev/zero >/dev/tcp/127.0.0.1/{port}");
        let mut child = scratch
            .blackwall(&["--host-port", &port, "run", "bash", "-c", &script])
            .spawn()
            .unwrap();
        assert_eq!(accept(&server).read_to_end(&mut Vec::new()).unwrap(), size);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn a_refusal_names_the_flag_to_the_program_and_to_the_user() {
    let scratch = Scratch::new();
    let ask = |flags: &[&str]| {
        let mut command = assert_cmd::Command::from(
            scratch.blackwall(&[flags, &["run", "bash", "-c", TO_PROXY]].concat()),
        );
        command
            .write_stdin("GET http://localhost:9/ HTTP/1.1\r\nConnection: close\r\n\r\n")
            .assert()
    };
    ask(&[])
        .stdout(contains("403").and(contains("--host-port 9")))
        .stderr(contains("--host-port 9"));
    ask(&["-q"]).stdout(contains("403")).stderr("");
}

#[test]
fn net_none_has_no_proxy() {
    let script = "test -z \"$http_proxy\" && tail -n +2 /proc/net/tcp";
    Scratch::new()
        .confined(&["--net", "none", "--as", "claude"], script)
        .assert()
        .success()
        .stdout("");
}

#[test]
fn allow_saves_only_policy() {
    let scratch = Scratch::new();
    scratch.printed(&["-q", "--as", "codex", "allow", "a.example"]);
    let saved = std::fs::read_to_string(scratch.project_state().join("allowed.toml")).unwrap();
    assert_eq!(saved, "version = 1\nallow-host = [\"a.example\"]\nas = \"codex\"\n");
}

#[test]
fn a_reset_names_what_lasts_until_the_next_launch() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", "a.example", "--node", "--env", "A", "--env", "B"]);
    let said = scratch.printed(&["allow", "--reset", "--env", "B"]);
    assert!(said.contains("until their next launch:\n  --env A\n  --node\nSaved"), "{said}");
}
