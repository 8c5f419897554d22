//! The sandbox's root, and making things in it by descriptor, with no link followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use blackwall_sys::mount;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::mounts::READ_ONLY;
use crate::files::{SETTINGS_LIMIT, open_real_at, read_real_at};
use crate::plan::OWN_FOLDER;

/// The new root, and the things in it that are made once and mounted many times.
pub struct Root(pub OwnedFd);

/// What a hidden folder or file is covered with.
pub fn cover(folder: bool) -> PathBuf {
    Path::new(OWN_FOLDER).join(if folder { "hidden-folder" } else { "hidden-file" })
}

pub fn kind_of(fd: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(fd)?.st_mode))
}

impl Root {
    /// The thing at a path of the sandbox's, even if it is a link.
    pub fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        open_real_at(
            &self.0,
            &Path::new(".").join(path.strip_prefix("/").unwrap_or(path)),
            OFlags::PATH,
        )
    }

    pub fn hide(&self, target: impl AsFd) -> io::Result<()> {
        let cover = self.locate(&cover(kind_of(&target)?.is_dir()))?;
        mount::attach(mount::copy(cover, READ_ONLY)?, target)
    }

    /// The folder that holds `path`, made if need be, and the name in it.
    fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let parent = self.locate(parent).or_else(|_| self.make(parent, true, Mode::from(0o755)))?;
        Ok((parent, name.as_ref()))
    }

    pub fn make(&self, path: &Path, folder: bool, mode: Mode) -> io::Result<OwnedFd> {
        let (parent, name) = self.make_parent(path)?;
        let made = if folder {
            fs::mkdirat(&parent, name, mode)
        } else {
            fs::mknodat(&parent, name, FileType::RegularFile, mode, 0)
        };
        match made {
            Ok(()) | Err(Errno::EXIST) => open_real_at(parent, name, OFlags::PATH),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        read_real_at(&self.0, path.strip_prefix("/").unwrap_or(path), SETTINGS_LIMIT)
    }

    /// Makes a file that cannot be written, in the place of any that is there.
    pub fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let (folder, name) = self.make_parent(path)?;
        let _ = fs::unlinkat(&folder, name, fs::AtFlags::empty());
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        File::from(fs::openat(folder, name, flags, Mode::from(0o444))?).write_all(contents)
    }

    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        // A folder that is kept between launches still has the last one's.
        let _ = fs::unlinkat(&parent, name, fs::AtFlags::empty());
        Ok(fs::symlinkat(target, parent, name)?)
    }
}
