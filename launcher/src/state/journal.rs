//! The list of paths at which a launch may have left placeholders. It is locked while that runs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::placeholder;

/// After this come the paths, each folder before what it holds, and each ended by a NUL.
const HEADER: &[u8] = b"blackwall-journal 1\0";

/// Removes its placeholders, and then itself, when dropped.
pub struct Journal {
    contents: Vec<u8>,
    _file: NamedTempFile,
}

impl Journal {
    pub(super) fn open<'a>(
        folder: &Path,
        paths: impl Iterator<Item = &'a Path>,
    ) -> io::Result<Self> {
        let mut contents = HEADER.to_vec();
        for path in paths {
            contents.extend(path.as_os_str().as_bytes());
            contents.push(0);
        }
        // Until it is locked it is empty, and so no other launch takes it for abandoned.
        let mut file = tempfile::Builder::new().prefix("launch-").tempfile_in(folder)?;
        file.as_file().lock()?;
        file.write_all(&contents)?;
        Ok(Self { contents, _file: file })
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        release(&self.contents[HEADER.len()..]);
    }
}

pub(super) fn clear_abandoned(folder: &Path) {
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Ok(mut file) = File::open(&path) else { continue };
        let mut contents = Vec::new();
        if file.try_lock().is_ok()
            && file.read_to_end(&mut contents).is_ok()
            && let Some(paths) = contents.strip_prefix(HEADER)
        {
            release(paths);
            let _ = fs::remove_file(&path);
        }
    }
}

fn release(paths: &[u8]) {
    for path in paths.rsplit(|byte| *byte == 0).filter(|path| !path.is_empty()) {
        // Most are the user's own files, or gone, or still in use.
        let _ = placeholder::release(OsStr::from_bytes(path).as_ref());
    }
}
