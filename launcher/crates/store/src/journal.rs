//! The list of a launch's placeholders. It is written before they are made, and locked while that runs.
//!
//! A sandbox can give any folder a placeholder's mode, but it cannot write here. So only what a
//! journal lists is ever removed as a placeholder, or passed over as one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::{State, make_folder, path_list, paths_in, placeholder, unwritable};

/// Removes its placeholders, and then itself, when dropped.
pub struct Journal {
    paths: BTreeSet<PathBuf>,
    file: NamedTempFile,
}

impl State {
    /// Clears up after launches that were killed, and notes where this one will need placeholders.
    pub fn open_journal<'a>(&self, guarded: impl Iterator<Item = &'a Path>) -> Result<Journal> {
        let folder = self.part("running");
        make_folder(&folder)?;
        self.clear_abandoned(false);
        let paths = self.absent_or_placeholders(guarded);
        Journal::open(&folder, paths).with_context(|| unwritable(&folder))
    }

    /// Those of `paths` at which nothing of the user's stands.
    pub fn absent_or_placeholders<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
    ) -> BTreeSet<PathBuf> {
        let mut listed = None;
        let mut is_free = |path: &Path| match path.symlink_metadata() {
            Err(_) => true,
            Ok(_) if !placeholder::has_mark(path) => false,
            // It may have been made since the journals were read, or be gone with its journal.
            Ok(_) => {
                listed.as_ref().is_some_and(|listed: &BTreeSet<_>| listed.contains(path))
                    || listed.insert(self.listed_placeholders()).contains(path)
                    || !placeholder::has_mark(path)
            }
        };
        paths.filter(|path| is_free(path)).map(Path::to_owned).collect()
    }

    /// Whether another launch's placeholder stands at this path, with nothing in it.
    pub fn is_blank_placeholder(&self, path: &Path) -> bool {
        placeholder::has_mark(path)
            && placeholder::is_blank(path)
            && self.listed_placeholders().contains(path)
    }

    /// Every path that the journal of any launch lists.
    fn listed_placeholders(&self) -> BTreeSet<PathBuf> {
        let journals = paths_in(&self.part("running"));
        // What a journal that cannot be read lists is left alone, like a file of the user's.
        journals.iter().filter_map(|file| path_list::read(file).ok()?).flatten().collect()
    }

    /// Clears up after launches that were killed. Returns what it removed, or with `pretend` would.
    pub fn clear_abandoned(&self, pretend: bool) -> Vec<PathBuf> {
        let mut placeholders = Vec::new();
        for path in paths_in(&self.part("running")) {
            let Ok(mut file) = File::open(&path) else { continue };
            let mut contents = Vec::new();
            if file.try_lock().is_err() || file.read_to_end(&mut contents).is_err() {
                continue;
            }
            let Some(listed) = path_list::decode(&contents) else { continue };
            let listed: BTreeSet<_> = listed.map(Path::to_owned).collect();
            placeholders.extend(listed.iter().filter(|it| placeholder::has_mark(it)).cloned());
            if !pretend && release(&listed) {
                let _ = fs::remove_file(&path);
            }
        }
        placeholders.retain(|path| pretend || !path.exists());
        placeholders
    }
}

impl Journal {
    fn open(folder: &Path, paths: BTreeSet<PathBuf>) -> io::Result<Self> {
        // Until it is locked it is empty, and so no other launch takes it for abandoned.
        let mut file = tempfile::Builder::new().prefix("launch-").tempfile_in(folder)?;
        file.as_file().lock()?;
        file.write_all(&path_list::encode(&paths))?;
        Ok(Self { paths, file })
    }

    /// Adds a placeholder that took the place of something that the host removed during the run.
    pub fn add(&mut self, path: PathBuf) -> io::Result<()> {
        let entry = path_list::entry(&path);
        if self.paths.insert(path) { self.file.write_all(&entry) } else { Ok(()) }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        release(&self.paths);
    }
}

/// Returns false if a placeholder is still in use, perhaps by its own sandbox in the act of dying.
fn release(paths: &BTreeSet<PathBuf>) -> bool {
    // A folder comes before what it holds, and so is released after it.
    let errors = paths.iter().rev().filter_map(|path| placeholder::release(path).err());
    errors.filter(|error| error.kind() == io::ErrorKind::WouldBlock).count() == 0
}
