//! `--git commit`: which git directories are writable.

use std::collections::BTreeSet;
use std::path::Path;

use blackwall_policy::{DEFAULTS, Reason};

use crate::facts::{Facts, RepositoryFacts, SealKind, is_lifted};
use crate::{Access, OWN_FOLDER, OpenRepository, View};

/// The project's repository, and those whose work trees are writable. A pointer in a work tree may be
/// forged, so it can only lead further into a git directory that is open anyway.
pub fn open_repositories(facts: &Facts, granted: &View) -> Vec<OpenRepository> {
    let other_seals = facts.found.seals.iter().filter(|seal| seal.kind == SealKind::Plain);
    let other_seals = other_seals.map(|seal| &*seal.path.real);
    let other_seals: BTreeSet<_> = other_seals
        .filter(|it| granted.is_writable(it) && !is_lifted(&facts.named_writable, it))
        .collect();
    let is_projects = |it: &RepositoryFacts| facts.project.starts_with(&it.paths.work_tree);
    let may_open = |it: &&RepositoryFacts| {
        let OpenRepository { work_tree, folder, common } = &it.paths;
        let is_narrowed = granted
            .governing(folder)
            .is_some_and(|rule| rule.value == Access::Read && rule.origin.is_asked_for());
        let in_other_seal = || {
            folder.ancestors().any(|above| other_seals.contains(above))
                || !it.is_plain
                    && common.iter().any(|name| name != ".git" && DEFAULTS.protects(name))
        };
        (is_projects(it) || granted.is_writable(work_tree))
            && granted.shows(folder)
            && !is_narrowed
            && !in_other_seal()
            && !is_lifted(&facts.named_writable, folder)
    };
    let (direct, pointed_at): (Vec<_>, Vec<_>) =
        facts.repositories.iter().filter(may_open).partition(|it| it.is_plain || is_projects(it));
    let opened: BTreeSet<_> = direct.iter().map(|it| &*it.paths.common).collect();
    let belongs =
        |it: &&RepositoryFacts| it.paths.folder.ancestors().any(|above| opened.contains(above));

    let mut open = BTreeSet::new();
    for repository in direct.iter().copied().chain(pointed_at.into_iter().filter(belongs)) {
        let common = &repository.paths.common;
        open.insert(repository.paths.clone());
        // With a worktree's objects, the main work tree's index is open too.
        open.extend(repository.main_work_tree.clone().map(|work_tree| OpenRepository {
            work_tree,
            folder: common.clone(),
            common: common.clone(),
        }));
    }
    open.into_iter().collect()
}

/// Git gives up half way through `switch --track` if it cannot save its config, so it gets a copy.
pub fn with_shadow_configs(mut view: View, open: &[OpenRepository]) -> View {
    let copies = Path::new(OWN_FOLDER).join("git-configs");
    let commons: BTreeSet<_> = open.iter().map(|open| &open.common).collect();
    for (number, common) in commons.into_iter().enumerate() {
        let config = common.join("config");
        if view.is_writable(common) && view.at(&config).is_some_and(|it| it.value == Access::Sealed)
        {
            let copy = copies.join(format!("config-{number}"));
            view.set(&copies, Access::Scratch, Reason::RunsLater.into());
            view.set(config, Access::Shadowed(copy), Reason::RunsLater.into());
        }
    }
    view
}
