//! `allow`, `watch` and `log`, beside a running sandbox.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{Scratch, Session};
use crate::{PORT, directly, through_proxy};

pub fn allow() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, &["--deny", "/etc/hosts"]);
    let mut reaches = || [through_proxy, directly].map(|way| session.succeeds(&way("new.example")));
    assert_eq!(reaches(), [false; 2]);
    scratch.printed(&["allow", &format!("new.example:{PORT}")]);
    assert_eq!(reaches(), [true; 2]);
    scratch.printed(&["allow", "--deny-host", "new.example"]);
    assert_eq!(reaches(), [false; 2]);
    session.end().stderr(contains(format!("`blackwall allow new.example:{PORT}` outside")));
}

pub fn start_watch(scratch: &Scratch) -> Child {
    let mut watch = scratch
        .blackwall(&["watch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(watch.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    watch
}

pub fn watch() {
    let scratch = Scratch::new();
    let mut watch = start_watch(&scratch);
    scratch.blackwall(&["watch"]).assert().code(2).stderr(contains("another"));
    write!(watch.stdin.as_ref().unwrap(), "once\nA\n\n").unwrap();

    let mut session = Session::start(&scratch, &[]);
    for _ in 0..2 {
        let reached = ["echo.example", "new.example", "exempt.example", "localhost"]
            .map(|host| session.succeeds(&through_proxy(host)));
        assert_eq!(reached, [true, true, false, false]);
    }
    session.end().success();
    assert!(
        scratch.printed(&["allow"]).ends_with(&format!(":\n  --allow-host new.example:{PORT}\n"))
    );
    // With its input gone, it ends at the next question, and that is a no.
    drop(watch.stdin.take());
    scratch.confined(&[], &through_proxy("echo.example")).assert().failure();
    let asked = String::from_utf8(watch.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(asked.matches("project wants ").count(), 4, "{asked}");
}

pub fn question_comes_first() {
    let scratch = Scratch::new();
    let mut watch = start_watch(&scratch);
    let mut sandbox = scratch.confined(&[], &through_proxy("new.example")).spawn().unwrap();
    let mut question = Vec::new();
    BufReader::new(watch.stdout.as_mut().unwrap()).read_until(b'?', &mut question).unwrap();
    assert!(String::from_utf8_lossy(&question).contains(&format!("wants new.example:{PORT}")));
    writeln!(watch.stdin.as_ref().unwrap(), "o").unwrap();
    let reached = sandbox.wait().unwrap().success();
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert!(reached);
}

pub fn log() {
    let scratch = Scratch::new();
    let get = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/61080; printf \"GET http://me:secret@other.example/?secret HTTP/1.0\\r\\n\\r\\n\" >&3; cat <&3'";
    let script = format!("{}; {get}; {get}", through_proxy("echo.example"));
    scratch
        .confined(&["--allow-host", &format!("echo.example:{PORT}")], &script)
        .assert()
        .success();
    let told = contains(format!("allowed  echo.example:{PORT}\n"))
        .and(contains("refused  other.example:80 (it is not"));
    scratch.blackwall(&["log"]).assert().success().stdout(told.and(contains("secret").not()));
    let lines: Vec<serde_json::Value> = scratch
        .printed(&["log", "--json"])
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    assert_eq!(
        (lines.len(), &lines[1]["allowed"], &lines[1]["port"]),
        (2, &false.into(), &80.into())
    );
    assert_eq!(lines[1]["count"], 2);
}

pub fn flood() {
    let scratch = Scratch::new();
    scratch.confined(&[], &through_proxy("earlier.example")).assert().failure();
    let name = vec!["a".repeat(60); 3].join(".");
    let script = format!(
        "{}; exec 3<>/dev/tcp/127.0.0.1/61080; \
         for it in $(seq 6000); do printf 'GET http://{name}.n%s/ HTTP/1.1\\r\\n\\r\\n' $it; done >&3 & \
         grep -qm1 n6000 <&3 && {}",
        through_proxy("first.example"),
        through_proxy("echo.example"),
    );
    let allowed = format!("echo.example:{PORT}");
    scratch.printed(&["-q", "--allow-host", &allowed, "run", "bash", "-c", &script]);
    let kept = scratch.printed(&["log", "--json"]);
    assert!(kept.len() < 1_100_000, "{}", kept.len());
    for host in ["earlier.example", "first.example", "echo.example"] {
        assert!(kept.contains(host), "{host}");
    }
    let entries = kept.lines().map(|it| serde_json::from_str::<serde_json::Value>(it).unwrap());
    let counts: Vec<_> = entries.map(|it| it["count"].as_u64().unwrap_or(1)).collect();
    assert_eq!(counts.iter().sum::<u64>(), 6003);
    let most = counts.iter().max().unwrap();
    assert!(scratch.printed(&["log"]).contains(&format!("{most} requests")));
}

pub fn unwritable_log() {
    let scratch = Scratch::new();
    scratch.confined(&[], "true").assert().success();
    std::fs::create_dir(scratch.project_state().join("log.jsonl")).unwrap();
    scratch
        .confined(&["-q"], &through_proxy("new.example"))
        .assert()
        .stderr(contains("the network log is incomplete"));
    scratch.blackwall(&["log"]).assert().code(2).stderr(contains("log.jsonl"));
}

pub fn internal_host() {
    let address = std::net::Ipv4Addr::new(10, 9, 0, 1);
    crate::support::kernel::route_home(address.into(), 32);
    let server = std::net::TcpListener::bind((address, PORT)).unwrap();
    std::thread::spawn(move || server.accept().unwrap().0.write_all(b"ping\n"));
    let scratch = Scratch::new();
    let mut watch = start_watch(&scratch);
    writeln!(watch.stdin.as_ref().unwrap(), "a").unwrap();
    let reached = scratch.confined(&[], &through_proxy("wiki.example")).assert();
    watch.kill().unwrap();
    let asked = String::from_utf8(watch.wait_with_output().unwrap().stdout).unwrap();
    reached.success();
    assert_eq!(asked.matches(" wants ").count(), 1, "{asked}");
    assert!(asked.contains("at 10.9.0.1 on your private network"), "{asked}");
}
