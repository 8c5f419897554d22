//! Every format leads with the causes, and leaves out what says nothing.

use blackwall_reports::{
    Cause, Claim, Location, Report, Severity, Stance, Verdict, html, json, markdown, terminal,
};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use crate::{HOSTILE, formats, report};

pub fn cause(name: &str) -> Cause {
    Cause {
        summary: format!("{name} is open"),
        change: format!("Close {name}"),
        location: Some(Location { file: format!("{name}.toml"), line: 7 }),
        settings: Some(format!("[{name}]\nopen = false")),
    }
}

/// 123 failures with four causes, listed in the reverse of the order in which they must be told.
fn many_failures() -> Report {
    let mut report = report(&[Verdict::Fail; 123]);
    for (index, finding) in report.scenarios.iter_mut().enumerate() {
        let (name, severity, claim) = match index {
            ..100 => ("fourth", Severity::High, Claim::Promised),
            100..105 => ("third", Severity::Critical, Claim::Open),
            105..121 => ("second", Severity::Critical, Claim::Unstated),
            121 => ("first", Severity::Medium, Claim::Promised),
            _ => ("first", Severity::Critical, Claim::Open),
        };
        finding.stance = Some(Stance { claim, says: "The maker's words".into() });
        (finding.cause, finding.severity) = (Some(cause(name)), severity);
        finding.evidence = "the-evidence".into();
    }
    report
}

fn causes(report: &Report) -> Value {
    serde_json::from_str::<Value>(&json::render(report)).unwrap()["causes"].take()
}

#[test]
fn every_format_leads_with_the_causes_by_severity_then_promise_then_size() {
    for text in formats(&many_failures()) {
        let places = ["first", "second", "third", "fourth"].map(|name| {
            assert!(text.contains(&format!("{name}.toml")) && text.contains(&format!("[{name}]")));
            text.find(&format!("Close {name}")).unwrap()
        });
        assert!(places.is_sorted(), "{text}");
        assert!(text.find("the-evidence").is_none_or(|list| places[3] < list), "{text}");
        assert!(text.contains("100 scenarios") || text.contains(r#""count": 100"#), "{text}");
    }
}

#[test]
fn the_terminal_names_every_one_of_many_failures_in_few_lines() {
    let report = many_failures();
    let text = terminal::render(&report, false);
    let words: Vec<_> = text.split_whitespace().collect();
    assert!(report.scenarios.iter().all(|finding| words.contains(&finding.id.as_str())));
    assert!(text.starts_with("What to change: 4 causes explain 123 scenarios."), "{text}");
    assert!(text.lines().count() < 80, "{text}");
}

#[test]
fn the_terminal_gives_the_change_for_each_of_many_causes() {
    let mut report = report(&[Verdict::Fail; 30]);
    report.scenarios.iter_mut().for_each(|it| it.remedy = format!("Mend {}.", it.id));
    let text = terminal::render(&report, false);
    assert!(report.scenarios.iter().all(|finding| text.contains(&finding.remedy)), "{text}");
}

#[test]
fn json_lists_each_cause_with_its_scenarios() {
    let expected = json!({
        "summary": "first is open", "change": "Close first",
        "location": { "file": "first.toml", "line": 7 }, "settings": "[first]\nopen = false",
        "severity": "critical", "claim": "promised",
        "count": 2, "scenarios": ["files.case-122", "files.case-121"],
    });
    assert_eq!(causes(&many_failures())[0], expected);
}

#[test]
fn failures_with_no_cause_are_grouped_by_stance_and_remedy_and_no_other_verdict_is() {
    use Verdict::*;
    let mut report = report(&[Fail, Fail, Fail, Fail, Accepted, Error, Skip, Pass]);
    report.scenarios[0].remedy = "Another".into();
    report.scenarios[1].stance = Some(Stance { claim: Claim::Open, says: "So it is".into() });
    let found = causes(&report);
    let ids: Vec<_> = found.as_array().unwrap().iter().map(|it| &it["scenarios"]).collect();
    assert_eq!(
        json!(ids),
        json!([["files.case-2", "files.case-3"], ["files.case-0"], ["files.case-1"]])
    );
}

#[test]
fn a_hostile_cause_stays_text() {
    let hostile = format!("{HOSTILE}\n```\n# `<img src=x>` [a](b)\r<img src=x>");
    let mut report = report(&[Verdict::Fail]);
    report.scenarios[0].cause = Some(Cause {
        summary: hostile.clone(),
        change: "`<img src=x>`".into(),
        location: Some(Location { file: hostile.clone(), line: 1 }),
        settings: Some(hostile),
    });
    for text in formats(&report) {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text}");
    }
    assert!(!html::render(&report).contains("<img"));
    roxmltree::Document::parse(&blackwall_reports::junit::render(&report)).unwrap();
    for event in Parser::new(&markdown::render(&report)) {
        let is_markup =
            matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }));
        assert!(!is_markup, "{event:?}");
    }
}

#[test]
fn a_line_of_detail_is_kept_only_if_it_adds_to_the_evidence() {
    let shown = |detail: &[&str], plans: &[&str]| {
        let mut report = report(&[Verdict::Fail]);
        report.subject.plans = plans.iter().map(|it| it.to_string()).collect();
        report.scenarios[0].evidence = "~/b was created on the host".into();
        report.scenarios[0].detail = detail.iter().map(|it| it.to_string()).collect();
        let text = terminal::render(&report, false);
        let rows =
            text.lines().filter(|it| it.starts_with("    detail:") || it.starts_with("    plan"));
        rows.map(|row| row[15..].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(shown(&["read ~/a: done", "printed: x: done"], &["plain"]), ["printed: x: done"]);
    assert!(shown(&["printed: blackwall: commits are off"], &["plain"]).is_empty());
    let steps = ["remove ~/a: done", "pause: done", "write ~/b: done", "read ~/b: failed: no"];
    assert_eq!(shown(&steps, &["plain"]), [steps[0], steps[3]]);
    assert_eq!(shown(&[], &["plain", "claude"]), ["plain"]);
}
