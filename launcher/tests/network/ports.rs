//! Ports and sockets between the host and a running sandbox. Each test has port numbers of its own.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::{BLACKWALL, Scratch, Session, eventually};

fn serve(session: &mut Session, port: u16) {
    let server =
        format!("socat TCP-LISTEN:{port},fork,bind=127.0.0.1 'EXEC:echo {port}' >/dev/null 2>&1 &");
    assert!(session.succeeds(&server));
    eventually("the server listened", || session.succeeds(&connect(port)));
}

fn connect(port: u16) -> String {
    format!("bash -c ': </dev/tcp/127.0.0.1/{port}' 2>/dev/null")
}

fn answer(port: u16) -> Option<String> {
    std::io::read_to_string(TcpStream::connect(("127.0.0.1", port)).ok()?).ok()
}

pub fn mapped() {
    let scratch = Scratch::new();
    let mut session =
        Session::start(&scratch, &["--publish", "8180:3000", "--publish", "8181-8182"]);
    [3000, 8181, 8182].into_iter().for_each(|port| serve(&mut session, port));
    let answers = [8180, 8181, 8182, 3000].map(|port| answer(port).unwrap_or_default());
    assert_eq!(answers, ["3000\n", "8181\n", "8182\n", ""]);
    session.end().success().stderr("");
}

pub fn saved_and_busy() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", "--publish", "8183"]);
    let first = Session::start(&scratch, &[]);
    scratch.confined(&[], "true").assert().success().stderr(contains("port 8183 is not published"));
    first.end().success();
}

pub fn freed() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        scratch.printed(&["allow", "--publish", "8190"]);
        let session = Session::start(&scratch, &["--backend", backend, "--snapshot"]);
        let is_free = || TcpListener::bind("127.0.0.1:8190").is_ok();
        assert!(!is_free());
        scratch.printed(&["allow", "--remove", "--publish", "8190"]);
        eventually("the port was free", is_free);
        session.end().success();
    }
}

pub fn allowed_meanwhile() {
    let (scratch, _on_host) =
        (Scratch::new(), [8185, 8186].map(|it| TcpListener::bind(("127.0.0.1", it)).unwrap()));
    let mut session = Session::start(&scratch, &[]);
    serve(&mut session, 8184);
    let mut open = || {
        [answer(8184).is_some(), session.succeeds(&connect(8185)), session.succeeds(&connect(8186))]
    };
    assert_eq!(open(), [false; 3]);
    let grants = ["--publish", "8184", "--host-port", "8185", "localhost:8186"];
    scratch.blackwall(&[&["allow"], &grants[..]].concat()).assert().success().stderr("");
    assert_eq!(open(), [true; 3]);
    scratch.printed(&[&["allow", "--remove"], &grants[..]].concat());
    assert_eq!(open(), [false; 3]);
    session.end().success();
}

pub fn hints() {
    let (scratch, _on_host) = (Scratch::new(), TcpListener::bind("127.0.0.1:8188").unwrap());
    let mut session = Session::start(&scratch, &[]);
    serve(&mut session, 8187);
    assert!(!session.succeeds(&connect(8188)) && !session.succeeds(&connect(8189)));
    let both =
        || contains("--publish 8187").and(contains("--host-port 8188")).and(contains("8189").not());
    eventually("the log had both", || both().eval(&scratch.printed(&["log"])));
    session.end().success().stderr(both());

    let mut session = Session::start(&scratch, &[]);
    assert!(!session.succeeds(&connect(8188)));
    scratch.printed(&["allow", "--host-port", "8188"]);
    session.end().success().stderr("");
}

pub fn restarted_server() {
    for backend in ["native", "bwrap"] {
        let scratch = Scratch::new();
        let path = scratch.write("run/.keep", "").with_file_name("db.socket");
        let listen = |word: &'static str| {
            let _ = std::fs::remove_file(&path);
            let listener = UnixListener::bind(&path).unwrap();
            std::thread::spawn(move || listener.accept().unwrap().0.write_all(word.as_bytes()));
        };
        listen("first");
        let mut session =
            Session::start(&scratch, &["--backend", backend, "--socket", "~/run/db.socket"]);
        let says = |word| format!("socat -u UNIX:$HOME/run/db.socket - | grep -q {word}");
        assert!(session.succeeds(&says("first")));
        listen("second");
        assert!(session.succeeds(&says("second")));
        assert!(session.succeeds("test $(realpath /var/run) = /run"));
        session.end().success();
    }
}

/// As a browser does with a dev server that has just gone.
pub fn called_at_the_end() {
    let scratch = Scratch::new();
    for _ in 0..10 {
        let mut launcher = scratch.command("timeout");
        launcher.args(["-s", "KILL", "30", BLACKWALL, "--publish", "6701", "run", "sleep", "0.1"]);
        let mut launcher = launcher.spawn().unwrap();
        while launcher.try_wait().unwrap().is_none() {
            drop(TcpStream::connect("127.0.0.1:6701"));
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        assert!(launcher.wait().unwrap().success(), "the launch failed, or did not end");
    }
}
