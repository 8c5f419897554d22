//! Keeping an absent name from appearing where no placeholder can stand for it.
//!
//! That is so for a denied path in a folder that is read-only or another account's, and for a start-up
//! file such as `~/.bash_profile`, whose placeholder would break the user's shell. The folder is then frozen.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_policy::Rule;

use super::denials::{Denied, is_denied};
use crate::facts::{DenialKind, Facts, Listing, SealKind, is_lifted};
use crate::{Access, View};

pub fn apply(mut view: View, facts: &Facts, denied: &Denied, notes: &mut Vec<String>) -> View {
    let nothing = Listing::new();
    let mut folders: BTreeMap<PathBuf, &Listing> = BTreeMap::new();
    let start_up = facts.found.seals.iter().filter(|seal| seal.kind == SealKind::AbsentFile);
    let mut start_up: Vec<_> = start_up.map(|seal| &seal.path.real).collect();
    start_up.sort();
    for path in start_up
        .into_iter()
        .filter(|it| view.is_writable(it) && !is_lifted(&facts.named_writable, it))
    {
        if let Some((folder, listing)) = facts.listing_above(path)
            && folders.insert(folder.clone(), listing).is_none()
        {
            notes.push(format!(
                "no new name can be made directly in {}, so that none can become {}, which runs later",
                folder.display(),
                path.display()
            ));
        }
    }
    let hidden = facts.denials.iter().filter(|it| it.kind == DenialKind::Hide);
    let absent = hidden.filter(|it| it.is_absent || it.ends_at_file);
    for parent in absent.filter_map(|denial| denial.path.real.parent()) {
        let is_read_only = view.shows(parent) && !view.is_writable(parent);
        let Some((sealed, _)) =
            view.nearest(parent).filter(|_| is_read_only && !is_denied(denied, parent))
        else {
            continue;
        };
        match facts.listing_above(parent) {
            Some((folder, listing)) if folder.starts_with(sealed) || !view.is_writable(folder) => {
                folders.insert(folder.clone(), listing)
            }
            // The sealed folder is absent itself, and only its placeholder will stand there.
            _ => folders.insert(sealed.to_owned(), &nothing),
        };
    }
    let unwritable = facts.unwritable_folders.iter().filter(|it| view.is_writable(it));
    for folder in unwritable.filter(|it| !is_denied(denied, it)) {
        folders.insert(folder.clone(), facts.listings.get(folder).unwrap_or(&nothing));
        notes.push(format!(
            "{} shows only the names that you can list in it now, since it is not yours to write, and a denied name could appear there",
            folder.display()
        ));
    }
    for (folder, listing) in folders {
        freeze(&mut view, &folder, listing);
    }
    view
}

/// Replaces a folder by one that holds only the names of `listing`, each as open as it was.
fn freeze(view: &mut View, folder: &Path, listing: &Listing) {
    let Some(Rule { origin, .. }) = view.governing(folder).filter(|_| view.shows(folder)).cloned()
    else {
        return;
    };
    let is_listed = |path: &Path| {
        let name = path.strip_prefix(folder).ok().and_then(|rest| rest.iter().next());
        name.is_none_or(|name| listing.contains_key(name))
    };
    let absent = view.paths_in(folder).filter(|path| !is_listed(path) && view.shows(path));
    for path in absent.cloned().collect::<Vec<_>>() {
        view.remove(&path);
    }
    for (name, target) in listing {
        let path = folder.join(name);
        let Some(rule) = view.governing(&path).filter(|_| view.shows(&path)).cloned() else {
            continue;
        };
        let (access, origin) = match (target, rule.value) {
            (Some(target), _) => (Access::Link(target.clone()), origin.clone()),
            (None, Access::Pinned) => (Access::Write, origin.clone()),
            (None, Access::Write) => (Access::Write, rule.origin),
            (None, _) => (Access::Read, rule.origin),
        };
        view.set(path, access, origin);
    }
    let guarded = folder.parent().is_some_and(|parent| view.shows(parent));
    view.set(folder, Access::Frozen { guarded }, origin);
}
