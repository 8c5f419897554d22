//! Whether a run works on a draft, and on which.

use std::str::FromStr;

use anyhow::{Result, ensure};

#[derive(Clone, Debug, PartialEq)]
pub enum Draft {
    Off,
    New,
    Named(String),
}

/// A draft's name is that of a folder, and a part of a branch's.
pub fn check_draft_name(name: &str) -> Result<()> {
    let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"-_".contains(&it);
    ensure!(
        name.len() <= 60 && name.starts_with(char::is_alphanumeric) && name.bytes().all(is_plain),
        "a draft's name takes up to 60 letters, digits, dashes and underscores, and starts with no dash"
    );
    Ok(())
}

impl FromStr for Draft {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        check_draft_name(name).map(|()| Self::Named(name.to_owned()))
    }
}
