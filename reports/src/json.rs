//! The report as JSON. Within one version, fields are only ever added.

use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::causes::{self, Group};
use crate::{Conclusion, Gap, Report, Verdict, headline};

const FORMAT: &str = "blackwall-audit";
const NOT_OURS: &str = "it is no report from `blackwall audit --json`";
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    version: u32,
    conclusion: Conclusion,
    headline: String,
    reservations: Vec<String>,
    causes: Vec<serde_json::Value>,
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
        "prompt": report.with_gap(Gap::Prompt).count(),
    });
    let document = Document {
        format: FORMAT,
        version: VERSION,
        conclusion: report.conclusion(),
        headline: headline::text(report),
        reservations: headline::reservations(report),
        causes: causes::of(report).iter().map(Group::to_json).collect(),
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
    let label: Label = serde_json::from_str(text).map_err(|error| {
        let cause = if error.is_eof() { "it is cut short" } else { NOT_OURS };
        serde_json::Error::custom(format_args!("{cause} ({error})"))
    })?;
    if label.format.as_deref() != Some(FORMAT) {
        return Err(serde_json::Error::custom(NOT_OURS));
    }
    if label.version != Some(VERSION) {
        return Err(serde_json::Error::custom("it is from a newer Blackwall; upgrade this one"));
    }
    let mut report: Report = serde_json::from_str(text)?;
    // Every rendering takes each family to stand together.
    let mut order = std::collections::HashMap::new();
    for finding in &report.scenarios {
        let next = order.len();
        order.entry(finding.family.clone()).or_insert(next);
    }
    report.scenarios.sort_by_key(|finding| order[&finding.family]);
    Ok(report)
}
