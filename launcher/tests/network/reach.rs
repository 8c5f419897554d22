//! Ways in and out that no scenario can show.

use std::ffi::OsStr;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::support::network::read_request;
use crate::{DEAD_IPV6, PORT, through_proxy};

pub fn dead_ipv6() {
    let address: std::net::IpAddr = DEAD_IPV6.parse().unwrap();
    crate::support::kernel::route_home(address, 128);
    // A listener whose queue is full drops what comes, as a dead network does.
    let socket = rustix::net::socket(
        rustix::net::AddressFamily::INET6,
        rustix::net::SocketType::STREAM,
        None,
    )
    .unwrap();
    rustix::net::sockopt::set_ipv6_v6only(&socket, true).unwrap();
    rustix::net::bind(
        &socket,
        &std::net::SocketAddr::from((std::net::Ipv6Addr::UNSPECIFIED, PORT)),
    )
    .unwrap();
    rustix::net::listen(&socket, 0).unwrap();
    let _filler = TcpStream::connect((address, PORT)).unwrap();
    let script = format!("timeout 20 {}", through_proxy("half-dead.example"));
    Scratch::new()
        .confined(&["--allow-host", &format!("half-dead.example:{PORT}")], &script)
        .assert()
        .success();
}

pub fn upstream() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = |password| format!("http://me:{password}@{}", proxy.local_addr().unwrap());
    let (right, wrong) = (url("p%40ss"), url("other"));
    let windows_style = format!(r"DOM\a b:pw@{}", proxy.local_addr().unwrap());
    // It knows a name that no resolver here does, and answers in that host's stead.
    std::thread::spawn(move || {
        for mut client in proxy.incoming().take(20).flatten() {
            let (target, head, _) = read_request(&client).unwrap();
            let known = ["bWU6cEBzcw==", "RE9NXGEgYjpwdw=="]
                .iter()
                .any(|it| head.contains(&format!("Proxy-Authorization: Basic {it}\r")))
                && target.starts_with("far.example");
            let reply = if known {
                "200 OK\r\n\r\nping\n".to_owned()
            } else {
                format!("407 No\r\n\r\n{head}")
            };
            write!(client, "HTTP/1.1 {reply}").unwrap();
            let _ = std::io::copy(&mut client, &mut std::io::sink());
        }
    });
    let scratch = Scratch::new();
    let run = |url: &str, host: &str| {
        let mut command = scratch.confined(
            &["--allow-host", &format!("*.example:{PORT}")],
            &format!("env; {}", through_proxy(host)),
        );
        command
            .env("HTTPS_PROXY", url)
            .env("NO_PROXY", "other.example, .exempt.example")
            .assert()
            .stdout(contains("me:").not())
    };
    run(&right, "far.example").success();
    for url in [format!("http://{windows_style}"), windows_style] {
        run(&url, "far.example").success();
        run(&url, "echo.example").failure();
    }
    run(&right, "exempt.example").success();
    run(&right, "echo.example").failure();
    run(&wrong, "far.example")
        .failure()
        .stderr(contains("your own proxy answered 407").and(contains("Basic").not()));
}

pub fn unusable_upstream() {
    let scratch = Scratch::new();
    let urls: [&[u8]; 6] = [
        b"http://me:hunter2@127.0.0.1:port",
        b"http://me:1/hunter2@127.0.0.1:1",
        b"http://me:hunter2@",
        b"ftp://me:hunter2@127.0.0.1:1",
        b"socks5://me:hunter2@127.0.0.1:1",
        b"http://me:hunter2\xff@127.0.0.1:1",
    ];
    for url in urls.map(OsStr::from_bytes) {
        for name in ["http_proxy", "HTTPS_PROXY"] {
            let refused = scratch.confined(&[], "touch ran").env(name, url).assert().code(125);
            refused.stderr(contains(name).and(contains("hunter2").not()));
        }
        scratch.confined(&["--net", "none"], "true").env("http_proxy", url).assert().success();
    }
    assert!(scratch.project_names().is_empty());
}

pub fn publishing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let scratch = Scratch::new();
    scratch
        .confined(&["--publish", &port], "touch ran")
        .assert()
        .code(125)
        .stderr(contains("cannot publish port"));
    scratch
        .confined(&["--publish", &port, "--host-port", &port], "touch ran")
        .assert()
        .code(125)
        .stderr(contains("both in and out"));
    assert!(scratch.project_names().is_empty());
}

pub fn sockets() {
    let scratch = Scratch::new();
    let _daemon = UnixListener::bind(scratch.home.join("docker.sock")).unwrap();
    let flags = ["-q", "--socket", "~/docker.sock"];
    scratch
        .confined(&flags, "test -S ~/docker.sock")
        .assert()
        .success()
        .stderr(contains("run programs outside"));
    scratch
        .blackwall(&[&flags[..], &["audit", "live.sockets"]].concat())
        .assert()
        .code(1)
        .stdout(contains("1 can be seen inside: ~/docker.sock"));
    scratch
        .confined(&["--socket", "~/project"], "true")
        .assert()
        .code(125)
        .stderr(contains("no socket is there"));
}
