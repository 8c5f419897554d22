//! Reading and writing files that a sandbox may have tampered with.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use blackwall_sys::descriptors;
pub use blackwall_sys::descriptors::{HANDLE, path_of};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use tempfile::NamedTempFile;

/// The most that is read of a settings or pointer file.
pub const SETTINGS_LIMIT: u64 = 1 << 20;

/// Opens a path that must hold no link.
pub fn open_real_at(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    descriptors::open_unlinked(folder.as_fd(), path, flags)
}

/// Opens a folder by its real path, only to name what it holds.
pub fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    open_real(path, HANDLE | OFlags::DIRECTORY)
}

pub fn open_real(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    open_real_at(CWD, path, flags)
}

/// Reads a regular file by its real path. A link, a pipe or a file past `limit` is an error.
pub fn read_real(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_real_at(CWD, path, limit)
}

pub fn read_real_at(folder: impl AsFd, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file =
        File::from(open_real_at(folder, path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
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

/// Reads a settings file by its real path.
pub fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(read_real(path, SETTINGS_LIMIT)?)
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8; save it as that"))
}

/// Whether a path that the user named is a pipe, as `<(...)` and `/dev/stdin` are.
pub fn is_stream(path: &Path) -> bool {
    (path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd") || path == "/dev/stdin")
        && path.metadata().is_ok_and(|found| !found.is_dir())
}

/// Reads such a path. A pipe can be read only once, so its text is kept for later calls.
pub fn read_stream(path: &Path) -> io::Result<String> {
    static READ: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    let mut read = READ.lock().expect("no holder panics");
    if !read.contains_key(path) {
        let text = io::read_to_string(File::open(path)?.take(SETTINGS_LIMIT + 1))?;
        if text.len() as u64 > SETTINGS_LIMIT {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB"));
        }
        read.insert(path.to_owned(), text);
    }
    Ok(read[path].clone())
}

/// Tells one version of a file from the next, by its inode and its time of change.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|it| Self(it.ino(), it.ctime(), it.ctime_nsec()))
    }
}

/// Where each line of a text starts.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(end, _)| end + 1).collect())
    }

    /// The number of the line that holds this byte.
    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|start| *start <= offset) + 1
    }
}

/// No user would choose it, so `clean` may remove what has it.
pub const DRAFT_PREFIX: &str = ".blackwall-unsaved-draft-";

/// A new file that is to get its name only when it is whole.
pub fn temp_file_in(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
}

pub fn kind_of(file: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}

/// Replaces the file at `path` in one step. A link there is replaced, not followed.
pub fn save(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut temporary = temp_file_in(folder, mode)?;
    temporary.write_all(contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}

/// The umask that this process was started with. The first call takes the owner's bits out of its own,
/// since Blackwall could not otherwise use the folders that it makes.
pub fn users_umask() -> Mode {
    static USERS: OnceLock<Mode> = OnceLock::new();
    *USERS.get_or_init(|| {
        let users = rustix::process::umask(Mode::RWXG | Mode::RWXO);
        rustix::process::umask(users.difference(Mode::RWXU));
        users
    })
}

/// Gives a folder's owner all rights to it again. Its path must be real.
pub fn restore_owner_access(folder: &Path) -> io::Result<()> {
    let (parent, name) =
        folder.parent().zip(folder.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = open_folder(parent)?;
    let found = rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    let mode = Mode::from_raw_mode(found);
    if FileType::from_raw_mode(found).is_dir() && !mode.contains(Mode::RWXU) {
        descriptors::change_mode(parent.as_fd(), name.as_ref(), mode | Mode::RWXU)?;
    }
    Ok(())
}

/// Removes a folder whole. Go makes its modules read-only, and an overlay closes its own folder.
pub fn remove_all(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.canonicalize()?];
    while let Some(folder) = folders.pop() {
        restore_owner_access(&folder)?;
        let entries = folder.read_dir()?.flatten();
        folders.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    std::fs::remove_dir_all(top)
}
