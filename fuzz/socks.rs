//! A SOCKS request is read within its limit, and the same whatever follows it.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/socks/request.rs"]
mod request;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match request::parse(bytes) {
    None => assert!(bytes.len() < 262),
    Some((request, rest)) => {
        let alone = request::parse(&bytes[..bytes.len() - rest.len()]);
        assert_eq!(alone.map(|(request, _)| request), Some(request));
    }
});
