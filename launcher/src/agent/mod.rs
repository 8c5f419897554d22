//! The coding agents: their profiles, and the state that each keeps for one project.

pub mod arguments;
pub mod briefing;
mod history;
mod login;
mod memory;
mod profile;
pub mod settings;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use profile::{Profile, names};

/// An agent, as one launch uses it.
pub struct Agent {
    pub profile: &'static Profile,
    /// Its real path, if it is installed.
    pub program: Option<PathBuf>,
    /// The real path of the state that is private to the project. The sandbox writes there.
    pub private: PathBuf,
    /// Where that is shown.
    pub inside: PathBuf,
    /// The real paths of the user's own files, where they may be trusted.
    pub host_login: Option<PathBuf>,
    pub host_memory: Option<PathBuf>,
    pub host_history: Option<PathBuf>,
    /// Whether `host_login` is Blackwall's own file, which the first sign-in inside fills.
    pub adopts_login: bool,
    /// The user's own settings.
    pub settings: serde_json::Value,
}

impl Agent {
    /// Brings the private state up to date with the user's own.
    pub fn prepare(&self, project: &Path) -> Result<()> {
        crate::state::make_folder(&self.private)?;
        self.try_share_login(true)?;
        memory::seed(self, project).with_context(|| {
            format!("cannot prepare {}'s state in {}", self.profile.title, self.private.display())
        })
    }

    /// Copies in the conversations that the unconfined agent has had in this project.
    pub fn bring_history(&self, project: &Path) -> Result<()> {
        history::bring(self, project).with_context(|| {
            format!("cannot copy in {}'s earlier conversations", self.profile.title)
        })
    }

    pub fn users_memory(&self) -> serde_json::Value {
        self.host_memory.as_deref().and_then(memory::read).unwrap_or_default().into()
    }

    /// Passes a new or refreshed login from either side to the other.
    pub fn share_login(&self) -> Result<()> {
        self.try_share_login(false)
    }

    fn try_share_login(&self, mend: bool) -> Result<()> {
        login::share(self, mend)
            .with_context(|| format!("cannot share {}'s login", self.profile.title))
    }
}
