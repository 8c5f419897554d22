//! Only a digest for git, or a commit or a tag, is ever signed.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/signer/request.rs"]
mod request;

use request::{Request, with_length};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match request::parse(bytes) {
    Request::SignDigest(key) => {
        let (digest, flags) = bytes[bytes.len() - 68..].split_at(64);
        let fields = [&b"git"[..], b"", b"sha512", digest].map(with_length).concat();
        let signed = with_length(&[b"SSHSIG", &*fields].concat());
        assert_eq!(bytes, [&[request::SIGN][..], &with_length(key), &signed, flags].concat());
    }
    Request::SignObject(object) => {
        assert!(object.starts_with(b"tree ") || object.starts_with(b"object "))
    }
    _ => {}
});
