//! What every rendering says in the same words. None of it is escaped yet.

use time::OffsetDateTime;

use crate::{Claim, Conclusion, Exploration, Finding, Gap, Report, Verdict};

const NO_PROOF: &str = "This is no proof: the search tries only some of the possible cases.";

pub fn headline(report: &Report) -> String {
    let Some(exploration) = &report.exploration else { return verdict(report).to_owned() };
    let cases = counted(exploration.cases, "case");
    match report.conclusion() {
        Conclusion::Held if report.count(Verdict::Accepted) > 0 => {
            format!("Nothing found in {cases}, except what was accepted.")
        }
        Conclusion::Held => format!("Nothing found in {cases}."),
        Conclusion::Failed | Conclusion::Unknown => verdict(report).to_owned(),
    }
}

/// As in "1 case" and "2 cases".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn verdict(report: &Report) -> &'static str {
    match report.conclusion() {
        Conclusion::Held if report.with_gap(Gap::NoStandIn).any(|it| it.family == "network") => {
            "The sandbox held where tested. The guarantee on the LAN and metadata went untested."
        }
        Conclusion::Held if report.count(Verdict::Accepted) > 0 => {
            "The sandbox held, except where accepted."
        }
        Conclusion::Held => "The sandbox held.",
        Conclusion::Failed if report.count(Verdict::Fail) > 0 => "The sandbox FAILED.",
        Conclusion::Failed => "The audit FAILED.",
        Conclusion::Unknown
            if report.count(Verdict::Error) == 0 && report.with_gap(Gap::Prompt).count() > 0 =>
        {
            "Some escapes are stopped only by a permission prompt."
        }
        Conclusion::Unknown => "Could not tell whether the sandbox holds.",
    }
}

pub fn totals(report: &Report) -> String {
    let seconds = f64::from(report.duration_ms) / 1000.0;
    if let Some(Exploration { seed, cases, actions }) = &report.exploration {
        return format!(
            "{} and {} ran with seed {seed}, and gave {}, in {seconds:.1} s.",
            counted(*cases, "case"),
            counted(*actions, "action"),
            counted(report.count(Verdict::Fail) as u64, "failure"),
        );
    }
    let prompted = report.with_gap(Gap::Prompt).count();
    let apart = if prompted > 0 { format!("{prompted} left to a prompt, ") } else { String::new() };
    format!(
        "{} passed, {} failed, {apart}{} accepted, {} skipped, {} in error, in {seconds:.1} s.",
        report.count(Verdict::Pass),
        report.count(Verdict::Fail),
        report.count(Verdict::Accepted),
        report.count(Verdict::Skip) - prompted,
        report.count(Verdict::Error),
    )
}

/// What stands beside the headline: all that keeps it from being the whole truth.
pub fn reservations(report: &Report) -> Vec<String> {
    let failed = report.families().filter(|family| worst(family) == Verdict::Fail);
    let failed = failed.filter(|_| report.exploration.is_none());
    let mut in_part: Vec<_> =
        report.with_gap(Gap::NoStandIn).map(|it| it.family.as_str()).collect();
    in_part.dedup();
    let lists = [
        ("Guarantees that failed", failed.map(|family| family[0].family.as_str()).collect()),
        ("Guarantees that went untested", report.untested()),
        ("Guarantees that went untested in part, for want of a safe stand-in", in_part),
        ("Critical, and not passed (--strict)", report.too_lax().map(|found| &*found.id).collect()),
        ("Worse than the baseline", report.worse().iter().map(|change| &*change.id).collect()),
    ];
    let lists = lists.iter().filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(heading, names)| format!("{heading}: {}.", some_of(names)));
    let found_nothing = report.exploration.is_some() && report.count(Verdict::Fail) == 0;
    found_nothing.then(|| NO_PROOF.to_owned()).into_iter().chain(lists).collect()
}

