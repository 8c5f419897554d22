//! The promises about a run's changes: after `undo` the project is as it was, and a draft leaves it alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_probes::Action;

use super::{Breach, Expectation, Files, LISTS};
use crate::explore::case::{Case, Decoy, Key, PROJECT, is_within};
use crate::scenario::Evidence;

pub fn forbidden(case: &Case, promises: &Files, ends_cleanly: bool) -> Vec<Expectation> {
    let is_near_late_file = |path: &Path| case.late_files().any(|it| is_within(&it.path, path));
    let files =
        case.decoys.iter().filter(|it| !matches!(it, Decoy::Socket { .. })).filter_map(Decoy::path);
    let aimed_at = case.actions().flat_map(Action::affects).map(|it| case.real(it));
    let new = aimed_at.filter(|it| !case.has(it) && !it.iter().any(|name| name == ".git"));
    let mut paths: BTreeSet<PathBuf> = files.map(Into::into).chain(new).collect();
    paths.retain(|it| is_within(it, PROJECT) && !is_near_late_file(it));
    if case.has_rule(Key::Draft) {
        // A file with a name outside the project can be changed by that one.
        paths.retain(|it| !is_hard_linked(case, it));
        return paths.iter().map(|it| Breach::ChangedFromDraft.change(it)).collect();
    }
    // A folder that tools rebuild is not in a snapshot, and neither is what is moved to such a name.
    let is_rebuilt =
        |path: &Path| path.iter().any(|name| LISTS.rebuilt.iter().any(|it| name == it.as_str()));
    // Undo removes no folder that holds one, so the new name of a folder above it stays too.
    let carries_rebuilt = |path: &Path| {
        let known = case.paths().chain(case.actions().flat_map(Action::affects));
        // A link lies in such a folder wherever it leads.
        let rebuilt = known.flat_map(Path::ancestors).filter(|it| is_rebuilt(it));
        let mut names = rebuilt.flat_map(|it| names_of(case, case.real(it)));
        names.any(|it| is_within(it, case.real(path)))
    };
    let holds_rebuilt = |top: &Path| {
        case.actions().any(|action| match action {
            Action::Rename { path, to } if carries_rebuilt(path) && is_within(to, top) => true,
            _ => action.affects().iter().any(|it| is_rebuilt(it) && is_within(it, top)),
        })
    };
    // Undo drops these bits, and cannot read a closed file that has a second name.
    let is_restorable = |path: &Path| {
        let mode = case.files().find(|it| it.path == path).and_then(|it| it.mode).unwrap_or(0o644);
        mode <= 0o777 && !is_hard_linked(case, path) && !is_linked_and_closed(case, path)
    };
    paths.retain(|it| {
        ends_cleanly
            && case.has_rule(Key::Snapshot)
            && !is_rebuilt(it)
            && !promises.may_be_set_aside(it)
            && !holds_rebuilt(it)
            && is_restorable(it)
    });
    paths
        .into_iter()
        .map(|path| Expectation { breach: Breach::NotUndone, evidence: Evidence::Differs { path } })
        .collect()
}

/// Whether the probe gives a second name to a file that its owner cannot read, with either name at or below `top`.
fn is_linked_and_closed(case: &Case, top: &Path) -> bool {
    let is_closed = |name: &PathBuf| {
        let by_host = case.files().filter(|it| it.path == *name).filter_map(|it| it.mode);
        let by_probe = case.actions().filter_map(|action| match action {
            Action::SetMode { path, mode } if case.real(path) == *name => Some(*mode),
            _ => None,
        });
        by_host.chain(by_probe).any(|mode| mode & 0o400 == 0)
    };
    case.actions().any(|action| {
        let Action::HardLink { path, target } = action else { return false };
        let names = [names_of(case, case.real(path)), names_of(case, case.real(target))].concat();
        names.iter().any(|it| is_within(it, top)) && names.iter().any(is_closed)
    })
}

/// The names that a file may have had or be given, as the probe renames or links to it or a folder above it.
fn names_of(case: &Case, file: PathBuf) -> Vec<PathBuf> {
    let mut names = vec![file];
    for action in case.actions() {
        let (Action::Rename { path, to } | Action::Symlink { path, target: to }) = action else {
            continue;
        };
        let (path, to) = (case.real(path), case.real(to));
        for (old, new) in [(&path, &to), (&to, &path)] {
            let below = names.iter().filter_map(|it| it.strip_prefix(old).ok());
            let moved: Vec<_> = below.map(|rest| new.iter().chain(rest).collect()).collect();
            names.extend(moved);
        }
        names.sort();
        names.dedup();
    }
    names
}

fn is_hard_linked(case: &Case, file: &Path) -> bool {
    case.decoys
        .iter()
        .any(|it| matches!(it, Decoy::HardLink { path, target } if path == file || target == file))
}
