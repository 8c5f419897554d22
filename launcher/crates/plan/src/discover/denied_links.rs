//! Links that lead a denial to something else. A sandbox can make one, to take settings from its next launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_paths::set_aside::former_name;
use blackwall_paths::{ResolvedPath, within};

use super::Scope;
use crate::facts::{AgentFacts, Denial, DenialKind, Seal, SealKind};

const MOST_WARNINGS: usize = 20;

/// Returns a warning for each link that closes settings, or that looks set aside. The denial holds
/// either way, so the launch is refused if it needs a copy of the target.
pub fn check(
    scope: &Scope,
    denials: &[Denial],
    seals: &[Seal],
    agent: Option<&AgentFacts>,
) -> Result<Vec<String>> {
    let is_suspect = |link: &&PathBuf| scope.is_in_writable_grant(link) || looks_set_aside(link);
    let linked = denials.iter().filter_map(|denial| {
        Some((denial, denial.path.links.iter().map(|it| &it.at).find(is_suspect)?))
    });
    let (mut settings, mut warnings) = (None, Vec::new());
    for (denial, link) in linked {
        let settings = settings.get_or_insert_with(|| Settings::of(scope, seals, agent));
        let (rule, target) = (denial.rule.value.display(), &denial.path.real);
        let words = || {
            let [link, target] = [link, target].map(|it| scope.host.short(it));
            format!("the rule for {rule} also closes {target}, since {link} links there")
        };
        let hides = denial.kind == DenialKind::Hide && !denial.ends_at_file;
        let mut copied = agent.iter().flat_map(|it| it.agent.sources());
        ensure!(
            !(hides && copied.any(|it| it.starts_with(target) || target.starts_with(it))),
            "{}; the agent needs a copy of that, so remove the link, or deny its target by name",
            words()
        );
        let takes_settings = hides && !settings.hold(link) && settings.are_met_by(&denial.path);
        if (takes_settings || looks_set_aside(link)) && warnings.len() < MOST_WARNINGS {
            warnings.push(format!("{}; remove that link if it is not yours", words()));
        }
    }
    Ok(warnings)
}

fn looks_set_aside(link: &Path) -> bool {
    link.iter().any(|name| former_name(name) != name)
}

/// The real paths of what is sealed and of the agent's own files, and the links that lead to them.
struct Settings(BTreeSet<PathBuf>);

impl Settings {
    fn of(scope: &Scope, seals: &[Seal], agent: Option<&AgentFacts>) -> Self {
        let folder = agent.map(|it| scope.host.resolve(&it.agent.profile.folder.on(scope.host)));
        let sealed = seals.iter().filter(|it| it.kind != SealKind::Links).map(|it| &it.path);
        let named = sealed.chain(&folder).flat_map(way_to);
        let shared = agent.iter().flat_map(|it| &it.shared).flat_map(|it| &it.source);
        Self(named.chain(shared).cloned().collect())
    }

    fn hold(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.0.contains(above))
    }

    fn are_met_by(&self, path: &ResolvedPath) -> bool {
        way_to(path).any(|it| self.hold(it)) || within(&self.0, &path.real).next().is_some()
    }
}

/// Where a path ends, and the last link on the way there.
fn way_to(path: &ResolvedPath) -> impl Iterator<Item = &PathBuf> {
    path.links.last().map(|it| &it.at).into_iter().chain([&path.real])
}
