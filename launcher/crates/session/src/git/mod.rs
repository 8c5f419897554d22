//! The few changes that a launch makes in the user's repositories.

pub mod config;
mod losses;
pub mod marks;
pub mod sealed_files;
pub mod worktrees;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use blackwall_paths::files::{SETTINGS_LIMIT, open_folder, open_real};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

/// How long git may keep a file locked.
const PATIENCE: Duration = Duration::from_secs(2);

/// The file by which git locks another, and in which it writes the next version.
struct Lock {
    folder: OwnedFd,
    name: PathBuf,
    file: File,
    is_committed: bool,
}

impl Lock {
    fn on(path: &Path) -> io::Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let (folder, name) = (open_folder(folder)?, Path::new(name).with_added_extension("lock"));
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let started = Instant::now();
        loop {
            match rustix::fs::openat(&folder, &name, flags, Mode::from(0o666)) {
                Err(Errno::EXIST) if started.elapsed() < PATIENCE => {
                    std::thread::sleep(PATIENCE / 200)
                }
                Err(Errno::EXIST) => {
                    let advice = "is there; if no git is running, remove it";
                    return Err(io::Error::other(format!("{}.lock {advice}", path.display())));
                }
                opened => {
                    return Ok(Self { file: opened?.into(), folder, name, is_committed: false });
                }
            }
        }
    }

    fn commit(mut self) -> io::Result<()> {
        rustix::fs::renameat(&self.folder, &self.name, &self.folder, self.name.with_extension(""))?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.is_committed {
            let _ = rustix::fs::unlinkat(&self.folder, &self.name, AtFlags::empty());
        }
    }
}

/// Changes a file without replacing it, since that would take another sandbox's seal off it. Only what
/// follows the first difference is written. Returns the file, and the time that it had.
fn edit_in_place(
    path: &Path,
    edit: impl FnOnce(&[u8]) -> anyhow::Result<Vec<u8>>,
) -> anyhow::Result<(File, std::time::SystemTime)> {
    let (file, mut old) =
        (File::from(open_real(path, OFlags::RDWR | OFlags::NONBLOCK)?), Vec::new());
    let found = file.metadata()?;
    anyhow::ensure!(
        found.is_file() && found.len() <= SETTINGS_LIMIT,
        "it is no file of up to 1 MiB"
    );
    (&file).read_to_end(&mut old)?;
    let new = edit(&old)?;
    let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    file.write_all_at(&new[same..], same as u64)?;
    if new.len() < old.len() {
        file.set_len(new.len() as u64)?;
    }
    Ok((file, found.modified()?))
}
