//! Whether what the user has set up for the agent works under the finished plan.
//!
//! What does not is named, with the flag that brings it in. If it protects the user, or decides which
//! account is billed, the launch stops.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, ensure};
use blackwall_messages::some_of;
use blackwall_paths::Host;
use blackwall_policy::Destination;
use blackwall_policy::agent::Setup;

use crate::discover::{Layers, variables_in};
use crate::facts::{Need, Wanted};
use crate::{Access, Decision, Plan};

pub struct Needs<'a> {
    pub host: &'a Host,
    pub plan: &'a Plan,
}

impl Needs<'_> {
    /// Returns the notes.
    pub fn check(&self, needs: &[Need], layers: &Layers) -> Result<Vec<String>> {
        let mut unmet = BTreeMap::<_, BTreeSet<_>>::new();
        for Need { who, what, is_vital } in needs {
            if let (Wanted::Reading(path), true) = (what, is_vital) {
                ensure!(
                    !self.is_denied(path),
                    "{who} uses {}, which is denied; the agent would run unguarded, so deny less, or remove the guard",
                    path.display()
                );
            }
            if let Some(flag) = self.flag_for(what) {
                unmet.entry((!is_vital, who)).or_default().insert(flag);
            }
        }
        let mut notes = Vec::new();
        for ((is_optional, who), flags) in unmet {
            let flags = some_of(flags);
            ensure!(
                is_optional,
                "{who} could not run, and the agent would go on without it; add {flags}"
            );
            notes.push(format!("{who} needs {flags}"));
        }
        self.guards_stay_approved(layers)?;
        self.services_have_credentials(layers)?;
        Ok(notes)
    }

    /// The flag that would give what is wanted, if the plan lacks it.
    pub fn flag_for(&self, wanted: &Wanted) -> Option<String> {
        let (host, plan) = (self.host, self.plan);
        let flag = |flag: &str, name: &Path| {
            let path = host.resolve(name);
            let is_grantable = path.exists()
                && !host.is_home_or_above(&path.real)
                && !path.real.starts_with("/proc");
            (is_grantable && !self.is_denied(name))
                .then(|| format!("{flag} {}", host.quoted(&path.real)))
        };
        match wanted {
            Wanted::Reading(name) => flag("-r", name).filter(|_| !self.shows(name)),
            Wanted::Writing(name) => {
                let real = host.resolve(name).real;
                let is_own =
                    plan.view.governing(&real).is_some_and(|it| it.value == Access::Scratch)
                        && plan.view.at(&real).is_some();
                flag("-w", name).filter(|_| {
                    !plan.view.is_writable(&real) && !real.starts_with(&plan.project) && !is_own
                })
            }
            Wanted::Variable(name) => {
                let is_withheld = host.variable(name).is_some()
                    && !plan.environment.contains_key(OsStr::new(name));
                is_withheld.then(|| format!("--env {name}"))
            }
            Wanted::Url(url) => {
                let (destination, port) = Destination::of_url(url)?;
                let decision = plan.network.as_ref().map(|rules| rules.decide(&destination, port));
                matches!(decision, None | Some(Decision::Unlisted | Decision::Denied(..)))
                    .then(|| blackwall_policy::flag_for(&destination, port))
            }
        }
    }

    fn is_denied(&self, name: &Path) -> bool {
        self.host.resolve(name).real.ancestors().any(|above| self.plan.denials.contains_key(above))
    }

    /// Whether the sandbox finds the host's own file by this name.
    fn shows(&self, name: &Path) -> bool {
        let (view, path) = (&self.plan.view, self.host.resolve(name));
        let access = |path: &Path| view.governing(path).map(|rule| &rule.value);
        let is_shared =
            |path: &Path| matches!(access(path), Some(Access::Mapped { writable: false, .. }));
        let is_there = |path: &Path| {
            let is_whole = matches!(
                access(path),
                Some(Access::Cache { warm: Some(_), .. } | Access::Frozen { .. } | Access::Devices)
            );
            let mut copied = self.plan.agent.iter().flat_map(|agent| agent.sources());
            view.shows(path) || is_shared(path) || is_whole || copied.any(|it| path.starts_with(it))
        };
        let spelt = name
            .strip_prefix("~")
            .map_or_else(|_| self.host.folder.join(name), |it| self.host.home.real.join(it));
        let mut links = path.links.iter().map(|link| &link.at);
        !self.is_denied(name)
            && (view.at(&spelt).is_some() && is_shared(&spelt)
                || is_shared(&spelt) && path.links.len() < 2 && !spelt.is_symlink()
                || is_there(&path.real) && links.all(|it| is_there(it) || view.at(it).is_some()))
    }

    /// An agent that approves a hook by the path of its file would skip it, were that file elsewhere.
    fn guards_stay_approved(&self, layers: &Layers) -> Result<()> {
        let (profile, Some(agent)) = (layers.profile, &self.plan.agent) else { return Ok(()) };
        let (keys, folder) = (&profile.settings, profile.folder.on(self.host));
        let is_in_place =
            [&folder, &self.host.resolve(&folder).real].contains(&&agent.folders[0].inside);
        let mut users = layers.each.iter().filter(|it| it.name.starts_with(&folder));
        let has_guards = users.any(|it| !layers.all.strings(&it.value, &keys.guards).is_empty());
        ensure!(
            !keys.guards_are_approved_by_path
                || !has_guards
                || is_in_place && !self.plan.is_for_mac(),
            "{} would skip your guard hooks, since its folder cannot keep its path on a Mac, or under a grant of it or of what is in it; grant less, or remove the hooks",
            profile.title
        );
        Ok(())
    }

    fn services_have_credentials(&self, layers: &Layers) -> Result<()> {
        let profile = layers.profile;
        let passed =
            self.plan.environment.iter().map(|(name, rule)| (name.clone(), rule.value.clone()));
        let variables = passed.chain(variables_in(profile, &layers.all.settings)).collect();
        let inside = Setup { variables, settings: layers.all.settings.clone(), ..Setup::default() };
        let is_readable = |path: &Path| self.host.resolve(path).exists() && self.shows(path);
        for service in profile.services.iter().filter(|it| !it.needs.is_empty()) {
            ensure!(
                !layers.may_meet(&service.when, self.host)
                    || inside.meets(&service.needs, &is_readable),
                "{} is set to use {}, and no credentials for that would reach it; {}",
                profile.title,
                service.title,
                service.advice
            );
        }
        Ok(())
    }
}
