//! What clients expect of any proxy.

use std::io::Write;
use std::net::TcpListener;

use assert_cmd::prelude::*;
use predicates::prelude::*;
use predicates::str::contains;

use crate::support::Scratch;
use crate::support::network::read_request;
use crate::support::servers::Server;
use crate::{PORT, through_proxy};

pub fn whole_https_url() {
    let (scratch, plain) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _server =
        Server::tls(&scratch, 1, "echo.example", &plain.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        for mut client in plain.incoming().take(20).flatten() {
            let head = read_request(&client).map(|it| it.1).unwrap_or_default();
            let _ =
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{head}", head.len());
        }
    });
    let get = "curl -s --noproxy '*' --request-target https://echo.example/a -H 'Connection: X-Hop' -H 'X-Hop: 1' -H 'X-End: 1' $http_proxy";
    let run = || scratch.confined(&["--allow-host", "echo.example"], get);
    let passed_on = contains("GET /a ").and(contains("X-End")).and(contains("X-Hop").not());
    run().env("SSL_CERT_FILE", scratch.home.join("ca.pem")).assert().stdout(passed_on);
    run().assert().stdout(contains("certificate").and(contains("X-End").not()));
}

pub fn exemptions() {
    let (scratch, script) = (Scratch::new(), through_proxy("echo.example"));
    for (list, is_exempt) in
        [("Echo.Example:7000", true), ("echo.example:443", false), ("a, *.example", true)]
    {
        let mut run = scratch.confined(&["--allow-host", &format!("echo.example:{PORT}")], &script);
        let run = run.env("HTTPS_PROXY", "http://127.0.0.1:1").env("NO_PROXY", list);
        assert_eq!(run.output().unwrap().status.success(), is_exempt, "{list}");
    }
}

pub fn vpn() {
    let scratch = Scratch::new();
    let run = || {
        scratch.confined(
            &["--allow-host", &format!("vpn.example:{PORT}")],
            &through_proxy("vpn.example"),
        )
    };
    run().assert().failure().stderr(contains("a VPN seems").and(contains("allow 198.18.0.0/15")));
}
