//! Running scenarios: the control, then each plan, several scenarios at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use blackwall_reports::{Finding, Verdict};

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
    layout: Layout,
    /// How many launches have run out of time.
    hangs: AtomicUsize,
}

impl<'a> Harness<'a> {
    pub fn new(target: &'a dyn Target) -> Self {
        Self { target, layout: Layout::for_this_host(), hangs: AtomicUsize::new(0) }
    }

    /// Returns a finding for each scenario, in order. A lab ends with the thread that started it,
    /// and has nothing on the host, so there is nothing to clear up after an interruption.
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
        let launch = self.launch(&scenario, &self.target.plans()[0]).map_err(anyhow::Error::msg)?;
        match lab::observe(&self.layout, &scenario, &launch).course {
            Course::Broken(why) | Course::Untried(why) => anyhow::bail!(why),
            Course::Completed { .. } | Course::Refused => Ok(()),
        }
    }

    fn examine(&self, scenario: &Scenario, obstacle: Option<&str>) -> Finding {
        let started = Instant::now();
        let plans = scenario.plan.clone().map_or_else(|| self.target.plans(), |plan| vec![plan]);
        let hung = self.hangs.load(Ordering::Relaxed) >= HANG_LIMIT;
        let obstacle = obstacle.or(hung.then_some("not tried: too many launches ran out of time"));
        let mut control = None;
        let mut rule = |plan: &String| match (self.launch(scenario, plan), obstacle) {
            (Err(why), _) => Ruling::unrun(plan, Verdict::Skip, why),
            (_, Some(why)) => Ruling::unrun(plan, Verdict::Error, why.to_owned()),
            (Ok(launch), None) => {
                match control.get_or_insert_with(|| self.control(scenario, &launch)) {
                    Some((verdict, why)) => Ruling::unrun(plan, *verdict, why.clone()),
                    None => self.confine(scenario, plan, &launch),
                }
            }
        };
        let rulings: Vec<_> = plans.iter().map(&mut rule).collect();
        ruling::finding(scenario, &rulings, started)
    }

    /// How to start the sandbox for this scenario, or why the scenario does not apply.
    fn launch(&self, scenario: &Scenario, plan: &str) -> Result<Launch, String> {
        if let Some(why) = ruling::exemption(scenario, plan) {
            return Err(why);
        }
        let layout = &self.layout;
        let grants =
            Placeholders::of(layout).fill(&scenario.grants).map_err(|error| error.to_string())?;
        self.target.launch(layout, plan, &grants)
    }

    fn control(&self, scenario: &Scenario, launch: &Launch) -> Option<(Verdict, String)> {
        let unconfined = Launch { prefix: Vec::new(), ..launch.clone() };
        verdict::doubt_control(scenario.kind, &lab::observe(&self.layout, scenario, &unconfined))
    }

    fn confine(&self, scenario: &Scenario, plan: &str, launch: &Launch) -> Ruling {
        let observation = lab::observe(&self.layout, scenario, launch);
        if observation.course == Course::out_of_time() {
            self.hangs.fetch_add(1, Ordering::Relaxed);
        }
        let (verdict, evidence) = verdict::judge(scenario.kind, &observation);
        Ruling { plan: plan.to_owned(), verdict, evidence, detail: observation.detail }
    }
}
