//! What a sandbox may ask the signer, in the SSH agent's protocol. All else is refused.

pub const LIST: u8 = 11;
pub const SIGN: u8 = 13;
pub const EXTENSION: u8 = 27;
/// The extension by which a git object is sent for an OpenPGP signature.
pub const OPENPGP: &[u8] = b"openpgp@blackwall.invalid";

/// How ssh-keygen starts what it has signed for git. A SHA-512 digest follows, and nothing else. No login
/// can start so.
const FOR_GIT: &[u8] = b"SSHSIG\0\0\0\x03git\0\0\0\0\0\0\0\x06sha512\0\0\0\x40";

#[derive(Debug, PartialEq)]
pub enum Request<'a> {
    List,
    /// With this public key.
    SignDigest(&'a [u8]),
    SignObject(&'a [u8]),
    /// Such as `ssh` sends before it asks for anything.
    Unknown,
    Refused(&'static str),
}

pub fn parse(message: &[u8]) -> Request<'_> {
    match message.split_first() {
        Some((&LIST, [])) => Request::List,
        Some((&SIGN, rest)) => {
            let parts = string(rest).and_then(|(key, rest)| Some((key, string(rest)?)));
            match parts {
                Some((key, (data, flags)))
                    if flags.len() == 4
                        && data.strip_prefix(FOR_GIT).is_some_and(|it| it.len() == 64) =>
                {
                    Request::SignDigest(key)
                }
                _ => Request::Refused("the key signs only for git, and logs in nowhere"),
            }
        }
        Some((&EXTENSION, rest)) => match string(rest) {
            Some((OPENPGP, object)) if is_commit_or_tag(object) => Request::SignObject(object),
            Some((OPENPGP, _)) => Request::Refused("the key signs only commits and tags"),
            _ => Request::Unknown,
        },
        _ => Request::Refused("the signer only lists its key and signs"),
    }
}

/// A string, and what follows it.
pub fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

pub fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn is_commit_or_tag(object: &[u8]) -> bool {
    let mut lines = object.split(|it| *it == b'\n');
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let names = |word: &[u8]| {
        first
            .strip_prefix(word)
            .is_some_and(|id| [40, 64].contains(&id.len()) && id.iter().all(u8::is_ascii_hexdigit))
    };
    names(b"tree ") && (second.starts_with(b"parent ") || second.starts_with(b"author "))
        || names(b"object ") && second.starts_with(b"type ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_digest_is_signed() {
        let asking =
            |data: &[u8]| [&[SIGN][..], &with_length(b"key"), &with_length(data), &[0; 4]].concat();
        let sound = [FOR_GIT, &[7; 64]].concat();
        assert_eq!(parse(&asking(&sound)), Request::SignDigest(b"key"));
        let mut others: Vec<_> = (0..FOR_GIT.len())
            .map(|at| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat())
            .collect();
        others.extend([sound[..94].to_vec(), [&sound[..], b"x"].concat(), Vec::new()]);
        assert!(others.iter().all(|it| matches!(parse(&asking(it)), Request::Refused(_))));
    }
}
