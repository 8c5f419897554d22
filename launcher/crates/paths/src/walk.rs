//! A breadth-first search whose cost is bounded, however large the tree.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, OFlags};
use rustix::io::Errno;

use crate::files::open_real;

/// Opening a folder costs about as much as reading this many names.
const FOLDER_COST: usize = 16;
/// A folder with a longer path counts as closed. The kernel could not name all that it holds.
pub const LONGEST_PATH: usize = if cfg!(target_os = "macos") { 750 } else { 3800 };

pub struct Walked {
    /// Folders that could not be listed whole. Anything may be in them.
    pub closed: Vec<PathBuf>,
    /// False if the budget ran out.
    pub complete: bool,
}

/// Shows `visit` about `budget` names below the real path `top`, nearest first, each with its
/// folder. It enters a folder if `visit` returns true for it, and follows no link.
pub fn walk(
    top: &Path,
    budget: usize,
    mut visit: impl FnMut(&Path, &OsStr, FileType) -> bool,
) -> Walked {
    walk_at(top, budget, |_, folder, name, kind| visit(folder, name, kind))
}

/// Like [`walk`], and `visit` also gets the open folder, through which a name is quick to look at.
pub fn walk_at(
    top: &Path,
    budget: usize,
    visit: impl FnMut(BorrowedFd, &Path, &OsStr, FileType) -> bool,
) -> Walked {
    walk_until(top, budget, || false, visit)
}

/// Like [`walk_at`], and it asks before each folder whether to give up.
pub fn walk_until(
    top: &Path,
    mut budget: usize,
    gives_up: impl Fn() -> bool,
    mut visit: impl FnMut(BorrowedFd, &Path, &OsStr, FileType) -> bool,
) -> Walked {
    let (mut closed, mut pending) = (Vec::new(), VecDeque::from([top.to_owned()]));
    while let Some(folder) = pending.pop_front() {
        if gives_up() {
            return Walked { closed, complete: false };
        }
        let listed = list(&folder, &mut budget, |open, name, kind| {
            if visit(open, &folder, name, kind) && kind.is_dir() {
                pending.push_back(folder.join(name));
            }
        });
        match listed {
            Ok(true) => {}
            Ok(false) => return Walked { closed, complete: false },
            Err(error) if is_no_folder(&error) => {}
            Err(_) => closed.push(folder),
        }
    }
    Walked { closed, complete: true }
}

/// Whether opening a folder failed only because none is there, or is there any longer.
fn is_no_folder(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Returns false if the budget ran out.
fn list(
    folder: &Path,
    budget: &mut usize,
    mut visit: impl FnMut(BorrowedFd, &OsStr, FileType),
) -> io::Result<bool> {
    let mut spend = |cost| budget.checked_sub(cost).map(|left| *budget = left).is_some();
    if !spend(FOLDER_COST) {
        return Ok(false);
    }
    if folder.as_os_str().len() > LONGEST_PATH {
        return Err(Errno::NAMETOOLONG.into());
    }
    // By way of `.`, a folder that can be listed but not entered counts as closed too.
    let mut entries = Dir::new(open_real(&folder.join("."), OFlags::RDONLY | OFlags::DIRECTORY)?)?;
    while let Some(entry) = entries.next().transpose()? {
        if !spend(1) {
            return Ok(false);
        }
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            FileType::Unknown => match fs::statat(entries.fd()?, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                found => FileType::from_raw_mode(found?.st_mode),
            },
            kind => kind,
        };
        if name != "." && name != ".." {
            visit(entries.fd()?, name, kind);
        }
    }
    Ok(true)
}
