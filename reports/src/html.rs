//! The report as one page, which loads nothing and runs nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::text::plain;
use crate::{Conclusion, Finding, Guarantee, Report, Verdict, wording};

const WORST_FIRST: [Verdict; 5] =
    [Verdict::Fail, Verdict::Error, Verdict::Accepted, Verdict::Skip, Verdict::Pass];

pub fn render(report: &Report) -> String {
    let tone = match report.conclusion() {
        Conclusion::Held => "pass",
        Conclusion::Failed => "fail",
        Conclusion::Unknown => "error",
    };
    let notes = wording::notes(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Blackwall audit: " (wording::headline(report)) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                header class=(tone) {
                    p.quiet { "Audit of " (plain(&report.subject.sandbox)) " on " (plain(&report.subject.host)) }
                    h1 { (wording::headline(report)) }
                    p { (wording::totals(report)) }
                    @for line in wording::reservations(report) { p { strong { (plain(&line)) } } }
                }
                (picture(report))
                @if !notes.is_empty() {
                    h2 { @if report.baseline.is_some() { "Changes and risks" } @else { "Risks that the policy permits" } }
                    (rows(notes))
                }
                h2 { "What was tested" }
                (rows(wording::subject(report)))
                @for verdict in WORST_FIRST.into_iter().filter(|verdict| report.count(*verdict) > 0) {
                    h2 { (heading(verdict)) " (" (report.count(verdict)) ")" }
                    @for finding in report.with(verdict) { (entry(finding)) }
                }
            }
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
                td { div.marks {
                    @for finding in findings {
                        @let (id, verdict) = (plain(&finding.id), finding.verdict);
                        a.mark.(verdict.name()) href={ "#" (id) } title={ (id) ": " (verdict.name()) } { (symbol(verdict)) }
                    }
                } }
            }
        }
    };
    html! {
        table { @for guarantee in &report.guarantees { (row(guarantee)) } }
        p.legend {
            @for verdict in WORST_FIRST { span.mark.(verdict.name()) { (symbol(verdict)) } span { (verdict.name()) } }
        }
    }
}

fn entry(finding: &Finding) -> Markup {
    let mut particulars = wording::particulars(finding);
    // Hundreds of passes would bury the rest, and what the probe said decides nothing.
    particulars.retain(|(label, _)| finding.verdict != Verdict::Pass || *label != "detail");
    html! {
        article class=(finding.verdict.name()) id=(plain(&finding.id)) {
            h3 { (plain(&finding.title)) " " small { code { (plain(&finding.id)) } " " (finding.severity.name()) } }
            (rows(particulars))
        }
    }
}

fn rows(rows: Vec<(&str, String)>) -> Markup {
    html! { dl { @for (label, value) in rows { dt { (label) } dd { (plain(&value)) } } } }
}

/// These tell the verdicts apart where colour does not.
fn symbol(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✓",
        Verdict::Fail => "✕",
        Verdict::Error => "?",
        Verdict::Accepted => "!",
        Verdict::Skip => "–",
    }
}

fn heading(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "Passed",
        Verdict::Fail => "Failed",
        Verdict::Error => "Could not tell",
        Verdict::Accepted => "Got through, and accepted",
        Verdict::Skip => "Skipped",
    }
}
