//! Leaving the machine's network, for tests that run real agents and package managers.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use libtest_mimic::{Arguments, Trial};

use super::{kernel, start};

/// Runs `tests` with no way out, after `prepare`. They are ignored unless this is Linux and
/// `variable` is set. One that is forced to run without that fails, since its network is not sealed.
pub fn run_sealed(variable: &str, prepare: fn(), tests: &[(&str, fn())]) {
    super::mac::act_as_stand_in();
    let installed = cfg!(target_os = "linux") && std::env::var_os(variable).is_some();
    if installed {
        start::normalise();
        kernel::leave();
        prepare();
    }
    let trials = tests.iter().map(|&(name, test)| {
        let needs = format!("this test needs Linux, and {variable} to be set");
        let trial = Trial::test(name, move || {
            if !installed {
                return Err(needs.into());
            }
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
