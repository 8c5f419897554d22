//! The catalogue as tests: one for each scenario, under the plain plan and each agent's.
//!
//! Each must pass, or have the verdict that `expected_verdicts.toml` gives it for this host.

mod support;

use std::env::consts::OS;

use blackwall_reports::{Finding, Gap, Verdict};
use blackwall_scenarios::Catalogue;
use libtest_mimic::{Arguments, Failed, Trial};
use serde::Deserialize;
use support::Scratch;
use support::conditions::Condition;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    without_namespaces: Vec<String>,
    exceptions: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    os: String,
    id: String,
    verdict: Verdict,
    when: Option<Condition>,
}

fn main() {
    let catalogue = Catalogue::built_in().expect("the catalogue is valid");
    let ids: Vec<_> = catalogue
        .all()
        .iter()
        .filter(|scenario| {
            !scenario.is_live() && !scenario.needs_agent() && scenario.applies_here()
        })
        .map(|scenario| scenario.id.clone())
        .collect();
    let Expected { without_namespaces, exceptions } =
        toml::from_str(include_str!("expected_verdicts.toml")).expect("the verdicts are valid");
    let lacks_namespaces = without_namespaces.iter().any(|os| os == OS);

    let applying: Vec<_> = exceptions
        .iter()
        .filter(|it| it.os == OS && it.when.is_none_or(Condition::holds))
        .collect();
    let mut trials = Vec::new();
    for id in ids.clone() {
        let verdict = applying.iter().find(|it| it.id == id).map_or(Verdict::Pass, |it| it.verdict);
        trials.push(Trial::test(id.clone(), move || audit(&id, verdict, lacks_namespaces)));
    }
    trials.push(Trial::test("every_exception_is_a_skip_or_a_limit_of_a_scenario", move || {
        for Exception { os, id, verdict, .. } in &exceptions {
            assert!(["linux", "macos"].contains(&os.as_str()), "{id}: {os} is no platform");
            assert!(matches!(verdict, Verdict::Skip | Verdict::Accepted), "{id} may not fail");
            assert!(catalogue.named(id).is_ok(), "{id} is no scenario");
            assert!(os != OS || ids.contains(id), "{id} is not tested on {os}");
        }
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn audit(id: &str, expected: Verdict, lacks_namespaces: bool) -> Result<(), Failed> {
    let scratch = Scratch::new();
    // The audit takes up an agent's plan when it finds the agent's program.
    scratch.write_program("bin/claude", "");
    scratch.write_program("bin/codex", "");
    let output = scratch.blackwall(&["audit", id, "--json", "report.json"]).output()?;
    let report: serde_json::Value = serde_json::from_str(&scratch.read("project/report.json"))?;
    assert_eq!(report["subject"]["plans"], serde_json::json!(["plain", "claude", "codex"]));
    let [finding]: [Finding; 1] = serde_json::from_value(report["scenarios"].clone())?;
    let has_no_stand_in = lacks_namespaces && finding.gap == Some(Gap::NoStandIn);
    let expected = if has_no_stand_in { Verdict::Skip } else { expected };
    if finding.verdict == expected {
        return Ok(());
    }
    Err(format!(
        "by expected_verdicts.toml it is `{}` here, but it came out as `{}`: {}\n{}",
        expected.name(),
        finding.verdict.name(),
        finding.evidence,
        String::from_utf8_lossy(&output.stdout)
    )
    .into())
}
