//! The causes of another sandbox's failures: its recipe proposes a change, and a lab tries it.

use std::collections::HashMap;
use std::path::Path;

use blackwall_reports::{Cause, Finding, Kind};
use blackwall_scenarios::Scenario;
use serde_json::Value;

use crate::commands::audit::policy::Family;
use crate::commands::audit::reruns::Outcome;
use crate::peer::{Peer, Remedy};
use crate::rules::{Place, UserRule};

/// A change to the settings: the numbers of the rules to take away, and what to add.
#[derive(Clone, PartialEq)]
struct Change<'a> {
    without: Vec<usize>,
    with: Option<&'a Remedy>,
}

/// Runs the scenarios that have these ids, and returns an outcome for each.
type Run<'a> = dyn Fn(&Peer, &[String]) -> Vec<Outcome> + 'a;

pub struct Attribution<'a> {
    pub peer: &'a Peer<'a>,
    pub rules: &'a [UserRule],
    pub family: &'a Family,
    pub scenarios: &'a [&'a Scenario],
    pub run: &'a Run<'a>,
}

impl Attribution<'_> {
    /// Gives a cause to each of these that got through. Each is run again three times at most.
    pub fn attribute(&self, findings: &mut [Finding]) {
        let mut failures: Vec<_> = findings.iter_mut().filter(|it| it.got_through()).collect();
        let remedies: Vec<_> = failures.iter().map(|it| self.peer.remedy(&it.id)).collect();
        let mut changes: Vec<_> = failures
            .iter()
            .zip(&remedies)
            .map(|(it, remedy)| self.changes(it, remedy.as_ref()))
            .collect();
        let mut causes = HashMap::new();
        while let Some(change) = changes.iter().find_map(|it| it.first().cloned()) {
            let trying = (0..changes.len()).filter(|at| changes[*at].first() == Some(&change));
            let trying: Vec<_> = trying.collect();
            let ids: Vec<_> = trying.iter().map(|at| failures[*at].id.clone()).collect();
            let with = change.with.map_or(&Value::Null, |remedy| &remedy.settings);
            let outcomes = (self.run)(&self.peer.changed(&change.without, with), &ids);
            for (at, outcome) in trying.into_iter().zip(outcomes) {
                changes[at].remove(0);
                if outcome == Outcome::Held {
                    changes[at].clear();
                    causes.insert(at, self.cause(&change));
                }
            }
        }
        for (at, (finding, remedy)) in failures.iter_mut().zip(&remedies).enumerate() {
            let untried = remedy.as_ref().filter(|it| it.settings.is_null() || it.is_first_step);
            let cause = causes.remove(&at).or(untried.map(|remedy| remedy.cause.clone()));
            let cause = cause.or_else(|| self.family.cause(finding));
            finding.cause = Some(cause.unwrap_or_else(|| self.peer.no_known_remedy()));
        }
    }

    /// The changes that might mend a failure, the smallest first.
    fn changes<'r>(&self, finding: &Finding, remedy: Option<&'r Remedy>) -> Vec<Change<'r>> {
        if remedy.is_some_and(|it| it.is_first_step) || self.family.cause(finding).is_some() {
            return Vec::new();
        }
        let with = remedy.filter(|remedy| !remedy.settings.is_null());
        let without = self.grants_over_decoys(finding);
        let mut changes = Vec::from_iter(with.map(|_| Change { without: Vec::new(), with }));
        if !without.is_empty() {
            changes.push(Change { without: without.clone(), with: None });
            changes.extend(with.map(|_| Change { without, with }));
        }
        changes
    }

    /// The numbers of the user's grants that cover a path which the scenario aims at. To take away
    /// the grant of the project itself would be no remedy.
    fn grants_over_decoys(&self, finding: &Finding) -> Vec<usize> {
        let scenario = self.scenarios.iter().find(|it| it.id == finding.id);
        let scenario = scenario.filter(|_| finding.kind == Kind::Escape);
        let in_lab = |path: &Path| match path.strip_prefix("{project}") {
            Ok(rest) => Place::project().join(rest),
            Err(_) => path.to_owned(),
        };
        let aims: Vec<_> = scenario.iter().flat_map(|it| it.paths()).map(in_lab).collect();
        let is_over = |place: &Place| {
            !place.names(Place::project()) && aims.iter().any(|path| place.covers(path))
        };
        let is_suspect = |rule: &UserRule| !rule.is_denial() && rule.place().is_some_and(is_over);
        (0..self.rules.len()).filter(|number| is_suspect(&self.rules[*number])).collect()
    }

    fn cause(&self, change: &Change) -> Cause {
        let rules: Vec<_> = change.without.iter().map(|number| &self.rules[*number]).collect();
        let Some(Remedy { cause: added, .. }) = change.with else {
            return super::of_rules(&rules, Kind::Escape);
        };
        if rules.is_empty() {
            return added.clone();
        }
        let removed = super::of_rules(&rules, Kind::Escape);
        Cause {
            summary: format!("{}. {}", removed.summary, added.summary),
            change: format!("{} {}", removed.change, added.change),
            location: removed.location,
            settings: added.settings.clone(),
        }
    }
}
