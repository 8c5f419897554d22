//! A breadth-first search whose cost is bounded, however large the tree.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, OFlags};

use crate::files::open_real;

/// Opening a folder costs about as much as reading this many names.
const FOLDER_COST: usize = 16;

pub struct Walked {
    /// Folders that could not be listed.
    pub closed: Vec<PathBuf>,
    pub complete: bool,
}

/// Shows `visit` about `budget` names below the real path `top`, nearest first, each with its
/// folder. It enters a folder if `visit` returns true for it, and follows no link.
pub fn walk(
    top: &Path,
    mut budget: usize,
    mut visit: impl FnMut(&Path, &OsStr, FileType) -> bool,
) -> Walked {
    let mut walked = Walked { closed: Vec::new(), complete: false };
    let mut pending = VecDeque::from([top.to_owned()]);
    while let Some(folder) = pending.pop_front() {
        let Some(left) = budget.checked_sub(FOLDER_COST) else { return walked };
        budget = left;
        // By way of `.`, a folder that can be listed but not entered counts as closed too.
        let opened = open_real(&folder.join("."), OFlags::RDONLY | OFlags::DIRECTORY);
        let mut entries = match opened.and_then(|opened| Ok(Dir::new(opened)?)) {
            Ok(entries) => entries,
            Err(error) => {
                walked
                    .closed
                    .extend((error.kind() == ErrorKind::PermissionDenied).then_some(folder));
                continue;
            }
        };
        while let Some(Ok(entry)) = entries.next() {
            let Some(left) = budget.checked_sub(1) else { return walked };
            budget = left;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => entries
                    .fd()
                    .and_then(|folder| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))
                    .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
                kind => kind,
            };
            if name != "." && name != ".." && visit(&folder, name, kind) && kind.is_dir() {
                pending.push_back(folder.join(name));
            }
        }
    }
    Walked { complete: true, ..walked }
}
