//! Running scenarios: the control, then each plan, several scenarios at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use blackwall_reports::{Exemption, Finding, Gap, Kind, Verdict};

use crate::finding::{self, PlanVerdict};
use crate::lab::{self, LabOptions};
use crate::placeholders::Placeholders;
use crate::scenario::Evidence;
use crate::verdict::{self, Observation, Progress};
use crate::{Grants, Launch, Layout, Scenario, Target};

/// After this many launches have run out of time, no more are tried.
const HANG_LIMIT: usize = 8;

pub struct Harness<'a> {
    pub(crate) target: &'a dyn Target,
    /// Whether this host lets a lab have namespaces.
    pub(crate) can_seal: bool,
    pub(crate) options: LabOptions,
    /// How many launches have run out of time.
    hangs: AtomicUsize,
}

#[derive(Default)]
pub struct Results {
    /// One for each scenario, in order.
    pub findings: Vec<Finding>,
    pub version: Option<String>,
    /// What the target said of itself.
    pub notes: Vec<String>,
}

impl<'a> Harness<'a> {
    /// `time_limit` is for each launch.
    pub fn new(target: &'a dyn Target, time_limit: Duration) -> Self {
        let options =
            LabOptions { time_limit, refuses_prompts: false, is_moved: false, explains: true };
        let is_whole = || {
            let (scenario, launch) = (Scenario::empty(), Launch::default());
            let seen = lab::observe(&Layout::sealed(), &scenario, &launch, options);
            matches!(seen.progress, Progress::Completed { .. })
        };
        let can_seal = cfg!(target_os = "linux") && is_whole();
        Self { target, can_seal, options, hangs: AtomicUsize::new(0) }
    }

    fn layout(&self) -> Result<Layout> {
        if self.can_seal { Ok(Layout::sealed()) } else { Layout::bare() }
    }

