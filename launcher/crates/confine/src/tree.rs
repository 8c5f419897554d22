//! Making things below a folder that a sandbox may have written in, with no link followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use blackwall_paths::files::{HANDLE, open_real_at};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

/// The top folder. A path is taken from there, also if it is absolute.
pub struct Tree(pub OwnedFd);

const NEW_FILE: OFlags =
    OFlags::CREATE.union(OFlags::EXCL).union(OFlags::WRONLY).union(OFlags::CLOEXEC);

impl Tree {
    /// The thing at a path. On Linux, that may be a link.
    pub fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        open_real_at(&self.0, &Path::new(".").join(path.strip_prefix("/").unwrap_or(path)), HANDLE)
    }

    /// The folder that holds `path`, made if need be, and the name in it.
    fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let parent = self.locate(parent).or_else(|_| self.make(parent, true, Mode::from(0o755)))?;
        Ok((parent, name.as_ref()))
    }

    /// Makes a folder or an empty file, unless one is there.
    pub fn make(&self, path: &Path, folder: bool, mode: Mode) -> io::Result<OwnedFd> {
        let (parent, name) = self.make_parent(path)?;
        if fs::readlinkat(&parent, name, Vec::new()).is_ok() {
            clear(&parent, name);
        }
        let made = if folder {
            fs::mkdirat(&parent, name, mode)
        } else {
            fs::openat(&parent, name, NEW_FILE, mode).map(drop)
        };
        match made {
            Ok(()) | Err(Errno::EXIST) => open_real_at(parent, name, HANDLE),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes a file that cannot be written, in the place of any that is there.
    pub fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let (folder, name) = self.make_parent(path)?;
        clear(&folder, name);
        File::from(fs::openat(folder, name, NEW_FILE, Mode::from(0o444))?).write_all(contents)
    }

    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        // Another sandbox may be using it.
        if fs::readlinkat(&parent, name, Vec::new())
            .is_ok_and(|it| it.as_bytes() == target.as_os_str().as_encoded_bytes())
        {
            return Ok(());
        }
        clear(&parent, name);
        Ok(fs::symlinkat(target, parent, name)?)
    }
}

/// A folder that is kept between launches may still have what the last one put at this name.
fn clear(folder: &OwnedFd, name: &Path) {
    let _ = fs::unlinkat(folder, name, fs::AtFlags::empty())
        .or_else(|_| fs::unlinkat(folder, name, fs::AtFlags::REMOVEDIR));
}
