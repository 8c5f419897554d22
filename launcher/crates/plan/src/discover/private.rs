//! The paths that are writable inside, and whose writes are kept for the project and not on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::{End, ResolvedPath, check_implied_path, check_named_path, walk};
use blackwall_policy::{Reason, Rule};
use blackwall_store::State;

use super::Scope;
use super::grants::is_kernels;
use crate::facts::{Denial, Findings, Grant, GrantKind, is_lifted};

/// Husky writes about twenty files.
const HUSKY_BUDGET: usize = 200;

fn source(scope: &Scope, name: &Path) -> PathBuf {
    scope.private_folder.join(State::private_name(name))
}

/// The folders of the home in which tools keep their own files, and what `--private` names.
pub fn usual_and_requested(scope: &Scope) -> Result<Findings> {
    let mut found = Findings::default();
    for name in &scope.system().private_in_home {
        let path = scope.host.home.below(name);
        if check_implied_path(&path, &scope.writes).is_ok()
            && !scope.host.is_home_or_above(&path.real)
        {
            found.grant(path, GrantKind::PrivateInHome(source(scope, name)), Reason::PrivateHome);
        }
    }
    for Rule { value, origin } in &scope.policy.private {
        let path = scope.host.resolve(value);
        check(scope, &path)
            .with_context(|| format!("cannot make {} private ({origin})", value.display()))?;
        // A file and a folder at one path each keep their own.
        let name = if path.end == End::File { path.real.join("file") } else { path.real.clone() };
        found.grant(path, GrantKind::Private(source(scope, &name)), origin.clone());
    }
    Ok(found)
}

fn check(scope: &Scope, path: &ResolvedPath) -> Result<()> {
    let (host, real) = (scope.host, &path.real);
    check_named_path(path, &scope.writes)?;
    ensure!(path.end != End::Blocked, "the way to it ends at {}", real.display());
    ensure!(*real != host.folder, "it is the project itself");
    ensure!(real != "/" && !is_kernels(real), "the sandbox has its own already");
    let is_below_home = real.starts_with(&host.home.real) && !host.is_home_or_above(real);
    ensure!(
        !scope.policy.is_for_mac() || is_below_home && !scope.is_in_writable_grant(real),
        "on a Mac, --private works only in the home, and outside the project"
    );
    Ok(())
}

pub fn files_among(denials: &[Denial], grants: &[Grant]) -> BTreeSet<PathBuf> {
    let stores = grants.iter().filter_map(|grant| match &grant.kind {
        GrantKind::Private(store) | GrantKind::PrivateInHome(store) => {
            Some((&grant.path.real, store))
        }
        _ => None,
    });
    let stores: BTreeMap<_, _> = stores.map(|(path, store)| (path.as_path(), store)).collect();
    let is_file = |path: &ResolvedPath| {
        let (top, store) = path.real.ancestors().find_map(|it| stores.get_key_value(it))?;
        let kept = store.iter().chain(path.real.strip_prefix(top).ok()?).collect::<PathBuf>();
        Some(kept.symlink_metadata().map_or(path.end == End::File, |it| !it.is_dir()))
    };
    let asked = denials.iter().filter(|it| it.rule.origin.is_asked_for());
    asked.filter(|it| is_file(&it.path) == Some(true)).map(|it| it.path.real.clone()).collect()
}

/// Husky writes its hooks to `.husky/_` at each `npm install`, and the host's git runs what is there.
/// So the sandbox gets a copy of that folder.
pub fn husky(scope: &Scope, work_trees: &BTreeSet<PathBuf>) -> Findings {
    let mut found = Findings::default();
    let tops = work_trees.iter().chain([&scope.host.folder]).collect::<BTreeSet<_>>();
    let is_drafted =
        |top: &Path| scope.policy.draft.is_some() && top.starts_with(&scope.host.folder);
    for top in tops.into_iter().filter(|it| !scope.policy.is_for_mac() && !is_drafted(it)) {
        let (above, path) = (top.join(".husky"), ResolvedPath::under(top, ".husky/_".as_ref()));
        let is_usual = path.links.is_empty()
            && matches!(path.end, End::Folder | End::Missing)
            && above.is_dir()
            && scope.is_in_writable_grant(&above);
        let is_named = || {
            let is_private =
                |it: &Rule<PathBuf>| path.real.starts_with(scope.host.resolve(&it.value).real);
            [&above, &path.real].iter().any(|it| is_lifted(&scope.named_writable, it))
                || scope.policy.private.iter().any(is_private)
        };
        if is_usual && !is_named() {
            walk(&path.real, HUSKY_BUDGET, |folder, name, kind| {
                found.seeds.extend(kind.is_file().then(|| folder.join(name)));
                false
            });
            let kind = GrantKind::Private(source(scope, &path.real));
            found.grant(path, kind, Reason::Husky);
        }
    }
    found
}
