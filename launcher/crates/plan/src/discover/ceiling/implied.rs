//! Holding to the ceiling what no rule names: toolchains, mirrors, base URLs and the user's set-up.
//!
//! The floor is spared. That is the system's own folders, and what a built-in agent's profile lists.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use blackwall_messages::some_of;
use blackwall_paths::Host;
use blackwall_policy::agent::Profile;
use blackwall_policy::{
    Bound, Ceiling, Excess, HostPattern, Origin, Reason, Rule, Setting, Variable,
};

use crate::discover::Scope;
use crate::facts::{AgentFacts, Facts, Floor, Grant, GrantKind, SealKind};

/// A profile of the user's own could name anything as a need of its agent.
pub fn check_agent(ceiling: &Ceiling, profile: &Profile) -> Result<()> {
    let bound =
        ["read", "write", "allow-host", "host-port", "env"].iter().find_map(|it| ceiling.limit(it));
    match bound.filter(|_| profile.source.is_some()) {
        Some(bound) => {
            bail!("{}", ceiling.explain(format!("your own profile for {}", profile.name), bound))
        }
        None => Ok(()),
    }
}

/// Takes out of the facts what goes beyond the ceiling. What a launch cannot do without is an error.
pub fn keep_within(scope: &Scope, facts: &mut Facts) -> Result<()> {
    let Some(ceiling) = scope.policy.ceiling.as_deref() else { return Ok(()) };
    check_needs(ceiling, scope.host, facts)?;
    facts.floor = floor(scope.host, facts);
    facts.users_variables.clone_from(&scope.host.variables);
    let Facts { found, agent, repositories, floor, .. } = facts;
    let mut pass = Pass { ceiling, host: scope.host, floor, excess: Vec::new() };

    found.grants.retain_mut(|grant| pass.keeps_grant(grant));
    agent.iter_mut().for_each(|it| it.linked.retain_mut(|grant| pass.keeps_grant(grant)));
    found.hosts.retain(|rule| pass.keeps_host(rule));
    found.variables.retain(|(name, rule)| pass.keeps_variable(name, rule));
    repositories.retain(|it| {
        let write = Setting::Write(it.paths.common.clone());
        let what = format!("commits to {}", scope.host.short(&it.paths.common));
        pass.keeps(ceiling.refusal_of_real(&write), what, &Reason::Repository.into())
    });
    for secret in found.credentials.secrets.iter_mut().filter(|it| !it.origin.is_asked_for()) {
        secret.uses.retain(|it| {
            let at = HostPattern::exactly(it.host.clone(), it.port);
            floor.hosts.contains(&at) || ceiling.refusal_of_host(&at).is_none()
        });
    }
    // Without its provider, an agent does not work at all.
    let title = agent.as_ref().map(|it| format!("{}'s ", it.agent.profile.title));
    let (vital, others): (Vec<_>, Vec<_>) = pass.excess.iter().cloned().partition(|it| {
        ["allow-host", "host-port"].contains(&it.bound.key)
            && title.as_ref().is_some_and(|title| it.origin.to_string().starts_with(title))
    });
    found.warnings.extend(left_out_notes(ceiling, &vital));
    found.once.extend(left_out_notes(ceiling, &others));
    facts.excess = pass.excess;
    Ok(())
}

/// One note for each bound that has kept something out.
pub fn left_out_notes(ceiling: &Ceiling, excess: &[Excess]) -> Vec<String> {
    let mut by_bound = BTreeMap::<_, BTreeSet<_>>::new();
    for Excess { what, origin, bound } in excess {
        by_bound.entry(*bound).or_default().insert(format!("{what} ({origin})"));
    }
    let note = |(bound, all)| {
        format!(
            "the ceiling ({}) leaves out {}{}",
            ceiling.cite(bound),
            some_of(all),
            ceiling.advice(bound)
        )
    };
    by_bound.into_iter().map(note).collect()
}

fn check_needs(ceiling: &Ceiling, host: &Host, facts: &Facts) -> Result<()> {
    let check = |what: &str, path: &Path, bound: Option<Bound>| match bound {
        Some(bound) => bail!("{}", ceiling.explain(format!("{what} {}", host.quoted(path)), bound)),
        None => Ok(()),
    };
    let writing = |path: &Path| ceiling.refusal_of_real(&Setting::Write(path.to_owned()));
    check("the project", &facts.project, writing(&facts.project))?;
    for top in &facts.drafted {
        check("a draft of", top, writing(top))?;
    }
    for output in facts.agent.iter().flat_map(|it| &it.command).flat_map(|it| &it.outputs) {
        check(&output.flag, &output.real, writing(&output.real))?;
    }
    // Some seals are known only now, such as a folder that git's config names for its hooks.
    let seals = facts.found.seals.iter().filter(|it| it.kind != SealKind::Links);
    let seals: BTreeSet<_> = seals.map(|it| &*it.path.real).collect();
    let is_sealed = |path: &Path| path.ancestors().any(|above| seals.contains(above));
    for path in facts.named_writable.iter().filter(|it| is_sealed(it)) {
        check("-w of the sealed", path, ceiling.refusal_to_lift(path, host, is_sealed))?;
    }
    Ok(())
}

