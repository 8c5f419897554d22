//! The report for a person at a terminal: the causes first, the conclusion last.

use console::{Alignment, Style, measure_text_width, pad_str};

use crate::causes::{self, Group};
use crate::text::plain;
use crate::wording::{self, Row};
use crate::{Conclusion, Finding, Report, SideBySide, Verdict, detail, headline};

/// Past this many, findings with one and the same reason are told once.
const FEW: usize = 3;
/// How many ids stand for findings that are told once.
const NAMED: usize = 6;
/// Past this many, a cause gets one line, unless it is written in a file.
const CAUSES_IN_FULL: usize = 6;
/// With more failures than this, only their ids are listed.
const FAILURES_IN_FULL: usize = 8;
/// Past this many lines, the causes have scrolled out of sight.
const SCREEN: usize = 50;
const WIDTH: usize = 100;
const FOR_EVIDENCE: &str =
    "For the evidence, give an id as the audit's filter, or add --html FILE.";

type Paragraph = Vec<String>;

pub fn render(report: &Report, colour: bool) -> String {
    let page = Page { report, colour };
    let groups = causes::of(report);
    let mut paragraphs = page.causes(&groups);
    paragraphs.extend(settings_to_paste(&groups));
    paragraphs.extend(page.failures(&groups));
    paragraphs.extend(page.errors_and_acceptances());
    paragraphs.extend([
        page.skips(),
        wording::notes(report).into_iter().map(row).collect(),
        page.families(),
        wording::subject(report).into_iter().map(row).collect(),
        page.conclusion(),
    ]);
    paragraphs.retain(|lines| !lines.is_empty());
    if !groups.is_empty() && paragraphs.iter().map(|lines| lines.len() + 1).sum::<usize>() > SCREEN
    {
        paragraphs.push(vec![format!("{} is at the top of this report.", causes::HEADING)]);
    }
    paragraphs.iter().map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

struct Page<'a> {
    report: &'a Report,
    colour: bool,
}

