//! The list of a launch's placeholders. It is written before they are made, and locked while that runs.
//!
//! A sandbox can give any folder a placeholder's mode, but it cannot write here. So only what a
//! journal lists is ever removed as a placeholder, or passed over as one.
//!
//! Launches take turns at writing a journal and at clearing one. Otherwise one that starts as
//! another ends could take that one's placeholder for the user's, and leave it behind.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::{State, path_list, paths_in, placeholder, unwritable};

/// Removes its placeholders, and then itself, when dropped.
pub struct Journal {
    paths: BTreeSet<PathBuf>,
    file: Option<NamedTempFile>,
    state: State,
    /// State folders that were made only to hold this journal, the innermost first.
    made: Vec<PathBuf>,
}

impl State {
    /// Clears up after launches that were killed, and notes where this one will need placeholders.
    pub fn open_journal<'a>(&self, guarded: impl Iterator<Item = &'a Path>) -> Result<Journal> {
        let folder = self.part("running");
        let _turn = self.lock(&folder)?;
        self.clear_journals(false);
        let paths = self.absent_or_placeholders(guarded);
        let file = write_journal(&folder, &paths).with_context(|| unwritable(&folder))?;
        Ok(Journal { paths, file: Some(file), state: self.clone(), made: Vec::new() })
    }

    /// The same for a launch that stores nothing, and so must not leave a new state folder either.
    pub fn open_trial_journal<'a>(
        &self,
        guarded: impl Iterator<Item = &'a Path>,
    ) -> Result<Journal> {
        let folder = self.part("running");
        let made = folder.ancestors().take_while(|it| !it.exists()).map(Path::to_owned).collect();
        let mut journal = self.open_journal(guarded)?;
        journal.made = made;
        Ok(journal)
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
            Ok(_) => listed.get_or_insert_with(|| self.listed_placeholders()).contains(path),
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
    pub fn listed_placeholders(&self) -> BTreeSet<PathBuf> {
        let journals = paths_in(&self.part("running"));
        // What a journal that cannot be read lists is left alone, like a file of the user's.
        journals.iter().filter_map(|file| path_list::read(file).ok()?).flatten().collect()
    }

    /// Clears up after launches that were killed. Returns what it removed, or with `pretend` would.
    pub fn clear_abandoned(&self, pretend: bool) -> Vec<PathBuf> {
        let folder = self.part("running");
        let _turn = folder.exists().then(|| self.lock(&folder));
        self.clear_journals(pretend)
    }

    fn clear_journals(&self, pretend: bool) -> Vec<PathBuf> {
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

fn write_journal(folder: &Path, paths: &BTreeSet<PathBuf>) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("launch-").tempfile_in(folder)?;
    file.as_file().lock()?;
    file.write_all(&path_list::encode(paths))?;
    Ok(file)
}

impl Journal {
    /// Adds a placeholder that took the place of something that the host removed during the run.
    pub fn add(&mut self, path: PathBuf) -> io::Result<()> {
        let entry = path_list::entry(&path);
        let is_new = self.paths.insert(path);
        self.file.as_mut().filter(|_| is_new).map_or(Ok(()), |file| file.write_all(&entry))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _turn = self.state.lock(&self.state.part("running"));
        release(&self.paths);
        drop(self.file.take());
        // A folder that another launch has put something in stays.
        let _ = self.made.iter().try_for_each(fs::remove_dir);
    }
}

/// Returns false if a placeholder is still in use, perhaps by its own sandbox in the act of dying.
fn release(paths: &BTreeSet<PathBuf>) -> bool {
    // A folder comes before what it holds, and so is released after it.
    let errors = paths.iter().rev().filter_map(|path| placeholder::release(path).err());
    errors.filter(|error| error.kind() == io::ErrorKind::WouldBlock).count() == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_that_start_as_others_end_leave_no_placeholder() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let state = State::at(blackwall_paths::ResolvedPath::of(&top.join("state")));
        let paths = ["a", "a/b", "c", "d"].map(|name| top.join(name));
        let paths = || paths.iter().map(PathBuf::as_path);
        let launch = || {
            let _journal = state.open_trial_journal(paths()).unwrap();
            let _locks = placeholder::claim_all(paths(), |_| placeholder::Shape::Usual).unwrap();
            assert!(paths().all(placeholder::has_mark));
        };
        for _ in 0..100 {
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| (0..5).for_each(|_| launch()));
                }
            });
            assert_eq!(paths().find(|path| path.exists()), None);
        }
    }
}
