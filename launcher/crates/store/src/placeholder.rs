//! Placeholders: empty folders that stand at an absent name, so that there is something to seal.
//!
//! Git does not show an empty folder. One is ours if a journal lists it and it has an unusual
//! mode, which tells it from a folder that the user has put in its place. Each sandbox that relies
//! on one holds a shared lock on it, and the last to leave removes it. In a git directory, a few
//! names must be files, which then say what their absence would.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use blackwall_paths::files::{open_folder, open_real_at, path_of, read_real, temp_file_in};
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, Stat};
use rustix::io::Errno;

const MARK: Mode = Mode::SVTX.union(Mode::RWXU);
const FILE_MARK: Mode =
    Mode::SVTX.union(Mode::RUSR).union(Mode::WUSR).union(Mode::RGRP).union(Mode::ROTH);
/// Git fails if one of these is a folder.
const FILES: [(&str, &str); 3] =
    [("commondir", ".\n"), ("config.worktree", ""), ("alternates", "")];
/// A claim starts again when it meets another launch in the act of removing the placeholder.
const ATTEMPTS: usize = 1000;

pub enum Claim {
    /// Something of the user's is there.
    Present,
    /// A placeholder is there, and stays for as long as this is open.
    Held(OwnedFd),
    /// Nothing is there, and the user could not make anything there.
    Impossible,
}

fn is_marked(stat: &Stat) -> bool {
    let mark = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => MARK,
        FileType::RegularFile => FILE_MARK,
        _ => return false,
    };
    Mode::from_raw_mode(stat.st_mode).difference(Mode::SGID) == mark && is_ours(stat)
}

fn text_for(name: &Path) -> Option<&'static str> {
    FILES.iter().find(|(file, _)| name == *file).map(|(_, text)| *text)
}

fn make(folder: BorrowedFd, name: &Path, holds_more: bool) -> Result<(), Errno> {
    let Some(text) = text_for(name).filter(|_| !holds_more) else {
        return fs::mkdirat(folder, name, MARK);
    };
    // Git may look at any moment, so the file gets its name only when it is whole.
    let make = || {
        let through = path_of(folder)?;
        let mut temporary = temp_file_in(&through, 0o600)?;
        temporary.write_all(text.as_bytes())?;
        fs::fchmod(&temporary, FILE_MARK)?;
        temporary.persist_noclobber(through.join(name))?;
        io::Result::Ok(())
    };
    make().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::ACCESS))
}

/// Whether what stands at a real path says no more than its absence would.
pub fn is_blank(path: &Path) -> bool {
    match path.file_name().and_then(|name| text_for(name.as_ref())) {
        Some(text) => read_real(path, 16).is_ok_and(|found| found == text.as_bytes()),
        None => path.read_dir().is_ok_and(|mut names| names.next().is_none()),
    }
}

fn is_ours(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::getuid().as_raw()
}

/// Whether something looks like a placeholder. A sandbox can fake that, so ask the journals too.
pub fn has_mark(path: &Path) -> bool {
    fs::lstat(path).is_ok_and(|stat| is_marked(&stat))
}

/// Makes sure that something stands at `name` in `folder`. With `holds_more`, it must be a folder.
pub fn claim(folder: BorrowedFd, name: &Path, holds_more: bool) -> io::Result<Claim> {
    let look = || fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
    for _ in 0..ATTEMPTS {
        match look() {
            Ok(found) if !is_marked(&found) => return Ok(Claim::Present),
            Ok(_) => {}
            Err(Errno::NOENT) => match make(folder, name, holds_more) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(Errno::ROFS) => return Ok(Claim::Impossible),
                Err(Errno::ACCESS) if !is_ours(&fs::fstat(folder)?) => {
                    return Ok(Claim::Impossible);
                }
                Err(error) => return Err(error.into()),
            },
            Err(error) => return Err(error.into()),
        }
        if let Ok(held) = open_real_at(folder, name, OFlags::RDONLY | OFlags::NONBLOCK)
            && fs::flock(&held, FlockOperation::NonBlockingLockShared).is_ok()
            && look().map(|now| now.st_ino) == fs::fstat(&held).map(|held| held.st_ino)
        {
            return Ok(Claim::Held(held));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other("another process keeps its placeholder locked"))
}

/// Claims each real path, folders first. Returns the locks, and the paths at which nothing can be.
pub fn claim_all<'a>(
    paths: impl Iterator<Item = &'a Path>,
    holds_more: impl Fn(&Path) -> bool,
) -> anyhow::Result<(Vec<OwnedFd>, Vec<&'a Path>)> {
    let (mut locks, mut impossible) = (Vec::new(), Vec::new());
    for path in paths {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let claimed = open_folder(folder)
            .and_then(|folder| claim(folder.as_fd(), name.as_ref(), holds_more(path)));
        match claimed.with_context(|| format!("cannot seal {}", path.display()))? {
            Claim::Present => {}
            Claim::Held(lock) => locks.push(lock),
            Claim::Impossible => impossible.push(path),
        }
    }
    Ok((locks, impossible))
}

/// Removes the placeholder at a real path that a journal lists, unless a sandbox still relies on it.
pub(crate) fn release(path: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let folder = open_folder(folder)?;
    if !is_marked(&fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?) {
        return Ok(());
    }
    let held = open_real_at(folder.as_fd(), name.as_ref(), OFlags::RDONLY | OFlags::NONBLOCK)?;
    fs::flock(&held, FlockOperation::NonBlockingLockExclusive)?;
    if FileType::from_raw_mode(fs::fstat(&held)?.st_mode).is_file() {
        return Ok(if is_blank(path) {
            fs::unlinkat(&folder, name, AtFlags::empty())
        } else {
            fs::fchmod(&held, FILE_MARK.difference(Mode::SVTX))
        }?);
    }
    match fs::unlinkat(&folder, name, AtFlags::REMOVEDIR) {
        // The launch that is ending with a placeholder in this one will remove both.
        Err(Errno::NOTEMPTY) if path.read_dir()?.flatten().all(|it| has_mark(&it.path())) => Ok(()),
        // The user has put something in it, so it is theirs now.
        Err(Errno::NOTEMPTY) => {
            let usual = Mode::from_raw_mode(fs::fstat(&folder)?.st_mode).difference(Mode::SVTX);
            Ok(fs::fchmod(&held, usual | Mode::RWXU)?)
        }
        result => Ok(result?),
    }
}
