//! A TLS hello gets the same verdict however it is cut on the way.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/tls.rs"]
mod tls;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let verdict = |size: usize| {
        let mut hello = tls::Hello::default();
        bytes.chunks(size).find_map(|piece| hello.take(piece, "a.example")).map(|it| it.is_ok())
    };
    assert_eq!(verdict(7), verdict(1 << 20));
});
