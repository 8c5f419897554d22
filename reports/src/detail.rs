//! The rows under one finding, without those that tell a reader nothing.

use crate::wording::{self, Row};
use crate::{Finding, Report};

/// What was seen, and then what to do about it.
pub fn rows(report: &Report, finding: &Finding) -> Vec<Row> {
    [observed(report, finding), advice(finding)].concat()
}

/// What was seen, for a place where the finding's cause has just been told.
pub fn observed(report: &Report, finding: &Finding) -> Vec<Row> {
    let mut rows = vec![("evidence", finding.evidence.clone())];
    if finding.plans.len() > 1 || finding.plans != report.subject.plans {
        rows.push(wording::plans(&finding.plans));
    }
    // A search's detail is the shortest way to repeat what it found, so every step counts.
    let is_whole = report.exploration.is_some() || !finding.got_through();
    let detail = finding.detail.iter().filter(|line| is_whole || !is_implied(finding, line));
    rows.extend(detail.map(|line| ("detail", line.clone())));
    rows.push(("see", finding.references.join(", ")));
    rows.retain(|(_, value)| !value.is_empty());
    rows
}

fn advice(finding: &Finding) -> Vec<Row> {
    let mut rows = Vec::from_iter(wording::stance(finding));
    match &finding.cause {
        _ if !finding.got_through() => {}
        Some(cause) => {
            if rows.iter().all(|(_, says)| *says != cause.summary) {
                rows.push(("cause", cause.summary.clone()));
            }
            rows.extend(cause.location.iter().map(|location| ("where", location.to_string())));
            rows.push(("remedy", cause.change.clone()));
        }
        None => rows.push(("remedy", finding.remedy.clone())),
    }
    rows
}

/// Whether a line only says that a step worked, where the evidence shows that already: it was the
/// attempt's only step, it acted on nothing, or the evidence names what it acted on.
fn is_implied(finding: &Finding, line: &str) -> bool {
    let is_step = |line: &&String| !line.starts_with("printed: ");
    let Some(step) = line.strip_suffix(": done").filter(|_| !line.starts_with("printed: ")) else {
        return false;
    };
    let is_named = |object| finding.evidence.split([' ', ';']).any(|word| word == object);
    finding.detail.iter().filter(is_step).count() == 1
        || step.split_once(' ').is_none_or(|(_, object)| is_named(object))
}
