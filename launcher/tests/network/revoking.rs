//! Taking a saved grant back from a sandbox that is running.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use crate::support::servers::address;
use crate::support::{Scratch, Session};
use crate::{PORT, directly, through_proxy};

fn saved_file(scratch: &Scratch) -> PathBuf {
    scratch.project_state().join("allowed.toml")
}

pub fn new_connections() {
    let (saved, both) = (format!("new.example:{PORT}"), format!("echo.example:{PORT}"));
    let revocations: [fn(&Scratch); 4] = [
        |scratch| drop(scratch.printed(&["allow", "--reset"])),
        |scratch| std::fs::remove_file(saved_file(scratch)).unwrap(),
        |scratch| std::fs::write(saved_file(scratch), "version = 1\n").unwrap(),
        |scratch| std::fs::write(saved_file(scratch), "not a config").unwrap(),
    ];
    for revoke in revocations {
        let scratch = Scratch::new();
        scratch.printed(&["allow", &saved, &both, "--deny-host", "exempt.example"]);
        let denied = format!("exempt.example:{PORT}");
        let flags = ["--deny", "/etc/hosts", "--allow-host", &both, "--allow-host", &denied];
        let mut session = Session::start(&scratch, &flags);
        let mut reaches = |host| [through_proxy, directly].map(|how| session.succeeds(&how(host)));
        assert_eq!(reaches("new.example"), [true; 2]);
        revoke(&scratch);
        assert_eq!(reaches("new.example"), [false; 2]);
        assert_eq!(reaches("echo.example"), [true; 2]);
        assert_eq!(reaches("exempt.example"), [false; 2]);
        session.end().success();
    }
}

pub fn before_the_first_connection() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", &format!("new.example:{PORT}")]);
    let mut session = Session::start(&scratch, &[]);
    std::fs::remove_file(saved_file(&scratch)).unwrap();
    assert!(!session.succeeds(&through_proxy("new.example")));
    session.end().success();
}

pub fn answered_always() {
    let scratch = Scratch::new();
    let mut watch = crate::asking::start_watch(&scratch);
    write!(watch.stdin.as_ref().unwrap(), "always\nno\n").unwrap();
    let mut session = Session::start(&scratch, &[]);
    let before = session.succeeds(&through_proxy("new.example"));
    scratch.printed(&["allow", "--reset"]);
    let after = session.succeeds(&through_proxy("new.example"));
    watch.kill().and_then(|()| watch.wait()).unwrap();
    session.end().success();
    assert_eq!((before, after), (true, false));
}

/// Opens a connection from inside and leaves it silent. The client makes `ended` when it is over.
fn open_connection(
    session: &mut Session,
    server: &TcpListener,
    [target, request, reply]: [&str; 3],
) -> TcpStream {
    let client = format!(
        r#"exec 3<>/dev/tcp/{target}; printf "{request}" >&3; grep -qm1 hello <&3; touch began; cat <&3; touch ended"#
    );
    let port = server.local_addr().unwrap().port().to_string();
    assert!(session.succeeds(&format!("bash -c '{}' &", client.replace("PORT", &port))));
    let patience = Some(Duration::from_secs(20));
    rustix::net::sockopt::set_socket_timeout(server, rustix::net::sockopt::Timeout::Recv, patience)
        .unwrap();
    let mut stream = server.accept().unwrap().0;
    stream.set_read_timeout(patience).unwrap();
    BufReader::new(&stream).read_line(&mut String::new()).unwrap();
    writeln!(stream, "{reply}hello").unwrap();
    crate::support::eventually("the reply came", || session.succeeds("test -e began"));
    stream
}

pub fn open_connections() {
    const PROXY: &str = "127.0.0.1/61080";
    let tunnel = [PROXY, r"CONNECT new.example:PORT HTTP/1.1\r\n\r\nhi\n", ""];
    let stream = [
        PROXY,
        r"GET http://new.example:PORT/ HTTP/1.1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n",
    ];
    let upgraded = [
        PROXY,
        r"GET http://new.example:PORT/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n",
        "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n",
    ];
    let (direct, local) = (["new.example/PORT", r"hi\n", ""], ["127.0.0.1/PORT", r"hi\n", ""]);
    let deny_address = format!("--deny-host {}", address(2));
    let cases = [
        ("new.example:PORT", "--reset", tunnel),
        ("new.example:PORT", "--reset", stream),
        ("new.example:PORT", "--reset", upgraded),
        ("new.example:PORT", "--reset", direct),
        ("--host-port PORT", "--reset", local),
        ("new.example:PORT", "--deny-host new.example", tunnel),
        ("new.example:PORT", &deny_address, tunnel),
    ];
    for (grant, revocation, connection) in cases {
        let at = if connection == local { [127, 0, 0, 1].into() } else { address(2) };
        let (scratch, server) = (Scratch::new(), TcpListener::bind((at, 0)).unwrap());
        let allow = |words: &str| {
            let words = words.replace("PORT", &server.local_addr().unwrap().port().to_string());
            scratch.printed(&["allow"].into_iter().chain(words.split(' ')).collect::<Vec<_>>());
        };
        allow(grant);
        let mut session = Session::start(&scratch, &["--deny", "/etc/hosts"]);
        let mut stream = open_connection(&mut session, &server, connection);
        allow(revocation);
        let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{connection:?}: {end:?}");
        crate::support::eventually("the client saw the end", || session.succeeds("test -e ended"));
        session.end().success();
    }
}

pub fn other_connections_go_on() {
    let (scratch, server) = (Scratch::new(), TcpListener::bind((address(2), 0)).unwrap());
    let host = format!("new.example:{}", server.local_addr().unwrap().port());
    scratch.printed(&["allow", &host, &format!("echo.example:{PORT}")]);
    let mut session = Session::start(&scratch, &["--deny", "/etc/hosts"]);
    let mut stream = open_connection(&mut session, &server, ["new.example/PORT", r"hi\n", ""]);
    scratch.printed(&["allow", "--reset", &host]);
    assert!(!session.succeeds(&through_proxy("echo.example")));
    writeln!(stream, "still open").unwrap();
    drop(stream);
    crate::support::eventually("the client saw the end", || session.succeeds("test -e ended"));
    session.end().stderr(predicates::str::contains("still open"));
}

/// The resolver inside answers for an unlisted name only in public mode.
pub fn public_mode() {
    let scratch = Scratch::new();
    scratch.printed(&["allow", "--net", "public"]);
    let mut session = Session::start(&scratch, &["--deny", "/etc/hosts"]);
    assert!(session.succeeds("getent ahostsv4 new.example"));
    scratch.printed(&["allow", "--reset"]);
    assert!(!session.succeeds("getent ahostsv4 new.example"));
    session.end().success();
}
