//! Making things below a folder that a sandbox may have written in, with no link followed.
//!
//! Such a folder may last from one launch to the next. Whatever the last sandbox left in the way is
//! removed, or moved aside if it holds anything, so that it cannot make this launch fail.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::SystemTime;

use blackwall_messages::say;
use blackwall_paths::files::{HANDLE, open_real_at};
use blackwall_sys::descriptors::change_mode;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

/// The top folder. A path is taken from there, also if it is absolute.
pub struct Tree(pub OwnedFd);

const NEW_FILE: OFlags =
    OFlags::CREATE.union(OFlags::EXCL).union(OFlags::WRONLY).union(OFlags::CLOEXEC);

impl Tree {
    /// The thing at a path. On Linux, that may be a link.
    pub fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        self.open(path, HANDLE)
    }

    fn open(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        open_real_at(&self.0, &Path::new(".").join(path.strip_prefix("/").unwrap_or(path)), flags)
    }

    /// The folder that holds `path`, made and opened to its owner if need be, and the name in it.
    pub fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let is_top = parent.file_name().is_none();
        let folder = match self.open(parent, HANDLE | OFlags::DIRECTORY) {
            Ok(folder) if is_top || is_open_to_owner(&folder)? => folder,
            _ => self.make(parent, true, Mode::from(0o755))?,
        };
        Ok((folder, name.as_ref()))
    }

    /// Makes a folder or an empty file, unless one is there.
    pub fn make(&self, path: &Path, folder: bool, mode: Mode) -> io::Result<OwnedFd> {
        let (parent, name) = self.make_parent(path)?;
        if let Some(found) = look_at(&parent, name)? {
            let found_mode = Mode::from_raw_mode(found.st_mode);
            match FileType::from_raw_mode(found.st_mode) {
                FileType::Directory if folder && found_mode.contains(Mode::RWXU) => {}
                // On a read-only mount this fails, and the folder may serve all the same.
                FileType::Directory if folder => {
                    drop(change_mode(parent.as_fd(), name, found_mode | (mode & Mode::RWXU)))
                }
                FileType::RegularFile if folder && found.st_size > 0 => move_aside(&parent, path)?,
                FileType::Directory | FileType::Symlink | FileType::Fifo => clear(&parent, path)?,
                _ if folder => clear(&parent, path)?,
                _ => {}
            }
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

    /// Makes a file that cannot be written, in the place of any that is there. A script can be run.
    pub fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        self.write_with_mode(path, contents, made_mode(contents)).map(drop)
    }

    pub fn write_with_mode(&self, path: &Path, contents: &[u8], mode: Mode) -> io::Result<File> {
        let (folder, name) = self.make_parent(path)?;
        clear(&folder, path)?;
        let mut file = File::from(fs::openat(folder, name, NEW_FILE, mode)?);
        file.write_all(contents).map(|()| file)
    }

    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        // Another sandbox may be using it.
        if fs::readlinkat(&parent, name, Vec::new())
            .is_ok_and(|it| it.as_bytes() == target.as_os_str().as_encoded_bytes())
        {
            return Ok(());
        }
        clear(&parent, path)?;
        Ok(fs::symlinkat(target, parent, name)?)
    }

    /// Frees a name. A folder that is not empty is moved aside, and anything else is removed.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        clear(&self.make_parent(path)?.0, path)
    }

    /// Frees a name, unless a regular file has it.
    pub fn remove_unless_file(&self, path: &Path) -> io::Result<()> {
        let (parent, name) = self.make_parent(path)?;
        match look_at(&parent, name)? {
            Some(found) if !FileType::from_raw_mode(found.st_mode).is_file() => {
                clear(&parent, path)
            }
            _ => Ok(()),
        }
    }
}

pub fn made_mode(contents: &[u8]) -> Mode {
    Mode::from(if contents.starts_with(b"#!") { 0o555 } else { 0o444 })
}

fn is_open_to_owner(folder: &OwnedFd) -> io::Result<bool> {
    Ok(Mode::from_raw_mode(fs::fstat(folder)?.st_mode).contains(Mode::RWXU))
}

fn look_at(folder: &OwnedFd, name: &Path) -> io::Result<Option<fs::Stat>> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Frees the last name of `path`, which is in `folder`.
fn clear(folder: &OwnedFd, path: &Path) -> io::Result<()> {
    let name = Path::new(path.file_name().ok_or(Errno::INVAL)?);
    let Some(found) = look_at(folder, name)? else { return Ok(()) };
    let is_folder = FileType::from_raw_mode(found.st_mode).is_dir();
    match fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })
    {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(Errno::NOTEMPTY | Errno::EXIST) => move_aside(folder, path),
        Err(error) => Err(error.into()),
    }
}

/// Gives the last name of `path`, which is in `folder`, an ending that no sandbox can foresee.
pub fn move_aside(folder: &OwnedFd, path: &Path) -> io::Result<()> {
    let name = path.file_name().ok_or(Errno::INVAL)?;
    let mut aside = name.to_owned();
    aside.push(format!(
        ".moved-{:x}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
    ));
    fs::renameat(folder, name, folder, &aside)?;
    say(format_args!(
        "{} was in the way in a sandbox's private folder, and is kept there as {}",
        path.display(),
        aside.display()
    ));
    Ok(())
}
