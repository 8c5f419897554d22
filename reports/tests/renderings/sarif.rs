//! What GitHub's code scanning needs of a SARIF file. `ci/audit` checks it against the schema.

use blackwall_reports::{Location, Report, Verdict, sarif};
use serde_json::Value;

use crate::causes::cause;
use crate::{ALL, report};

fn run(report: &Report) -> Value {
    serde_json::from_str::<Value>(&sarif::render(report)).unwrap()["runs"][0].take()
}

fn rule_ids(report: &Report) -> Vec<String> {
    let run = run(report);
    let results = run["results"].as_array().unwrap().iter();
    results.map(|result| result["ruleId"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_result_has_a_rule_and_all_that_github_requires() {
    let run = run(&report(&ALL));
    let (results, rules) = (run["results"].as_array().unwrap(), &run["tool"]["driver"]["rules"]);
    assert_eq!(results.len(), 2);
    let has = |value: &Value, path: &str| value.pointer(path).is_some_and(|it| it != "");
    for (result, rule) in results.iter().zip(rules.as_array().unwrap()) {
        assert_eq!(result["ruleId"], rule["id"]);
        for path in ["/shortDescription/text", "/fullDescription/text", "/help/text"] {
            assert!(has(rule, path), "{path}");
        }
        for path in [
            "/message/text",
            "/partialFingerprints/primaryLocationLineHash",
            "/locations/0/physicalLocation/artifactLocation/uri",
            "/locations/0/physicalLocation/region/startLine",
            "/locations/0/physicalLocation/region/endColumn",
        ] {
            assert!(has(result, path), "{path}");
        }
    }
}

#[test]
fn a_result_stands_at_the_line_of_its_rule() {
    for (file, uri) in [
        (".blackwall.toml", ".blackwall.toml"),
        ("a:b/é #1.toml", "a%3Ab/%C3%A9%20%231.toml"),
        ("/home/a b/config.toml", "file:///home/a%20b/config.toml"),
    ] {
        let mut report = report(&[Verdict::Fail]);
        let cause = report.scenarios[0].cause.insert(cause("a"));
        cause.location = Some(Location { file: file.into(), line: 12 });
        let place = &run(&report)["results"][0]["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], uri);
        assert_eq!(place["region"]["startLine"], 12);
    }
}

#[test]
fn only_an_audit_that_held_has_no_results() {
    use Verdict::*;
    assert!(rule_ids(&report(&[Pass, Accepted, Skip])).is_empty());
    assert_eq!(rule_ids(&report(&[Pass, Fail])), ["files.case-1"]);
    let strict = Report { strict: true, ..report(&[Pass, Accepted]) };
    for report in [report(&[Pass, Error]), report(&[Skip]), strict] {
        assert_eq!(rule_ids(&report), ["audit.not-passed"]);
    }
    assert_eq!(run(&report(&[Error]))["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn evidence_cannot_become_a_link_or_a_placeholder() {
    let mut report = report(&[Verdict::Fail]);
    report.scenarios[0].evidence = r"{0} \[here](there)".into();
    let run = run(&report);
    let message = run["results"][0]["message"]["text"].as_str().unwrap();
    assert!(message.contains(r"{{0}} \\\[here\](there)"), "{message}");
}
