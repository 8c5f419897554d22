//! A push's commands are the same whatever follows them, and each name stands in the bytes.

#![no_main]
#![allow(dead_code)]

#[path = "../launcher/crates/proxy/src/broker/push.rs"]
mod push;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Some(commands)) = push::parse(bytes) else { return };
    for update in &commands.updates {
        let name = format!(" {}", update.name);
        assert!(bytes.windows(name.len()).any(|it| it == name.as_bytes()));
        assert!(!update.name.contains([' ', '\0', '\n']));
    }
    assert!(commands.rejected("no").ends_with(b"0000"));
    assert_eq!(push::parse(&[bytes, b"0032more"].concat()), Ok(Some(commands)));
});
