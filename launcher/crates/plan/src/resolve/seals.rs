//! Making read-only, within the writable grants, what something outside obeys later.

use std::collections::BTreeMap;
use std::path::Path;

use blackwall_paths::ResolvedPath;
use blackwall_policy::{Policy, Reason};

use crate::facts::{Facts, GrantKind, SealKind, is_lifted};
use crate::{Access, OpenRepository, View};

enum Change {
    Seal,
    OpenForCommits,
}

pub fn apply(
    mut view: View,
    policy: &Policy,
    facts: &Facts,
    open: &[OpenRepository],
    notes: &mut Vec<String>,
) -> View {
    let seals =
        facts.found.seals.iter().filter(|it| !is_lifted(&facts.named_writable, &it.path.real));
    let whole = seals.clone().filter(|seal| matches!(seal.kind, SealKind::Plain | SealKind::Git));
    let mut changes: BTreeMap<_, _> = whole.map(|seal| (&seal.path.real, Change::Seal)).collect();
    let git_directories = open.iter().flat_map(|open| [&open.folder, &open.common]);
    changes.extend(git_directories.map(|folder| (folder, Change::OpenForCommits)));

    for (path, change) in changes {
        match (change, &policy.git) {
            (Change::OpenForCommits, Some(rule)) => {
                view.set(path, Access::Write, rule.origin.clone())
            }
            _ if view.is_writable(path) => view.set(path, Access::Sealed, Reason::RunsLater.into()),
            _ => {}
        }
    }
    for seal in seals.clone().filter(|seal| seal.kind == SealKind::StaysAbsent) {
        if view.is_writable(&seal.path.real) {
            view.set(&seal.path.real, Access::Absent, Reason::RunsLater.into());
        }
    }
    if view.at(&facts.project).is_some_and(|rule| rule.value == Access::Sealed) {
        notes.push(
            "the project is read-only, as something outside obeys it; `-w .` opens it".into(),
        );
    }
    let read_only = facts
        .found
        .grants
        .iter()
        .filter(|grant| matches!(grant.kind, GrantKind::Read | GrantKind::Private(_)));
    let denied = facts.denials.iter().map(|denial| &denial.path);
    for path in seals.map(|it| &it.path).chain(read_only.map(|it| &it.path)).chain(denied) {
        pin_way_to(&mut view, path);
    }
    view
}

/// Keeps the links and folders that a path goes through from being replaced.
fn pin_way_to(view: &mut View, path: &ResolvedPath) {
    for step in path.links.iter().map(|link| &link.at).chain(&path.detours) {
        pin(view, step);
    }
}

pub fn pin(view: &mut View, path: &Path) {
    let is_loose =
        view.at(path).is_none_or(|rule| rule.value == Access::Write && rule.origin.is_asked_for());
    if is_loose && path.parent().is_some_and(|parent| view.is_writable(parent)) {
        view.set(path, Access::Pinned, Reason::LeadsToProtected.into());
    }
}
