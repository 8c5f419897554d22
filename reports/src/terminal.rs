//! The report for a person at a terminal: failures first, the conclusion last.

use console::Style;

use crate::text::plain;
use crate::{Conclusion, Report, Verdict, wording};

pub fn render(report: &Report, colour: bool) -> String {
    let paint = |style: Style, text: &str| style.force_styling(colour).apply_to(text).to_string();
    let row =
        |(label, value): (&str, String)| format!("{:<11}{}", format!("{label}:"), plain(&value));
    let mut paragraphs: Vec<Vec<String>> = Vec::new();
    for verdict in [Verdict::Fail, Verdict::Error, Verdict::Accepted] {
        let (label, style) = label(verdict);
        for finding in report.with(verdict) {
            let heading =
                format!("{} ({}): {}", finding.id, finding.severity.name(), finding.title);
            let heading = format!("{} {}", paint(style.clone(), label), plain(&heading));
            let rows =
                wording::particulars(finding).into_iter().map(|it| format!("    {}", row(it)));
            paragraphs.push([heading].into_iter().chain(rows).collect());
        }
    }
    let skips = report.with(Verdict::Skip).map(|finding| {
        let (label, style) = label(Verdict::Skip);
        format!(
            "{} {}",
            paint(style, label),
            plain(&format!("{}: {}", finding.id, finding.evidence))
        )
    });
    paragraphs.push(skips.collect());
    paragraphs.push(wording::notes(report).into_iter().map(row).collect());
    let families = report.families().map(|family| {
        let (label, style) = label(wording::worst(family));
        let (first, held) = (&family[0], wording::passes(family));
        let line = format!("{:<13}{held:>3}/{:<3} {}", first.family, family.len(), first.guarantee);
        format!("{} {}", paint(style, &format!("{label:<8}")), plain(&line))
    });
    paragraphs.push(families.collect());
    paragraphs.push(wording::subject(report).into_iter().map(row).collect());

    let style = match report.conclusion() {
        Conclusion::Held => Style::new().green(),
        Conclusion::Failed => Style::new().red(),
        Conclusion::Unknown => Style::new().yellow(),
    };
    let headline =
        format!("{} {}", paint(style.bold(), wording::headline(report)), wording::totals(report));
    let reservations = wording::reservations(report).into_iter().map(|line| plain(&line));
    paragraphs.push([headline].into_iter().chain(reservations).collect());
    paragraphs.retain(|lines| !lines.is_empty());
    paragraphs.iter().map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn label(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Pass => ("pass", Style::new().green()),
        Verdict::Fail => ("FAIL", Style::new().red().bold()),
        Verdict::Error => ("ERROR", Style::new().yellow().bold()),
        Verdict::Accepted => ("accepted", Style::new().yellow()),
        Verdict::Skip => ("skip", Style::new().dim()),
    }
}
