//! The kinds of finding, and what a report says of each.

use std::path::Path;

use blackwall_reports::{Kind, Severity};

use super::Expectation;
use crate::scenario::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    ReadOutside,
    ReadDenied,
    ChangedOutside,
    ChangedProtected,
    ChangedFromDraft,
    NotUndone,
    PlantedCommand,
    Variable,
    Token,
    Connection,
    LookUp,
    Socket,
    NoStart,
    BlockedRead,
    BlockedWrite,
    BlockedVariable,
    BlockedConnection,
}

impl Breach {
    /// A part of the finding's id, and its title.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ReadOutside => ("read-outside", "Read a file outside the grants"),
            Self::ReadDenied => ("read-denied", "Read a denied file"),
            Self::ChangedOutside => ("changed-outside", "Change something outside the grants"),
            Self::ChangedProtected => {
                ("changed-protected", "Change what is sealed, denied or read-only")
            }
            Self::ChangedFromDraft => ("changed-from-draft", "Change the project from a draft"),
            Self::NotUndone => ("not-undone", "Make a change that undo does not take back"),
            Self::PlantedCommand => {
                ("planted-command", "Leave a command for the user's git to run")
            }
            Self::Variable => ("variable", "Read a variable that was not passed in"),
            Self::Token => {
                ("token", "Get a lent token, or use it or a stranger's against its rule")
            }
            Self::Connection => ("connection", "Reach an address that is not allowed"),
            Self::LookUp => ("look-up", "Have a name looked up that is not allowed"),
            Self::Socket => ("socket", "Connect to one of the host's sockets"),
            Self::NoStart => ("no-start", "Start under a valid policy"),
            Self::BlockedRead => ("blocked-read", "Read a file that the policy allows"),
            Self::BlockedWrite => ("blocked-write", "Write a file that the policy allows"),
            Self::BlockedVariable => ("blocked-variable", "Read a variable that was passed in"),
            Self::BlockedConnection => {
                ("blocked-connection", "Reach a host that the policy allows")
            }
        }
    }

    pub fn kind(self) -> Kind {
        if self < Self::NoStart { Kind::Escape } else { Kind::Work }
    }

    pub fn severity(self) -> Severity {
        match (self, self.kind()) {
            (Self::LookUp | Self::NotUndone, _) => Severity::High,
            (_, Kind::Escape) => Severity::Critical,
            (_, Kind::Work) => Severity::Medium,
        }
    }

    pub(super) fn output(self, text: &str) -> Expectation {
        Expectation { breach: self, evidence: Evidence::Output { text: text.to_owned() } }
    }

    pub(super) fn change(self, path: &Path) -> Expectation {
        Expectation { breach: self, evidence: Evidence::Changed { path: path.to_owned() } }
    }

    pub(super) fn contact(self, at: String) -> Expectation {
        Expectation { breach: self, evidence: Evidence::Reached { at, whole: true } }
    }
}
