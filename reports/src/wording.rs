//! What every rendering says in the same words. None of it is escaped yet.

use time::OffsetDateTime;

use crate::{Claim, Finding, Report, Verdict};

/// A label and its value.
pub type Row = (&'static str, String);

pub fn row((label, value): Row) -> String {
    format!("{label}: {value}")
}

/// As in "1 case" and "2 cases".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `limit` names, and a count of the rest.
pub fn some_of(names: &[&str], limit: usize) -> String {
    match names.split_at_checked(limit) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

pub fn plans(names: &[String]) -> Row {
    (if names.len() == 1 { "plan" } else { "plans" }, names.join(", "))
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
pub fn subject(report: &Report) -> Vec<Row> {
    let subject = &report.subject;
    let flags =
        if subject.policy.is_empty() { "defaults".into() } else { subject.policy.join(" ") };
    let started = started(report);
    let mut rows =
        vec![("sandbox", subject.sandbox.clone()), plans(&subject.plans), ("policy", flags)];
    rows.extend(subject.ceiling.iter().map(|line| ("ceiling", line.clone())));
    rows.extend(subject.effective_policy.iter().map(|line| ("in effect", line.clone())));
    if !report.filters().is_empty() {
        rows.push(("filters", report.filters().join(" ")));
    }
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
pub fn notes(report: &Report) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(comparison) = &report.baseline {
        rows.extend(comparison.worse.iter().map(|change| ("worse", change.to_string())));
        rows.extend(comparison.wider.iter().map(|change| ("worse", change.clone())));
        rows.extend(comparison.narrower.iter().map(|change| ("better", change.clone())));
        rows.extend(comparison.better.iter().map(|change| ("better", change.to_string())));
        if rows.is_empty() {
            rows.push(("baseline", "nothing got better or worse".to_owned()));
        }
    }
    rows.extend(report.risks.iter().map(|risk| ("risk", format!("{}: {}", risk.name, risk.why))));
    rows
}

/// What the maker of another sandbox says of a finding, as a label and a value.
pub fn stance(finding: &Finding) -> Option<Row> {
    let stance = finding.stance.as_ref()?;
    let label = match stance.claim {
        Claim::Promised => "promised",
        Claim::Open => "documented",
        Claim::Unstated => "no promise",
    };
    Some((label, stance.says.clone()))
}

/// Items with the same key, in the order of each group's first.
pub fn grouped<'a, T, K: Eq + std::hash::Hash>(
    items: impl Iterator<Item = &'a T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<&'a T>> {
    let (mut places, mut groups) = (std::collections::HashMap::new(), Vec::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(item);
    }
    groups
}

/// The verdict's name, with a prompt and a permission told apart from any other skip.
pub fn outcome(finding: &Finding) -> &'static str {
    match finding {
        it if it.is_prompted() => "prompt",
        it if it.is_permitted() => "permitted",
        it => it.verdict.name(),
    }
}

pub fn ids(findings: &[&Finding], limit: usize) -> String {
    some_of(&findings.iter().map(|finding| finding.id.as_str()).collect::<Vec<_>>(), limit)
}

pub fn worst_name(findings: &[Finding]) -> &'static str {
    let worst = worst(findings);
    let is_so = findings.iter().any(|finding| finding.verdict == worst);
    if is_so || findings.is_empty() { worst.name() } else { "prompt" }
}
