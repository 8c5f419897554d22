//! A project's private caches.
//!
//! An overlay must be the only writer of its folders. So each sandbox takes the first set of caches
//! that no other is using, and a second one at the same time gets a second set.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::restore_owner_access;

use super::{State, make_folder, paths_in, unwritable};

pub struct Caches {
    /// For each cache it holds `NAME/upper`, and `NAME/work` for the overlay's own use.
    pub folder: PathBuf,
    lock: File,
}

impl Caches {
    /// `None` if a sandbox is using this set.
    pub fn claim(folder: PathBuf) -> Result<Option<Self>> {
        let lock = File::open(&folder).with_context(|| unwritable(&folder))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { folder, lock })),
            Err(std::fs::TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).with_context(|| unwritable(&folder)),
        }
    }

    pub fn sets_in(project_folder: &Path) -> Vec<PathBuf> {
        paths_in(&project_folder.join("caches"))
    }
}

impl Drop for Caches {
    /// The sandbox's init has the descriptor too, and outlives the launcher by a moment.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl State {
    /// `None` if there are no names.
    pub fn claim_caches(&self, project: &Path, names: &[&str]) -> Result<Option<Caches>> {
        let sets = self.project_folder(project).join("caches");
        for folder in
            (0_u32..).map(|number| sets.join(number.to_string())).take_while(|_| !names.is_empty())
        {
            make_folder(&folder)?;
            if let Some(caches) = Caches::claim(folder)? {
                let parts = names.iter().flat_map(|name| {
                    ["upper", "work"].map(|part| caches.folder.join(name).join(part))
                });
                for part in parts {
                    make_folder(&part)?;
                    // The last sandbox may have closed it.
                    restore_owner_access(&part).with_context(|| unwritable(&part))?;
                }
                return Ok(Some(caches));
            }
        }
        Ok(None)
    }
}
