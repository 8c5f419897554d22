//! What Blackwall keeps between launches, under `$XDG_STATE_HOME/blackwall`. See docs/state.md.

mod agent_folder;
mod caches;
mod digest;
mod journal;
mod ledger;
mod log;
mod marks;
pub mod path_list;
pub mod placeholder;
mod policy;
mod sandboxes;
mod watch;
mod writable;

use std::fs::{DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub use agent_folder::{AgentFolderLock, AgentRecord, IdleAgentFolder};
use anyhow::{Context, Result, ensure};
use blackwall_paths::{Host, ResolvedPath};
pub use caches::Caches;
pub use digest::Digest;
pub use journal::Journal;
pub use ledger::{AgentVersion, RunRecord, Traffic};
pub use log::Log;
pub use marks::Marks;
pub use sandboxes::{Registration, Running};
use sha2::{Digest as _, Sha256};
pub use writable::Writes;

/// The version of the layout.
const LAYOUT: &str = "v1";
const LOCK_ATTEMPTS: usize = 20;

#[derive(Clone)]
pub struct State(ResolvedPath);

impl State {
    /// The state of the user who launches.
    pub fn of(host: &Host) -> Self {
        let moved = host.path_in("XDG_STATE_HOME").map(|above| above.join("blackwall"));
        Self(moved.map_or_else(|| Self::usual_folder(host), |folder| ResolvedPath::of(&folder)))
    }

    /// Where the state is when no variable moves it.
    pub fn usual_folder(host: &Host) -> ResolvedPath {
        ResolvedPath::under(&host.home.real, ".local/state/blackwall".as_ref())
    }

    pub fn at(folder: ResolvedPath) -> Self {
        Self(folder)
    }

    pub fn folder(&self) -> &ResolvedPath {
        &self.0
    }

    pub fn agent_folder(&self, project: &Path, agent: &str) -> PathBuf {
        self.project_folder(project).join(agent)
    }

    /// Where a project keeps what its sandboxes write at private paths.
    pub fn private_folder(&self, project: &Path) -> PathBuf {
        self.project_folder(project).join("private")
    }

    /// The git directory that `git init` fills, inside a project that has no repository.
    pub fn new_repository(&self, project: &Path) -> PathBuf {
        self.private_folder(project).join("repository")
    }

    /// The name there for one path.
    pub fn private_name(path: &Path) -> String {
        key(path)
    }

    /// The login that an agent's sandboxes share, where the user's own is no file.
    pub fn common_login(&self, agent: &str) -> PathBuf {
        self.part("logins").join(agent)
    }

    pub fn project_folder(&self, project: &Path) -> PathBuf {
        self.part("projects").join(key(project))
    }

    /// The folder of every project that has one.
    pub fn project_folders(&self) -> Vec<PathBuf> {
        paths_in(&self.part("projects"))
    }

    /// Waits until no other launch is changing what `folder` holds.
    fn lock(&self, folder: &Path) -> Result<File> {
        let attempt = || {
            if !folder.is_dir() {
                make_folder(folder)?;
            }
            let lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
            let lock = lock.with_context(|| unwritable(folder))?;
            ensure!(lock.metadata()?.nlink() > 0, unwritable(folder));
            Ok(lock)
        };
        // An audit that is ending removes the state folders that it made, if they are empty.
        (1..LOCK_ATTEMPTS).fold(attempt(), |lock, _| lock.or_else(|_| attempt()))
    }

    fn part(&self, name: &str) -> PathBuf {
        self.0.real.join(LAYOUT).join(name)
    }
}

pub fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(|| unwritable(path))
}

/// What a folder holds, which is nothing if it has not been made yet.
fn paths_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub fn store(record: &Path, contents: &[u8]) -> Result<()> {
    record.parent().map(make_folder).transpose()?;
    blackwall_paths::files::save(record, contents, 0o600).with_context(|| unwritable(record))
}

fn unwritable(path: &Path) -> String {
    format!(
        "cannot keep state in {}; make room there, or set XDG_STATE_HOME to a folder that you can write",
        path.display()
    )
}

/// A file name for a path: its last name for people, and a digest of all of it.
fn key(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().as_bytes().iter().take(40);
    let name: String = name
        .map(|byte| if byte.is_ascii_alphanumeric() { char::from(*byte) } else { '_' })
        .collect();
    format!("{name}-{}", hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..16]))
}
