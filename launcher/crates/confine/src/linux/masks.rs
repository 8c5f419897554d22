//! The empty folder and file that are mounted over what is hidden.
//!
//! They can be read, since many a tool stops at the first file that cannot.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use blackwall_paths::files::kind_of;
use blackwall_plan::OWN_FOLDER;
use blackwall_sys::mount;

use super::mounts::READ_ONLY;
use crate::tree::Tree;

/// Each is made once, and mounted many times.
pub fn mask(folder: bool) -> PathBuf {
    Path::new(OWN_FOLDER).join(if folder { "hidden-folder" } else { "hidden-file" })
}

pub fn hide(root: &Tree, target: impl AsFd) -> io::Result<()> {
    let mask = root.locate(&mask(kind_of(&target)?.is_dir()))?;
    mount::attach(mount::copy(mask, READ_ONLY)?, target)
}