fn floor(host: &Host, facts: &Facts) -> Floor {
    let system = facts.found.grants.iter().filter(|it| it.kind == GrantKind::System);
    let mut floor =
        Floor { paths: system.map(|it| it.path.real.clone()).collect(), ..Floor::default() };
    let Some(AgentFacts { agent, origin, linked, shared, caches, .. }) = &facts.agent else {
        return floor;
    };
    let (profile, folder) = (agent.profile, host.resolve(&agent.profile.folder.on(host)).real);
    // The folder that holds its program has its interpreter too, as with nvm.
    let is_needed = |grant: &&Grant| {
        let mut names = grant.path.links.iter().map(|link| &link.at).chain([&grant.path.real]);
        grant.origin == *origin
            || agent.program.as_deref().and_then(Path::parent) == Some(&grant.path.real)
                && grant.origin == Reason::Toolchain.into()
            || grant.origin != Reason::Toolchain.into() && names.any(|it| it.starts_with(&folder))
    };
    let implied = facts.found.grants.iter().chain(linked).filter(|it| !it.origin.is_asked_for());
    for grant in implied.filter(is_needed) {
        floor.paths.insert(grant.path.real.clone());
        if let GrantKind::Cache { warm, .. } = &grant.kind {
            floor.paths.extend(warm.clone());
        }
    }
    floor.paths.extend(shared.iter().filter_map(|it| it.source.clone()));
    floor.paths.extend(caches.iter().filter_map(|it| it.warm.clone()));
    floor.hosts = profile.hosts.iter().flat_map(|it| it.parse()).collect();
    let is_own = |name: &str| {
        let variables = &profile.variables;
        variables.passes(&variables.pass, name)
            || variables.set.contains_key(name)
            || variables.paths.iter().any(|it| it == name)
    };
    floor.variables =
        host.variables.keys().filter(|it| it.to_str().is_some_and(is_own)).cloned().collect();
    floor
}

struct Pass<'a> {
    ceiling: &'a Ceiling,
    host: &'a Host,
    floor: &'a Floor,
    excess: Vec<Excess>,
}

impl Pass<'_> {
    fn keeps(&mut self, refusal: Option<Bound>, what: impl ToString, origin: &Origin) -> bool {
        let excess = |bound| Excess { what: what.to_string(), origin: origin.clone(), bound };
        self.excess.extend(refusal.map(excess));
        refusal.is_none()
    }

    fn keeps_reading(&mut self, path: &Path, origin: &Origin) -> bool {
        path.ancestors().any(|above| self.floor.paths.contains(above)) || {
            let refusal = self.ceiling.refusal_of_real(&Setting::Read(path.to_owned()));
            self.keeps(refusal, self.host.short(path), origin)
        }
    }

    /// A cache that may not start with the user's own starts empty.
    fn keeps_grant(&mut self, Grant { path, kind, origin }: &mut Grant) -> bool {
        if let GrantKind::Cache { warm, .. } = kind {
            warm.take_if(|it| !self.keeps_reading(it, origin));
        }
        !matches!(kind, GrantKind::Implied { .. }) || self.keeps_reading(&path.real, origin)
    }

    /// The host of a `--secret` was admitted with its rule.
    fn keeps_host(&mut self, Rule { value, origin }: &Rule<HostPattern>) -> bool {
        origin.is_asked_for()
            || self.floor.hosts.contains(value)
            || self.keeps(self.ceiling.refusal_of_host(value), value, origin)
    }

    fn keeps_variable(&mut self, name: &OsString, rule: &Rule<OsString>) -> bool {
        !is_passed(self.host, name, rule) || self.floor.variables.contains(name) || {
            let passing = Setting::Env(Variable { name: name.clone(), value: None });
            self.keeps(
                self.ceiling.refusal_of_real(&passing),
                format!("${}", name.display()),
                &rule.origin,
            )
        }
    }
}

/// Whether a profile passes the user's own value in. The values that Blackwall makes are not limited.
fn is_passed(host: &Host, name: &OsString, rule: &Rule<OsString>) -> bool {
    matches!(rule.origin, Origin::Profile(_)) && host.variables.get(name) == Some(&rule.value)
}
