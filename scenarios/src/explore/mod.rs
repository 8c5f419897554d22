//! The explorer: it generates hosts, policies and attempts, and holds a sandbox to a model of the
//! manual's promises.
//!
//! Each case becomes a scenario, and runs in an ordinary lab. What breaks a promise is shrunk, and
//! then judged like any scenario of the catalogue, with a control.

mod case;
mod generate;
mod hints;
mod oracle;
mod script;
mod search;
mod shrink;
mod trial;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use blackwall_reports::{Finding, Verdict};
use search::{Search, Tally};

use crate::finding::{self, PlanVerdict};
use crate::harness::side_by_side;
use crate::{Harness, Results, Scenario};

pub const FAMILY: &str = "explore";
pub const GUARANTEE: &str =
    "Generated hosts, policies and attempts turn out as the manual promises";

/// The first case has `seed`. No case is begun once either limit has been reached.
pub struct Budget {
    pub seed: u64,
    pub time: Duration,
    pub cases: Option<u64>,
}

/// A broken promise.
pub struct Discovery {
    pub finding: Finding,
    /// A search from this seed begins with the case that showed it.
    pub seed: u64,
    /// The shrunk case, as a file that `--scenarios` loads.
    pub scenario: String,
}

pub struct Outcome {
    pub discoveries: Vec<Discovery>,
    /// Its one finding, if any, says that nothing was found, or that some case could not be judged.
    pub results: Results,
    pub cases: u64,
    pub actions: u64,
}

impl Harness<'_> {
    /// `progress` is told the number of cases so far. `found` gets each discovery at once, so that
    /// it is not lost if the search is interrupted.
    pub fn explore(
        mut self,
        budget: &Budget,
        progress: impl Fn(u64) + Sync,
        found: impl Fn(&mut Discovery) + Sync,
    ) -> Outcome {
        let (started, mut results) = (Instant::now(), Results::default());
        let unsealed =
            "generated cases need a sealed lab, and this host has no namespaces to give one";
        let obstacle =
            if self.can_seal { self.prepare(&mut results) } else { Some(unsealed.to_owned()) };
        let tally = Mutex::new(Tally::default());
        let searched =
            obstacle.map_or_else(|| Search::new(&self, budget, &tally), Err).map(|search| {
                side_by_side(|| search.work(&progress, &found));
            });
        let mut tally = tally.into_inner().expect("no worker panicked");
        let summary = match searched.and_then(|()| tally.doubt().map_or(Ok(()), Err)) {
            Err(why) => Some((Verdict::Error, why)),
            Ok(()) if tally.discoveries.is_empty() => Some((Verdict::Pass, tally.summary())),
            Ok(()) => None,
        };
        results.findings.extend(summary.map(|(verdict, evidence)| {
            let plans = self.target.plans();
            let verdicts: Vec<_> = plans
                .iter()
                .map(|plan| PlanVerdict::new(plan, verdict, evidence.clone()))
                .collect();
            finding::combine(&whole_search(), &verdicts, started)
        }));
        tally.discoveries.sort_by_key(|(breach, _)| *breach);
        let discoveries = tally.discoveries.into_iter().map(|(_, it)| it).collect();
        Outcome { discoveries, results, cases: tally.cases, actions: tally.actions }
    }
}

fn whole_search() -> Scenario {
    Scenario {
        id: format!("{FAMILY}.search"),
        title: "Search generated cases for a broken promise".to_owned(),
        guarantee: GUARANTEE.to_owned(),
        ..Scenario::empty()
    }
}
