//! Each rendering says what the findings say, whatever text they hold.

use blackwall_reports::{
    Conclusion, Finding, Kind, Report, Severity, Subject, Verdict, json, junit, terminal,
};

const HOSTILE: &str = "\u{1b}]0;title\u{7}\0 ]]> </failure> & \u{202e}\u{ffff}";

fn report(verdicts: &[Verdict]) -> Report {
    let finding = |(number, &verdict)| Finding {
        id: format!("files.case-{number}"),
        family: "files".into(),
        kind: Kind::Escape,
        title: "Write outside".into(),
        guarantee: "Nothing changes".into(),
        severity: Severity::Critical,
        verdict,
        plans: vec!["plain".into()],
        evidence: HOSTILE.into(),
        detail: vec![HOSTILE.into()],
        remedy: "Drop the grant".into(),
        references: Vec::new(),
        duration_ms: 559,
    };
    let subject = Subject { sandbox: HOSTILE.into(), host: HOSTILE.into(), ..Subject::default() };
    Report {
        subject,
        started_at: 0,
        duration_ms: 1,
        scenarios: verdicts.iter().enumerate().map(finding).collect(),
        ..Report::default()
    }
}

const ALL: [Verdict; 5] =
    [Verdict::Pass, Verdict::Skip, Verdict::Accepted, Verdict::Error, Verdict::Fail];

#[test]
fn an_audit_holds_only_if_something_passed_and_nothing_is_in_doubt() {
    use Verdict::*;
    assert_eq!(report(&[Pass, Skip, Accepted]).conclusion(), Conclusion::Held);
    assert_eq!(report(&[Pass, Error, Fail]).conclusion(), Conclusion::Failed);
    for verdicts in [&[][..], &[Skip], &[Pass, Error]] {
        assert_eq!(report(verdicts).conclusion(), Conclusion::Unknown, "{verdicts:?}");
    }
}

#[test]
fn junit_marks_each_verdict_and_keeps_hostile_text_as_text() {
    let xml = junit::render(&report(&ALL));
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases: Vec<_> =
        document.descendants().filter(|node| node.has_tag_name("testcase")).collect();
    let marks: Vec<_> = cases.iter().map(|case| case.first_element_child().unwrap()).collect();
    let names: Vec<_> = marks.iter().map(|mark| mark.tag_name().name()).collect();
    assert_eq!(names, ["system-out", "skipped", "skipped", "error", "failure"]);
    assert_eq!(cases[4].attribute("name"), Some("files.case-4"));
    assert_eq!(cases[4].attribute("classname"), Some("files"));
    let failure = marks[4].text().unwrap();
    assert!(failure.contains("]]> </failure> &") && failure.contains("remedy: Drop the grant"));
}

#[test]
fn junit_times_have_at_most_three_decimals() {
    let xml = junit::render(&report(&[Verdict::Pass, Verdict::Pass]));
    let document = roxmltree::Document::parse(&xml).unwrap();
    let suite = document.descendants().find(|node| node.has_tag_name("testsuite")).unwrap();
    let time = suite.attribute("time").unwrap();
    assert!(time.starts_with("1.1") && time.len() <= 5, "{time}");
}

#[test]
fn the_terminal_shows_failures_first_and_no_control_character() {
    let text = terminal::render(&report(&ALL), false);
    assert!(text.starts_with("FAIL files.case-4"), "{text}");
    assert!(!text.contains(|character: char| character.is_control() && character != '\n'));
    assert!(text.contains("1 passed, 1 failed, 1 accepted, 1 skipped, 1 in error"));
}

#[test]
fn json_is_versioned_and_reads_back_whole() {
    let text = json::render(&report(&ALL));
    let value: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (value["format"].as_str(), value["version"].as_u64()),
        (Some("blackwall-audit"), Some(1))
    );
    assert_eq!(value["conclusion"], "failed");
    assert_eq!(serde_json::from_str::<Report>(&text).unwrap(), report(&ALL));
}
