//! A real credential, and the stand-in that the sandbox gets for it.

use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use blackwall_policy::DEFAULTS;
use sha2::{Digest, Sha256};

/// It is in each stand-in that is kept in a file, so that no later launch takes one for a token.
const MARK: &str = "blackwall";
/// In seconds since 1970. An agent never finds its stand-in due for a refresh.
pub const NEVER: u64 = 4_102_444_800;
const LETTERS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// It can be neither printed nor serialised.
#[derive(Clone, PartialEq)]
pub struct Token(String);

impl Token {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    fn prefix(&self) -> &'static str {
        let fits = |it: &&String| self.0.starts_with(*it) && self.0.len() >= it.len() + 8;
        DEFAULTS.token_prefixes.iter().find(fits).map_or("", |it| it)
    }

    /// A new one each time, as long as the token, and of its shape.
    pub fn random_stand_in(&self) -> Result<String> {
        let is_jwt = claims_of(&self.0).is_some();
        let start =
            if is_jwt { jwt(&format!(r#"{{"exp":{NEVER}}}"#), "") } else { self.prefix().into() };
        let (start, rest) = self
            .0
            .get(start.len()..)
            .filter(|it| it.len() >= 8)
            .map_or((String::new(), &*self.0), |it| (start, it));
        // As in a UUID.
        let is_hex =
            rest.len() >= 32 && rest.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
        let mut random = vec![0; rest.len()];
        getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
        let one = |(real, random): (u8, u8)| match is_hex {
            true if real == b'-' => '-',
            true => char::from(LETTERS[usize::from(random) % 16]),
            false => char::from(LETTERS[usize::from(random) % LETTERS.len()]),
        };
        Ok(start + &rest.bytes().zip(random).map(one).collect::<String>())
    }

    /// The same for every launch in a project, since their sandboxes share the agent's files.
    pub fn lasting_stand_in(&self, project: &Path, label: &str) -> String {
        let start = match claims_of(&self.0) {
            Some(_) => jwt(&format!(r#"{{"exp":{NEVER}}}"#), ""),
            None => self.prefix().into(),
        };
        lasting(&start, project, label)
    }
}

pub fn lasting(start: &str, project: &Path, label: &str) -> String {
    let digest = Sha256::new()
        .chain_update(project.as_os_str().as_encoded_bytes())
        .chain_update(label)
        .finalize();
    format!("{start}{MARK}{:.39}", hex::encode(digest))
}

/// Whether the user in a URL or a `Basic` header is a token, and not somebody's name.
pub fn is_no_name(user: &str) -> bool {
    let is_random = user.len() >= 20
        && !user.contains('@')
        && user.bytes().filter(u8::is_ascii_digit).count() >= 2;
    is_random || has_token_prefix(user)
}

pub fn has_token_prefix(text: &str) -> bool {
    DEFAULTS.token_prefixes.iter().any(|it| text.starts_with(it))
}

pub fn is_lasting_stand_in(text: &str) -> bool {
    text.match_indices(MARK).any(|(at, _)| {
        text[at + MARK.len()..].bytes().take_while(u8::is_ascii_hexdigit).count() == 39
    })
}

/// One that is not signed.
pub fn jwt(claims: &str, signature: &str) -> String {
    let [header, claims] =
        [r#"{"alg":"none"}"#, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    format!("{header}.{claims}.{signature}")
}

pub fn claims_of(jwt: &str) -> Option<serde_json::Value> {
    let [_, claims, _] = jwt.split('.').collect::<Vec<_>>()[..] else { return None };
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
    serde_json::from_slice(&claims).ok().filter(serde_json::Value::is_object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_its_tokens_shape_and_none_of_its_secret() {
        let signed = jwt(r#"{"sub":"somebody-in-particular"}"#, &"s".repeat(43));
        for (real, kept) in [
            ("ghp_abcdefghijklmnopqrstuvwxyz0123456789", 4),
            ("correct-horse-battery-staple", 0),
            ("pässwörter sind länger", 0),
            (&signed, 20),
        ] {
            let [one, other] = [(); 2].map(|()| Token::new(real).random_stand_in().unwrap());
            assert!(
                one != other && one.len() == real.len() && one[..kept] == real[..kept],
                "{one}"
            );
            assert!(
                !real.contains(&one[one.len() - 8..])
                    && claims_of(&one).is_some() == (real == signed)
            );
        }
        let uuid = Token::new("123e4567-e89b-12d3-a456-426614174000").random_stand_in().unwrap();
        assert_eq!(uuid.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    }
}
