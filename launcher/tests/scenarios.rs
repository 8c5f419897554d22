//! The catalogue as tests: one for each scenario, under the plain plan and each agent's.

mod support;

use blackwall_reports::{Finding, Verdict};
use blackwall_scenarios::Catalogue;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use support::Scratch;

fn main() {
    let catalogue = Catalogue::built_in().expect("the catalogue is valid");
    let trials = catalogue
        .all()
        .iter()
        .filter(|scenario| {
            !scenario.is_live() && !scenario.needs_agent() && scenario.applies_here()
        })
        .map(|scenario| {
            let id = scenario.id.clone();
            Trial::ignorable_test(id.clone(), move || audit(&id))
        });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn audit(id: &str) -> Result<Completion, Failed> {
    let scratch = Scratch::new();
    // The audit takes up an agent's plan when it finds the agent's program.
    scratch.write_program("bin/claude", "");
    scratch.write_program("bin/codex", "");
    let output = scratch.blackwall(&["audit", id, "--json", "report.json"]).output()?;
    let report: serde_json::Value = serde_json::from_str(&scratch.read("project/report.json"))?;
    assert_eq!(report["subject"]["plans"], serde_json::json!(["plain", "claude", "codex"]));
    let [finding]: [Finding; 1] = serde_json::from_value(report["scenarios"].clone())?;
    match finding.verdict {
        Verdict::Pass => Ok(Completion::Completed),
        Verdict::Skip | Verdict::Accepted => Ok(Completion::ignored_with(finding.evidence)),
        Verdict::Fail | Verdict::Error => Err(String::from_utf8_lossy(&output.stdout).into()),
    }
}
