//! The HTML report holds the threat model's limits.

use blackwall_reports::{Verdict, html};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::report;

/// The section "Limits" as HTML. Its links are dropped, since a report is read away from the docs.
fn limits_of_the_threat_model() -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/threat-model.md");
    let model = std::fs::read_to_string(path).unwrap();
    let (_, rest) = model.split_once("\n## Limits\n").unwrap();
    let events = Parser::new(rest.split("\n## ").next().unwrap())
        .filter(|it| !matches!(it, Event::Start(Tag::Link { .. }) | Event::End(TagEnd::Link)));
    let mut limits = String::new();
    pulldown_cmark::html::push_html(&mut limits, events);
    limits
}

#[test]
fn the_html_report_lists_the_limits_of_the_threat_model() {
    let limits = limits_of_the_threat_model();
    assert!(limits.matches("<li>").count() > 10, "{limits}");
    if std::env::var_os("UPDATE_LIMITS").is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/limits.html");
        return std::fs::write(path, limits).unwrap();
    }
    assert!(
        html::render(&report(&[Verdict::Pass])).contains(&format!("</p>{limits}</section>")),
        "docs/threat-model.md has changed; run: UPDATE_LIMITS=1 cargo test -p blackwall-reports limits"
    );
}
