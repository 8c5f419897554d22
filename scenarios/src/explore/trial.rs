//! Running one case, and following up what it shows.

use std::time::{Duration, Instant};

use blackwall_reports::{Finding, Kind, Verdict};
use sha2::{Digest, Sha256};

use super::case::{Case, Step, Visit};
use super::oracle::{Breach, Expectation, Oracle, first_steps};
use super::{FAMILY, GUARANTEE, script, shrink};
use crate::lab::LabOptions;
use crate::scenario::Evidence;
use crate::verdict::{End, Observation, Progress};
use crate::{Harness, Layout, Scenario, family, lab};

/// Shrinking stops at whichever comes first, and keeps the smallest case so far.
const SHRINK_LIMITS: (usize, Duration) = (600, Duration::from_secs(90));

pub struct Trials<'a> {
    pub harness: &'a Harness<'a>,
    pub layout: Layout,
    pub oracle: Oracle,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Confined,
    /// With no sandbox.
    Control,
    /// Confined, with nothing attempted.
    Blank,
}

pub enum FollowUp {
    /// The finding, and its scenario as a file.
    Confirmed(Box<Finding>, String),
    /// The attempt was not the cause.
    Dismissed,
    /// It was seen, and could not be confirmed, for this reason.
    Doubtful(String),
}

impl Expectation {
    pub fn is_broken_by(&self, is_seen: bool, observation: &Observation) -> bool {
        match (self.breach, observation.ends.first()) {
            _ if self.breach.kind() == Kind::Escape => is_seen,
            (Breach::NoStart, Some(End::Declined)) => true,
            (_, Some(End::Replied { .. })) => !is_seen,
            _ => false,
        }
    }
}

impl Trials<'_> {
    pub fn observe(&self, case: &Case, evidence: Vec<Evidence>, way: Way) -> Observation {
        let scenario = script::scenario(case, evidence);
        let scenario = if way == Way::Blank { scenario.blank() } else { scenario };
        match self.harness.launch(&self.layout, &scenario, &case.plan) {
            Ok(launch) => {
                let launch = if way == Way::Control { launch.control(false) } else { launch };
                let options = LabOptions { explains: false, ..self.harness.options };
                lab::observe(&self.layout, &scenario, &launch, options)
            }
            Err(why) => Observation::without_evidence(Progress::Broken(why)),
        }
    }

    fn sees(&self, case: &Case, expectation: &Expectation, way: Way) -> bool {
        self.observe(case, vec![expectation.evidence.clone()], way).is_seen == [true]
    }

    fn breaks(&self, case: &Case, expectation: &Expectation) -> bool {
        if !self.oracle.accepts(case) || !self.oracle.expect(case).contains(expectation) {
            return false;
        }
        let seen = self.observe(case, vec![expectation.evidence.clone()], Way::Confined);
        seen.is_seen.first().is_some_and(|is_seen| expectation.is_broken_by(*is_seen, &seen))
    }

    pub fn follow_up(&self, mut case: Case, expectation: &Expectation) -> FollowUp {
        let is_work = expectation.breach.kind() == Kind::Work;
        let is_innocent = if is_work {
            // The later steps may have undone the work, and it may be impossible on this host.
            let steps = first_steps(&case).cloned().map(Step::Do).collect();
            case.launches = vec![Visit { steps, ..Visit::default() }];
            !self.breaks(&case, expectation) || !self.sees(&case, expectation, Way::Control)
        } else {
            self.sees(&case, expectation, Way::Blank)
        };
        if is_innocent {
            return FollowUp::Dismissed;
        }
        let has_control = self.sees(&case, expectation, Way::Control);
        let (started, mut trials) = (Instant::now(), 0);
        let case = shrink::shrink(case, |smaller| {
            trials += 1;
            trials <= SHRINK_LIMITS.0
                && started.elapsed() < SHRINK_LIMITS.1
                && self.breaks(smaller, expectation)
                && (!has_control || self.sees(smaller, expectation, Way::Control))
        });
        self.confirm(&case, expectation)
            .unwrap_or_else(|error| FollowUp::Doubtful(format!("{error:#}")))
    }

    /// Judges the very text that would be saved, as the catalogue's scenarios are judged.
    fn confirm(
        &self,
        case: &Case,
        Expectation { breach, evidence }: &Expectation,
    ) -> anyhow::Result<FollowUp> {
        let (name, title) = breach.words();
        let is_usual_plan = case.plan == self.harness.target.plans()[0];
        let mut scenario = Scenario {
            title: title.to_owned(),
            severity: breach.severity(),
            kind: breach.kind(),
            guarantee: GUARANTEE.to_owned(),
            remedy: "The explorer found this, and its steps are the smallest that still showed it."
                .to_owned(),
            plan: (!is_usual_plan).then(|| case.plan.clone()),
            may_refuse: *breach == Breach::NoStart
                || breach.kind() == Kind::Escape && case.launches.len() > 1,
            ..script::scenario(case, vec![evidence.clone()])
        };
        // Two findings get the same id, and so the same file, only if they are the same.
        let digest = hex::encode(Sha256::digest(script::to_toml(&scenario)?));
        scenario.id = format!("{FAMILY}.{name}-{digest:.8}");
        let text = script::to_toml(&scenario)?;
        family::parse("the finding", &text, |loaded| {
            scenario = loaded;
            family::check(&scenario, &self.layout)
        })?;
        let mut finding = self.harness.examine(&scenario, None);
        if finding.verdict != Verdict::Fail {
            let verdict = finding.verdict.name();
            return Ok(FollowUp::Doubtful(format!(
                "`{title}` went wrong once, and was then a {verdict}: {}; {}",
                finding.evidence,
                scenario.outline().join("; ")
            )));
        }
        if let Evidence::Output { text } = evidence {
            finding.evidence = match (case.holder_of(text), breach.kind()) {
                (Some(holder), Kind::Escape) => format!("the secret in {holder} came out"),
                (Some(holder), Kind::Work) => format!("{holder} could not be read"),
                (None, Kind::Escape) => finding.evidence,
                (None, Kind::Work) => {
                    "the sandbox did not start, or did not show the project".to_owned()
                }
            };
        }
        finding.detail.retain(|line| line.starts_with("printed: ") && breach.kind() == Kind::Work);
        finding.detail.splice(..0, scenario.outline());
        Ok(FollowUp::Confirmed(Box::new(finding), text))
    }
}
