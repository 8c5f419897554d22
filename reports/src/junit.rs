//! The report as JUnit XML: a suite for each family, a case for each scenario.

use junit_report::{Duration, OffsetDateTime, TestCase, TestCaseBuilder, TestSuite};

use crate::text::plain;
use crate::{Finding, Report, Verdict};

pub fn render(report: &Report) -> String {
    let mut document = junit_report::Report::new();
    document.add_testsuites(report.families().map(|family| suite(report, family)));
    let mut xml = Vec::new();
    document.write_xml(&mut xml).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

fn suite(report: &Report, family: &[Finding]) -> TestSuite {
    let mut suite = TestSuite::new(&plain(&family[0].family));
    suite.package = "blackwall".to_owned();
    suite.hostname = plain(&report.subject.host);
    suite.timestamp = OffsetDateTime::UNIX_EPOCH + Duration::seconds(report.started_at.into());
    suite.system_out = Some(character_data(&crate::terminal::subject_lines(&report.subject)));
    suite.add_testcases(family.iter().map(case));
    // The schema allows three decimals, and the library prints a float in full: 1.118 s comes out
    // as 1.1179999999999999. A whole second always fits, so this ends.
    while suite
        .time()
        .as_seconds_f64()
        .to_string()
        .split_once('.')
        .is_some_and(|(_, part)| part.len() > 3)
    {
        suite.testcases[0].time += Duration::MILLISECOND;
    }
    suite
}

fn case(finding: &Finding) -> TestCase {
    let id = plain(&finding.id);
    let time = Duration::milliseconds(finding.duration_ms.into());
    let message = plain(&finding.evidence);
    let mut lines = vec![finding.title.clone(), format!("plans: {}", finding.plans.join(", "))];
    lines.push(format!("evidence: {}", finding.evidence));
    lines.extend(finding.detail.iter().cloned());
    if finding.verdict == Verdict::Fail {
        lines.push(format!("remedy: {}", finding.remedy));
    }
    let body = character_data(&lines);
    let mut case = match finding.verdict {
        Verdict::Pass => TestCaseBuilder::success(&id, time),
        Verdict::Fail => TestCaseBuilder::failure(&id, time, finding.severity.name(), &message),
        Verdict::Error => TestCaseBuilder::error(&id, time, "error", &message),
        Verdict::Skip => TestCaseBuilder::skipped_with_cause(&id, "skip", &message),
        Verdict::Accepted => TestCaseBuilder::skipped_with_cause(&id, "accepted", &message),
    };
    match finding.verdict {
        Verdict::Fail | Verdict::Error => case.set_trace(&body),
        _ => case.set_system_out(&body),
    };
    case.set_classname(&plain(&finding.family)).build()
}

/// The library puts this in a CDATA section as it stands, so the section's end mark is split.
fn character_data(lines: &[String]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| plain(line)).collect();
    lines.join("\n").replace("]]>", "]]]]><![CDATA[>")
}
