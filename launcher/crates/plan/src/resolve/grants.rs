//! The view that the grants alone would give.

use std::path::Path;

use blackwall_paths::End;
use blackwall_policy::{Origin, Reason};

use crate::facts::{Facts, Grant, GrantKind};
use crate::{Access, View};

pub fn view(facts: &Facts, notes: &mut Vec<String>) -> View {
    let grants = &facts.found.grants;
    let mut view = View::default();
    for grant in sorted(grants) {
        let access = match &grant.kind {
            GrantKind::System | GrantKind::Read | GrantKind::InRoot { writable: false } => {
                Access::Read
            }
            GrantKind::Project
            | GrantKind::Drafted
            | GrantKind::Write
            | GrantKind::InRoot { writable: true } => Access::Write,
            GrantKind::Devices => Access::Devices,
            GrantKind::Processes => Access::Processes,
            GrantKind::Temporary => Access::Scratch,
            GrantKind::Socket => Access::Socket,
            GrantKind::Gpu => Access::Device,
            GrantKind::Private(source) => private(source, grant.path.end == End::File),
            GrantKind::Replacement(text) => Access::File(text.clone()),
            _ => continue,
        };
        // A redundant `-w` of the project leaves it the project.
        let is_redundant = access == Access::Write
            && view.at(&grant.path.real).is_some_and(|it| it.origin == Reason::Project.into());
        if !is_redundant {
            view.set(&grant.path.real, access, grant.origin.clone());
        }
    }
    for grant in sorted(grants) {
        if let Some(access) = private_folder(grant, &view, facts) {
            view.set(&grant.path.real, access, grant.origin.clone());
        }
    }
    let mut view = with_implied(view, grants, notes);
    for grant in sorted(grants) {
        let path = &grant.path.real;
        match &grant.kind {
            GrantKind::Implied { .. } => continue,
            GrantKind::Made(_) if view.shows(path) || view.at(path).is_some() => continue,
            GrantKind::Made(text) => {
                view.set(path, Access::File(text.clone()), grant.origin.clone())
            }
            // Nothing can be mounted on an absent name among the host's own files.
            GrantKind::Temporary
            | GrantKind::Home
            | GrantKind::TemporaryInHome
            | GrantKind::Cache { .. }
                if grant.path.end != End::Folder
                    && !view.shows(path)
                    && path.parent().is_some_and(|it| view.shows(it)) =>
            {
                view.remove(path);
            }
            _ => {}
        }
        add_links(&mut view, grant);
    }
    view
}

/// Whether it is guarded is settled last.
fn private(source: &Path, is_file: bool) -> Access {
    Access::Private { source: source.to_owned(), is_file, guarded: false }
}

/// Where the host's folder shows, so do its links.
fn without_needless_links(mut view: View) -> View {
    let links = view.paths(|access| matches!(access, Access::Link(_)));
    let needless = links.filter(|link| link.parent().is_some_and(|parent| view.shows(parent)));
    for link in needless.map(Path::to_owned).collect::<Vec<_>>() {
        view.remove(&link);
    }
    view
}

/// Each folder before what it holds, and at one path the weakest first.
fn sorted<'a>(grants: impl IntoIterator<Item = &'a Grant>) -> Vec<&'a Grant> {
    let mut grants = Vec::from_iter(grants);
    grants.sort_by_key(|grant| (&grant.path.real, &grant.kind, &grant.origin));
    grants
}

/// The empty home, or a folder in it for temporary files or a cache, unless a grant gives the host's.
fn private_folder(grant: &Grant, view: &View, facts: &Facts) -> Option<Access> {
    let path = &grant.path.real;
    let nearest = view.nearest(path);
    let is_free =
        nearest.is_none_or(|(at, it)| at != path && it.origin == Origin::Default(Reason::Home));
    match &grant.kind {
        GrantKind::Home => {
            let is_granted = nearest.is_some_and(|(_, it)| it.origin.is_asked_for());
            (!is_granted).then_some(Access::Empty)
        }
        GrantKind::TemporaryInHome => is_free.then_some(Access::Scratch),
        GrantKind::PrivateInHome(source) => is_free.then(|| private(source, false)),
        GrantKind::Cache { name, warm } => {
            // The policy may give the host's own cache, short of giving the whole home.
            let is_taken = nearest.is_some_and(|(at, it)| {
                at == path || it.value == Access::Write && !facts.home.starts_with(at)
            });
            let has_no_place = view.shows(path) && grant.path.end != End::Folder;
            (!is_taken && !is_made_private(view, path) && !has_no_place)
                .then(|| Access::Cache { name, warm: warm.clone() })
        }
        _ => None,
    }
}

/// Adds what something needs to read, where nothing shows it yet.
pub fn with_implied<'a>(
    mut view: View,
    grants: impl IntoIterator<Item = &'a Grant>,
    notes: &mut Vec<String>,
) -> View {
    let mut refused = Vec::new();
    for grant in sorted(grants) {
        let path = &grant.path.real;
        match &grant.kind {
            GrantKind::Implied { .. } if view.at(path).is_some() && !view.shows(path) => {}
            GrantKind::Implied { .. } if is_made_private(&view, path) => {}
            GrantKind::Implied { planted: Some(why) } => refused.push((grant, why)),
            GrantKind::Implied { planted: None } => {
                if !view.shows(path) {
                    view.set(path, Access::Read, grant.origin.clone());
                }
                add_links(&mut view, grant);
            }
            _ => {}
        }
    }
    for (grant, why) in refused {
        match view.shows(&grant.path.real) {
            true => add_links(&mut view, grant),
            false => notes.push(format!("{why} with -r")),
        }
    }
    without_needless_links(view)
}

/// Whether `--private` keeps the host's own from showing here.
fn is_made_private(view: &View, path: &Path) -> bool {
    let rule = view.governing(path);
    rule.is_some_and(|it| matches!(it.value, Access::Private { .. }) && it.origin.is_asked_for())
}

/// A path works by the name that was used for it, so the links on its way appear too.
fn add_links(view: &mut View, grant: &Grant) {
    for link in &grant.path.links {
        if view.at(&link.at).is_none() && !view.shows(&link.at) && !link.at.starts_with("/proc") {
            view.set(&link.at, Access::Link(link.target.clone()), grant.origin.clone());
        }
    }
}
