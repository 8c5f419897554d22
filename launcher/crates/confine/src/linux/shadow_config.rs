//! Git's files that the sandbox gets copies of.
//!
//! A sealed config can be saved all the same. A link to its copy is mounted on it, and git follows that
//! and renames its new version there.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use blackwall_paths::files::{SETTINGS_LIMIT, read_real, read_real_at};
use blackwall_plan::OWN_FOLDER;
use blackwall_plan::git::index::Index;
use blackwall_sys::mount;
use rustix::fs::Mode;

use super::mounts::READ_ONLY;
use crate::channel::{Channel, Event};
use crate::handover::nameless;
use crate::tree::Tree;

/// Where the link to a copy is made, out of the sandbox's reach.
pub fn link_to(copy: &Path) -> PathBuf {
    Path::new(OWN_FOLDER).join("links").join(copy.file_name().unwrap_or_default())
}

/// Puts a fresh copy in the place of the file at `path`. Returns what that holds.
pub fn mount(root: &Tree, path: &Path, copy: &Path) -> io::Result<Vec<u8>> {
    let contents = read_real_at(&root.0, path.strip_prefix("/").unwrap_or(path), SETTINGS_LIMIT)?;
    root.write(copy, &contents)?;
    mount::attach(mount::copy(root.locate(&link_to(copy))?, READ_ONLY)?, root.locate(path)?)?;
    Ok(contents)
}

/// Sends the launcher both texts, if the copy was changed.
pub fn hand_over(path: &Path, original: &[u8], copy: &Path, launcher: &Channel) -> io::Result<()> {
    let Some(now) = read_real(copy, SETTINGS_LIMIT).ok().filter(|now| now != original) else {
        return Ok(());
    };
    let both = nameless(&[original, &now].join(&0))?;
    launcher.send(&Event::Config(path.into()), &[both.as_fd()])
}

/// Puts a copy of the index at `path` in its place, in which git takes the `hidden` paths as unchanged.
pub fn mount_index(
    root: &Tree,
    path: &Path,
    copy: &Path,
    hidden: &[OsString],
    is_sha256: bool,
) -> anyhow::Result<()> {
    let target = root.locate(path)?;
    let written = path.metadata()?.modified()?;
    let mut index = Index::open(path, is_sha256)?;
    index.skip(&hidden.iter().map(Into::into).collect(), true);
    // Git looks harder at a file that is as new as the index.
    root.write_with_mode(copy, &index.to_bytes()?, Mode::RUSR)?.set_modified(written)?;
    Ok(mount::attach(mount::copy(root.locate(copy)?, READ_ONLY)?, target)?)
}
