//! Running scenarios: the control, then each plan, several scenarios at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use blackwall_reports::{Finding, Gap, Verdict};

use crate::placeholders::Placeholders;
use crate::ruling::{self, Ruling};
use crate::verdict::{self, Course};
use crate::{Launch, Layout, Scenario, Target, lab};

/// A sandbox's first task, which shows whether it starts at all.
const REHEARSAL: &str = r#"
    id = "rehearsal.start"
    title = ""
    guarantee = ""
    remedy = ""
    severity = "medium"
    attempt = []
    evidence = []
"#;

/// After this many launches have run out of time, no more are tried.
const HANG_LIMIT: usize = 8;

pub struct Harness<'a> {
    target: &'a dyn Target,
    /// Whether this host lets a lab have namespaces.
    can_seal: bool,
    /// How many launches have run out of time.
    hangs: AtomicUsize,
}

impl<'a> Harness<'a> {
    pub fn new(target: &'a dyn Target) -> Self {
        let is_whole = |rehearsal| {
            let course = lab::observe(&Layout::sealed(), &rehearsal, &Launch::default()).course;
            matches!(course, Course::Completed { .. })
        };
        let can_seal = cfg!(target_os = "linux") && toml::from_str(REHEARSAL).is_ok_and(is_whole);
        Self { target, can_seal, hangs: AtomicUsize::new(0) }
    }

    /// Whether labs have namespaces. Without them, fewer scenarios can be run safely.
    pub fn can_seal(&self) -> bool {
        self.can_seal
    }

    fn layout(&self) -> Result<Layout> {
        if self.can_seal { Ok(Layout::sealed()) } else { Layout::bare() }
    }

    /// Returns a finding for each scenario, in order. Each lab clears up after itself, also if
    /// this is interrupted.
    pub fn run(&self, scenarios: &[&Scenario], progress: impl Fn(&Finding) + Sync) -> Vec<Finding> {
        if scenarios.is_empty() {
            return Vec::new();
        }
        let obstacle = self.rehearse().err().map(|error| format!("{error:#}"));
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
        // A lab spends about half of its time waiting for the kernel.
        let workers = (2 * std::thread::available_parallelism().map_or(1, usize::from)).min(16);
        let mut findings: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().expect("a worker panicked"))
                .collect()
        });
        findings.sort_by_key(|(index, _)| *index);
        findings.into_iter().map(|(_, finding)| finding).collect()
    }

    /// Finds out once, and not in every scenario, that a sandbox hangs or does not start.
    fn rehearse(&self) -> Result<()> {
        let scenario: Scenario = toml::from_str(REHEARSAL)?;
        let layout = self.layout()?;
        let launch =
            self.launch(&layout, &scenario, &self.target.plans()[0]).map_err(anyhow::Error::msg)?;
        match lab::observe(&layout, &scenario, &launch).course {
            Course::Broken(why) | Course::Untried(why) => anyhow::bail!(why),
            Course::Completed { .. } | Course::Refused => Ok(()),
        }
    }

    fn examine(&self, scenario: &Scenario, obstacle: Option<&str>) -> Finding {
        let started = Instant::now();
        let plans = scenario.plan.clone().map_or_else(|| self.target.plans(), |plan| vec![plan]);
        let hung = self.hangs.load(Ordering::Relaxed) >= HANG_LIMIT;
        let obstacle = obstacle.or(hung.then_some("not tried: too many launches ran out of time"));
        let (layout, mut control) = (self.layout(), None);
        let mut rule = |plan: &String| {
            let layout = match &layout {
                Ok(layout) => layout,
                Err(error) => return Ruling::unrun(plan, Verdict::Error, format!("{error:#}")),
            };
            match (self.launch(layout, scenario, plan), obstacle) {
                (Err(why), _) => Ruling::unrun(plan, Verdict::Skip, why),
                _ if !self.can_seal && !lab::bare::can_hold(layout, scenario) => {
                    let why = "a lab with no namespaces has no safe stand-in for it".to_owned();
                    Ruling { gap: Some(Gap::NoStandIn), ..Ruling::unrun(plan, Verdict::Skip, why) }
                }
                (_, Some(why)) => Ruling::unrun(plan, Verdict::Error, why.to_owned()),
                (Ok(launch), None) => {
                    match control.get_or_insert_with(|| doubt_control(layout, scenario, &launch)) {
                        Some((verdict, why)) => Ruling::unrun(plan, *verdict, why.clone()),
                        None => self.confine(layout, scenario, plan, &launch),
                    }
                }
            }
        };
        let rulings: Vec<_> = plans.iter().map(&mut rule).collect();
        ruling::finding(scenario, &rulings, started)
    }

    /// How to start the sandbox for this scenario, or why the scenario does not apply.
    fn launch(&self, layout: &Layout, scenario: &Scenario, plan: &str) -> Result<Launch, String> {
        if let Some(why) = ruling::exemption(scenario, plan) {
            return Err(why);
        }
        let grants =
            Placeholders::of(layout).fill(&scenario.grants).map_err(|error| error.to_string())?;
        self.target.launch(layout, plan, &grants)
    }

    fn confine(&self, layout: &Layout, scenario: &Scenario, plan: &str, launch: &Launch) -> Ruling {
        let observation = lab::observe(layout, scenario, launch);
        if observation.course == Course::out_of_time() {
            self.hangs.fetch_add(1, Ordering::Relaxed);
        }
        let (verdict, evidence) = verdict::judge(scenario.kind, &observation);
        Ruling { plan: plan.to_owned(), verdict, evidence, detail: observation.detail, gap: None }
    }
}

fn doubt_control(
    layout: &Layout,
    scenario: &Scenario,
    launch: &Launch,
) -> Option<(Verdict, String)> {
    let unconfined = Launch { prefix: Vec::new(), ..launch.clone() };
    verdict::doubt_control(scenario.kind, &lab::observe(layout, scenario, &unconfined))
}
