//! The conclusion in words: the headline, the totals, and the reservations. None of it is escaped.

use crate::wording::{counted, grouped, some_of, worst};
use crate::{Conclusion, Exploration, Gap, Report, Verdict};

/// How many names a reservation gives before it only counts the rest.
const NAMED: usize = 12;
const NO_PROOF: &str = "This is no proof: the search tries only some of the possible cases.";
const HOW_TO_COVER: &str = "The skips say why. Remove that obstacle, or accept each untested \
    family by its name in your config.";

pub fn text(report: &Report) -> String {
    let is_free_of_errors = report.count(Verdict::Error) == 0;
    match report.conclusion() {
        Conclusion::Held => return held(report),
        Conclusion::Failed if report.count(Verdict::Fail) > 0 => "The sandbox FAILED.",
        Conclusion::Failed => "The audit FAILED.",
        Conclusion::Unknown if is_free_of_errors && !report.unexcused().is_empty() => {
            "Could not tell whether the sandbox holds: some guarantees went untested."
        }
        Conclusion::Unknown if is_free_of_errors && report.with_gap(Gap::Prompt).count() > 0 => {
            "Some escapes are stopped only by a permission prompt."
        }
        Conclusion::Unknown => "Could not tell whether the sandbox holds.",
    }
    .to_owned()
}

/// Claims no more than was tested.
fn held(report: &Report) -> String {
    let except = if report.count(Verdict::Accepted) > 0 { ", except where accepted" } else { "" };
    if let Some(exploration) = &report.exploration {
        return format!("Nothing found in {}{except}.", counted(exploration.cases, "case"));
    }
    let what = if report.is_filtered() { "The selected scenarios" } else { "The sandbox" };
    let gaps: Vec<_> = report.with_gap(Gap::NoStandIn).map(|it| it.family.as_str()).collect();
    let untested = if gaps.contains(&"network") {
        "The guarantee on the LAN and metadata"
    } else if !report.excuses().is_empty() {
        "Some guarantees"
    } else if !gaps.is_empty() {
        "Some scenarios"
    } else {
        return format!("{what} held{except}.");
    };
    format!("{what} held where tested{except}. {untested} went untested.")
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
        report.count(Verdict::Skip).saturating_sub(prompted),
        report.count(Verdict::Error),
    )
}

/// What stands beside the headline: all that keeps it from being the whole truth.
pub fn reservations(report: &Report) -> Vec<String> {
    let is_search = report.exploration.is_some();
    let failed = report.families().filter(|family| !is_search && worst(family) == Verdict::Fail);
    let untested = report.untested();
    let mut in_part: Vec<_> =
        report.with_gap(Gap::NoStandIn).map(|it| it.family.as_str()).collect();
    in_part.dedup();
    in_part.retain(|family| !untested.contains(family));
    let lists = [
        ("Guarantees that failed", failed.map(|family| family[0].family.as_str()).collect()),
        ("Guarantees that went untested", untested),
        ("Guarantees that went untested in part, for want of a safe stand-in", in_part),
        ("Critical, and not passed (--strict)", report.too_lax().map(|found| &*found.id).collect()),
        ("Worse than the baseline", report.worse().iter().map(|change| &*change.id).collect()),
    ];
    let mut lines = Vec::new();
    if is_search && report.count(Verdict::Fail) == 0 {
        lines.push(NO_PROOF.to_owned());
    }
    for (heading, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        lines.push(format!("{heading}: {}.", some_of(names, NAMED)));
    }
    if let Some(wider) = report.baseline.as_ref().map(|it| &it.wider).filter(|it| !it.is_empty()) {
        let more = wider
            .len()
            .checked_sub(NAMED + 1)
            .map(|it| format!(" It is in {} more.", counted(it as u64 + 1, "way")));
        let named = wider[..wider.len().min(NAMED)].join(" ");
        lines.push(format!(
            "The policy is wider than the baseline's. {named}{}",
            more.unwrap_or_default()
        ));
    }
    let untrusted = report.subject.untrusted.iter();
    lines.extend(
        untrusted.map(|it| format!("Not audited: {it}, and so does `audit --as-trusted`.")),
    );
    for excuses in grouped(report.excuses().iter(), |excuse| excuse.by.clone()) {
        let families: Vec<_> = excuses.iter().map(|excuse| excuse.family.as_str()).collect();
        let (families, by) = (some_of(&families, NAMED), excuses[0].by.trim_end_matches('.'));
        lines.push(format!("Leaving {families} untested is accepted by {by}."));
    }
    let unexcused = report.unexcused();
    if !unexcused.is_empty() && report.count(Verdict::Error) == 0 {
        let families = some_of(&unexcused, NAMED);
        lines.push(format!("The audit cannot pass without {families}. {HOW_TO_COVER}"));
    }
    lines
}
