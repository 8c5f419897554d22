//! `--git commit`: which git directories are writable, and the copies that git gets of their files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_policy::{DEFAULTS, Reason};

use crate::facts::{Facts, RepositoryFacts, SealKind, is_lifted};
use crate::{Access, GitMarks, OWN_FOLDER, OpenRepository, View};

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
    let copies = copies();
    let commons: BTreeSet<_> = open.iter().map(|open| &open.common).collect();
    for (number, common) in commons.into_iter().enumerate() {
        let config = common.join("config");
        let seal = view.at(&config).filter(|it| it.value == Access::Sealed).cloned();
        if let Some(seal) = seal.filter(|_| view.is_writable(common)) {
            let copy = copies.join(format!("config-{number}"));
            view.set(&copies, Access::Scratch, Reason::RunsLater.into());
            view.set(config, Access::Shadowed(copy), seal.origin);
        }
    }
    view
}

fn copies() -> PathBuf {
    Path::new(OWN_FOLDER).join("git-copies")
}

/// An index that the sandbox cannot write is marked in a copy. Returns the marks that are left to be
/// made in the user's own files.
pub fn with_index_copies(mut view: View, facts: &Facts) -> (View, GitMarks) {
    let mut marks = facts.git_marks.clone();
    let read_only = marks.skipped.extract_if(.., |index, _| !view.is_writable(index));
    for (number, (index, skipped)) in read_only.collect::<Vec<_>>().into_iter().enumerate() {
        if view.shows(&index) && view.at(&index).is_none() {
            let access = Access::Index {
                copy: copies().join(format!("index-{number}")),
                hidden: skipped.paths.into_iter().map(Into::into).collect(),
                is_sha256: skipped.is_sha256,
            };
            view.set(copies(), Access::Scratch, Reason::RunsLater.into());
            view.set(index, access, Reason::GitSettings.into());
        }
    }
    (view, marks)
}
