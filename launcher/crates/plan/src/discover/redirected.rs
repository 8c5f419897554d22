//! Writable grants that a sandbox could have redirected to something that it must not write.
//!
//! `-w` lifts a seal and beats `-r`. A sandbox that can replace the granted name with a link would
//! otherwise choose what the next launch lifts them from.

use std::collections::BTreeSet;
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
    match suspects.find(|link| is_read_only(&path.real, link, scope, found)) {
        Some(link) => Err(Untrusted::Link { at: link.clone(), leads_to: path.real.clone() }),
        None => Ok(()),
    }
}

/// Whether `real` would be read-only without the link, in the writable folder that holds the link.
fn is_read_only(real: &Path, link: &Path, scope: &Scope, found: &Findings) -> bool {
    let seals = found.seals.iter().filter(|seal| seal.kind != SealKind::Links).map(|it| &it.path);
    let read = found.grants.iter().filter(|it| it.kind == GrantKind::Read).map(|it| &it.path);
    // What a sealed link leads to is sealed only for the link's sake, and `-w` of the link lifts that.
    let seals = seals.filter(|seal| seal.links.iter().all(|it| it.at != link));
    let read_only: BTreeSet<_> = seals.chain(read).map(|it| &*it.real).collect();
    let nearest = real.ancestors().find_map(|above| {
        if read_only.contains(above) || above.file_name().is_some_and(|it| DEFAULTS.protects(it)) {
            return Some(true);
        }
        // A link to `.` makes its own folder a grant, which proves nothing.
        let holds_link = above != real && link.starts_with(above);
        (holds_link && scope.writes.is_writable_grant(above)).then_some(false)
    });
    nearest.unwrap_or(false)
}
