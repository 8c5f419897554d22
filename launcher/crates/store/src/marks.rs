//! What launches have marked in a repository for the length of their runs, such as lines in its
//! `info/exclude`. Each launch that relies on the marks holds a shared lock, and the last takes them out.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{State, key, path_list, paths_in, unwritable};

/// The record of one file's marks. It lists that file, by its absolute path, and then the marks.
pub struct Marks {
    lock: File,
}

impl State {
    /// `mark` gets a function that records marks, which it must call before it makes them.
    pub fn hold_marks(
        &self,
        file: &Path,
        mark: impl FnOnce(&mut dyn FnMut(&[PathBuf]) -> io::Result<()>) -> Result<()>,
    ) -> Result<Marks> {
        let _turn = self.lock(&self.part("marks"))?;
        let record = self.part("marks").join(key(file));
        let open = || {
            let mut lock = File::options().create(true).append(true).open(&record)?;
            lock.lock_shared()?;
            if lock.metadata()?.len() == 0 {
                lock.write_all(&path_list::encode([file]))?;
            }
            io::Result::Ok(lock)
        };
        let mut lock = open().with_context(|| unwritable(&record))?;
        mark(&mut |marks| {
            lock.write_all(&marks.iter().flat_map(|it| path_list::entry(it)).collect::<Vec<_>>())
        })?;
        Ok(Marks { lock })
    }

    /// Calls `unmark` for each file whose marks no launch relies on. Returns what it has returned.
    pub fn release_marks(
        &self,
        unmark: impl Fn(&Path, &BTreeSet<PathBuf>) -> Result<()>,
    ) -> Vec<(PathBuf, Result<()>)> {
        let records = paths_in(&self.part("marks"));
        let _turn = (!records.is_empty()).then(|| self.lock(&self.part("marks")));
        let one = |record: &PathBuf| {
            let lock = File::open(record).ok()?;
            lock.try_lock().ok()?;
            let contents = fs::read(record).ok()?;
            let mut listed = path_list::decode(&contents)?.map(Path::to_owned);
            let file = listed.next()?;
            let outcome = unmark(&file, &listed.collect());
            // A record stays, to be tried again, unless its marks are gone.
            if outcome.is_ok() {
                let _ = fs::remove_file(record);
            }
            Some((file, outcome))
        };
        records.iter().filter_map(one).collect()
    }
}

impl Drop for Marks {
    /// The sandbox's init has the descriptor too, and outlives the launcher by a moment.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
