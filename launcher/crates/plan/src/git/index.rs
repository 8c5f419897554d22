//! The submodules that git's index names. `git status` runs git in each, and so obeys its config.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gix_hash::Kind;

use super::config::{self, values};

/// The most submodules that one repository may have, since each needs a seal.
pub const SUBMODULE_LIMIT: usize = 5000;

/// The submodules of the index at a real path.
pub fn submodules(index: &Path, common: &Path) -> Result<Vec<PathBuf>> {
    let config = config::load(&common.join("config"))?.unwrap_or_default();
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
