//! Opening the folders that a sandbox has closed. They would keep the checks and the clean-up from working.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use blackwall_paths::ResolvedPath;
use blackwall_plan::{Access, Plan};

const OWNERS: u32 = 0o700;

/// Where each writable folder lies, and the permissions that it had.
#[derive(Default)]
pub struct WritableFolders(Vec<(PathBuf, Permissions)>);

impl WritableFolders {
    pub fn of(plan: &Plan) -> Self {
        let folders = plan.view.paths(|access| matches!(access, Access::Write | Access::Pinned));
        let with_permissions = |path: &Path| match fs::symlink_metadata(path) {
            Ok(found) => found.is_dir().then(|| (plan.place_of(path), found.permissions())),
            // It will be made, to hold a placeholder.
            Err(_) => Some((plan.place_of(path), Permissions::from_mode(OWNERS))),
        };
        Self(folders.filter_map(with_permissions).collect())
    }

    pub fn reopen(&self) {
        for (folder, before) in &self.0 {
            let is_closed = |now: fs::Metadata| {
                now.is_dir() && before.mode() & OWNERS & !now.permissions().mode() != 0
            };
            // An earlier run may have left a link in a draft.
            if fs::symlink_metadata(folder).is_ok_and(is_closed)
                && ResolvedPath::of(folder).links.is_empty()
            {
                // If this fails, the scan names the folder as one that it could not search.
                let _ = fs::set_permissions(folder, before.clone());
            }
        }
    }
}
