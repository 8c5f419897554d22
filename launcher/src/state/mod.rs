//! What Blackwall keeps between launches, under `$XDG_STATE_HOME/blackwall`. See docs/state.md.

mod journal;
mod path_list;
pub mod placeholder;

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

pub use journal::Journal;

use crate::plan::Route;

/// The version of the layout.
const LAYOUT: &str = "v1";

pub struct State(Route);

impl State {
    pub fn at(route: Route) -> Self {
        Self(route)
    }

    pub fn route(&self) -> &Route {
        &self.0
    }

    pub fn agent_folder(&self, project: &Path, agent: &str) -> PathBuf {
        self.project_folder(project).join(agent)
    }

    /// The protected names that earlier runs in this project found below its top.
    pub fn nested_seals(&self, project: &Path) -> BTreeSet<PathBuf> {
        let contents =
            std::fs::read(self.project_folder(project).join("seals")).unwrap_or_default();
        path_list::decode(&contents).into_iter().flatten().map(Path::to_owned).collect()
    }

    pub fn record_nested_seals(&self, project: &Path, names: &BTreeSet<PathBuf>) -> Result<()> {
        if self.nested_seals(project) == *names {
            return Ok(());
        }
        let folder = self.project_folder(project);
        make_folder(&folder)?;
        let contents = path_list::encode(names.iter().map(PathBuf::as_path));
        crate::files::save(&folder.join("seals"), &contents, 0o600)
            .with_context(|| unwritable(&folder))
    }

    /// Whether any launch has let a sandbox write in `folder`.
    pub fn was_writable(&self, folder: &Path) -> bool {
        folder == self.part("projects")
            || self.part("writable").join(key(folder)).symlink_metadata().is_ok()
    }

    pub fn record_writable(&self, folder: &Path) -> Result<()> {
        if self.was_writable(folder) {
            return Ok(());
        }
        let record = self.part("writable").join(key(folder));
        make_folder(&self.part("writable"))?;
        std::fs::write(&record, folder.as_os_str().as_bytes()).with_context(|| unwritable(&record))
    }

    /// Clears up after launches that were killed, and notes where this one may leave placeholders.
    pub fn open_journal<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Result<Journal> {
        let folder = self.part("running");
        make_folder(&folder)?;
        journal::clear_abandoned(&folder);
        Journal::open(&folder, paths).with_context(|| unwritable(&folder))
    }

    fn project_folder(&self, project: &Path) -> PathBuf {
        self.part("projects").join(key(project))
    }

    fn part(&self, name: &str) -> PathBuf {
        self.0.real.join(LAYOUT).join(name)
    }
}

pub fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(|| unwritable(path))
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
