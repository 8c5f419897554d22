//! Leaving the machine's network, for tests that run real agents and package managers.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use libtest_mimic::{Arguments, Trial};

use super::kernel;

/// Runs `tests` with no way out, after `prepare`. They are ignored unless this is Linux and
/// `variable` is set.
pub fn run_sealed(variable: &str, prepare: fn(), tests: &[(&str, fn())]) {
    let installed = cfg!(target_os = "linux") && std::env::var_os(variable).is_some();
    if installed {
        kernel::leave();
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
