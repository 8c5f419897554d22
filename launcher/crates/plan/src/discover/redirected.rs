//! Writable grants that a sandbox could have redirected to something that it must not write.
//!
//! `-w` lifts a seal and beats `-r`. A sandbox that can replace the granted name with a link would
//! otherwise choose what the next launch lifts them from.

use std::path::Path;

use anyhow::{Context, Result};
use blackwall_paths::{Exposure, ResolvedPath, Untrusted, WriteHistory};
use blackwall_policy::DEFAULTS;

use super::Scope;
use crate::facts::{Findings, GrantKind, SealKind};

pub fn refuse(scope: &Scope, found: &Findings) -> Result<()> {
    for rule in &scope.policy.write {
        check(&scope.host.resolve(&rule.value), scope, found)
            .with_context(|| format!("cannot grant {} ({})", rule.value.display(), rule.origin))?;
    }
    let mut project = found.grants.iter().filter(|grant| grant.kind == GrantKind::Project);
    project
        .try_for_each(|grant| check(&grant.path, scope, found))
        .context("this folder was entered through a link (`cd -P .` confirms it)")
}

fn check(path: &ResolvedPath, scope: &Scope, found: &Findings) -> Result<(), Untrusted> {
    let links = path.links.iter().map(|link| &link.at);
    let mut suspects = links.filter(|link| scope.writes.exposure(link) != Exposure::Never);
    match suspects.find(|link| enters_read_only(link, &path.real, found)) {
        Some(link) => Err(Untrusted::Link { at: link.clone(), leads_to: path.real.clone() }),
        None => Ok(()),
    }
}

/// Whether the way from a link to `real` ends in something that would be read-only without the link.
fn enters_read_only(link: &Path, real: &Path, found: &Findings) -> bool {
    let seals = found.seals.iter().filter(|seal| seal.kind != SealKind::Links).map(|it| &it.path);
    let read = found.grants.iter().filter(|it| it.kind == GrantKind::Read).map(|it| &it.path);
    // What a sealed link leads to is sealed only for the link's sake, and `-w` of the link lifts that.
    let mut read_only = seals.filter(|seal| seal.links.iter().all(|it| it.at != link)).chain(read);
    let is_entered = |folder: &Path| real.starts_with(folder) && !link.starts_with(folder);
    let mut entered = real.ancestors().filter(|above| is_entered(above));
    read_only.any(|it| is_entered(&it.real))
        || entered.any(|it| it.file_name().is_some_and(|name| DEFAULTS.protects(name)))
}
