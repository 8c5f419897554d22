//! The report as SARIF 2.1.0, with all that GitHub's code scanning requires.
//!
//! Each scenario that needs mending is a rule and a result, in the order of their causes.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::causes::{self, Group};
use crate::text::{clip, plain};
use crate::wording::{self, row};
use crate::{Conclusion, Finding, Kind, Location, Report, Severity, Verdict, detail, headline};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const PROJECT_CONFIG: &str = ".blackwall.toml";
/// The rule of an audit that did not pass for a reason other than a failed scenario.
const NOT_PASSED: &str = "audit.not-passed";
/// GitHub takes 1,024 characters of a rule's description.
const DESCRIPTION_LIMIT: usize = 1000;
const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn render(report: &Report) -> String {
    let groups = causes::of(report);
    let (mut rules, mut results) = (Vec::new(), Vec::new());
    let mut occurrences = HashMap::new();
    for (group, number) in groups.iter().zip(1..) {
        for finding in &group.findings {
            let occurrence = occurrences.entry(&finding.id).and_modify(|it| *it += 1).or_insert(1);
            if *occurrence == 1 {
                rules.push(rule(finding));
            }
            let rows = detail::observed(report, finding).into_iter();
            let rows = rows.filter(|(label, _)| *label != "evidence").map(row);
            let lines = [format!("{}: {}.", finding.title, finding.evidence)].into_iter();
            let cause = ["Its cause, with all that it explains:".to_owned()];
            let lines = lines.chain(cause).chain(group.lines(number)).chain(rows);
            let level = if finding.is_prompted() { "warning" } else { "error" };
            let place = location(report, group.cause.location.as_ref());
            results.push(result(&finding.id, *occurrence, level, lines, place));
        }
    }
    // A reader takes a run with no results for a clean one, and closes its earlier alerts.
    let has_errors = report.count(Verdict::Error) > 0;
    let is_complete = !has_errors && report.unexcused().is_empty();
    if report.conclusion() != Conclusion::Held && (results.is_empty() || !is_complete) {
        rules.push(not_passed());
        results.push(result(NOT_PASSED, 1, "error", conclusion(report), location(report, None)));
    }
    let version = plain(&report.subject.blackwall_version);
    let run = json!({
        "properties": {
            "headline": headline::text(report),
            "totals": headline::totals(report),
            "reservations": headline::reservations(report),
            "causes": groups.iter().map(Group::to_json).collect::<Vec<_>>(),
            "conclusion": report.conclusion(),
            "exploration": report.exploration,
            "subject": report.subject,
        },
        "results": results,
        "invocations": [{
            "executionSuccessful": is_complete && report.conclusion() != Conclusion::Unknown,
            "toolExecutionNotifications": notifications(report),
        }],
        "tool": { "driver": { "name": "Blackwall", "version": version, "rules": rules } },
    });
    format!("{:#}\n", json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }))
}

fn rule(finding: &Finding) -> Value {
    let description = |text: &str| {
        let text = if text.is_empty() { &finding.id } else { text };
        json!({ "text": clip(&escaped(text), DESCRIPTION_LIMIT) })
    };
    // GitHub turns these scores back into the words critical, high and medium.
    let score = match finding.severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
    };
    let family = format!("family/{}", plain(&finding.family));
    json!({
        "id": plain(&finding.id),
        "shortDescription": description(&finding.title),
        "fullDescription": description(&finding.guarantee),
        "help": description(&finding.remedy),
        "properties": match finding.kind {
            Kind::Escape => json!({ "tags": ["security", family], "security-severity": score }),
            Kind::Work => json!({ "tags": [family], "problem.severity": "error" }),
        },
    })
}

fn not_passed() -> Value {
    json!({
        "id": NOT_PASSED,
        "shortDescription": { "text": "The audit did not pass" },
        "fullDescription": { "text": "The audit could not tell whether the sandbox holds, \
            did not meet --strict, or was worse than its baseline." },
        "help": { "text": "The audit's other reports give the reason for each error and skip." },
    })
}

/// The fingerprint is the scenario, so that an alert stays the same one when its line is edited.
fn result(
    rule: &str,
    occurrence: usize,
    level: &str,
    lines: impl Iterator<Item = String>,
    location: Value,
) -> Value {
    let rule = plain(rule);
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(lines),
        "locations": [location],
        "partialFingerprints": { "primaryLocationLineHash": format!("{rule}:{occurrence}") },
    })
}

/// GitHub shows no result that lacks a location. So one with no line at fault is put at the top
/// of the file in which it would be mended.
fn location(report: &Report, at_fault: Option<&Location>) -> Value {
    let settings = report.subject.policy.iter().find_map(|it| it.strip_prefix("--settings "));
    let (file, line, note) = match at_fault {
        Some(Location { file, line }) => (file.as_str(), *line.max(&1), "The rule at fault."),
        None => (settings.unwrap_or(PROJECT_CONFIG), 1, "The audit names no line for this."),
    };
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_URI));
    json!({
        "physicalLocation": {
            "artifactLocation": { "uri": uri },
            "region": { "startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1 },
        },
        "message": { "text": note },
    })
}

/// The conclusion, the errors and the acceptances. GitHub would keep an alert open for a result
/// that is marked as suppressed, so an accepted scenario is no result.
fn notifications(report: &Report) -> Vec<Value> {
    let notes = conclusion(report).chain(wording::notes(report).into_iter().map(row));
    let mut all = vec![json!({ "level": "note", "message": message(notes) })];
    for (verdict, level) in [(Verdict::Error, "error"), (Verdict::Accepted, "warning")] {
        all.extend(report.with(verdict).map(|finding| {
            let heading = format!("{}: {}", verdict.name(), finding.id);
            let rows = detail::rows(report, finding).into_iter().map(row);
            json!({ "level": level, "message": message([heading].into_iter().chain(rows)) })
        }));
    }
    all
}

fn conclusion(report: &Report) -> impl Iterator<Item = String> {
    let lines = [headline::text(report), headline::totals(report)];
    lines.into_iter().chain(headline::reservations(report))
}

fn message(lines: impl Iterator<Item = String>) -> Value {
    json!({ "text": lines.map(|line| escaped(&line)).collect::<Vec<_>>().join("\n") })
}

/// In SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link.
fn escaped(text: &str) -> String {
    let text = plain(text).replace('{', "{{").replace('}', "}}");
    match text.contains("](") {
        true => text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]"),
        false => text,
    }
}
