//! The user's real machine, as the live tier sees it: real plans, and launches that store nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_paths::Host;
use blackwall_plan::{Plan, Task};
use blackwall_policy::agent::Profile;
use blackwall_policy::{HostPattern, Policy, Preset};
use blackwall_scenarios::live::Machine;
use blackwall_store::State;

use super::own::PLAIN;
use crate::commands::trial;

pub struct ThisMachine<'a> {
    host: &'a Host,
    policy: Policy,
    /// Each plan, or why no sandbox would start here under it.
    plans: Vec<(String, Result<Plan>)>,
}

impl<'a> ThisMachine<'a> {
    pub fn new(policy: &Policy, host: &'a Host, names: Vec<String>) -> Self {
        let resolve = |name: String| {
            let policy = Policy { agent: (name != PLAIN).then(|| name.clone()), ..policy.clone() };
            (name, Plan::make(&policy, host, &Task::Command(Vec::new())))
        };
        Self { host, policy: policy.clone(), plans: names.into_iter().map(resolve).collect() }
    }

    pub fn resolved(&self) -> impl Iterator<Item = (&str, &Plan)> {
        self.plans.iter().filter_map(|(name, plan)| Some((name.as_str(), plan.as_ref().ok()?)))
    }

    /// What the first plan grants, then what each other adds to it.
    pub fn effective_policy(&self) -> Vec<String> {
        let mut of_first = HashSet::new();
        let mut lines = Vec::new();
        for (index, (name, plan)) in self.resolved().enumerate() {
            let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for rule in plan.summary(&self.host.home.real) {
                if index == 0 && of_first.insert(rule.clone()) || !of_first.contains(&rule) {
                    groups.entry(rule.0).or_default().push(rule.1);
                }
            }
            let also = if index == 0 { "" } else { " also" };
            lines.extend(
                groups.iter().map(|(verb, all)| format!("{name}{also} {verb} {}", all.join(", "))),
            );
        }
        lines
    }

    /// The hosts that the user's mirrors and base URLs add. `None` if there is no plan to tell by.
    pub fn implied_hosts(&self) -> Option<Vec<String>> {
        self.resolved().next()?;
        let presets = Preset::all().iter().flat_map(|it| &it.hosts);
        let listed = presets.chain(Profile::all().flat_map(|it| &it.hosts));
        let listed: HashSet<HostPattern> = listed.flat_map(|it| it.parse()).collect();
        let mut hosts = BTreeSet::new();
        for rules in self.resolved().flat_map(|(_, plan)| &plan.network) {
            let names = rules
                .hosts
                .iter()
                .filter(|(it, origin)| !origin.is_asked_for() && !listed.contains(it));
            hosts.extend(names.map(|(it, _)| it.to_string()));
            let ports = rules.host_ports.iter().filter(|(_, origin)| !origin.is_asked_for());
            hosts.extend(ports.map(|(port, _)| format!("localhost:{port}")));
        }
        Some(hosts.into_iter().collect())
    }

    fn plan(&self, name: &str) -> Option<&Result<Plan>> {
        self.plans.iter().find(|(other, _)| other == name).map(|(_, plan)| plan)
    }
}

impl Machine for ThisMachine<'_> {
    fn home(&self) -> &Path {
        &self.host.home.real
    }

    fn project(&self) -> &Path {
        &self.host.folder
    }

    fn plans(&self) -> Vec<String> {
        self.plans.iter().map(|(name, _)| name.clone()).collect()
    }

    fn may_commit(&self) -> bool {
        self.policy.may_commit()
    }

    fn names_variable(&self, name: &str) -> bool {
        self.policy.variables.iter().any(|rule| rule.value.name == name)
    }

    fn refusal(&self, plan: &str) -> Option<String> {
        let error = self.plan(plan)?.as_ref().err()?;
        Some(format!("no sandbox starts here: {error:#}"))
    }

    fn probe(&self, plan: &str, argument: &str) -> Result<String> {
        let plan = self.plan(plan).and_then(|plan| plan.as_ref().ok()).context("no such plan")?;
        Ok(trial::run_probe(plan, self.host, &State::of(self.host), argument)?.1)
    }
}
