//! What Blackwall keeps between launches, under `$XDG_STATE_HOME/blackwall`. See docs/state.md.

mod agent_folder;
mod caches;
mod digest;
mod journal;
mod log;
pub mod path_list;
pub mod placeholder;
mod policy;
mod watch;

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use agent_folder::{AgentFolderLock, AgentRecord, IdleAgentFolder};
use anyhow::{Context, Result};
use blackwall_paths::ResolvedPath;
pub use caches::Caches;
pub use digest::Digest;
pub use journal::Journal;
pub use log::Log;
use sha2::{Digest as _, Sha256};

/// The version of the layout.
const LAYOUT: &str = "v1";

#[derive(Clone)]
pub struct State(ResolvedPath);

impl State {
    /// The state of the user who launches.
    pub fn of(host: &blackwall_paths::Host) -> Self {
        let above =
            host.path_in("XDG_STATE_HOME").unwrap_or_else(|| host.home.real.join(".local/state"));
        Self(ResolvedPath::of(&above.join("blackwall")))
    }

    pub fn at(route: ResolvedPath) -> Self {
        Self(route)
    }

    pub fn route(&self) -> &ResolvedPath {
        &self.0
    }

    pub fn agent_folder(&self, project: &Path, agent: &str) -> PathBuf {
        self.project_folder(project).join(agent)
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

    /// Clears up after launches that were killed. Returns what it removed, or with `pretend` would.
    pub fn clear_abandoned(&self, pretend: bool) -> Vec<PathBuf> {
        journal::clear_abandoned(&self.part("running"), pretend)
    }

    /// The protected names that earlier runs found below the top of these writable grants.
    pub fn nested_seals<'a>(
        &self,
        grants: impl IntoIterator<Item = &'a PathBuf>,
    ) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::new();
        for grant in grants {
            let contents = std::fs::read(self.record_of(grant)).unwrap_or_default();
            names.extend(path_list::decode(&contents).into_iter().flatten().map(Path::to_owned));
        }
        names
    }

    /// Whether any launch has let a sandbox write in `folder`.
    pub fn was_writable(&self, folder: &Path) -> bool {
        folder == self.part("projects") || self.record_of(folder).symlink_metadata().is_ok()
    }

    /// Notes that `grants` are writable, and which of `nested_seals` lie in each.
    pub fn record_writable(
        &self,
        grants: &BTreeSet<PathBuf>,
        nested_seals: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        for grant in grants {
            let mut inside = nested_seals
                .range(grant.clone()..)
                .take_while(|name| name.starts_with(grant))
                .peekable();
            let is_bare = inside.peek().is_none();
            let (record, contents) =
                (self.record_of(grant), path_list::encode(inside.map(PathBuf::as_path)));
            match std::fs::read(&record) {
                Ok(old) if old == contents || old.is_empty() && is_bare => {}
                // That it exists is all that it says, so thousands need not each wait for the disk.
                Err(_) if is_bare => {
                    make_folder(&self.part("writable"))?;
                    std::fs::write(&record, contents).with_context(|| unwritable(&record))?;
                }
                _ => store(&record, &contents)?,
            }
        }
        Ok(())
    }

    /// Clears up after launches that were killed, and notes where this one may leave placeholders.
    pub fn open_journal<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Result<Journal> {
        let folder = self.part("running");
        make_folder(&folder)?;
        self.clear_abandoned(false);
        Journal::open(&folder, paths).with_context(|| unwritable(&folder))
    }

    fn record_of(&self, grant: &Path) -> PathBuf {
        self.part("writable").join(key(grant))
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
        "cannot keep state in {}; set XDG_STATE_HOME to a folder that you can write",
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
