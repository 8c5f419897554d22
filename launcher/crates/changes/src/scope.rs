//! What a snapshot covers.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use blackwall_plan::Plan;
use serde::{Deserialize, Serialize};

/// Git rewrites these whenever it runs, also for an editor on the host, and they hold no history.
const GIT_NOISE: [&str; 4] = ["FETCH_HEAD", "COMMIT_EDITMSG", "gc.log", "blackwall-skipped"];

/// Sizes are in bytes.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A larger file is left out, unless it is git's.
    pub file: u64,
    /// Small files, other files and git's files may each add up to this. So no folder of data can
    /// crowd the source out.
    pub each_kind: u64,
    pub small_file: u64,
    pub names: usize,
    pub depth: usize,
}

pub const LIMITS: Limits = Limits {
    file: 50 << 20,
    each_kind: 2 << 30,
    small_file: 1 << 20,
    names: 2_000_000,
    depth: 200,
};

/// For what is not on the host yet, and so must be kept whatever its size.
pub const ANY_SIZE: Limits = Limits { file: u64::MAX, each_kind: u64::MAX, ..LIMITS };

/// A tree of rules. A path that has none takes after the nearest one above it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    pub(crate) is_covered: bool,
    pub(crate) below: BTreeMap<OsString, Scope>,
}

impl Scope {
    pub fn all() -> Self {
        Self { is_covered: true, below: BTreeMap::new() }
    }

    /// Set a folder's rule before those of what it holds.
    pub fn set(&mut self, path: &Path, is_covered: bool) {
        let place = path.iter().fold(self, |above, name| {
            let inherited = Self { is_covered: above.is_covered, below: BTreeMap::new() };
            above.below.entry(name.to_owned()).or_insert(inherited)
        });
        place.is_covered = is_covered;
    }

    /// Gives `name`, in the same folder as `path`, the rules of that path and of all below it.
    pub(crate) fn copy_beside(&mut self, path: &Path, name: &OsStr) -> Option<()> {
        let folder = path.parent()?.iter().try_fold(self, |above, it| above.below.get_mut(it))?;
        let rules = folder.below.get(path.file_name()?)?.clone();
        folder.below.insert(name.to_owned(), rules);
        Some(())
    }

    /// What a sandbox can write below `top`. Any other change there is the user's.
    pub fn writable(plan: &Plan, top: &Path) -> Self {
        let mut scope = Self { is_covered: plan.view.is_writable(top), below: BTreeMap::new() };
        for path in plan.view.paths_in(top) {
            // Blackwall itself adds to this folder, for a worktree that was made inside.
            let is_records =
                plan.open_repositories.iter().any(|it| it.common.join("worktrees") == *path);
            scope.set(
                path.strip_prefix(top).unwrap_or(path),
                is_records || plan.view.is_writable(path),
            );
        }
        for git in plan.open_repositories.iter().flat_map(|it| [&it.folder, &it.common]) {
            for git in git.strip_prefix(top).into_iter() {
                GIT_NOISE.iter().for_each(|name| scope.set(&git.join(name), false));
            }
        }
        scope
    }
}
