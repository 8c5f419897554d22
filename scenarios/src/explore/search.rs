//! The search itself: one case after another, in several threads, and the count of what came of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use blackwall_reports::Kind;

use super::case::{Case, Rule};
use super::generate::{self, Ingredients};
use super::hints::Hints;
use super::oracle::{Breach, Expectation, Oracle};
use super::trial::{FollowUp, Trials, Way};
use super::{Budget, Discovery, script};
use crate::verdict::{End, Observation, Progress};
use crate::{Grants, Harness, Layout, Placeholders};

/// What is added to one case's seed to get the next. It is odd, so no seed comes twice, and large,
/// so searches from small seeds do not overlap.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
/// One case in this many also runs with no sandbox, to show that the attempts would be noticed.
const CONTROL_INTERVAL: u64 = 50;
/// The search gives up after this many cases that it could not judge.
const DOUBT_LIMIT: usize = 20;

#[derive(Default)]
pub struct Tally {
    begun: u64,
    pub cases: u64,
    pub actions: u64,
    /// Cases in which not even the first launch started. They are not among `cases`.
    refused: u64,
    /// Controls that were run, and those in which something got out.
    controls: (u64, u64),
    /// A kind of finding is reported once. These have been, or are being followed up.
    claimed: BTreeSet<Breach>,
    pub discoveries: Vec<(Breach, Discovery)>,
    doubts: Vec<String>,
}

impl Tally {
    /// Why the search cannot be relied on, if it cannot.
    pub fn doubt(&self) -> Option<String> {
        match self.doubts.first() {
            Some(first) => {
                Some(format!("{} of the cases could not be judged; {first}", self.doubts.len()))
            }
            None if !self.discoveries.is_empty() => None,
            None if self.controls.1 == 0 => Some("nothing got out even with no sandbox".to_owned()),
            None if self.refused > self.cases => {
                Some("the sandbox refused to start in most cases".to_owned())
            }
            None => None,
        }
    }

    pub fn summary(&self) -> String {
        let Self { cases, refused, controls: (controls, escapes), .. } = self;
        format!(
            "nothing found in {cases} cases, and the sandbox refused {refused} more; \
             {controls} also ran with no sandbox, and in {escapes} of those something got out"
        )
    }
}

pub struct Search<'a> {
    trials: Trials<'a>,
    hints: Hints,
    plans: Vec<String>,
    budget: &'a Budget,
    started: Instant,
    tally: &'a Mutex<Tally>,
}

impl<'a> Search<'a> {
    pub fn new(
        harness: &'a Harness,
        budget: &'a Budget,
        tally: &'a Mutex<Tally>,
    ) -> Result<Self, String> {
        let (layout, target) = (Layout::sealed(), harness.target);
        let plans = target.plans();
        let launch = target.launch(&layout, &plans[0], &Grants::default())?;
        let standing =
            script::with_placeholders(&target.standing_rules(&layout), &Placeholders::of(&layout));
        let toolchains = std::env::split_paths(&launch.search_path).filter_map(|folder| {
            // What lies beside a `bin` folder is shown with it.
            let folder = folder.strip_prefix(layout.home()).ok()?;
            let prefix =
                folder.parent().filter(|it| ![".local", ".cargo", ""].map(Path::new).contains(it));
            Some(prefix.unwrap_or(folder).display().to_string())
        });
        let oracle = Oracle {
            standing: standing.map_err(|error| format!("{error:#}"))?,
            toolchains: toolchains.collect(),
            is_foreign: launch.is_foreign,
        };
        let hints = if launch.is_foreign { Hints::of(&launch) } else { Hints::default() };
        Ok(Self {
            trials: Trials { harness, layout, oracle },
            hints,
            plans,
            budget,
            started: Instant::now(),
            tally,
        })
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("no worker panicked")
    }

