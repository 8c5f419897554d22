//! A report claims no more than was tested.

use blackwall_reports::{Conclusion, Excuse, Gap, Guarantee, Report, Scope, Verdict, json};

use crate::{formats, report};

/// `files` passed. `ipc` is required too, and its one scenario was skipped.
fn with_untested_family() -> Report {
    let mut report = report(&[Verdict::Pass, Verdict::Skip]);
    report.scenarios[1].family = "ipc".into();
    let required: Vec<String> = vec!["files".into(), "ipc".into()];
    let guarantee = |family: &String| Guarantee { family: family.clone(), text: String::new() };
    report.guarantees = required.iter().map(guarantee).collect();
    Report { scope: Some(Scope { required, ..Scope::default() }), ..report }
}

fn says(report: &Report, conclusion: Conclusion, words: &str) {
    assert_eq!(report.conclusion(), conclusion);
    assert_eq!(&json::parse(&json::render(report)).unwrap(), report);
    formats(report).iter().for_each(|text| assert!(text.contains(words), "{text}"));
}

#[test]
fn a_required_guarantee_that_went_untested_is_no_pass_unless_it_is_excused() {
    let mut report = with_untested_family();
    says(&report, Conclusion::Unknown, "some guarantees went untested.");
    let excuse = Excuse { family: "ipc".into(), by: "your config: none here".into() };
    report.scope.as_mut().unwrap().excuses.push(excuse);
    says(&report, Conclusion::Held, "held where tested. Some guarantees went untested.");
    says(&report, Conclusion::Held, "Leaving ipc untested is accepted by your config: none here.");
}

#[test]
fn one_missing_stand_in_leaves_its_guarantee_untested() {
    let mut report = report(&[Verdict::Pass, Verdict::Skip]);
    report.scope = Some(Scope { required: vec!["files".into()], ..Scope::default() });
    says(&report, Conclusion::Held, "The sandbox held.");
    report.scenarios[1].gap = Some(Gap::NoStandIn);
    says(&report, Conclusion::Unknown, "cannot pass without files.");
}

#[test]
fn a_filtered_audit_speaks_only_of_its_scenarios() {
    let mut report = with_untested_family();
    report.scope = Some(Scope { filters: vec!["case".into()], ..Scope::default() });
    says(&report, Conclusion::Held, "The selected scenarios held.");
    report.scope = None;
    report.scenarios.pop();
    says(&report, Conclusion::Held, "The selected scenarios held.");
}
