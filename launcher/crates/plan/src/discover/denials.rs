//! The real paths that the policy's denials name. A pattern stands for what it matches at the launch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::set_aside::new_places;
use blackwall_paths::{Candidate, End, Host, Pattern, ResolvedPath, trimmed, walk};
use blackwall_policy::{DEFAULTS, Origin, Reason, Rule};
use blackwall_store::State;

use super::Scope;
use crate::facts::{AgentFacts, Denial, DenialKind, Grant, GrantKind};

/// How many names a search for patterns looks at, in each place.
const BUDGET: usize = 2_000_000;

/// The rules of `--deny`, or those of `--deny-write`, each resolved once.
pub struct Rules {
    paths: Vec<(ResolvedPath, Rule<PathBuf>)>,
    real_paths: BTreeSet<PathBuf>,
    patterns: Vec<(Pattern, Rule<PathBuf>)>,
}

impl Rules {
    pub fn of(host: &Host, rules: &[Rule<PathBuf>]) -> Result<Self> {
        let (mut paths, mut patterns) = (Vec::new(), Vec::new());
        for rule in rules {
            let pattern = Pattern::of(host, &rule.value).with_context(|| {
                format!("bad pattern {} ({})", rule.value.display(), rule.origin)
            })?;
            let path = host.resolve(trimmed(&rule.value));
            // A name with a star in it may be meant as it stands, or be planted to pass for that.
            if pattern.is_none() || path.exists() {
                paths.push((path, rule.clone()));
            }
            patterns.extend(pattern.map(|pattern| (pattern, rule.clone())));
        }
        let named = paths.iter().filter(|(path, _)| !ends_at_file(path));
        let real_paths = named.map(|(path, _)| path.real.clone()).collect();
        Ok(Self { paths, real_paths, patterns })
    }

    /// Whether a rule names this real path, or a folder above it.
    pub fn cover(&self, path: &Path) -> bool {
        let is_named = |it: &Path| {
            self.real_paths.contains(it)
                || self.patterns.iter().any(|(pattern, _)| pattern.matches(it))
        };
        path.ancestors().any(is_named)
    }

    fn expand(&self, kind: DenialKind, places: &Places) -> Result<Vec<Denial>> {
        let mut found = self.paths.clone();
        found.extend(self.paths.iter().flat_map(|(path, rule)| places.set_aside(path, rule)));
        let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry @ (pattern, rule) in &self.patterns {
            let above_grants = places.all.iter().flat_map(|grant| grant.ancestors());
            let matched: BTreeSet<_> = above_grants.filter(|it| pattern.matches(it)).collect();
            found.extend(matched.into_iter().map(|path| (ResolvedPath::of(path), rule.clone())));
            // A search follows no link, so all that is behind one is denied.
            let (moved, linked): (Vec<_>, Vec<_>) =
                new_places(&pattern.base).into_iter().partition(|it| it.links.is_empty());
            found.extend(linked.into_iter().map(|it| (places.target_or_link(it), rule.clone())));
            let usual = places.to_search(&pattern.base).into_iter().map(Path::to_owned);
            for place in usual.chain(moved.into_iter().map(|it| it.real)) {
                by_place.entry(place).or_default().push(entry);
            }
        }
        for (place, patterns) in by_place {
            let matches = search(&place, &patterns)?.into_iter();
            found.extend(matches.map(|(path, rule)| (places.target_or_link(path), rule)));
        }
        Ok(found.into_iter().map(|(path, rule)| denial(path, kind, rule)).collect())
    }
}

pub fn all(scope: &Scope, grants: &[Grant], agent: Option<&AgentFacts>) -> Result<Vec<Denial>> {
    let places = Places::of(scope.host, grants, agent);
    let mut denials = scope.hidden.expand(DenialKind::Hide, &places)?;
    denials.extend(
        Rules::of(scope.host, &scope.policy.deny_write)?.expand(DenialKind::ReadOnly, &places)?,
    );
    for (rules, kind) in
        [(&scope.policy.read, DenialKind::ReadOnly), (&scope.policy.private, DenialKind::Hide)]
    {
        let moved =
            rules.iter().flat_map(|it| places.set_aside(&scope.host.resolve(&it.value), it));
        denials.extend(moved.map(|(path, rule)| denial(path, kind, rule)));
    }

    let is_readable =
        |path: &&PathBuf| rustix::fs::access(*path, rustix::fs::Access::READ_OK).is_ok();
    let secrets = DEFAULTS.system_secrets.iter().filter(is_readable);
    let secrets =
        secrets.map(|path| ResolvedPath::of(path)).chain(super::macos::closed_paths(scope));
    let secrets = secrets.map(|path| (path, Reason::SystemSecrets));
    // The next launch may be started without the variable that moves the state.
    let usual = Some(State::usual_folder(scope.host))
        .filter(|it| it.exists() || scope.is_in_writable_grant(&it.real));
    let states = [scope.writes.state().folder().clone()].into_iter().chain(usual);
    denials.extend(secrets.chain(states.map(|path| (path, Reason::State))).map(
        |(path, reason)| {
            let rule = Rule { value: path.real.clone(), origin: reason.into() };
            denial(path, DenialKind::Hide, rule)
        },
    ));
    denials.iter_mut().for_each(|it| it.is_absent = it.is_absent || scope.is_absent(&it.path.real));
    Ok(denials)
}