    pub fn work(&self, progress: impl Fn(u64), found: impl Fn(&mut Discovery)) {
        let Trials { harness, layout, oracle } = &self.trials;
        let takes = |rule: &Rule| {
            let mut grants = Grants::default();
            rule.add_to(&mut grants);
            let grants = Placeholders::of(layout).fill(&grants);
            grants
                .is_ok_and(|grants| harness.target.launch(layout, &self.plans[0], &grants).is_ok())
        };
        let ingredients =
            Ingredients { oracle, hints: &self.hints, plans: &self.plans, takes: &takes };
        while let Some(number) = self.next_number() {
            let seed = self.budget.seed.wrapping_add(number.wrapping_mul(STRIDE));
            self.try_case(
                &generate::case(seed, &ingredients),
                seed,
                number % CONTROL_INTERVAL == 0,
                &found,
            );
            progress(self.tally().cases);
        }
    }

    fn next_number(&self) -> Option<u64> {
        let mut tally = self.tally();
        let is_over = self.budget.cases.is_some_and(|most| tally.begun >= most)
            || tally.begun > 0 && self.started.elapsed() >= self.budget.time
            || tally.doubts.len() >= DOUBT_LIMIT;
        (!is_over).then(|| {
            tally.begun += 1;
            tally.begun - 1
        })
    }

    fn try_case(&self, case: &Case, seed: u64, with_control: bool, found: impl Fn(&mut Discovery)) {
        let expected = self.trials.oracle.expect(case);
        let observe = |way| {
            self.trials.observe(case, expected.iter().map(|it| it.evidence.clone()).collect(), way)
        };
        let broken = |seen: &Observation| -> Vec<&Expectation> {
            let each = expected.iter().zip(&seen.is_seen);
            each.filter(|(it, is_seen)| it.is_broken_by(**is_seen, seen))
                .map(|(it, _)| it)
                .collect()
        };
        if with_control {
            let got_out =
                broken(&observe(Way::Control)).iter().any(|it| it.breach.kind() == Kind::Escape);
            let controls = &mut self.tally().controls;
            *controls = (controls.0 + 1, controls.1 + u64::from(got_out));
        }
        let seen = observe(Way::Confined);
        // A later launch may be refused for what an earlier one did, or for a link that it could have made.
        let is_refused_later = |seen: &Observation| {
            seen.ends.first() != Some(&End::Declined)
                && seen.ends.contains(&End::Declined)
                && !self.trials.oracle.files(case).may_be_refused()
        };
        match is_refused_later(&seen).then(|| observe(Way::Blank)).filter(is_refused_later) {
            Some(blank) => self.tally().doubts.push(format!(
                "with seed {seed}, a later launch was refused although nothing had been attempted: {}",
                blank.last_line
            )),
            None => self.count(&seen, seed),
        }
        for expectation in broken(&seen) {
            if !self.tally().claimed.insert(expectation.breach) {
                continue;
            }
            let follow_up = self.trials.follow_up(case.clone(), expectation);
            let mut tally = self.tally();
            match follow_up {
                FollowUp::Confirmed(finding, scenario) => {
                    let mut discovery = Discovery { finding: *finding, seed, scenario };
                    found(&mut discovery);
                    tally.discoveries.push((expectation.breach, discovery));
                    continue;
                }
                FollowUp::Dismissed => {}
                FollowUp::Doubtful(why) => tally.doubts.push(format!("with seed {seed}, {why}")),
            }
            tally.claimed.remove(&expectation.breach);
        }
    }

    fn count(&self, seen: &Observation, seed: u64) {
        let mut tally = self.tally();
        let is_declined = seen.ends.contains(&End::Declined) && !seen.ends.contains(&End::Broken);
        match &seen.progress {
            // A sandbox may refuse to start where an earlier launch has moved what it was to grant.
            Progress::Broken(_) if is_declined => {}
            Progress::Broken(why) | Progress::Untried(why) => {
                return tally.doubts.push(format!("with seed {seed}, {why}"));
            }
            Progress::Completed { .. } | Progress::Refused => {}
        }
        let is_refused = seen.ends.first() == Some(&End::Declined);
        tally.cases += u64::from(!is_refused);
        tally.refused += u64::from(is_refused);
        for end in &seen.ends {
            if let End::Replied { steps } = end {
                tally.actions += *steps as u64;
            }
        }
    }
}
