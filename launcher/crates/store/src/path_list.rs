//! A list of paths in a file: a header and then each path, all ended by a NUL.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const HEADER: &[u8] = b"blackwall-paths 1\0";

pub fn encode<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    let paths = paths.flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0]));
    HEADER.iter().chain(paths).copied().collect()
}

/// Returns `None` for a file of another format.
pub fn decode(contents: &[u8]) -> Option<impl DoubleEndedIterator<Item = &Path>> {
    let paths = contents.strip_prefix(HEADER)?.split(|byte| *byte == 0);
    Some(paths.filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path))))
}
