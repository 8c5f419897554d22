//! A SOCKS5 request, as RFC 1928 lays it out.

use std::net::{Ipv4Addr, Ipv6Addr};

const BAD_COMMAND: u8 = 7;
const BAD_ADDRESS_KIND: u8 = 8;

#[derive(Debug, PartialEq)]
pub enum Request {
    /// The host as a URL would spell it, not yet checked.
    Connect(String, u16),
    /// With the code to reply.
    Unsupported(u8),
}

/// The request and the bytes after it, or `None` if it is not whole yet. It has at most 262 bytes.
pub fn parse(bytes: &[u8]) -> Option<(Request, &[u8])> {
    let (&[version, command, _, kind], rest) = bytes.split_first_chunk()?;
    let (host, rest) = match (version, command, kind) {
        (5, 1, 1) => rest
            .split_first_chunk::<4>()
            .map(|(it, rest)| (Ipv4Addr::from(*it).to_string(), rest))?,
        (5, 1, 4) => rest
            .split_first_chunk::<16>()
            .map(|(it, rest)| (format!("[{}]", Ipv6Addr::from(*it)), rest))?,
        (5, 1, 3) => {
            let (length, rest) = rest.split_first()?;
            let (name, rest) = rest.split_at_checked((*length).into())?;
            (String::from_utf8_lossy(name).into_owned(), rest)
        }
        (5, 1, _) => return Some((Request::Unsupported(BAD_ADDRESS_KIND), &[])),
        _ => return Some((Request::Unsupported(BAD_COMMAND), &[])),
    };
    let (port, rest) = rest.split_first_chunk()?;
    Some((Request::Connect(host, u16::from_be_bytes(*port)), rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_request_is_read_only_when_whole_and_keeps_what_follows(name in "[ -~]{0,255}", port: u16, rest: Vec<u8>) {
            let whole = [&[5, 1, 0, 3, name.len() as u8], name.as_bytes(), &port.to_be_bytes()].concat();
            prop_assert!((0..whole.len()).all(|end| parse(&whole[..end]).is_none()));
            let bytes = [whole, rest.clone()].concat();
            prop_assert_eq!(parse(&bytes), Some((Request::Connect(name, port), &rest[..])));
        }
    }
}
