//! The report for a person at a terminal: failures first, the conclusion last.

use console::{Alignment, Style, measure_text_width, pad_str};

use crate::text::plain;
use crate::{Conclusion, Finding, Report, SideBySide, Verdict, wording};

/// Past this many, findings with one and the same reason are told once.
const FEW: usize = 3;

pub fn render(report: &Report, colour: bool) -> String {
    let paint = |style: Style, text: &str| style.force_styling(colour).apply_to(text).to_string();
    let row =
        |(label, value): (&str, String)| format!("{:<10} {}", format!("{label}:"), plain(&value));
    let indented = |it| format!("    {}", row(it));
    let tagged = |finding: &Finding, text: String| {
        let (label, style) = label(wording::outcome(finding));
        format!("{} {}", paint(style, label), plain(&text))
    };
    let heading =
        |it: &Finding| tagged(it, format!("{} ({}): {}", it.id, it.severity.name(), it.title));
    let by_reason = |verdict| {
        let unexplained = report.with(verdict).filter(|finding| finding.stance.is_none());
        wording::grouped(unexplained, |it| it.evidence.clone())
    };
    let summed = |all: &[&Finding]| {
        tagged(
            all[0],
            format!("{} scenarios: {} ({})", all.len(), all[0].evidence, wording::ids(all)),
        )
    };
    let mut paragraphs: Vec<Vec<String>> = Vec::new();
    for findings in wording::causes(report) {
        let cause = wording::stance(findings[0])
            .into_iter()
            .chain([("remedy", findings[0].remedy.clone())]);
        paragraphs.push(findings.iter().map(|it| heading(it)).chain(cause.map(indented)).collect());
    }
    for findings in
        [Verdict::Fail, Verdict::Error, Verdict::Accepted].into_iter().flat_map(by_reason)
    {
        if findings[0].verdict == Verdict::Error && findings.len() > FEW {
            paragraphs.push(vec![summed(&findings)]);
            continue;
        }
        for finding in findings {
            let rows = wording::detail_rows(finding).into_iter().map(indented);
            paragraphs.push([heading(finding)].into_iter().chain(rows).collect());
        }
    }
    let skips = by_reason(Verdict::Skip).into_iter().flat_map(|findings| match findings.len() {
        ..=FEW => {
            findings.iter().map(|it| tagged(it, format!("{}: {}", it.id, it.evidence))).collect()
        }
        _ => vec![summed(&findings)],
    });
    paragraphs.push(skips.collect());
    paragraphs.push(wording::notes(report).into_iter().map(row).collect());
    let families = report.families().map(|family| {
        let (label, style) = label(wording::worst_name(family));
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
    let headline = format!(
        "{} {}",
        paint(style.bold(), &wording::headline(report)),
        plain(&wording::totals(report))
    );
    let reservations = wording::reservations(report).into_iter().map(|line| plain(&line));
    paragraphs.push([headline].into_iter().chain(reservations).collect());
    paragraphs.retain(|lines| !lines.is_empty());
    paragraphs.iter().map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

pub fn side_by_side(reports: &SideBySide, colour: bool) -> String {
    let names = reports.columns.iter().map(|(name, _)| plain(name));
    let mut rows: Vec<Vec<String>> = vec![[String::new()].into_iter().chain(names).collect()];
    for (guarantee, cells) in reports.rows() {
        let cells = cells.into_iter().map(|cell| {
            label(cell.tone.name()).1.force_styling(colour).apply_to(cell.text).to_string()
        });
        rows.push([plain(&guarantee.family)].into_iter().chain(cells).collect());
    }
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(it, width)| pad_str(it, *width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    let legend =
        reports.legend().into_iter().map(|(name, it)| plain(&format!("{name}: {it}")) + "\n");
    let table: String = rows.iter().map(line).collect();
    format!("{table}\n{}\n\n{}", reports.caveats().join("\n"), legend.collect::<String>())
}

fn label(outcome: &'static str) -> (&'static str, Style) {
    match outcome {
        "pass" => (outcome, Style::new().green()),
        "fail" => ("FAIL", Style::new().red().bold()),
        "error" => ("ERROR", Style::new().yellow().bold()),
        "skip" => (outcome, Style::new().dim()),
        _ => (outcome, Style::new().yellow()),
    }
}
