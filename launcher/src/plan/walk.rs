//! A breadth-first search whose cost is bounded, however large the tree.

use std::collections::VecDeque;
use std::fs::FileType;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Opening a folder costs about as much as reading this many names.
const FOLDER_COST: usize = 16;

pub struct Walked {
    /// Folders that could not be listed.
    pub closed: Vec<PathBuf>,
    pub complete: bool,
}

/// Shows `visit` about `budget` names below `top`, nearest first. It enters a folder if `visit`
/// returns true for it, and follows no link.
pub fn walk(
    top: &Path,
    mut budget: usize,
    mut visit: impl FnMut(&Path, FileType) -> bool,
) -> Walked {
    let mut walked = Walked { closed: Vec::new(), complete: false };
    let mut pending = VecDeque::from([top.to_owned()]);
    while let Some(folder) = pending.pop_front() {
        let Some(left) = budget.checked_sub(FOLDER_COST) else { return walked };
        budget = left;
        let entries = match folder.read_dir() {
            Ok(entries) => entries,
            Err(error) => {
                walked
                    .closed
                    .extend((error.kind() == ErrorKind::PermissionDenied).then_some(folder));
                continue;
            }
        };
        for entry in entries.flatten() {
            let Some(left) = budget.checked_sub(1) else { return walked };
            budget = left;
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if visit(&path, kind) && kind.is_dir() {
                pending.push_back(path);
            }
        }
    }
    Walked { complete: true, ..walked }
}
