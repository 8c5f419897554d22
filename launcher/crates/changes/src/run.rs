//! The record of one run, or of one `undo` or `apply`.

use std::path::{Path, PathBuf};

use blackwall_paths::Moment;
use serde::{Deserialize, Serialize};

use crate::objects::Id;
use crate::watch::Watches;
use crate::{RawPath, Skip};

/// How many skipped paths a record names.
const SKIPPED_LIMIT: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// It counts up, for each project.
    pub id: u32,
    pub kind: Kind,
    pub title: String,
    started: i64,
    /// `None` while it runs, and if it was killed.
    pub status: Option<u8>,
    /// What will tell its changes. `None` once they are known.
    pub(crate) watches: Option<Watches>,
    pub parts: Vec<Part>,
    /// The real paths of the git directories that it could write.
    pub git_directories: Vec<RawPath>,
    /// Some of the real paths that its snapshot or its draft leaves out, and how many there are.
    pub skipped: Vec<(RawPath, Skip)>,
    pub skipped_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Sandbox,
    Undo,
    Apply,
}

/// The changes below one folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub role: Role,
    /// Its real path on the host.
    pub top: RawPath,
    pub(crate) changes: Id,
    /// How many files differ, apart from git's own, and whether any of those does.
    pub files: usize,
    pub touches_git: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// These were made on the host, and `undo` takes them back. All the others wait for `apply`.
    Made,
    /// In the copies of sealed folders.
    Held,
    /// In an agent's notes, which are kept at this real path.
    Memory(RawPath),
    Draft(String),
}

impl Part {
    pub fn is_empty(&self) -> bool {
        self.files == 0 && !self.touches_git
    }
}

impl Run {
    pub fn new(kind: Kind, title: String) -> Self {
        Self {
            id: 0,
            kind,
            title,
            started: Moment::exactly_now().0,
            status: None,
            watches: None,
            parts: Vec::new(),
            git_directories: Vec::new(),
            skipped: Vec::new(),
            skipped_count: 0,
        }
    }

    pub fn started(&self) -> Moment {
        Moment(self.started)
    }

    pub fn is_running(&self) -> bool {
        self.watches.is_some()
    }

    pub fn made(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.role == Role::Made)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.role != Role::Made)
    }

    pub fn draft(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match &part.role {
            Role::Draft(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// What puts a user's files at risk is named first.
    pub(crate) fn note_skipped(&mut self, top: &Path, skipped: Vec<(PathBuf, Skip)>) {
        self.skipped_count += skipped.len();
        self.skipped.extend(skipped.into_iter().map(|(path, why)| (RawPath(top.join(path)), why)));
        self.skipped.sort_by_key(|(_, why)| *why == Skip::Rebuilt);
        self.skipped.truncate(SKIPPED_LIMIT);
    }

    #[cfg(test)]
    pub(crate) fn backdate(&mut self, days: i64) {
        self.started -= Moment::at(days * 86_400, 0).0;
    }
}
