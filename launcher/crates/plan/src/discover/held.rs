//! The sealed folders that the sandbox could get a private copy of.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::DEFAULTS;

use super::Scope;
use crate::facts::{RepositoryFacts, Seal, SealKind};
use crate::git::up_to_work_tree;

/// Each takes a mount.
const WORKTREE_LIMIT: usize = 500;

pub fn folders(
    scope: &Scope,
    seals: &[Seal],
    repositories: &[RepositoryFacts],
) -> BTreeMap<PathBuf, Vec<PathBuf>> {
    let (mut found, project) = (BTreeMap::new(), &scope.host.folder);
    if scope.policy.is_for_mac() {
        return found;
    }
    for Seal { path, .. } in seals.iter().filter(|it| it.kind == SealKind::Plain) {
        let Ok(rest) = path.real.strip_prefix(project) else { continue };
        let is_among = |names: &[String]| names.iter().any(|name| rest == name.as_str());
        let is_folder = match path.end {
            // A repository is sealed whole only if it cannot be checked.
            End::Folder => is_readable(&path.real) && !path.real.join(".git").exists(),
            End::Missing => path.links.is_empty() && is_among(&DEFAULTS.project_seals),
            End::File | End::Blocked => false,
        };
        let is_versions =
            rest.iter().any(|it| DEFAULTS.never_held.iter().any(|name| it == name.as_str()));
        if is_folder && rest != "" && !is_versions && !is_among(&DEFAULTS.sealed_files) {
            let large = DEFAULTS.left_out_of_copies.iter().map(|name| path.real.join(name));
            let large = large
                .filter(|it| path.exists() && it.symlink_metadata().is_ok_and(|it| it.is_dir()));
            found.insert(path.real.clone(), large.collect());
        }
    }
    // `git worktree add` writes there.
    for own in repositories.iter().filter(|it| project.starts_with(&it.paths.work_tree)) {
        let folder = ResolvedPath::under(&own.paths.common, "worktrees".as_ref());
        let entries = folder.real.read_dir().into_iter().flatten().flatten();
        let worktrees: Vec<_> = entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .map(|it| it.path())
            .collect();
        if folder.links.is_empty() && folder.end != End::File && worktrees.len() <= WORKTREE_LIMIT {
            found.insert(folder.real, worktrees);
        }
    }
    found
}

fn is_readable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::READ_OK | rustix::fs::Access::EXEC_OK).is_ok()
}

/// Where a repository that is made inside is kept, if the project has none and lies in none.
pub fn new_repository(scope: &Scope, has_repository: bool) -> Option<PathBuf> {
    let (policy, git) = (scope.policy, scope.host.folder.join(".git"));
    let is_in_one =
        has_repository && up_to_work_tree(scope.host).into_iter().any(crate::git::has_repository);
    let is_wanted = !is_in_one
        && !policy.is_for_mac()
        && !policy.keeps_git_read_only()
        && policy.draft.is_none();
    let is_free = || !scope.writes.state().absent_or_placeholders([&*git].into_iter()).is_empty();
    (is_wanted && is_free()).then(|| scope.writes.state().new_repository(&scope.host.folder))
}
