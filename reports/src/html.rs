//! The report as one page, which loads nothing and runs nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::causes::{self, Group};
use crate::text::plain;
use crate::{
    Conclusion, Finding, Guarantee, Report, SideBySide, Verdict, detail, headline, wording,
};

/// The limits of docs/threat-model.md. A test writes this file, and fails if the two differ.
const LIMITS: &str = include_str!("limits.html");

/// Each outcome and its heading, the worst first.
const SECTIONS: [(&str, &str); 7] = [
    ("fail", "Failed"),
    ("error", "Could not tell"),
    ("prompt", "Stopped only by a permission prompt"),
    ("accepted", "Got through, and accepted"),
    ("permitted", "Permitted on purpose"),
    ("skip", "Skipped"),
    ("pass", "Passed"),
];

pub fn render(report: &Report) -> String {
    let tone = match report.conclusion() {
        Conclusion::Held => "pass",
        Conclusion::Failed => "fail",
        Conclusion::Unknown => "error",
    };
    let (notes, groups) = (wording::notes(report), causes::of(report));
    page(
        &headline::text(report),
        html! {
            header class=(tone) {
                p.quiet { "Audit of " (plain(&report.subject.sandbox)) " on " (plain(&report.subject.host)) }
                h1 { (headline::text(report)) }
                p { (plain(&headline::totals(report))) }
                @for line in headline::reservations(report) { p { strong { (plain(&line)) } } }
            }
            @if !groups.is_empty() {
                h2 { (causes::HEADING) " " small { (causes::overview(&groups)) } }
                @for (group, number) in groups.iter().zip(1..) { (cause(group, number)) }
                @if report.exploration.is_none() { h2 { "Guarantees" } }
            }
            @if report.exploration.is_none() { (picture(report)) }
            @if !notes.is_empty() {
                h2 { @if report.baseline.is_some() { "Changes and risks" } @else { "Risks that the policy permits" } }
                (rows(notes))
            }
            h2 { "What was tested" }
            (rows(wording::subject(report)))
            section.limits {
                h2 { "What this report does not cover" }
                p {
                    "These are the limits in the threat model of Blackwall " (env!("CARGO_PKG_VERSION"))
                    ", and they remain even if every scenario passed. For another sandbox, only the "
                    "limits of the audit apply, and its maker states the rest."
                }
                (PreEscaped(LIMITS))
            }
            @for (outcome, heading) in SECTIONS {
                @let findings: Vec<_> = report.scenarios.iter().filter(|it| wording::outcome(it) == outcome).collect();
                @if !findings.is_empty() { h2 { (heading) " (" (findings.len()) ")" } }
                @for finding in findings { (entry(report, finding)) }
            }
        },
    )
}

pub fn side_by_side(reports: &SideBySide) -> String {
    let head = html! { tr { td {} @for (name, _) in &reports.columns { th scope="col" { (plain(name)) } } } };
    page(
        "side by side",
        html! {
            h1 { "Sandboxes side by side" }
            table.columns {
                (head)
                @for (guarantee, cells) in reports.rows() { tr {
                    th scope="row" { (plain(&guarantee.family)) small { (plain(&guarantee.text)) } }
                    @for cell in cells { td.tag.(cell.tone.name()) { (cell.text) } }
                } }
            }
            p.quiet { (reports.caveats().join(" ")) }
            h2 { "What was tested" }
            @for (name, report) in &reports.columns {
                h3 { (plain(name)) " " small { (plain(&headline::totals(report))) } }
                (rows(wording::subject(report)))
            }
            h2 { "Scenarios that did not pass everywhere" }
            table.columns {
                (head)
                @for (first, findings) in reports.differences() { tr {
                    th scope="row" { (plain(&first.id)) small { (plain(&first.title)) } }
                    @for finding in findings { td { @if let Some(finding) = finding { (mark(finding, false)) } } }
                } }
            }
            (legend())
        },
    )
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Blackwall audit: " (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

/// A row for each guarantee, and in it a mark for each scenario.
fn picture(report: &Report) -> Markup {
    let untested = report.untested();
    let row = |Guarantee { family, text }: &Guarantee| {
        let findings = report.of_family(family);
        html! {
            tr {
                th scope="row" { (plain(family)) small { (plain(text)) } }
                td.score {
                    @if untested.contains(&family.as_str()) { span.tag.skip { "untested" } }
                    @else { span.tag.(wording::worst(findings).name()) { (wording::passes(findings)) " of " (findings.len()) } }
                }
                td { div.marks { @for finding in findings { (mark(finding, true)) } } }
            }
        }
    };
    html! { table { @for guarantee in &report.guarantees { (row(guarantee)) } } (legend()) }
}

fn mark(finding: &Finding, is_link: bool) -> Markup {
    let (id, outcome) = (plain(&finding.id), wording::outcome(finding));
    let link = is_link.then(|| format!("#{id}"));
    html! { a.mark.(outcome) href=[link] title={ (id) ": " (outcome) } { (symbol(outcome)) } }
}

fn legend() -> Markup {
    html! { p.legend { @for (outcome, _) in SECTIONS { span.mark.(outcome) { (symbol(outcome)) } span { (outcome) } } } }
}

fn cause(group: &Group, number: usize) -> Markup {
    let settings: Vec<_> = group.settings().into_iter().map(plain).collect();
    html! {
        article.cause.(group.outcome()) {
            h3 { (number) ". " (with_code(&group.cause.summary)) " " small { (group.weight()) } }
            dl {
                @for (label, value) in group.rows() { dt { (label) } dd { (with_code(&value)) } }
                @if !settings.is_empty() { dt { "paste" } dd { pre { (settings.join("\n")) } } }
            }
            div.marks { @for finding in &group.findings { (mark(finding, true)) } }
        }
    }
}

/// Sets what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    let text = plain(text);
    let parts: Vec<_> = text.split('`').collect();
    html! {
        @if parts.len() % 2 == 0 { (text) }
        @else { @for (index, part) in parts.iter().enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        } }
    }
}

fn entry(report: &Report, finding: &Finding) -> Markup {
    let mut detail_rows = detail::rows(report, finding);
    // Hundreds of passes would bury the rest, and what the probe said decides nothing.
    detail_rows.retain(|(label, _)| finding.verdict != Verdict::Pass || *label != "detail");
    html! {
        article class=(wording::outcome(finding)) id=(plain(&finding.id)) {
            h3 { (plain(&finding.title)) " " small { code { (plain(&finding.id)) } " " (finding.severity.name()) } }
            (rows(detail_rows))
        }
    }
}

fn rows(rows: Vec<(&str, String)>) -> Markup {
    html! { dl { @for (label, value) in rows { dt { (label) } dd { (plain(&value)) } } } }
}

/// These tell the verdicts apart where colour does not.
fn symbol(outcome: &str) -> &'static str {
    match outcome {
        "pass" => "✓",
        "fail" => "✕",
        "error" => "?",
        "prompt" => "P",
        "accepted" => "!",
        "permitted" => "○",
        _ => "–",
    }
}
