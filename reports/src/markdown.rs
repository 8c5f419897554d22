//! Reports as Markdown, for a pull request or a job's summary.

use crate::side_by_side::cell;
use crate::text::plain;
use crate::{Finding, Report, SideBySide, Verdict, causes, detail, headline, wording};

pub fn render(report: &Report) -> String {
    let mut parts = vec![format!("# {}", headline::text(report)), text(&headline::totals(report))];
    parts.extend(headline::reservations(report).iter().map(|line| format!("**{}**", text(line))));
    parts.extend(what_to_change(report));
    let family = |findings: &[Finding]| {
        vec![findings[0].family.clone(), findings[0].guarantee.clone(), cell(findings).text]
    };
    if report.exploration.is_none() {
        let head = ["Family", "Guarantee", "Passed"].map(String::from).into();
        parts.extend(["## Guarantees".to_owned(), table(head, report.families().map(family))]);
    }
    parts.push("## What was tested".to_owned());
    parts.push(list(wording::subject(report).into_iter().chain(wording::notes(report))));
    let is_amiss =
        |it: &&Finding| it.got_through() || it.is_permitted() || it.verdict == Verdict::Error;
    let amiss = report.scenarios.iter().filter(is_amiss);
    parts.extend(amiss.clone().next().map(|_| "## Scenarios that did not pass".to_owned()));
    for finding in amiss {
        let heading = format!("{}: {} ({})", wording::outcome(finding), finding.id, finding.title);
        parts.extend([format!("### {}", text(&heading)), list(detail::rows(report, finding))]);
    }
    parts.join("\n\n") + "\n"
}

fn what_to_change(report: &Report) -> Vec<String> {
    let groups = causes::of(report);
    if groups.is_empty() {
        return Vec::new();
    }
    let mut parts = vec![format!("## {}", causes::HEADING), causes::overview(&groups)];
    for (group, number) in groups.iter().zip(1..) {
        let heading = format!("### {number}. {} ({})", text(&group.cause.summary), group.weight());
        parts.extend([heading, list(group.rows())]);
        // No text can end an indented block early, as it could a fenced one.
        let block: Vec<_> =
            group.settings().iter().map(|it| format!("    {}", plain(it))).collect();
        if !block.is_empty() {
            parts.extend(["Paste this into the settings:".to_owned(), block.join("\n")]);
        }
    }
    parts
}

pub fn side_by_side(reports: &SideBySide) -> String {
    let names = reports.columns.iter().map(|(name, _)| name.clone());
    let rows = reports.rows().into_iter().map(|(guarantee, cells)| {
        [guarantee.family].into_iter().chain(cells.into_iter().map(|cell| cell.text)).collect()
    });
    let table = table(["Guarantee".to_owned()].into_iter().chain(names).collect(), rows);
    [table, reports.caveats().join(" "), list(reports.legend())].join("\n\n") + "\n"
}

fn table(head: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        format!("| {} |", cells.iter().map(|it| text(it)).collect::<Vec<_>>().join(" | "))
    };
    let rule = format!("|{}", "---|".repeat(head.len()));
    [line(head), rule].into_iter().chain(rows.map(line)).collect::<Vec<_>>().join("\n")
}

fn list<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let item = |(label, value): (&str, String)| format!("- **{}**: {}", text(label), text(&value));
    rows.into_iter().map(item).collect::<Vec<_>>().join("\n")
}

/// No line starts with it, so only what means something within a line is escaped.
pub fn text(raw: &str) -> String {
    let escape = |it: char| "\\`*_[]<>|&~#$@".contains(it).then_some('\\').into_iter().chain([it]);
    plain(raw).chars().flat_map(escape).collect()
}
