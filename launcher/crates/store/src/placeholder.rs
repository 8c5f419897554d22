//! Placeholders: what stands at an absent name, so that there is something to seal.
//!
//! For a folder's name it is an empty folder. For a file's, it is a file that says what its absence
//! would. One is ours if a journal lists it and it has an unusual mode, which tells it from something
//! that the user has put in its place. Each sandbox that relies on one holds a shared lock on it, and
//! the last to leave removes it.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use blackwall_paths::file_system;
use blackwall_paths::files::{open_folder, open_real_at, path_of, read_real_at, temp_file_in};
use blackwall_policy::DEFAULTS;
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, Stat};
use rustix::io::Errno;

const MARK: Mode = Mode::SVTX.union(Mode::RWXU);
const FILE_MARK: Mode =
    Mode::SVTX.union(Mode::RUSR).union(Mode::WUSR).union(Mode::RGRP).union(Mode::ROTH);
/// It is for a secret that the user may write into it.
const SECRET_MARK: Mode = Mode::SVTX.union(Mode::RUSR).union(Mode::WUSR);
/// Git fails if one of these is a folder. libgit2 takes a path for relative only if it starts with `./`.
const FILES: [(&str, &str); 3] =
    [("commondir", "./\n"), ("config.worktree", ""), ("alternates", "")];
/// An empty file would be an error to the agents that read this one.
const SERVERS: (&str, &str) = (".mcp.json", "{ \"mcpServers\": {} }\n");
/// A claim starts again when it meets another launch in the act of removing the placeholder.
const ATTEMPTS: usize = 1000;

/// What a placeholder is to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A folder, unless git needs a file at that name.
    Usual,
    Folder,
    /// A folder that gets its mode afterwards, since a Mac's `mkdir` drops the sticky bit.
    MacFolder,
    File,
}

pub enum Claim {
    /// Something of the user's is there.
    Present,
    /// A placeholder is there, and stays for as long as this is open.
    Held(OwnedFd),
    /// Nothing is there, and the user could not make anything there.
    Impossible,
}

fn is_marked(stat: &Stat) -> bool {
    let mode = Mode::from_raw_mode(stat.st_mode).difference(Mode::SGID);
    let has_mode = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => mode == MARK,
        FileType::RegularFile => mode == FILE_MARK || mode == SECRET_MARK,
        _ => false,
    };
    has_mode && is_ours(stat)
}

/// Where modes are not kept, whatever is empty may be a placeholder, and only a journal can tell.
fn may_be_ours(folder: BorrowedFd, name: &Path, stat: &Stat) -> bool {
    is_marked(stat)
        || file_system::of(folder).loses_modes
            && path_of(folder).is_ok_and(|it| is_blank_in(&it, name))
}

fn text_for(name: &Path) -> Option<&'static str> {
    FILES.iter().find(|(file, _)| name == *file).map(|(_, text)| *text)
}

fn make(folder: BorrowedFd, name: &Path, shape: Shape) -> Result<(), Errno> {
    if shape == Shape::MacFolder {
        fs::mkdirat(folder, name, Mode::RWXU)?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        return fs::fchmod(fs::openat(folder, name, flags, Mode::empty())?, MARK);
    }
    if shape == Shape::File && text_for(name).is_none() {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let mark = if DEFAULTS.protects(name.as_os_str()) { FILE_MARK } else { SECRET_MARK };
        let file = fs::openat(folder, name, flags, mark)?;
        // If the disk is full, an empty one still takes the seal.
        let _ = (name == SERVERS.0).then(|| rustix::io::write(file, SERVERS.1.as_bytes()));
        return Ok(());
    }
    let Some(text) = text_for(name).filter(|_| shape != Shape::Folder) else {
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
    path.parent().zip(path.file_name()).is_some_and(|(it, name)| is_blank_in(it, name.as_ref()))
}

fn is_blank_in(folder: &Path, name: &Path) -> bool {
    let path = folder.join(name);
    let text = || read_real_at(std::fs::File::open(folder)?, name, 32);
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            path.read_dir().is_ok_and(|mut names| names.next().is_none())
        }
        // Version 0.1.0 wrote a bare dot.
        Ok(_) if name == "commondir" => text().is_ok_and(|it| it == b"./\n" || it == b".\n"),
        Ok(_) if name == SERVERS.0 => {
            text().is_ok_and(|it| it.is_empty() || it == SERVERS.1.as_bytes())
        }
        found => found.is_ok_and(|it| it.is_file() && it.len() == 0),
    }
}

fn is_ours(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::getuid().as_raw()
}

/// Whether something looks like a placeholder. A sandbox can fake that, so ask the journals too.
pub fn has_mark(path: &Path) -> bool {
    fs::lstat(path)
        .is_ok_and(|stat| is_marked(&stat) || file_system::at(path).loses_modes && is_blank(path))
}

/// Whether a file's placeholder stands at a real path, or stood there a moment ago.
pub fn is_no_file(path: &Path) -> bool {
    has_mark(path) && is_blank(path) || fs::lstat(path).err() == Some(Errno::NOENT)
}

/// The same as [`has_mark`], by its mode alone.
pub fn has_own_mode(path: &Path) -> bool {
    fs::lstat(path).is_ok_and(|stat| is_marked(&stat))
}

/// Makes sure that something stands at `name` in `folder`.
pub fn claim(folder: BorrowedFd, name: &Path, shape: Shape) -> io::Result<Claim> {
    let look = || fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
    for _ in 0..ATTEMPTS {
        match look() {
            Ok(found) if !may_be_ours(folder, name, &found) => return Ok(Claim::Present),
            Ok(_) => {}
            Err(Errno::NOENT) => match make(folder, name, shape) {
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
    shape: impl Fn(&Path) -> Shape,
) -> anyhow::Result<(Vec<OwnedFd>, Vec<&'a Path>)> {
    let (mut locks, mut impossible) = (Vec::new(), Vec::new());
    for path in paths {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let claimed = open_folder(folder)
            .and_then(|folder| claim(folder.as_fd(), name.as_ref(), shape(path)));
        match claimed.with_context(|| format!("cannot seal {}", path.display()))? {
            Claim::Present => {}
            Claim::Held(lock) => locks.push(lock),
            Claim::Impossible => impossible.push(path),
        }
    }
    Ok((locks, impossible))
}

/// Removes the placeholder at a real path that a journal lists, unless a sandbox still relies on it.
pub fn release(path: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let folder = open_folder(folder)?;
    let found = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if !may_be_ours(folder.as_fd(), name.as_ref(), &found) {
        return Ok(());
    }
    // NFS locks a file exclusively only if it is open for writing.
    let is_file = FileType::from_raw_mode(found.st_mode).is_file();
    let access = if is_file { OFlags::RDWR } else { OFlags::RDONLY };
    let held = open_real_at(folder.as_fd(), name.as_ref(), access | OFlags::NONBLOCK)?;
    fs::flock(&held, FlockOperation::NonBlockingLockExclusive)?;
    if is_file {
        return Ok(if is_blank(path) {
            fs::unlinkat(&folder, name, AtFlags::empty())
        } else {
            fs::fchmod(&held, Mode::from_raw_mode(found.st_mode).difference(Mode::SVTX))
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
