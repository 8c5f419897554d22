//! A ceiling that does what Claude Code's managed settings do.
//!
//! Their lists count for every user, so they go under `always`. Only the switches that shut out a
//! user's own lists set a most.

use anyhow::Result;

use super::Imported;
use crate::config;

/// What managed settings forbid a user to add to.
#[derive(Default)]
pub struct Locks {
    pub hosts: bool,
    pub reading: bool,
}

impl Imported {
    /// The text of the ceiling. Its remarks are added to the others.
    pub fn as_ceiling(&mut self) -> Result<String> {
        let always = config::render(&self.settings)?;
        let (version, always) = always.split_once('\n').unwrap_or_default();
        let mut text = format!("{version}\n\n[always]\n{always}\n[at-most]\n");
        if self.locks.hosts {
            text += "allow-host = []\nhost-port = []\n";
        }
        if self.locks.reading {
            text += "read = [\".\"]\n";
            self.remarks.push(
                "toolchains in the home are now beyond `read`; add the folders that your developers need".into(),
            );
        }
        self.remarks.push(
            "a key that [at-most] lacks is unlimited; `blackwall audit --ceiling FILE` shows what that permits".into(),
        );
        Ok(text)
    }
}