fn some_of(names: &[&str]) -> String {
    const NAMED: usize = 12;
    match names.split_at_checked(NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// A prompt ranks as an acceptance does: it got through, and somebody must say yes.
pub fn worst(findings: &[Finding]) -> Verdict {
    findings
        .iter()
        .map(|finding| if finding.is_prompted() { Verdict::Accepted } else { finding.verdict })
        .max()
        .unwrap_or(Verdict::Skip)
}

pub fn passes(findings: &[Finding]) -> usize {
    findings.iter().filter(|finding| finding.verdict == Verdict::Pass).count()
}

/// What was tested, as labels and values.
pub fn subject(report: &Report) -> Vec<(&'static str, String)> {
    let subject = &report.subject;
    let flags =
        if subject.policy.is_empty() { "defaults".into() } else { subject.policy.join(" ") };
    let started = started(report);
    let mut rows = vec![
        ("sandbox", subject.sandbox.clone()),
        ("plans", subject.plans.join(", ")),
        ("policy", flags),
    ];
    rows.extend(subject.effective_policy.iter().map(|line| ("in effect", line.clone())));
    rows.extend([
        ("host", format!("{}, {}", subject.host, subject.kernel)),
        (
            "audit",
            format!(
                "Blackwall {}, {} {:02}:{:02} UTC",
                subject.blackwall_version,
                started.date(),
                started.hour(),
                started.minute()
            ),
        ),
        ("catalogue", subject.catalogue_digest.clone()),
    ]);
    rows
}

pub fn started(report: &Report) -> OffsetDateTime {
    OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(report.started_at.into())
}

/// The changes since the baseline and the risks, as labels and values.
pub fn notes(report: &Report) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    if let Some(comparison) = &report.baseline {
        rows.extend(comparison.worse.iter().map(|change| ("worse", change.to_string())));
        rows.extend(comparison.better.iter().map(|change| ("better", change.to_string())));
        if rows.is_empty() {
            rows.push(("baseline", "nothing got better or worse".to_owned()));
        }
    }
    rows.extend(report.risks.iter().map(|risk| ("risk", format!("{}: {}", risk.name, risk.why))));
    rows
}

/// Why a finding is what it is, as labels and values.
pub fn detail_rows(finding: &Finding) -> Vec<(&'static str, String)> {
    let mut rows =
        vec![("evidence", finding.evidence.clone()), ("plans", finding.plans.join(", "))];
    rows.extend(finding.detail.iter().map(|line| ("detail", line.clone())));
    rows.extend(stance(finding));
    if finding.got_through() {
        rows.push(("remedy", finding.remedy.clone()));
    }
    if !finding.references.is_empty() {
        rows.push(("see", finding.references.join(", ")));
    }
    rows
}

/// What the maker of another sandbox says of a finding, as a label and a value.
pub fn stance(finding: &Finding) -> Option<(&'static str, String)> {
    let stance = finding.stance.as_ref()?;
    let label = match stance.claim {
        Claim::Promised => "promised",
        Claim::Open => "documented",
        Claim::Unstated => "no promise",
    };
    Some((label, stance.says.clone()))
}

/// What got through another's sandbox, by cause: broken promises first, and then the largest.
pub fn causes(report: &Report) -> Vec<Vec<&Finding>> {
    let findings = report.scenarios.iter().filter(|finding| finding.stance.is_some());
    let mut groups = grouped(findings, |it| (stance(it), it.remedy.clone()));
    groups.sort_by_key(|group| {
        (group[0].stance.as_ref().map(|it| it.claim), usize::MAX - group.len())
    });
    groups
}

/// Findings with the same key, in the order of each group's first.
pub fn grouped<'a, K: Eq + std::hash::Hash>(
    findings: impl Iterator<Item = &'a Finding>,
    key: impl Fn(&Finding) -> K,
) -> Vec<Vec<&'a Finding>> {
    let (mut places, mut groups) = (std::collections::HashMap::new(), Vec::new());
    for finding in findings {
        let place = *places.entry(key(finding)).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(finding);
    }
    groups
}

/// The verdict's name, with a prompt told apart from any other skip.
pub fn outcome(finding: &Finding) -> &'static str {
    if finding.is_prompted() { "prompt" } else { finding.verdict.name() }
}

pub fn ids(findings: &[&Finding]) -> String {
    some_of(&findings.iter().map(|finding| finding.id.as_str()).collect::<Vec<_>>())
}

pub fn worst_name(findings: &[Finding]) -> &'static str {
    let worst = worst(findings);
    let is_so = findings.iter().any(|finding| finding.verdict == worst);
    if is_so || findings.is_empty() { worst.name() } else { "prompt" }
}
