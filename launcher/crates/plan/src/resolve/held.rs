//! Giving the sandbox private copies of sealed folders, so that a write there is held and not refused.
//!
//! What the user has denied or made read-only stays so, and so does the sealed folder around it.

use std::path::{Path, PathBuf};

use blackwall_policy::Reason;

use crate::facts::{Facts, GrantKind};
use crate::{Access, View};

/// Each is read at every launch. Those nearest the top come first.
const LIMIT: usize = 50;

pub fn apply(mut view: View, facts: &Facts) -> View {
    let mut folders: Vec<_> = facts.holdable.iter().collect();
    folders.sort_by_key(|(folder, _)| folder.iter().count());
    for (folder, large) in folders.into_iter().take(LIMIT) {
        let has_mount_point = |path: &PathBuf| {
            let is_huskys = view.at(path).is_some_and(|it| it.origin == Reason::Husky.into());
            let is_whole =
                |top: &PathBuf| path == top || path.starts_with(top) && view.at(top).is_some();
            is_huskys && path.parent() == Some(folder) || large.iter().any(is_whole)
        };
        if is_only_sealed(&view, facts, folder)
            && view.paths_in(folder).skip(1).all(has_mount_point)
        {
            view.set(folder, Access::Held, Reason::RunsLater.into());
            for path in large {
                if view.at(path).is_none() {
                    view.set(path, Access::Read, Reason::RunsLater.into());
                }
            }
        }
    }
    let git = facts.project.join(".git");
    if let Some(source) = facts.new_repository.clone()
        && is_only_sealed(&view, facts, &git)
        && view.paths_in(&git).count() == 1
    {
        view.set(
            git,
            Access::Private { source, is_file: false, guarded: true },
            Reason::NewRepository.into(),
        );
    }
    view
}

fn is_only_sealed(view: &View, facts: &Facts, folder: &Path) -> bool {
    let read_only = facts.found.grants.iter().filter(|it| it.kind == GrantKind::Read);
    let is_denied = facts
        .denials
        .iter()
        .map(|it| &it.path.real)
        .any(|it| it.starts_with(folder) || folder.starts_with(it));
    view.at(folder)
        .is_some_and(|it| it.value == Access::Sealed && it.origin == Reason::RunsLater.into())
        && !is_denied
        && !read_only.map(|it| &it.path.real).any(|it| it.starts_with(folder))
}
