//! What a draft covers.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use blackwall_policy::{Backend, Reason};

use super::Scope;
use crate::facts::{Findings, Grant, GrantKind, SealKind};
use crate::git::Repository;

/// The project, and its git directory if that lies elsewhere and may be read.
pub fn tops(
    scope: &Scope,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> Result<Vec<PathBuf>> {
    let (Some(rule), project) = (&scope.policy.draft, &scope.host.folder) else {
        return Ok(Vec::new());
    };
    ensure!(
        !scope.policy.is_for_mac(),
        "--draft ({}) needs an overlay, which a Mac does not have; drop it",
        rule.origin
    );
    ensure!(
        scope.policy.backend != Some(Backend::Bwrap),
        "--draft ({}) needs the native back end; drop it, or --backend",
        rule.origin
    );
    let git = repository
        .filter(|it| it.is_genuine() && scope.policy.lets_git_write())
        .map(Repository::common);
    let git = git.filter(|git| {
        let shows_it = |grant: &Grant| {
            grant.origin == Reason::Repository.into()
                && grant.kind == GrantKind::Implied { planted: None }
                && git.real.starts_with(&grant.path.real)
        };
        !git.real.starts_with(project)
            && !project.starts_with(&git.real)
            && found.grants.iter().any(shows_it)
    });
    let tops =
        [project.clone()].into_iter().chain(git.as_ref().map(|it| it.real.clone())).collect();
    git.into_iter().for_each(|git| found.grant(git, GrantKind::Drafted, rule.origin.clone()));
    Ok(tops)
}

/// No write in a draft reaches the host, and `apply` holds back what would have been sealed.
pub fn drop_seals(scope: &Scope, tops: &[PathBuf], found: &mut Findings) {
    found.seals.retain(|seal| {
        !tops.iter().any(|top| seal.path.real.starts_with(top))
            || seal.kind == SealKind::Git && scope.policy.keeps_git_read_only()
    });
}
