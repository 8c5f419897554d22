//! What the policy takes away. It has the last word, over every grant.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use blackwall_policy::{Origin, Reason};

use super::seals::pin;
use crate::facts::{Denial, DenialKind, Facts};
use crate::{Access, View};

pub type Denied = BTreeMap<PathBuf, Origin>;

/// The real paths that are to be hidden.
pub fn hidden_paths(facts: &Facts) -> Result<Denied> {
    let denied = paths(facts, DenialKind::Hide);
    if let Some((path, origin)) = facts.project.ancestors().find_map(|it| denied.get_key_value(it))
    {
        bail!(
            "the project lies in {}, which is hidden ({origin}); start elsewhere, or hide less",
            path.display()
        );
    }
    Ok(denied)
}

fn paths(facts: &Facts, kind: DenialKind) -> Denied {
    paths_where(facts, |it| it.kind == kind)
}

/// Of several rules for one path, the same one is named whatever their order.
fn paths_where(facts: &Facts, is_wanted: impl Fn(&Denial) -> bool) -> Denied {
    let denials = facts.denials.iter().filter(|it| is_wanted(it) && !it.ends_at_file);
    let mut denials: Vec<_> =
        denials.map(|it| (it.path.real.clone(), it.rule.origin.clone())).collect();
    denials.sort();
    denials.into_iter().collect()
}

pub fn is_denied(denied: &Denied, path: &Path) -> bool {
    path.ancestors().any(|above| denied.contains_key(above))
}

pub fn holds_denied(denied: &Denied, folder: &Path) -> bool {
    denied.range(folder.to_owned()..).next().is_some_and(|(path, _)| path.starts_with(folder))
}

pub fn keep_from_writing(mut view: View, facts: &Facts) -> View {
    // What lies below a file cannot exist for as long as that file stays. `below_files` is for afterwards.
    for denial in facts.denials.iter().filter(|denial| denial.ends_at_file) {
        pin(&mut view, &denial.path.real);
    }
    for (path, origin) in paths(facts, DenialKind::ReadOnly) {
        let inside = view.paths_in(&path).filter(|path| view.is_writable(path));
        let whole = view.is_writable(&path).then_some(&path);
        for path in inside.chain(whole).cloned().collect::<Vec<_>>() {
            view.set(path, Access::Sealed, origin.clone());
        }
    }
    view
}

/// The files that stand where a rule has a folder, and what such a folder is to be if the host makes it.
pub fn below_files(facts: &Facts, view: &View) -> BTreeMap<PathBuf, Access> {
    let mut closed = BTreeMap::new();
    for denial in facts.denials.iter().filter(|it| it.ends_at_file && view.shows(&it.path.real)) {
        let path = denial.path.real.clone();
        match denial.kind {
            DenialKind::Hide => drop(closed.insert(path, Access::Hidden)),
            DenialKind::ReadOnly => drop(closed.entry(path).or_insert(Access::Sealed)),
        }
    }
    closed
}

pub fn hide(mut view: View, denied: &Denied) -> View {
    for (path, origin) in
        denied.iter().filter(|(path, _)| !path.parent().is_some_and(|it| is_denied(denied, it)))
    {
        view.withdraw(path);
        if view.shows(path) {
            view.set(path, Access::Hidden, origin.clone());
        }
    }
    // An overlay cannot leave one name out, so a cache that holds a denied path starts empty.
    let caches = view.entries().filter_map(|(path, rule)| match &rule.value {
        Access::Cache { name, warm: Some(warm) }
            if is_denied(denied, warm) || holds_denied(denied, warm) =>
        {
            Some((path.to_owned(), Access::Cache { name, warm: None }, rule.origin.clone()))
        }
        _ => None,
    });
    for (path, access, origin) in caches.collect::<Vec<_>>() {
        view.set(path, access, origin);
    }
    view
}

fn is_all_private(view: &View, folder: &Path) -> bool {
    let mut inside = view.paths_in(folder).filter_map(|path| view.at(path));
    inside.all(|it| matches!(it.value, Access::Private { .. }))
}

/// A denial also closes what the sandbox keeps of its own at that path. Either kind leaves it empty.
pub fn close_private(mut view: View, facts: &Facts) -> View {
    let asked_for =
        |kind| paths_where(facts, |it| it.kind == kind && it.rule.origin.is_asked_for());
    let mut asked = asked_for(DenialKind::ReadOnly);
    asked.extend(asked_for(DenialKind::Hide));
    let empty = |is_file| if is_file { Access::File(Vec::new()) } else { Access::Empty };
    for (path, origin) in asked {
        for top in view.paths_in(&path).cloned().collect::<Vec<_>>() {
            if let Some(&Access::Private { is_file, .. }) = view.at(&top).map(|it| &it.value) {
                let is_on_host = top.parent().is_some_and(|it| view.shows(it));
                let closed = match is_on_host {
                    false => empty(is_file),
                    // Nothing can be mounted in a hidden folder.
                    true if !is_all_private(&view, &top) => Access::Frozen { guarded: true },
                    true => {
                        view.withdraw(&top);
                        Access::Hidden
                    }
                };
                view.set(top, closed, origin.clone());
            }
        }
        let Some((top, Access::Private { source, is_file: false, .. })) =
            view.nearest(&path).map(|(top, rule)| (top.to_owned(), rule.value.clone()))
        else {
            continue;
        };
        // Otherwise a folder on the way could be renamed, and be open at the next launch.
        for above in path.ancestors().skip(1).take_while(|it| *it != top) {
            let source = source.join(above.strip_prefix(&top).unwrap_or(above));
            let pin = Access::Private { source, is_file: false, guarded: false };
            view.set(above, pin, Reason::LeadsToProtected.into());
        }
        view.set(&path, empty(facts.private_files.contains(&path)), origin);
    }
    view
}
