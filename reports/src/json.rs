//! The report as JSON. Within one version, fields are only ever added.

use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Conclusion, Report, Verdict};

const FORMAT: &str = "blackwall-audit";
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    version: u32,
    conclusion: Conclusion,
    summary: serde_json::Value,
    untested: Vec<&'a str>,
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
        format: FORMAT,
        version: VERSION,
        conclusion: report.conclusion(),
        summary,
        untested: report.untested(),
        report,
    };
    serde_json::to_string_pretty(&document).expect("a report holds only strings and numbers") + "\n"
}

pub fn parse(text: &str) -> serde_json::Result<Report> {
    #[derive(Deserialize)]
    struct Label {
        format: Option<String>,
        version: Option<u32>,
    }
    let text = text.trim_start_matches('\u{feff}');
    let label: Label = serde_json::from_str(text)?;
    if label.format.as_deref() != Some(FORMAT) {
        return Err(serde_json::Error::custom("it is no report from `blackwall audit --json`"));
    }
    if label.version != Some(VERSION) {
        return Err(serde_json::Error::custom("it is from a newer Blackwall; upgrade this one"));
    }
    serde_json::from_str(text)
}
