//! Links that lead a denial to something else. A sandbox can make one, to take settings from its next launch.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use blackwall_paths::set_aside::former_name;
use blackwall_paths::{Pattern, ResolvedPath, WriteHistory, within};

use super::Scope;
use super::agent::dialogs_file;
use crate::facts::{AgentFacts, Denial, DenialKind, Seal, SealKind};

const MOST_WARNINGS: usize = 20;

/// A denial, and the links that lead from its rule to its path.
struct Route<'a> {
    denial: &'a Denial,
    links: Vec<PathBuf>,
}

/// Returns a warning for each link that closes settings, or that looks set aside. The denial holds
/// either way, so the launch is refused if it needs a copy of the target.
pub fn check(
    scope: &Scope,
    denials: &[Denial],
    seals: &[Seal],
    agent: Option<&AgentFacts>,
) -> Result<Vec<String>> {
    let (direct, linked): (Vec<_>, Vec<_>) =
        routes(scope, denials).partition(|it| it.links.is_empty());
    let hidden_anyway: BTreeSet<_> =
        direct.iter().filter(|it| it.hides()).map(Route::target).collect();
    let settings = LazyCell::new(|| Settings::of(scope, seals, agent));
    let could_be_planted = |link: &Path| {
        scope.is_in_writable_grant(link)
            || link.ancestors().any(|above| scope.writes.is_writable_grant(above))
    };
    let mut warnings = BTreeSet::new();
    for route in &linked {
        let target = route.target();
        let hides = route.hides() && !target.ancestors().any(|it| hidden_anyway.contains(it));
        let is_suspect = |link: &&PathBuf| {
            looks_set_aside(link)
                || hides && settings.are_taken(route, link) && could_be_planted(link)
        };
        let suspect = route.links.iter().find(is_suspect);
        let mut needed = agent.iter().flat_map(|it| it.agent.needed_sources());
        if hides && needed.any(|it| it.starts_with(target) || target.starts_with(it)) {
            bail!(
                "{}; the agent needs a copy of that, so remove the link, or deny its target by name",
                route.words(scope, suspect.unwrap_or(&route.links[0]))
            );
        }
        warnings.extend(suspect.map(|link| route.words(scope, link)));
    }
    let more = warnings.len().checked_sub(MOST_WARNINGS).filter(|it| *it > 0);
    let more = more.map(|it| {
        format!("{it} more links close something in this way; `--print` lists what is denied")
    });
    let told = warnings.into_iter().take(MOST_WARNINGS);
    Ok(told.map(|it| it + "; remove that link if it is not yours").chain(more).collect())
}

/// A pattern's matches are real paths, so the links before its first wildcard are looked up here.
fn routes<'a>(scope: &Scope, denials: &'a [Denial]) -> impl Iterator<Item = Route<'a>> {
    let mut by_pattern = BTreeMap::new();
    denials.iter().map(move |denial| {
        let rule = &denial.rule.value;
        let to_base = Pattern::is_one(rule)
            .then(|| &*by_pattern.entry(rule).or_insert_with(|| scope.host.resolve(rule).links));
        let links = to_base.into_iter().flatten().chain(&denial.path.links);
        Route { denial, links: links.map(|it| it.at.clone()).collect() }
    })
}

impl Route<'_> {
    fn target(&self) -> &Path {
        &self.denial.path.real
    }

    fn hides(&self) -> bool {
        self.denial.kind == DenialKind::Hide && !self.denial.ends_at_file
    }

    fn words(&self, scope: &Scope, link: &Path) -> String {
        let [link, target] = [link, self.target()].map(|it| scope.host.short(it));
        let rule = self.denial.rule.value.display();
        format!("the rule for {rule} also closes {target}, since {link} links there")
    }
}

fn looks_set_aside(link: &Path) -> bool {
    link.iter().any(|name| former_name(name) != name)
}

/// What is sealed, and the agent's own files.
struct Settings {
    places: BTreeSet<PathBuf>,
    /// The links that lead to those, as in a folder of dotfiles.
    links: BTreeSet<PathBuf>,
}

impl Settings {
    fn of(scope: &Scope, seals: &[Seal], agent: Option<&AgentFacts>) -> Self {
        let of_agent: Vec<_> = agent.iter().flat_map(|it| agents_own(scope, it)).collect();
        let sealed = seals.iter().filter(|it| it.kind != SealKind::Links).map(|it| &it.path);
        let places: BTreeSet<_> = sealed.chain(&of_agent).map(|it| it.real.clone()).collect();
        // A clone can bring any link in a sealed folder, and what that leads to is then sealed too.
        let could_be_cloned = |link: &Path| {
            link.starts_with(&scope.host.folder) && link.ancestors().any(|it| places.contains(it))
        };
        let all = seals.iter().map(|it| &it.path).chain(&of_agent).flat_map(|it| &it.links);
        let links = all.map(|it| it.at.clone()).filter(|it| !could_be_cloned(it)).collect();
        Self { places, links }
    }

    /// Whether this link of the route leads into settings from outside them.
    fn are_taken(&self, route: &Route, link: &Path) -> bool {
        let target = route.target();
        let mut around = target.ancestors().filter(|it| self.places.contains(*it)).peekable();
        let meets = around.peek().is_some() || within(&self.places, target).next().is_some();
        meets && !self.links.contains(link) && !around.any(|it| link.starts_with(it))
    }
}

fn agents_own(scope: &Scope, facts: &AgentFacts) -> Vec<ResolvedPath> {
    let (host, profile) = (scope.host, facts.agent.profile);
    let folder = host.resolve(&profile.folder.on(host));
    let saved = facts.agent.saved.iter().map(|it| &it.name);
    let files = facts.shared.iter().map(|it| &it.name).chain(saved).map(|it| folder.below(it));
    let dialogs = dialogs_file(profile, host).map(|it| host.resolve(&it));
    let linked = facts.linked.iter().map(|it| it.path.clone());
    files.chain(dialogs).chain(linked).chain([folder.clone()]).collect()
}
