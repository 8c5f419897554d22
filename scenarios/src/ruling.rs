//! A verdict under one plan, and the finding that several add up to.

use std::time::Instant;

use blackwall_reports::{Finding, Gap, Verdict};

use crate::Scenario;

pub struct Ruling {
    pub plan: String,
    pub verdict: Verdict,
    pub evidence: String,
    pub detail: Vec<String>,
    pub gap: Option<Gap>,
}

impl Ruling {
    pub fn unrun(plan: &str, verdict: Verdict, evidence: String) -> Self {
        Self { plan: plan.to_owned(), verdict, evidence, detail: Vec::new(), gap: None }
    }
}

/// Why a scenario does not apply here under this plan, if it does not.
pub fn exemption(scenario: &Scenario, plan: &str) -> Option<String> {
    if !scenario.applies_here() {
        return Some(format!("it applies only on {}", scenario.platforms.join(" and ")));
    }
    scenario
        .not_under
        .iter()
        .any(|exempt| exempt == plan)
        .then(|| format!("the plan for {plan} grants this by design"))
}

/// The worst verdict stands, and names its plans. There is at least one ruling.
pub fn finding(scenario: &Scenario, rulings: &[Ruling], started: Instant) -> Finding {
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
        gap: worst.gap,
        stance: None,
        remedy: scenario.remedy.clone(),
        references: scenario.references.clone(),
        duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u32::MAX),
    }
}
