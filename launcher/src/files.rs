//! Reading and writing files that a sandbox may have tampered with.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

/// The most that is read of a settings or pointer file.
pub const SETTINGS_LIMIT: u64 = 1 << 20;

/// Opens a path that must hold no link. With `OFlags::PATH`, a link at its end opens as itself.
pub fn open_real_at(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn open_real(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    open_real_at(CWD, path, flags)
}

/// Reads a regular file by its real path. A link, a pipe or a file past `limit` is an error.
pub fn read_real(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::from(open_real(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut contents = Vec::new();
    file.take(limit + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit {
        let why = format!("it is larger than {} MiB", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(contents)
}

/// Replaces the file at `path` in one step. A link there is replaced, not followed.
pub fn save(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut draft = tempfile::Builder::new()
        .prefix(".blackwall-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
