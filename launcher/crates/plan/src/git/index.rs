//! Git's index: the submodules that it names, and the entries that git is to take as unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gix_hash::Kind;
use gix_index::entry::Flags;

use super::config;

/// The most submodules that one repository may have, since each needs a seal.
pub const SUBMODULE_LIMIT: usize = 5000;

pub fn is_sha256(common: &Path) -> Result<bool> {
    config::has_extension(common, "objectFormat", "sha256")
}

/// The submodules of the index at a real path. `git status` runs git in each, and so obeys its config.
pub fn submodules(index: &Path, common: &Path) -> Result<Vec<PathBuf>> {
    let Index(index) = Index::open(index, is_sha256(common)?)?;
    let links = index.entries().iter().filter(|entry| entry.mode.is_submodule());
    Ok(links.map(|entry| OsStr::from_bytes(entry.path(&index)).into()).collect())
}

/// The name that git gives a file's content.
pub fn blob_id(bytes: &[u8], is_sha256: bool) -> String {
    let mut hash = gix_hash::hasher(if is_sha256 { Kind::Sha256 } else { Kind::Sha1 });
    hash.update(format!("blob {}\0", bytes.len()).as_bytes());
    hash.update(bytes);
    hash.try_finalize().map(|id| id.to_string()).unwrap_or_default()
}

pub struct Index(gix_index::File);

impl Index {
    pub fn open(path: &Path, is_sha256: bool) -> Result<Self> {
        let options = gix_index::decode::Options {
            thread_limit: Some(1),
            alloc_limit_bytes: Some(1 << 30),
            ..Default::default()
        };
        let kind = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
        gix_index::File::at(path, kind, true, options).map(Self).map_err(|error| anyhow!("{error}"))
    }

    /// Sets or clears the skip-worktree bit of each entry at or below `paths`. Git does not look at the
    /// file of an entry that has it. Returns the entries that have changed.
    pub fn skip(&mut self, paths: &BTreeSet<PathBuf>, is_skipped: bool) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        for (entry, path) in self.0.entries_mut_with_paths() {
            let path = Path::new(OsStr::from_bytes(path));
            if entry.flags.contains(Flags::SKIP_WORKTREE) != is_skipped
                && entry.stage_raw() == 0
                && path.ancestors().any(|above| paths.contains(above))
            {
                entry.flags.set(Flags::SKIP_WORKTREE, is_skipped);
                let is_extended =
                    entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD);
                entry.flags.set(Flags::EXTENDED, is_extended);
                changed.push(path.to_owned());
            }
        }
        changed
    }

    /// The tracked files at or below `paths`, each with whether it is stored as empty.
    pub fn files_in(&self, paths: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, bool> {
        let entries = self.0.entries().iter();
        let files = entries
            .map(|it| (Path::new(OsStr::from_bytes(it.path(&self.0))), it.id.is_empty_blob()));
        let files = files.filter(|(path, _)| path.ancestors().any(|above| paths.contains(above)));
        files.map(|(path, is_empty)| (path.to_owned(), is_empty)).collect()
    }

    /// The name of the content that is staged for a file.
    pub fn staged(&self, path: &Path) -> Option<String> {
        self.0.entry_by_path(path.as_os_str().as_bytes().into()).map(|it| it.id.to_string())
    }

    /// Whether both have the same files with the same contents, whatever they note of their times.
    pub fn stages_the_same_as(&self, other: &Self) -> bool {
        let [own, others] = [&self.0, &other.0].map(|index| {
            index.entries().iter().map(move |it| (it.path(index), it.id, it.mode, it.stage_raw()))
        });
        own.eq(others)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.write_to(&mut bytes, Default::default()).map_err(|error| anyhow!("{error}"))?;
        Ok(bytes)
    }
}
