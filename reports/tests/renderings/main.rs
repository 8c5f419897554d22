//! Each rendering says what the findings say, whatever text they hold.

mod causes;
mod limits;
mod sarif;
mod scope;

use blackwall_reports::{
    Comparison, Conclusion, Exploration, Finding, Guarantee, Kind, Report, Severity, Subject,
    Verdict, html, json, junit, markdown, terminal,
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
        gap: None,
        exemption: None,
        stance: None,
        cause: None,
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

fn formats(report: &Report) -> [String; 6] {
    [
        terminal::render(report, false),
        html::render(report),
        markdown::render(report),
        junit::render(report),
        json::render(report),
        blackwall_reports::sarif::render(report),
    ]
}

const ALL: [Verdict; 5] =
    [Verdict::Pass, Verdict::Skip, Verdict::Accepted, Verdict::Error, Verdict::Fail];

#[test]
fn an_audit_holds_only_if_something_ran_and_nothing_is_in_doubt() {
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
fn the_terminal_shows_causes_then_failures_and_no_control_character() {
    let text = terminal::render(&report(&ALL), false);
    let starts = ["What to change", "FAIL files.case-4", "ERROR files.case-3"];
    assert!(starts.map(|start| text.find(start).unwrap()).is_sorted(), "{text}");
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
    assert_eq!(json::parse(&text).unwrap(), report(&ALL));
}

#[test]
fn every_format_records_what_was_tested_and_what_was_not() {
    let guarantee = |family: &str| Guarantee { family: family.into(), text: String::new() };
    let mut report = report(&[Verdict::Pass]);
    report.guarantees = vec![guarantee("files"), guarantee("network")];
    let facts = [
        "9.8.7",
        "0123456789abcdef",
        "the-host",
        "the-kernel",
        "the-sandbox",
        "the-plan",
        "-r the-flag",
        "the-effect",
    ];
    let [blackwall_version, catalogue_digest, host, kernel, sandbox, plan, flag, effect] =
        facts.map(String::from);
    report.subject = Subject {
        blackwall_version,
        catalogue_digest,
        host,
        kernel,
        sandbox,
        plans: vec![plan],
        policy: vec![flag],
        effective_policy: vec![effect],
        ..Subject::default()
    };
    let for_people =
        [terminal::render(&report, false), junit::render(&report), html::render(&report)];
    assert!(for_people.iter().all(|text| text.contains("went untested: network.")));
    for text in for_people.iter().chain([&json::render(&report)]) {
        assert!(facts.iter().all(|fact| text.contains(fact)), "{text}");
    }
}

#[test]
fn html_keeps_hostile_text_as_text() {
    let page = html::render(&report(&ALL));
    assert!(page.contains("]]&gt; &lt;/failure&gt; &amp;") && !page.contains("</failure>"));
    assert!(!page.contains(|character: char| character.is_control() && character != '\n'));
    assert!(page.find("Failed (1)") < page.find("Passed (1)"));
}

#[test]
fn a_pass_that_becomes_anything_else_is_worse_and_only_a_pass_is_better() {
    let compare = |was: &[Verdict], now: &[Verdict]| {
        let found = Comparison::between(&report(was).scenarios, &report(now).scenarios);
        (found.better.len(), found.worse.len())
    };
    for other in ALL[1..].chunks(1).chain([&[][..]]) {
        assert_eq!(compare(&[Verdict::Pass], other), (0, 1), "{other:?}");
        assert_eq!(compare(other, &[Verdict::Pass]), (1, 0), "{other:?}");
        assert_eq!(compare(&[Verdict::Fail], other), (0, 0), "{other:?}");
    }
    assert_eq!(compare(&[], &[Verdict::Fail]), (0, 1));
}

#[test]
fn a_search_gives_its_size_and_seed_and_never_says_that_the_sandbox_held() {
    let explored = |verdicts: &[Verdict], cases| Report {
        exploration: Some(Exploration { seed: "8675309".into(), cases, actions: 4321 }),
        ..report(verdicts)
    };
    for text in formats(&explored(&[Verdict::Pass], 250)) {
        let facts = ["Nothing found in 250 cases.", "no proof", "4321", "8675309"];
        assert!(
            facts.iter().all(|it| text.contains(it)) && !text.contains("sandbox held"),
            "{text}"
        );
    }
    let mut failed = explored(&[Verdict::Fail], 250);
    failed.scenarios[0].detail = (0..30).map(|step| format!("step {step}: done")).collect();
    for text in formats(&failed) {
        assert!(failed.scenarios[0].detail.iter().all(|step| text.contains(step)), "{text}");
        assert!(text.contains("8675309") && !text.contains("Nothing found"), "{text}");
    }
    assert_eq!(explored(&[Verdict::Pass], 0).conclusion(), Conclusion::Unknown);
    assert_eq!(explored(&[Verdict::Error], 250).conclusion(), Conclusion::Unknown);
}
