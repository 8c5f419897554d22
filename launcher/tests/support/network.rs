//! Leaving the machine's network, for tests that run real agents and package managers.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use blackwall_sys::netlink;
use blackwall_sys::process::{self, Namespaces};
use libtest_mimic::{Arguments, Trial};

/// Runs `tests` with no way out, after `prepare`. Unless `variable` is set, they are ignored.
pub fn run_sealed(variable: &str, prepare: fn(), tests: &[(&str, fn())]) {
    let installed = std::env::var_os(variable).is_some();
    if installed {
        leave();
        prepare();
    }
    let trials = tests.iter().map(|&(name, test)| {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        trial.with_ignored_flag(!installed)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

/// Goes on as an ordinary user, in a network that is checked to have no way out.
fn leave() {
    let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    if let Some(child) =
        process::fork(Namespaces::NEWUSER | Namespaces::NEWNET | Namespaces::NEWNS).unwrap()
    {
        let (_, status) =
            rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty())
                .unwrap()
                .unwrap();
        std::process::exit(status.exit_status().unwrap_or(1));
    }
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("1000 {uid} 1")),
        ("gid_map", format!("1000 {gid} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), text).unwrap();
    }
    netlink::bring_up_loopback().unwrap();
    assert!(if_addrs::get_if_addrs().unwrap().iter().all(if_addrs::Interface::is_loopback));
    assert!(std::fs::read_to_string("/proc/self/net/route").unwrap().lines().count() <= 1);
}

/// A request's path, its head as it came, and its body.
pub fn read_request(stream: &TcpStream) -> Option<(String, String, Vec<u8>)> {
    let mut stream = BufReader::new(stream);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|count| *count > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).ok()?;
    let length =
        request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let mut body =
        vec![0; length.map_or(Some(0), |header| str::from_utf8(header.value).ok()?.parse().ok())?];
    stream.read_exact(&mut body).ok()?;
    Some((request.path?.to_owned(), String::from_utf8_lossy(&head).into_owned(), body))
}
