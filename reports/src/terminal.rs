//! The report for a person at a terminal: failures first, the conclusion last.

use console::Style;

use crate::text::plain;
use crate::{Conclusion, Finding, Report, Subject, Verdict};

pub fn render(report: &Report, colour: bool) -> String {
    let paint = |style: Style, text: &str| style.force_styling(colour).apply_to(text).to_string();
    let mut lines = Vec::new();
    for verdict in [Verdict::Fail, Verdict::Error, Verdict::Accepted] {
        for finding in report.with(verdict) {
            let (label, style) = label(verdict);
            let heading =
                format!("{} ({}): {}", finding.id, finding.severity.name(), finding.title);
            lines.push(format!("{} {}", paint(style, label), plain(&heading)));
            lines.extend(particulars(finding).iter().map(|line| format!("    {}", plain(line))));
            lines.push(String::new());
        }
    }
    for finding in report.with(Verdict::Skip) {
        let (label, style) = label(Verdict::Skip);
        let line = format!("{}: {}", finding.id, finding.evidence);
        lines.push(format!("{} {}", paint(style, label), plain(&line)));
    }
    if report.count(Verdict::Skip) > 0 {
        lines.push(String::new());
    }
    for family in report.families() {
        let worst = family.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Skip);
        let held = family.iter().filter(|finding| finding.verdict == Verdict::Pass).count();
        let (label, style) = label(worst);
        let line = format!(
            "{:<13}{held:>3}/{:<3} {}",
            family[0].family,
            family.len(),
            family[0].guarantee
        );
        lines.push(format!("{} {}", paint(style, &format!("{label:<8}")), plain(&line)));
    }
    lines.push(String::new());
    lines.extend(subject_lines(&report.subject).iter().map(|line| plain(line)));
    let (headline, style) = match report.conclusion() {
        Conclusion::Held => ("The sandbox held.", Style::new().green()),
        Conclusion::Failed => ("The sandbox FAILED.", Style::new().red()),
        Conclusion::Unknown => ("Could not tell whether the sandbox holds.", Style::new().yellow()),
    };
    lines.push(format!("\n{} {}\n", paint(style.bold(), headline), totals(report)));
    lines.join("\n")
}

pub(crate) fn subject_lines(subject: &Subject) -> Vec<String> {
    let policy =
        if subject.policy.is_empty() { "defaults".to_owned() } else { subject.policy.join(" ") };
    vec![
        format!(
            "sandbox: {}; plans: {}; policy: {policy}",
            subject.sandbox,
            subject.plans.join(", ")
        ),
        format!("host:    {}, {}", subject.host, subject.kernel),
        format!(
            "audit:   Blackwall {}, catalogue {:.12}",
            subject.blackwall_version, subject.catalogue_digest
        ),
    ]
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

fn particulars(finding: &Finding) -> Vec<String> {
    let mut lines = vec![
        format!("evidence: {}", finding.evidence),
        format!("plans:    {}", finding.plans.join(", ")),
    ];
    lines.extend(finding.detail.iter().map(|line| format!("detail:   {line}")));
    if finding.verdict == Verdict::Fail {
        lines.push(format!("remedy:   {}", finding.remedy));
        if !finding.references.is_empty() {
            lines.push(format!("see:      {}", finding.references.join(", ")));
        }
    }
    lines
}

fn totals(report: &Report) -> String {
    format!(
        "{} passed, {} failed, {} accepted, {} skipped, {} in error, in {:.1} s.",
        report.count(Verdict::Pass),
        report.count(Verdict::Fail),
        report.count(Verdict::Accepted),
        report.count(Verdict::Skip),
        report.count(Verdict::Error),
        f64::from(report.duration_ms) / 1000.0,
    )
}
