//! Agents' settings that appeared in the project, at names which can have no placeholder.

use std::path::{Path, PathBuf};

use blackwall_paths::ResolvedPath;
use blackwall_paths::files::restore_owner_access;
use blackwall_plan::Plan;

use super::Since;
use super::set_aside::set_aside;

/// Those of the plan's names that are absent now. What the user has made at a stop is theirs.
pub fn absent(plan: &Plan) -> Vec<PathBuf> {
    plan.kept_absent.iter().filter(|name| !is_there(name)).cloned().collect()
}

fn is_there(name: &Path) -> bool {
    name.symlink_metadata().is_ok()
}

pub fn set_aside_new(names: &[PathBuf], plan: &Plan, since: Since) {
    for name in names {
        // The run may have closed the folder that holds it.
        let folder = ResolvedPath::of(name.parent().unwrap_or(name));
        let new_link = folder.links.iter().map(|link| &link.at).find(|it| since.changed(it));
        if new_link.is_none() && plan.view.is_writable(&folder.real) && since.changed(&folder.real)
        {
            let _ = restore_owner_access(&folder.real);
        }
        // What a new link leads to may be filled by a later run, or be the sandbox's own elsewhere.
        let path = new_link
            .cloned()
            .or_else(|| Some(folder.real.join(name.file_name()?)).filter(|it| is_there(it)));
        if let Some(path) = path.filter(|it| plan.view.is_writable(it)) {
            set_aside(
                &path,
                "an agent's settings appeared during the run, and could make it run a program",
            );
        }
    }
}
