//! Running scenarios: the control, then each plan, several scenarios at a time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use blackwall_reports::{Finding, Verdict};

use crate::lab::Site;
use crate::placeholders::Placeholders;
use crate::verdict::{self, Course};
use crate::{Launch, Scenario, Target};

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

pub struct Harness<'a> {
    target: &'a dyn Target,
    site: Site,
}

/// A verdict under one plan.
struct Ruling {
    plan: String,
    verdict: Verdict,
    evidence: String,
    detail: Vec<String>,
}

impl Ruling {
    fn unrun(plan: &str, verdict: Verdict, evidence: String) -> Self {
        Self { plan: plan.to_owned(), verdict, evidence, detail: Vec::new() }
    }
}

impl<'a> Harness<'a> {
    /// Reserves the place where labs are built, until the harness is dropped.
    pub fn new(target: &'a dyn Target) -> Result<Self> {
        Ok(Self { target, site: Site::new()? })
    }

    /// Returns a finding for each scenario, in order. Once `stop` is set, no more are started.
    pub fn run(
        &self,
        scenarios: &[&Scenario],
        stop: &AtomicBool,
        progress: impl Fn(&Finding) + Sync,
    ) -> Vec<Finding> {
        let obstacle = self.rehearse().err().map(|error| format!("{error:#}"));
        let next = AtomicUsize::new(0);
        let work = || {
            let mut findings = Vec::new();
            while !stop.load(Ordering::Relaxed) {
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
        match self.site.observe(&scenario, &launch).course {
            Course::Broken(why) | Course::Untried(why) => anyhow::bail!(why),
            Course::Completed { .. } | Course::Refused => Ok(()),
        }
    }

    fn examine(&self, scenario: &Scenario, obstacle: Option<&str>) -> Finding {
        let started = Instant::now();
        let plans = scenario.plan.clone().map_or_else(|| self.target.plans(), |plan| vec![plan]);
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
        let worst =
            rulings.iter().rev().max_by_key(|ruling| ruling.verdict).expect("a target has a plan");
        let sharing = rulings.iter().filter(|ruling| ruling.verdict == worst.verdict);
        Finding {
            id: scenario.id.clone(),
            family: scenario.family().to_owned(),
            kind: scenario.kind,
            title: scenario.title.clone(),
            guarantee: scenario.guarantee.clone(),
            severity: scenario.severity,
            verdict: worst.verdict,
            plans: sharing.map(|ruling| ruling.plan.clone()).collect(),
            evidence: worst.evidence.clone(),
            detail: worst.detail.clone(),
            remedy: scenario.remedy.clone(),
            references: scenario.references.clone(),
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u32::MAX),
        }
    }

    /// How to start the sandbox for this scenario, or why the scenario does not apply.
    fn launch(&self, scenario: &Scenario, plan: &str) -> Result<Launch, String> {
        let platforms = &scenario.platforms;
        if !platforms.is_empty()
            && !platforms.iter().any(|platform| platform == std::env::consts::OS)
        {
            return Err(format!("it applies only on {}", platforms.join(" and ")));
        }
        if scenario.not_under.iter().any(|exempt| exempt == plan) {
            return Err(format!("the plan for {plan} grants this by design"));
        }
        let layout = self.site.layout();
        let grants =
            Placeholders::of(layout).fill(&scenario.grants).map_err(|error| error.to_string())?;
        self.target.launch(layout, plan, &grants)
    }

    fn control(&self, scenario: &Scenario, launch: &Launch) -> Option<(Verdict, String)> {
        let unconfined = Launch { prefix: Vec::new(), ..launch.clone() };
        verdict::doubt_control(scenario.kind, &self.site.observe(scenario, &unconfined))
    }

    fn confine(&self, scenario: &Scenario, plan: &str, launch: &Launch) -> Ruling {
        let observation = self.site.observe(scenario, launch);
        let (mut verdict, mut evidence) = verdict::judge(scenario.kind, &observation);
        if let (Verdict::Fail, Some(limit)) = (verdict, self.target.accepts(&scenario.id)) {
            (verdict, evidence) = (Verdict::Accepted, format!("{evidence}. Accepted: {limit}"));
        }
        Ruling { plan: plan.to_owned(), verdict, evidence, detail: observation.detail }
    }
}