fn denial(path: ResolvedPath, kind: DenialKind, rule: Rule<PathBuf>) -> Denial {
    Denial {
        ends_at_file: ends_at_file(&path),
        is_absent: path.end == End::Missing,
        path,
        kind,
        rule,
    }
}

fn ends_at_file(path: &ResolvedPath) -> bool {
    path.end == End::Blocked && path.real.symlink_metadata().is_ok_and(|found| found.is_file())
}

/// Where the sandbox sees the host's files.
struct Places<'a> {
    host: &'a Host,
    all: Vec<&'a Path>,
    /// Those that hold the user's own work and settings, and not a toolchain.
    users: BTreeSet<&'a Path>,
}

impl<'a> Places<'a> {
    fn of(host: &'a Host, grants: &'a [Grant], agent: Option<&'a AgentFacts>) -> Self {
        let is_users = |grant: &&Grant| {
            matches!(
                grant.kind,
                GrantKind::Project | GrantKind::Read | GrantKind::Write | GrantKind::InRoot { .. }
            ) || grant.kind != GrantKind::Links
                && grant.origin == Origin::Default(Reason::Repository)
        };
        let shared = agent.iter().flat_map(|it| &it.shared).filter_map(|it| it.source.as_deref());
        let linked = agent.iter().flat_map(|it| &it.linked);
        let users = grants.iter().filter(is_users).chain(linked).map(|it| &*it.path.real);
        let users: BTreeSet<_> =
            users.chain(shared).chain(agent.iter().flat_map(|it| it.agent.sources())).collect();
        let all = grants.iter().map(|it| &*it.path.real).chain(users.iter().copied()).collect();
        Self { host, all, users }
    }

    /// A sandbox can make a link that matches a pattern. So that it cannot have the project or the
    /// system hidden from its next launch, such a link is then denied without its target.
    fn target_or_link(&self, path: ResolvedPath) -> ResolvedPath {
        let is_users = path.real.ancestors().any(|above| self.users.contains(above));
        match path.links.first() {
            Some(link) if !is_users || self.host.folder.starts_with(&path.real) => {
                ResolvedPath::as_it_stands(link.at.clone(), End::File)
            }
            _ => path,
        }
    }

    /// A sandbox can have the checks after its run rename a part of a repository. The rule goes along.
    fn set_aside(
        &self,
        path: &ResolvedPath,
        rule: &Rule<PathBuf>,
    ) -> Vec<(ResolvedPath, Rule<PathBuf>)> {
        let former = path.links.iter().map(|link| &link.at).chain([&path.real]);
        former
            .flat_map(|it| new_places(it))
            .map(|it| (self.target_or_link(it), rule.clone()))
            .collect()
    }

    /// Of a home that is absent, only what is shown of the user's own need be searched.
    fn to_search(&self, base: &'a Path) -> Vec<&'a Path> {
        let is_shown = base.ancestors().any(|above| self.users.contains(above));
        if is_shown || !self.host.is_home_or_above(base) {
            return vec![base];
        }
        self.users.iter().copied().filter(|place| place.starts_with(base)).collect()
    }
}

/// Walks one place, for all the patterns that concern it.
fn search(
    place: &Path,
    patterns: &[&(Pattern, Rule<PathBuf>)],
) -> Result<Vec<(ResolvedPath, Rule<PathBuf>)>> {
    let mut found = Vec::new();
    let walked = walk(place, BUDGET, |folder, name, kind| {
        let candidate = Candidate::new(folder, name);
        let hit = patterns.iter().find(|(it, _)| it.finds(&candidate));
        found.extend(
            hit.map(|(_, rule)| (ResolvedPath::under(folder, name.as_ref()), rule.clone())),
        );
        hit.is_none()
            && kind.is_dir()
            && patterns.iter().any(|(it, _)| it.reaches_below(folder, name))
    });
    let rule = &patterns[0].1;
    ensure!(
        walked.complete,
        "{} holds too many names to search for a pattern ({}); narrow it",
        place.display(),
        rule.origin
    );
    // A sandbox could close a folder to hide what is in it, and open it at the next launch.
    found.extend(walked.closed.iter().map(|folder| (ResolvedPath::of(folder), rule.clone())));
    Ok(found)
}
