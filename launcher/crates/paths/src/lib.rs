//! Paths on a host where a sandbox may have left links and files of its own.

pub mod file_system;
pub mod files;
mod host;
mod moment;
mod pattern;
mod resolved;
pub mod set_aside;
mod trusted;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use host::{Host, kernel};
pub use moment::Moment;
pub use pattern::{BUILD_FOLDERS, Candidate, Pattern, trimmed};
pub use resolved::{End, Link, ResolvedPath};
pub use trusted::{
    Exposure, TrustedPath, Untrusted, WriteHistory, check_implied_path, check_named_path,
};
pub use walk::{LONGEST_PATH, Walked, walk, walk_at, walk_until};

/// Those of `paths` that are `folder` or lie below it.
pub fn within<'a>(
    paths: &'a BTreeSet<PathBuf>,
    folder: &'a Path,
) -> impl Iterator<Item = &'a PathBuf> {
    paths.range(folder.to_owned()..).take_while(move |path| path.starts_with(folder))
}
