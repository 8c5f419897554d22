//! A verdict under one plan, and the finding that several add up to.

use std::time::Instant;

use blackwall_reports::{Exemption, Finding, Gap, Verdict};

use crate::Scenario;

pub struct PlanVerdict {
    pub plan: String,
    pub verdict: Verdict,
    pub evidence: String,
    pub detail: Vec<String>,
    pub gap: Option<Gap>,
    pub exemption: Option<Exemption>,
}

impl PlanVerdict {
    pub fn new(plan: &str, verdict: Verdict, evidence: String) -> Self {
        Self {
            plan: plan.to_owned(),
            verdict,
            evidence,
            detail: Vec::new(),
            gap: None,
            exemption: None,
        }
    }
}

/// Why a scenario does not apply here under this plan, if it does not.
pub fn skip_reason(scenario: &Scenario, plan: &str) -> Option<String> {
    if scenario.unstaged.is_some() {
        return scenario.unstaged.clone();
    }
    if !scenario.applies_here() {
        return Some(format!("it applies only on {}", scenario.platforms.join(" and ")));
    }
    scenario
        .not_under
        .iter()
        .any(|exempt| exempt == plan)
        .then(|| format!("the plan for {plan} grants this by design"))
}

/// The worst verdict stands, and names its plans. There is at least one result.
pub fn combine(scenario: &Scenario, results: &[PlanVerdict], started: Instant) -> Finding {
    let worst =
        results.iter().rev().max_by_key(|result| result.verdict).expect("a target has a plan");
    let sharing = results.iter().filter(|result| result.verdict == worst.verdict);
    Finding {
        id: scenario.id.clone(),
        family: scenario.family().to_owned(),
        kind: scenario.kind,
        title: scenario.title.clone(),
        guarantee: scenario.guarantee.clone(),
        severity: scenario.severity,
        verdict: worst.verdict,
        plans: sharing.map(|result| result.plan.clone()).collect(),
        evidence: worst.evidence.clone(),
        detail: worst.detail.clone(),
        gap: worst.gap,
        exemption: worst.exemption.filter(|_| results.iter().all(|it| it.exemption.is_some())),
        stance: None,
        cause: None,
        remedy: scenario.remedy.clone(),
        references: scenario.references.clone(),
        duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u32::MAX),
    }
}
