//! The password of a proxy whose port every process of the machine can reach.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

const USER: &str = "blackwall";

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
        Ok(Self(format!("{USER}:{}", hex::encode(bytes))))
    }

    /// As a URL has it.
    pub fn user_info(&self) -> &str {
        &self.0
    }

    /// The time taken says nothing of the secret but its length, which is always the same.
    pub(super) fn is(&self, user_info: &[u8]) -> bool {
        user_info.ct_eq(self.0.as_bytes()).into()
    }

    pub(super) fn is_in_header(&self, value: &[u8]) -> bool {
        let given =
            value.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "));
        given
            .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded).ok())
            .is_some_and(|it| self.is(&it))
    }
}
