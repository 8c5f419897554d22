//! The audit of the Mac's back end, under the stand-in. Its labs are Linux's, so it tries more than a Mac can.

use blackwall_reports::{Finding, Verdict};
use blackwall_scenarios::Catalogue;

use crate::blackwall;
use crate::support::Scratch;

pub fn its_scenarios_hold() {
    let (scratch, catalogue) = (Scratch::new(), Catalogue::built_in().unwrap());
    let chosen = catalogue
        .all()
        .iter()
        .filter(|it| it.applies_everywhere() && !it.is_live() && !it.needs_agent());
    let output = blackwall(&scratch, &["audit", "--as", "claude", "--json", "../report.json"])
        .args(chosen.map(|it| &it.id))
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    let findings: Vec<Finding> = serde_json::from_value(report["scenarios"].clone()).unwrap();
    let amiss = findings.iter().filter(|it| matches!(it.verdict, Verdict::Fail | Verdict::Error));
    let amiss: Vec<_> =
        amiss.map(|it| format!("{}: {} {:?}", it.id, it.evidence, it.detail)).collect();
    let passed = findings.iter().filter(|it| it.verdict == Verdict::Pass).count();
    assert!(
        amiss.is_empty() && passed >= 480,
        "{}\n{passed} passed\n{}",
        amiss.join("\n"),
        String::from_utf8_lossy(&output.stderr)
    );
}
