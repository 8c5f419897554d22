//! The names that the checks after a run give to what they set aside.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{End, ResolvedPath};

const MARK: &str = "disarmed-";
/// Only these may be set aside although they were there before the run.
const OF_A_REPOSITORY: [&str; 3] = [".git", "HEAD", "index"];

/// A name beside `path` that the sandbox cannot have taken in advance.
pub fn name_beside(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{MARK}{:x}", RandomState::new().hash_one(path)))
}

/// What one of those was called before it was set aside. Any other name stays as it is.
pub fn former_name(name: &OsStr) -> &OsStr {
    let is_its = |former: &&str| {
        let rest = name.as_encoded_bytes().strip_prefix(former.as_bytes());
        rest.and_then(|it| it.strip_prefix(b".")).is_some_and(|it| it.starts_with(MARK.as_bytes()))
    };
    OF_A_REPOSITORY.into_iter().find(is_its).map_or(name, OsStr::new)
}

/// Where setting aside may have taken what was at this real path. A sandbox can make such names too,
/// and can close a folder to keep them from being found, so that folder is among the results.
pub fn new_places(path: &Path) -> Vec<ResolvedPath> {
    let may_move = |name: &OsStr| OF_A_REPOSITORY.iter().any(|it| name.eq_ignore_ascii_case(it));
    if !path.iter().any(may_move) {
        return Vec::new();
    }
    let (mut ways, mut places) = (vec![PathBuf::new()], Vec::new());
    for name in path {
        let mut moved = Vec::new();
        for folder in ways.iter().filter(|_| may_move(name)) {
            match new_names(folder, name) {
                Ok(paths) => moved.extend(paths),
                Err(error) if error.kind() == ErrorKind::PermissionDenied && is_own(folder) => {
                    places.push(folder.clone())
                }
                Err(_) => {}
            }
        }
        ways.iter_mut().for_each(|it| it.push(name));
        ways.extend(moved);
    }
    // The first way is the path itself.
    let all = places.iter().chain(&ways[1..]).map(|it| ResolvedPath::of(it));
    all.filter(|it| it.exists() || it.end == End::Blocked && it.real.is_dir()).collect()
}

/// What in this folder looks as if it had been called `name` before it was set aside.
fn new_names(folder: &Path, name: &OsStr) -> io::Result<Vec<PathBuf>> {
    let had_name = |new: &OsString| {
        let former = former_name(new);
        former != new && former.eq_ignore_ascii_case(name)
    };
    let names = folder.read_dir()?.flatten().map(|it| it.file_name());
    Ok(names.filter(had_name).map(|new| folder.join(new)).collect())
}

fn is_own(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|it| it.uid() == rustix::process::getuid().as_raw())
}
