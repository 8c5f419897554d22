//! What a preset adds: its toolchain, its registries, and caches that are private to the project.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{End, check_implied_path};
use blackwall_policy::preset::{Cache, Place};
use blackwall_policy::{DEFAULTS, Origin, Preset, Reason, Rule};

use super::agent::matching;
use super::{Scope, mirrors};
use crate::facts::{Findings, GrantKind};

pub fn all(scope: &Scope) -> Result<Findings> {
    let mut found = Findings::default();
    for preset in Preset::all() {
        let Some(rule) = scope.policy.presets.get(preset.name).filter(|rule| rule.value) else {
            continue;
        };
        let origin = Origin::Profile(match &rule.origin {
            Origin::Flag(flag) => flag.clone(),
            other => format!("--{}, {other}", preset.name),
        });
        let mut added = one(scope, preset, &origin)?;
        if scope.policy.is_offline && rule.origin == Reason::DetectedPreset.into() {
            added.hosts.clear();
            added.notes.push(format!(
                "the agent's sandbox mode has no network, so {}'s registries are closed; --{} opens them",
                preset.title, preset.name
            ));
        }
        found.merge(added);
    }
    for (folder, preset) in &DEFAULTS.shims {
        if scope.host.search_path().any(|on_path| on_path.ends_with(folder)) {
            let origin = Origin::Profile(format!("{}'s shims on PATH", preset.title));
            found.merge(one(scope, preset, &origin)?);
        }
    }
    Ok(found)
}

fn one(scope: &Scope, preset: &'static Preset, origin: &Origin) -> Result<Findings> {
    let mut found = Findings::default();
    for path in preset.readable.iter().filter_map(|place| locate(scope, place)) {
        let paths = match path.parent().zip(path.file_name().and_then(|it| it.to_str())) {
            Some((folder, name)) if name.contains('*') => {
                matching(&scope.host.resolve(folder).real, name)
            }
            _ => vec![path],
        };
        let paths = paths.iter().map(|path| scope.host.resolve(path));
        found.grants.extend(paths.filter_map(|path| scope.imply(path, origin.clone())));
    }
    for path in preset.left_out.iter().filter_map(|place| locate(scope, place)) {
        let path = scope.host.resolve(&path);
        if path.exists() && !scope.is_granted_by_name(&path.real) {
            let name = scope.host.quoted(&path.real);
            found.once.push(format!(
                "{name} may hold passwords, so it is left out; -r {name} brings it in"
            ));
        }
    }
    let home = &scope.host.home.real;
    found.last_on_path.extend(preset.path.iter().map(|folder| home.join(folder)));
    preset.pass.iter().for_each(|name| scope.pass_variable(name, origin.clone(), &mut found));
    for (name, value) in &preset.set {
        let value = value.strip_prefix("~/").map_or_else(|| value.into(), |rest| home.join(rest));
        found.set_variable(name, value, origin.clone());
    }
    for (name, description) in &preset.caches {
        found.merge(cache(scope, name, description, origin));
    }
    for made in &preset.made {
        if let Some(path) = locate(scope, &made.at) {
            found.merge(made_file(scope, &path, made.text.clone(), origin));
        }
    }
    for host in &preset.hosts {
        found.hosts.push(Rule { value: host.parse()?, origin: origin.clone() });
    }
    found.merge(mirrors::of(scope, preset, origin));
    Ok(found)
}

pub fn locate(scope: &Scope, place: &Place) -> Option<PathBuf> {
    place.on(scope.host, scope.policy.is_for_mac())
}

fn cache(scope: &Scope, name: &'static str, cache: &Cache, origin: &Origin) -> Findings {
    let (mut found, host) = (Findings::default(), scope.host);
    let Some(on_host) = locate(scope, &cache.at) else { return found };
    let inside = cache.inside.as_ref().and_then(|place| locate(scope, place));
    let inside = host.resolve(inside.as_ref().unwrap_or(&on_host));
    if let Some(variable) = &cache.variable {
        found.set_variable(variable, &inside.real, origin.clone());
    }
    if host.is_home_or_above(&inside.real) || check_implied_path(&inside, &scope.writes).is_err() {
        return found;
    }
    let warm = warm_source(scope, &on_host, &mut found).filter(|_| cache.warm);
    found.grant(inside, GrantKind::Cache { name, warm }, origin.clone());
    found
}

/// The real path of the user's own cache, if a private one can start with what it holds.
pub fn warm_source(scope: &Scope, path: &Path, found: &mut Findings) -> Option<PathBuf> {
    // An overlay cannot copy another user's files.
    let is_own = |warm: &PathBuf| warm.metadata().is_ok_and(|it| it.uid() == scope.host.uid);
    let warm = scope.users_file(path, found).filter(|path| path.end == End::Folder)?.real;
    Some(warm).filter(|it| !scope.host.is_home_or_above(it) && is_own(it))
}

/// A file of Blackwall's making, for where nothing of the host's shows.
pub fn made_file(
    scope: &Scope,
    path: &Path,
    text: impl Into<Vec<u8>>,
    origin: &Origin,
) -> Findings {
    let (mut found, path) = (Findings::default(), scope.host.resolve(path));
    if check_implied_path(&path, &scope.writes).is_ok() {
        found.grant(path, GrantKind::Made(text.into()), origin.clone());
    }
    found
}