impl Page<'_> {
    fn causes(&self, groups: &[Group]) -> Vec<Paragraph> {
        if groups.is_empty() {
            return Vec::new();
        }
        let heading = self.paint(Style::new().bold(), &format!("{}:", causes::HEADING));
        let mut paragraphs = vec![vec![format!("{heading} {}", causes::overview(groups))]];
        let mut follows_brief = false;
        for (group, number) in groups.iter().zip(1..) {
            let weight = format!("{number}. {}:", group.weight());
            let weight = self.paint(label(group.outcome()).1, &weight);
            let cause = &group.cause;
            let is_brief = number > CAUSES_IN_FULL && cause.location.is_none();
            if !(is_brief && follows_brief) {
                paragraphs.push(Vec::new());
            }
            follows_brief = is_brief;
            let lines = paragraphs.last_mut().expect("there is a heading");
            if is_brief {
                let ids = wording::ids(&group.findings, 1);
                lines.push(format!("{weight} {}", plain(&format!("{} ({ids})", cause.change))));
                continue;
            }
            lines.push(format!("{weight} {}", plain(&cause.summary)));
            lines.extend(group.rows().into_iter().map(indented));
        }
        paragraphs
    }

    fn failures(&self, groups: &[Group]) -> Vec<Paragraph> {
        let findings: Vec<_> = groups.iter().flat_map(|group| &group.findings).collect();
        if findings.len() <= FAILURES_IN_FULL || self.report.exploration.is_some() {
            let entry = |it: &&Finding| self.entry(it, detail::observed(self.report, it));
            return findings.into_iter().map(entry).collect();
        }
        let findings = self.report.scenarios.iter().filter(|finding| finding.needs_mending());
        let mut lines = Vec::new();
        for alike in wording::grouped(findings, wording::outcome) {
            let mut line = self.tagged(alike[0], "").trim_end().to_owned();
            for id in alike.iter().map(|finding| plain(&finding.id)) {
                if measure_text_width(&line) + 1 + id.len() > WIDTH {
                    lines.push(std::mem::replace(&mut line, self.tagged(alike[0], &id)));
                } else {
                    line = format!("{line} {id}");
                }
            }
            lines.push(line);
        }
        lines.push(FOR_EVIDENCE.to_owned());
        vec![lines]
    }

    fn errors_and_acceptances(&self) -> Vec<Paragraph> {
        let entry = |it: &&Finding| self.entry(it, detail::rows(self.report, it));
        let told = |findings: Vec<&Finding>| match findings[0].verdict {
            Verdict::Error if findings.len() > FEW => vec![vec![self.summed(&findings)]],
            _ => findings.iter().map(entry).collect(),
        };
        let verdicts = [Verdict::Error, Verdict::Accepted].into_iter();
        verdicts.flat_map(|verdict| self.by_reason(verdict)).flat_map(told).collect()
    }

    fn skips(&self) -> Paragraph {
        let line = |it: &&Finding| self.tagged(it, &format!("{}: {}", it.id, it.evidence));
        let told = |findings: Vec<&Finding>| match findings.len() {
            ..=FEW => findings.iter().map(line).collect(),
            _ => vec![self.summed(&findings)],
        };
        self.by_reason(Verdict::Skip).into_iter().flat_map(told).collect()
    }

    fn families(&self) -> Paragraph {
        let line = |family: &[Finding]| {
            let (label, style) = label(wording::worst_name(family));
            let (first, held, all) = (&family[0], wording::passes(family), family.len());
            let line = format!("{:<13}{held:>3}/{all:<3} {}", first.family, first.guarantee);
            format!("{} {}", self.paint(style, &format!("{label:<8}")), plain(&line))
        };
        self.report.families().filter(|_| self.report.exploration.is_none()).map(line).collect()
    }

    fn conclusion(&self) -> Paragraph {
        let style = match self.report.conclusion() {
            Conclusion::Held => Style::new().green(),
            Conclusion::Failed => Style::new().red(),
            Conclusion::Unknown => Style::new().yellow(),
        };
        let text = self.paint(style.bold(), &headline::text(self.report));
        let first = format!("{text} {}", plain(&headline::totals(self.report)));
        let reservations = headline::reservations(self.report);
        [first].into_iter().chain(reservations.iter().map(|line| plain(line))).collect()
    }

    fn by_reason(&self, verdict: Verdict) -> Vec<Vec<&Finding>> {
        let findings = self.report.with(verdict).filter(|finding| !finding.needs_mending());
        wording::grouped(findings, |finding| finding.evidence.clone())
    }

    fn entry(&self, finding: &Finding, rows: Vec<Row>) -> Paragraph {
        let heading = format!("{} ({}): {}", finding.id, finding.severity.name(), finding.title);
        [self.tagged(finding, &heading)].into_iter().chain(rows.into_iter().map(indented)).collect()
    }

    fn summed(&self, all: &[&Finding]) -> String {
        let ids = wording::ids(all, NAMED);
        self.tagged(all[0], &format!("{} scenarios: {} ({ids})", all.len(), all[0].evidence))
    }

    fn tagged(&self, finding: &Finding, text: &str) -> String {
        let (label, style) = label(wording::outcome(finding));
        format!("{} {}", self.paint(style, label), plain(text))
    }

    fn paint(&self, style: Style, text: &str) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }
}

/// Settings are long, so they come after all the causes, which can then be seen together.
fn settings_to_paste(groups: &[Group]) -> Vec<Paragraph> {
    let with_settings = groups.iter().zip(1..).filter(|(group, _)| group.cause.settings.is_some());
    let paragraph = |(group, number): (&Group, usize)| {
        let lines = group.settings().into_iter().map(|line| format!("    {}", plain(line)));
        [format!("Settings to paste for cause {number}:")].into_iter().chain(lines).collect()
    };
    with_settings.map(paragraph).collect()
}

fn row((label, value): Row) -> String {
    format!("{:<10} {}", format!("{label}:"), plain(&value))
}

fn indented(labelled: Row) -> String {
    format!("    {}", row(labelled))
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
