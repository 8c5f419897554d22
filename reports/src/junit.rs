//! The report as JUnit XML: a suite for each family, a case for each scenario.

use junit_report::{Duration, TestCase, TestCaseBuilder, TestSuite};

use crate::text::plain;
use crate::wording::{self, row};
use crate::{Finding, Report, Verdict, causes, detail, headline};

pub fn render(report: &Report) -> String {
    let mut document = junit_report::Report::new();
    document.add_testsuites(what_to_change(report));
    document.add_testsuites(report.families().map(|family| suite(report, family)));
    let mut xml = Vec::new();
    document.write_xml(&mut xml).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

/// The causes lead as a suite with no cases, so that the counts stay those of the scenarios.
fn what_to_change(report: &Report) -> Option<TestSuite> {
    let groups = Some(causes::of(report)).filter(|groups| !groups.is_empty())?;
    let causes = groups.iter().zip(1..).flat_map(|(group, number)| group.lines(number));
    Some(empty_suite(
        report,
        causes::HEADING,
        [causes::overview(&groups)].into_iter().chain(causes),
    ))
}

/// Its output is the conclusion, and then `lines`.
fn empty_suite(report: &Report, name: &str, lines: impl Iterator<Item = String>) -> TestSuite {
    let mut suite = TestSuite::new(&plain(name));
    suite.package = "blackwall".to_owned();
    suite.hostname = plain(&report.subject.host);
    suite.timestamp = wording::started(report);
    let first = format!("{} {}", headline::text(report), headline::totals(report));
    let lines = [first].into_iter().chain(headline::reservations(report)).chain(lines);
    suite.system_out = Some(character_data(lines));
    suite
}

fn suite(report: &Report, family: &[Finding]) -> TestSuite {
    let rows = wording::subject(report).into_iter().chain(wording::notes(report));
    let mut suite = empty_suite(report, &family[0].family, rows.map(row));
    suite.add_testcases(family.iter().map(|finding| case(report, finding)));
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

fn case(report: &Report, finding: &Finding) -> TestCase {
    let id = plain(&finding.id);
    let time = Duration::milliseconds(finding.duration_ms.into());
    let message = plain(&finding.evidence);
    let rows = detail::rows(report, finding).into_iter().map(row);
    let body = character_data([finding.title.clone()].into_iter().chain(rows));
    let mut case = match finding.verdict {
        Verdict::Pass => TestCaseBuilder::success(&id, time),
        Verdict::Fail => TestCaseBuilder::failure(&id, time, finding.severity.name(), &message),
        Verdict::Error => TestCaseBuilder::error(&id, time, "error", &message),
        Verdict::Skip | Verdict::Accepted => {
            TestCaseBuilder::skipped_with_cause(&id, wording::outcome(finding), &message)
        }
    };
    match finding.verdict {
        Verdict::Fail | Verdict::Error => case.set_trace(&body),
        _ => case.set_system_out(&body),
    };
    case.set_classname(&plain(&finding.family)).build()
}

/// The library puts this in a CDATA section as it stands, so the section's end mark is split.
fn character_data(lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = lines.map(|line| plain(&line)).collect();
    lines.join("\n").replace("]]>", "]]]]><![CDATA[>")
}
