//! Where a rule came from.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Origin {
    Default(Reason),
    Flag(String),
    /// A config file, and the line.
    File(PathBuf, usize),
    /// An agent's or a preset's profile, or the user's settings for it.
    Profile(String),
}

/// What a rule that nobody asked for is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    System,
    Temporary,
    Home,
    PrivateHome,
    Husky,
    Shell,
    Project,
    Repository,
    Command,
    Toolchain,
    NamedByVariable,
    GitSettings,
    Proxy,
    Broker,
    OwnVariable,
    AllowedVariable,
    DetectedPreset,
    RunsLater,
    NewRepository,
    LeadsToProtected,
    SystemSecrets,
    State,
    /// The widest policy under a ceiling has it, for a key that is not limited.
    Unlimited,
    /// Blackwall adds it for a helper or a probe of its own.
    Internal,
}

impl Origin {
    /// Whether it is a line of one of these files.
    pub fn is_in(&self, files: &[PathBuf]) -> bool {
        matches!(self, Self::File(file, _) if files.contains(file))
    }

    /// Whether somebody asked for this very rule.
    pub fn is_asked_for(&self) -> bool {
        matches!(self, Self::Flag(_) | Self::File(..))
    }
}

impl From<Reason> for Origin {
    fn from(reason: Reason) -> Self {
        Self::Default(reason)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Default(reason) => reason.fmt(out),
            Self::Flag(text) | Self::Profile(text) => out.write_str(text),
            Self::File(path, line) => write!(out, "{}:{line}", path.display()),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::System => "the system",
            Self::Temporary => "temporary files",
            Self::Home => "your home",
            Self::PrivateHome => "for tools' own files",
            Self::Husky => "Husky writes there",
            Self::Shell => "the shell",
            Self::Project => "the project",
            Self::Repository => "the project's repository",
            Self::Command => "the command",
            Self::Toolchain => "a toolchain on PATH",
            Self::NamedByVariable => "named by a variable",
            Self::GitSettings => "your git settings",
            Self::Proxy => "the proxy",
            Self::OwnVariable => "set by Blackwall",
            Self::AllowedVariable => "on the allowlist",
            Self::DetectedPreset => "found at the first launch",
            Self::RunsLater => "runs later, outside",
            Self::Broker => "for the tokens that stay outside",
            Self::NewRepository => "for git init",
            Self::LeadsToProtected => "leads to a protected path",
            Self::SystemSecrets => "the system's secrets",
            Self::State => "Blackwall's state",
            Self::Unlimited => "the ceiling does not limit it",
            Self::Internal => "for Blackwall's own use",
        })
    }
}
