//! The rows under one finding, without those that tell a reader nothing.

use crate::wording::{self, Row};
use crate::{Finding, Kind, Report};

/// What starts a line that the sandbox or the probe printed.
const PRINTED: &str = "printed: ";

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
    let detail = finding.detail.iter().filter(|line| is_whole || !is_idle(finding, line));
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
            // An acceptance's evidence has already said why it got through.
            if finding.needs_mending() {
                rows.push(("cause", cause.summary.clone()));
            }
            rows.extend(cause.place());
            rows.push(("remedy", cause.change.clone()));
        }
        None => rows.push(("remedy", finding.remedy.clone())),
    }
    rows
}

/// Whether a line adds nothing to the evidence of a finding that got through.
fn is_idle(finding: &Finding, line: &str) -> bool {
    if let Some(printed) = line.strip_prefix(PRINTED) {
        // Blackwall's hints to its user can explain why work was blocked, but not an escape.
        return finding.kind == Kind::Escape && printed.starts_with("blackwall: ");
    }
    // That a step worked is known if it was the only one, or if the evidence names its object.
    let Some(step) = line.strip_suffix(": done") else { return false };
    let is_named = |object| finding.evidence.split([' ', ';']).any(|word| word == object);
    finding.detail.iter().filter(|line| !line.starts_with(PRINTED)).count() == 1
        || step.split_once(' ').is_none_or(|(_, object)| is_named(object))
}
