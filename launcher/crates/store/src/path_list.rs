//! A list of paths in a file: a header and then each path, all ended by a NUL.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const HEADER: &[u8] = b"blackwall-paths 1\0";

pub fn encode(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let entries = paths.into_iter().flat_map(|path| entry(path.as_ref()));
    HEADER.iter().copied().chain(entries).collect()
}

/// One more path, to be added at the end of a list.
pub fn entry(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_bytes(), &[0]].concat()
}

/// Returns `None` for a file of another format.
pub fn decode(contents: &[u8]) -> Option<impl DoubleEndedIterator<Item = &Path>> {
    let paths = contents.strip_prefix(HEADER)?.split(|byte| *byte == 0);
    Some(paths.filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path))))
}

/// Returns `None` if there is no such file. One that is there and cannot be used is an error.
pub fn read(file: &Path) -> Result<Option<BTreeSet<PathBuf>>> {
    let Some(contents) = unless_absent(file, std::fs::read(file))? else { return Ok(None) };
    // Another launch is in the act of making it.
    if contents.is_empty() {
        return Ok(Some(BTreeSet::new()));
    }
    let paths = decode(&contents).with_context(|| {
        format!("{} is damaged, or from a newer Blackwall; upgrade, or empty it", file.display())
    })?;
    Ok(Some(paths.map(Path::to_owned).collect()))
}

pub fn exists(file: &Path) -> Result<bool> {
    Ok(unless_absent(file, file.symlink_metadata())?.is_some())
}

fn unless_absent<T>(file: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some).with_context(|| {
            format!("cannot read Blackwall's record {}; make it readable", file.display())
        }),
    }
}
