//! Where a repository's submodules are. `git status` runs git in each, and so obeys its config.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use blackwall_paths::ResolvedPath;
use blackwall_store::Digest;
use gix_hash::Kind;

use super::Planner;
use super::git::Repository;
use super::git_config::{self, values};

const LIMIT: usize = 5000;
/// An index past this size is read once for each change, and not at each launch.
const LARGE: u64 = 128 << 10;

impl Planner<'_> {
    /// The paths that the index or `.gitmodules` names. Git goes by the index, and needs no more.
    pub(super) fn submodules(
        &mut self,
        repository: &Repository,
        common: &Path,
    ) -> Result<BTreeSet<PathBuf>> {
        let work_tree = &repository.work_tree;
        let listed = git_config::load(&work_tree.join(".gitmodules")).unwrap_or_default();
        let mut paths: BTreeSet<_> =
            listed.iter().flat_map(|listed| values(listed, "submodule", "path")).collect();
        let index = ResolvedPath::under(&repository.folder.real, "index".as_ref()).real;
        if let Some(found) = index.metadata().ok().filter(|found| found.is_file()) {
            let is_large = found.len() > LARGE;
            let known = is_large.then(|| self.state.recall_digest(&index, &found)).flatten();
            match known.clone().map_or_else(|| read_index(&index, common), Ok) {
                Ok(links) if known.is_none() && is_large => {
                    paths.extend(links.clone());
                    self.plan.digests.push(Digest::new(index, &found, links));
                }
                Ok(links) => paths.extend(links),
                Err(error) => self.note(format!(
                    "cannot read {}, so only the submodules of .gitmodules are sealed: {error}",
                    index.display()
                )),
            }
        }
        ensure!(
            paths.len() <= LIMIT,
            "{} has more than {LIMIT} submodules, which is too many to seal",
            work_tree.display()
        );
        Ok(paths)
    }
}

/// The submodules of the index at a real path.
pub fn read_index(index: &Path, common: &Path) -> Result<Vec<PathBuf>> {
    let config = git_config::load(&common.join("config"))?.unwrap_or_default();
    let long = values(&config, "extensions", "objectFormat").contains(&"sha256".into());
    let options = gix_index::decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(1 << 30),
        ..Default::default()
    };
    let index =
        gix_index::File::at(index, if long { Kind::Sha256 } else { Kind::Sha1 }, true, options)
            .map_err(|error| anyhow!("{error}"))?;
    let links = index.entries().iter().filter(|entry| entry.mode.is_submodule());
    Ok(links.map(|entry| OsStr::from_bytes(entry.path(&index)).into()).collect())
}
