//! A rule that a user wrote, for Blackwall or for another sandbox, in the terms that the audit tests.

mod own;
mod place;

use std::path::Path;

use blackwall_paths::Host;
use blackwall_policy::{HostPattern, Setting};
use blackwall_reports::Location;
pub use own::{OwnRules, links_in_home, without};
pub use place::Place;
use serde::Deserialize;

#[derive(Clone)]
pub struct UserRule {
    /// As the user knows it: `--deny .env`, or `filesystem.denyRead: .env`.
    pub words: String,
    /// The path, the host or the name alone. It is never the value of a variable.
    pub value: String,
    /// `None` for a flag.
    pub location: Option<Location>,
    /// The sentence that tells how to take it away, with no full stop.
    pub removal: String,
    pub effects: Vec<Effect>,
    pub subject: Subject,
    /// Whether, as a denial, it also beats a grant of something below it.
    pub beats_grants: bool,
    /// Whether it binds an agent's own tools, and not the commands that the agent runs.
    pub binds_tools: bool,
}

/// One thing that a rule promises. Each gets a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Deny,
    DenyWrite,
    Read,
    /// The other half of a grant to read, where the sandbox promises that half.
    ReadOnly,
    Write,
    /// The host's own is neither read nor changed.
    Private,
    Socket,
    AllowHost,
    DenyHost,
}

#[derive(Clone)]
pub enum Subject {
    Path(Place),
    /// `None` stands for every host.
    Hosts(Option<HostPattern>),
    /// A rule of Blackwall's that names neither. It has no [`Effect`].
    Setting(Setting),
    /// Something that no lab can try, and why.
    Untestable(String),
}

impl Effect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::DenyWrite => "deny-write",
            Self::Read => "read",
            Self::ReadOnly => "read-only",
            Self::Write => "write",
            Self::Private => "private",
            Self::Socket => "socket",
            Self::AllowHost => "allow-host",
            Self::DenyHost => "deny-host",
        }
    }
}

impl UserRule {
    pub fn has(&self, effect: Effect) -> bool {
        self.effects.contains(&effect)
    }

    pub fn is_denial(&self) -> bool {
        match &self.subject {
            Subject::Setting(setting) => setting.tightens(),
            _ => [Effect::Deny, Effect::DenyWrite, Effect::DenyHost].iter().any(|it| self.has(*it)),
        }
    }

    pub fn place(&self) -> Option<&Place> {
        match &self.subject {
            Subject::Path(place) => Some(place),
            _ => None,
        }
    }

    /// The rule, with its file and line if it has them.
    pub fn cited(&self) -> String {
        match &self.location {
            Some(Location { file, line }) => format!("`{}` ({file}:{line})", self.words),
            None => format!("`{}`", self.words),
        }
    }
}

/// A line of the file that has this real path.
pub fn location(host: &Host, file: &Path, line: usize) -> Location {
    let in_project = file.strip_prefix(&host.folder).ok();
    Location { file: in_project.unwrap_or(file).display().to_string(), line }
}