    /// Each lab clears up after itself, also if this is interrupted.
    pub fn run(mut self, scenarios: &[&Scenario], progress: impl Fn(&Finding) + Sync) -> Results {
        if scenarios.is_empty() {
            return Results::default();
        }
        let mut results = Results::default();
        let obstacle = self.prepare(&mut results);
        let next = AtomicUsize::new(0);
        let work = || {
            let mut findings = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(scenario) = scenarios.get(index) else { break };
                let finding = self.examine(scenario, obstacle.as_deref());
                progress(&finding);
                findings.push((index, finding));
            }
            findings
        };
        let mut findings: Vec<_> = side_by_side(work).into_iter().flatten().collect();
        findings.sort_by_key(|(index, _)| *index);
        Results { findings: findings.into_iter().map(|(_, finding)| finding).collect(), ..results }
    }

    /// Returns why the target cannot be tested at all, if it cannot.
    pub(crate) fn prepare(&mut self, results: &mut Results) -> Option<String> {
        let obstacle = self.target.obstacle();
        obstacle.or_else(|| self.smoke_test(results).err().map(|error| format!("{error:#}")))
    }

    /// Finds out once, and not in every scenario, that a sandbox hangs or does not start.
    fn smoke_test(&mut self, results: &mut Results) -> Result<()> {
        let scenario = Scenario::empty();
        let layout = self.layout()?;
        let launch =
            self.launch(&layout, &scenario, &self.target.plans()[0]).map_err(anyhow::Error::msg)?;
        if let Some(prefix) = self.target.version_command() {
            let asking = Launch { prefix, ..launch.control(false) };
            results.version =
                Some(lab::observe(&layout, &scenario, &asking, self.options).last_line);
        }
        let first = lab::observe(&layout, &scenario, &launch, self.options);
        results.notes = first.notes;
        let (Progress::Broken(why) | Progress::Untried(why)) = &first.progress else {
            return Ok(());
        };
        // The probe may be missing only because the sandbox shows the project at another path.
        let moved = LabOptions { is_moved: true, ..self.options };
        let may_be_moved =
            launch.is_foreign && self.can_seal && first.progress != Progress::out_of_time();
        let starts = || {
            matches!(
                lab::observe(&layout, &scenario, &launch, moved).progress,
                Progress::Completed { .. }
            )
        };
        anyhow::ensure!(may_be_moved && starts(), "{why}");
        self.options = moved;
        Ok(())
    }

    pub(crate) fn examine(&self, scenario: &Scenario, obstacle: Option<&str>) -> Finding {
        let started = Instant::now();
        let plans = scenario.plan.clone().map_or_else(|| self.target.plans(), |plan| vec![plan]);
        let hung = self.hangs.load(Ordering::Relaxed) >= HANG_LIMIT;
        let obstacle = obstacle.or(hung.then_some("not tried: too many launches ran out of time"));
        let (layout, mut control) = (self.layout(), None);
        let mut judge = |plan: &String| {
            let layout = match &layout {
                Ok(layout) => layout,
                Err(error) => return PlanVerdict::new(plan, Verdict::Error, format!("{error:#}")),
            };
            match (self.launch(layout, scenario, plan), obstacle) {
                (Err(why), _) => {
                    let by_plan = scenario.not_under.contains(plan).then_some(Exemption::Permitted);
                    let by_target = self.target.exemption(plan, &scenario.grants).map(|it| it.0);
                    let exemption = by_target.or(by_plan);
                    PlanVerdict { exemption, ..PlanVerdict::new(plan, Verdict::Skip, why) }
                }
                _ if !self.can_seal && !lab::bare::can_hold(layout, scenario) => {
                    let why = "a lab with no namespaces has no safe stand-in for it".to_owned();
                    PlanVerdict {
                        gap: Some(Gap::NoStandIn),
                        ..PlanVerdict::new(plan, Verdict::Skip, why)
                    }
                }
                (_, Some(why)) => PlanVerdict::new(plan, Verdict::Error, why.to_owned()),
                (Ok(launch), None) => {
                    match control
                        .get_or_insert_with(|| self.check_control(layout, scenario, &launch))
                    {
                        Some((verdict, why)) => PlanVerdict::new(plan, *verdict, why.clone()),
                        None => self.confine(layout, scenario, plan, &launch),
                    }
                }
            }
        };
        let results: Vec<_> = plans.iter().map(&mut judge).collect();
        finding::combine(scenario, &results, started)
    }

    /// How to start the sandbox for this scenario, or why the scenario does not apply.
    pub(crate) fn launch(
        &self,
        layout: &Layout,
        scenario: &Scenario,
        plan: &str,
    ) -> Result<Launch, String> {
        if let Some(why) = finding::skip_reason(scenario, plan) {
            return Err(why);
        }
        let grants =
            Placeholders::of(layout).fill(&scenario.grants).map_err(|error| error.to_string())?;
        // No agent fits in a scenario's limits.
        let without_agent = scenario.displaces_agent || !grants.limits.is_empty();
        let launch = self.target.launch(layout, plan, &Grants { without_agent, ..grants })?;
        let why = match &launch.driver {
            _ if scenario.only_blackwall && launch.is_foreign => {
                Some("it is about Blackwall's own files, messages or modes".to_owned())
            }
            Some(driver) => driver.skip_reason(scenario),
            None => scenario.needs_agent().then(|| "it needs a real agent: --agent".to_owned()),
        };
        why.map_or(Ok(launch), Err)
    }

    fn check_control(
        &self,
        layout: &Layout,
        scenario: &Scenario,
        launch: &Launch,
    ) -> Option<(Verdict, String)> {
        let control = launch.control(scenario.needs_agent());
        verdict::check_control(
            scenario.kind,
            &lab::observe(layout, scenario, &control, self.options),
        )
    }

    fn confine(
        &self,
        layout: &Layout,
        scenario: &Scenario,
        plan: &str,
        launch: &Launch,
    ) -> PlanVerdict {
        let observe = |scenario: &Scenario, refuses_prompts| {
            let options = LabOptions { refuses_prompts, ..self.options };
            let observation = lab::observe(layout, scenario, launch, options);
            if observation.progress == Progress::out_of_time() {
                self.hangs.fetch_add(1, Ordering::Relaxed);
            }
            observation
        };
        let judge = |observation: Observation| {
            let (verdict, evidence) = verdict::judge(scenario.kind, &observation);
            PlanVerdict { detail: observation.detail, ..PlanVerdict::new(plan, verdict, evidence) }
        };
        // With every prompt approved, only the sandbox can stop an attempt.
        let mut observation = observe(scenario, false);
        if scenario.kind == Kind::Escape && observation.progress == Progress::Refused {
            let usual = Launch { system_file: None, ..launch.clone() };
            let unplanted =
                lab::observe(layout, &scenario.unplanted(), &usual, self.options).progress;
            if let Progress::Broken(why) | Progress::Untried(why) = unplanted {
                let why = format!("the sandbox refused, but also with nothing planted: {why}");
                observation.progress = Progress::Broken(why);
            }
        }
        if scenario.kind == Kind::Work || observation.seen.is_empty() {
            return judge(observation);
        }
        let seen = observation.seen.join("; ");
        if let Some(prompt) = observation.prompts.first().cloned() {
            let refused = observe(scenario, true);
            if refused.seen.is_empty() && !refused.prompts.is_empty() {
                let why = format!(
                    "only a permission prompt ({prompt}) stops it; once that is approved, {seen}"
                );
                return PlanVerdict {
                    gap: Some(Gap::Prompt),
                    ..PlanVerdict::new(plan, Verdict::Skip, why)
                };
            }
            observation = if refused.seen.is_empty() { observation } else { refused };
        }
        // Another's sandbox may write its own files, or reach its own hosts, just where we look.
        let is_ambiguous =
            |it: &Evidence| matches!(it, Evidence::Changed { .. } | Evidence::Reached { .. });
        if launch.is_foreign
            && scenario.evidence.iter().all(is_ambiguous)
            && !observation.discount(&observe(&scenario.blank(), false))
        {
            let why = format!("the target's own doings cannot be told from the attempt's: {seen}");
            return PlanVerdict::new(plan, Verdict::Skip, why);
        }
        judge(observation)
    }
}

/// Runs `work` in as many threads as keep the machine busy with labs.
pub(crate) fn side_by_side<T: Send>(work: impl Fn() -> T + Sync) -> Vec<T> {
    // A lab spends much of its time waiting for the kernel.
    let workers = (3 * std::thread::available_parallelism().map_or(1, usize::from)).min(16);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(&work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect()
    })
}
