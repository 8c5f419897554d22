//! An open folder in a tree that a sandbox has written. No link is followed to it or from it.
//!
//! A sandbox can take its owner's rights to a folder or a file away. Those are lent back for as long as
//! they are needed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use blackwall_paths::files::{open_folder, open_real_at};
use blackwall_sys::descriptors::change_mode;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::node::Stamp;
use crate::{Node, Objects, Skip};

pub const TO_READ: Mode = Mode::RUSR.union(Mode::XUSR);
pub const TO_WRITE: Mode = Mode::RWXU;

pub struct Folder {
    open: OwnedFd,
    /// The mode that it gets back.
    own_mode: Option<Mode>,
}

impl Folder {
    /// `top` is a real path, and `path` leads from there through folders alone.
    pub fn at(top: &Path, path: &Path, rights: Mode) -> io::Result<Self> {
        let (above, name) = top.parent().zip(top.file_name()).ok_or(Errno::INVAL)?;
        let mut names = vec![name];
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(Errno::INVAL.into()) };
            names.push(name);
        }
        let mut folder = Self { open: open_folder(above)?, own_mode: None };
        for (index, name) in names.iter().enumerate() {
            let found = folder.look_at(name)?.ok_or(Errno::NOENT)?;
            folder = folder.enter(
                name,
                &found,
                if index + 1 == names.len() { rights } else { TO_READ },
            )?;
        }
        Ok(folder)
    }

    pub fn enter(&self, name: &OsStr, found: &Stat, rights: Mode) -> io::Result<Self> {
        if !kind(found).is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let own_mode = self.lend(name, found, rights);
        let open = open_real_at(self, name.as_ref(), OFlags::RDONLY | OFlags::DIRECTORY)?;
        Ok(Self { open, own_mode })
    }

    /// Returns the mode to put back, if it was changed.
    fn lend(&self, name: &OsStr, found: &Stat, rights: Mode) -> Option<Mode> {
        let mode = Mode::from_raw_mode(found.st_mode);
        let is_lacking = !mode.contains(rights) && !rustix::process::geteuid().is_root();
        (is_lacking && change_mode(self.as_fd(), name.as_ref(), mode | rights).is_ok())
            .then_some(mode)
    }

    pub fn look_at(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// In the order of their bytes. It stops once there are more than `limit`.
    pub fn names(&self, limit: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.open.try_clone()?)?.take(limit.saturating_add(3)) {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            names.extend((name != b"." && name != b"..").then(|| name.to_owned()));
        }
        names.sort_unstable();
        Ok(names)
    }

    pub fn open_file(&self, name: &OsStr, found: &Stat) -> io::Result<File> {
        // With a second name, the file may lie outside as well.
        let own_mode = (found.st_nlink == 1).then(|| self.lend(name, found, Mode::RUSR)).flatten();
        let file =
            open_real_at(self, name.as_ref(), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        own_mode.map(|mode| fs::fchmod(&file, mode)).transpose()?;
        let opened = fs::fstat(&file)?;
        if !kind(&opened).is_file() {
            return Err(Errno::INVAL.into());
        }
        Ok(file.into())
    }

    pub fn link_target(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(self, name, Vec::new())?.into_bytes())
    }

    /// What is at a name. A file's content is kept in `objects`.
    pub fn save(&self, name: &OsStr, found: &Stat, objects: &mut Objects) -> Node {
        let unsaved = |why| Node::Unsaved(why, Stamp::of(found));
        match kind(found) {
            FileType::Directory => Node::Folder { mode: mode(found) },
            FileType::Symlink => {
                self.link_target(name).map_or(unsaved(Skip::Unreadable), Node::Link)
            }
            FileType::RegularFile => match self.open_file(name, found) {
                Ok(file) => match objects.put_file(&file, found.st_size as u64) {
                    Ok(content) => Node::File { mode: mode(found), content },
                    Err(_) => unsaved(Skip::NoRoom),
                },
                Err(_) => unsaved(Skip::Unreadable),
            },
            FileType::CharacterDevice if found.st_rdev == 0 => unsaved(Skip::Whiteout),
            _ => unsaved(Skip::Special),
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.open.as_fd()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.own_mode.map(|mode| fs::fchmod(&self.open, mode));
    }
}

pub fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

#[allow(clippy::useless_conversion, reason = "the field's type differs between systems")]
pub fn mode(found: &Stat) -> u32 {
    u32::from(found.st_mode) & 0o7777
}

pub fn as_name(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// Whether opening a folder failed since nothing is there, or something that is no folder.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}
