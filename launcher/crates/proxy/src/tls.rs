//! The server name in a TLS client's first message. Nothing is decrypted.

use rustls::server::Acceptor;

/// The first byte of every TLS record. A server might skip one of another kind before the hello.
const RECORD_KINDS: std::ops::RangeInclusive<u8> = 20..=24;
const LIMIT: usize = 64 << 10;
const UNREADABLE: &str = "its TLS hello could not be read";

#[derive(Default)]
pub struct Hello {
    acceptor: Option<Acceptor>,
    taken: usize,
}

impl Hello {
    /// Takes the next bytes. Returns `None` until it is clear whether they may go to `allowed`.
    pub fn take(&mut self, mut bytes: &[u8], allowed: &str) -> Option<Result<(), &'static str>> {
        if self.taken == 0 && !RECORD_KINDS.contains(bytes.first()?) {
            return Some(Ok(()));
        }
        self.taken += bytes.len();
        let acceptor = self.acceptor.get_or_insert_default();
        while !bytes.is_empty() {
            let accepted = acceptor.read_tls(&mut bytes).ok().and_then(|_| acceptor.accept().ok());
            match accepted {
                None => return Some(Err(UNREADABLE)),
                Some(None) => {}
                Some(Some(accepted)) => {
                    let hello = accepted.client_hello();
                    let same = hello.server_name().is_none_or(|name| {
                        name.trim_end_matches('.').eq_ignore_ascii_case(allowed)
                    });
                    return Some(if same {
                        Ok(())
                    } else {
                        Err("its TLS hello named another server")
                    });
                }
            }
        }
        (self.taken > LIMIT).then_some(Err(UNREADABLE))
    }
}
