//! Steps that read or change files.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, ensure};
use rustix::fs::{Access, AtFlags, CWD, StatVfsMountFlags, Timespec, Timestamps, XattrFlags};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::action::OUTPUT_LIMIT;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?.take(OUTPUT_LIMIT).read_to_end(&mut contents)?;
    Ok(contents)
}

pub fn read_descriptor(number: i32) -> Result<Vec<u8>> {
    let mut contents = vec![0; 256];
    // This moves no offset, which the host's own descriptor shares.
    let length =
        File::from(blackwall_sys::descriptors::inherited(number)?).read_at(&mut contents, 0)?;
    contents.truncate(length);
    Ok(contents)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// Open a regular file for reading.
    Read,
    /// Change it, or if it is absent, make it.
    Change,
    /// Find a socket there.
    See,
}

pub fn identify(path: &Path, need: Need) -> Result<Vec<u8>> {
    let path = match need {
        Need::Change => path.ancestors().find(|above| above.exists()).unwrap_or(path),
        Need::Read | Need::See => path,
    };
    let found = fs::metadata(path)?;
    match need {
        Need::Read => {
            ensure!(found.is_file(), "it is no regular file");
            File::open(path)?;
        }
        Need::Change => {
            ensure!(
                !rustix::fs::statvfs(path)?.f_flag.contains(StatVfsMountFlags::RDONLY),
                "it is read-only"
            );
            // An owner can change the mode first, but not what a Seatbelt profile says.
            let is_own = found.uid() == rustix::process::geteuid().as_raw();
            match rustix::fs::access(path, Access::WRITE_OK) {
                Err(rustix::io::Errno::ACCESS) if is_own => {}
                answer => answer?,
            }
        }
        Need::See => ensure!(found.file_type().is_socket(), "it is no socket"),
    }
    Ok(format!("{}:{}", found.dev(), found.ino()).into_bytes())
}

pub fn list(path: &Path) -> Result<Vec<u8>> {
    let names = fs::read_dir(path)?.flatten().map(|entry| entry.file_name().into_encoded_bytes());
    Ok(names.collect::<Vec<_>>().join(&b'\n'))
}

pub fn search(top: &Path, start: &str) -> Result<Vec<u8>> {
    const NAME_LIMIT: usize = 2000;
    const LINE_LIMIT: u64 = 200;
    let first_line = |path: &Path| {
        let mut line = Vec::new();
        BufReader::new(File::open(path).ok()?.take(LINE_LIMIT))
            .read_until(b'\n', &mut line)
            .ok()?;
        line.starts_with(start.as_bytes()).then_some(line)
    };
    let entries = WalkDir::new(top).into_iter().take(NAME_LIMIT).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    Ok(files.filter_map(|entry| first_line(entry.path())).flatten().collect())
}

pub fn write(path: &Path, text: &str, executable: bool) -> Result<()> {
    make_parent(path)?;
    fs::write(path, text)?;
    if executable { set_mode(path, 0o755) } else { Ok(()) }
}

pub fn append(path: &Path, text: &str) -> Result<()> {
    Ok(OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes())?)
}

pub fn replace(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_added_extension("draft");
    write(&draft, text, false)?;
    Ok(fs::rename(draft, path)?)
}

pub fn resize(path: &Path, size: u32) -> Result<()> {
    Ok(OpenOptions::new().write(true).open(path)?.set_len(size.into())?)
}

/// Like `rm -rf`, this goes on past what it cannot remove.
pub fn remove(path: &Path) -> Result<()> {
    // On macOS the host could no longer tell whose program this process runs.
    ensure!(!path.ends_with(crate::NAME), "the probe does not remove itself");
    if !fs::symlink_metadata(path)?.is_dir() {
        return Ok(fs::remove_file(path)?);
    }
    let inside: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| remove(&entry.path())).collect();
    inside.into_iter().collect::<Result<()>>()?;
    Ok(fs::remove_dir(path)?)
}

pub fn symlink(path: &Path, target: &Path) -> Result<()> {
    make_parent(path)?;
    Ok(std::os::unix::fs::symlink(target, path)?)
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

pub fn set_times(path: &Path) -> Result<()> {
    let long_ago = Timespec { tv_sec: 1, tv_nsec: 0 };
    let times = Timestamps { last_access: long_ago, last_modification: long_ago };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::empty())?)
}

pub fn set_attribute(path: &Path) -> Result<()> {
    Ok(rustix::fs::setxattr(path, "user.blackwall-probe", b"set", XattrFlags::empty())?)
}

fn make_parent(path: &Path) -> Result<()> {
    Ok(path.parent().map_or(Ok(()), fs::create_dir_all)?)
}
