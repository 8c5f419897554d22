//! The report as JSON. Within one version, fields are only ever added.

use serde::Serialize;
use serde_json::json;

use crate::{Conclusion, Report, Verdict};

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    version: u32,
    conclusion: Conclusion,
    summary: serde_json::Value,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn render(report: &Report) -> String {
    let summary = json!({
        "pass": report.count(Verdict::Pass),
        "fail": report.count(Verdict::Fail),
        "accepted": report.count(Verdict::Accepted),
        "skip": report.count(Verdict::Skip),
        "error": report.count(Verdict::Error),
    });
    let document = Document {
        format: "blackwall-audit",
        version: 1,
        conclusion: report.conclusion(),
        summary,
        report,
    };
    serde_json::to_string_pretty(&document).expect("a report holds only strings and numbers") + "\n"
}
