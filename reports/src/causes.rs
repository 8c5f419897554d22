//! The few causes behind a report's many failures, the worst first.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::wording::{self, Row, counted};
use crate::{Cause, Claim, Finding, Location, Report, Severity};

pub const HEADING: &str = "What to change";

/// How many of its scenarios a cause names. The long list has them all.
const NAMED: usize = 3;

/// A cause, and the findings that it explains.
pub struct Group<'a> {
    pub cause: Cause,
    /// The most severe first. There is at least one.
    pub findings: Vec<&'a Finding>,
}

/// By severity, then broken promises, then size.
pub fn of(report: &Report) -> Vec<Group<'_>> {
    let findings = report.scenarios.iter().filter(|finding| finding.needs_mending());
    let groups = wording::grouped(findings, |finding| match &finding.cause {
        Some(cause) => Ok(cause.clone()),
        None => Err((wording::stance(finding), finding.remedy.clone())),
    });
    let mut groups: Vec<_> = groups.into_iter().map(Group::new).collect();
    groups.sort_by_key(|it| (it.severity(), !it.breaks_promise(), Reverse(it.findings.len())));
    groups
}

/// As in "2 causes explain 40 scenarios, the worst first."
pub fn overview(groups: &[Group]) -> String {
    let scenarios = counted(groups.iter().map(|it| it.findings.len() as u64).sum(), "scenario");
    match groups.len() {
        1 => format!("1 cause explains {scenarios}."),
        many => format!("{many} causes explain {scenarios}. The worst comes first."),
    }
}

impl<'a> Group<'a> {
    fn new(mut findings: Vec<&'a Finding>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let first = findings[0];
        let cause = first.cause.clone().unwrap_or_else(|| Cause {
            summary: match &first.stance {
                Some(stance) => stance.says.clone(),
                None if findings.len() == 1 => first.title.clone(),
                None => format!("{}, and others with the same remedy", first.title),
            },
            change: first.remedy.clone(),
            location: None,
            settings: None,
        });
        Self { cause, findings }
    }

    pub fn severity(&self) -> Severity {
        self.findings[0].severity
    }

    /// A finding on which the sandbox's maker has made a promise, or else one that speaks for all.
    fn most_promised(&self) -> Option<&Finding> {
        let with_stance = self.findings.iter().copied().filter(|it| it.stance.is_some());
        let most = with_stance.min_by_key(|it| it.stance.as_ref().map(|stance| stance.claim))?;
        let claim = |finding: &Finding| Some(finding.stance.as_ref()?.claim);
        let is_shared = self.findings.iter().all(|it| claim(it) == claim(most));
        (is_shared || claim(most) == Some(Claim::Promised)).then_some(most)
    }

    fn claim(&self) -> Option<Claim> {
        Some(self.most_promised()?.stance.as_ref()?.claim)
    }

    fn breaks_promise(&self) -> bool {
        self.claim() == Some(Claim::Promised)
    }

    /// `fail`, or `prompt` if a permission prompt stops every one of them.
    pub fn outcome(&self) -> &'static str {
        if self.findings.iter().all(|it| it.is_prompted()) { "prompt" } else { "fail" }
    }

    /// As in "critical, 4 scenarios, promised".
    pub fn weight(&self) -> String {
        let size = counted(self.findings.len() as u64, "scenario");
        let claim = self.most_promised().and_then(wording::stance).map(|(label, _)| label);
        [self.severity().name(), &size].into_iter().chain(claim).collect::<Vec<_>>().join(", ")
    }

    /// All but the summary and the settings, which each format sets apart in its own way.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = vec![("explains", wording::ids(&self.findings, NAMED))];
        let stance = self.most_promised().and_then(wording::stance);
        rows.extend(stance.filter(|(_, says)| !self.cause.mentions(says)));
        rows.extend(self.cause.place());
        rows.push(("remedy", self.cause.change.clone()));
        rows
    }

    /// The lines to paste into another sandbox's settings.
    pub fn settings(&self) -> Vec<&str> {
        self.cause.settings.iter().flat_map(|settings| settings.lines()).collect()
    }

    /// The whole cause as lines of text, with its number in the report.
    pub fn lines(&self, number: usize) -> Vec<String> {
        let mut lines = vec![format!("{number}. {} ({})", self.cause.summary, self.weight())];
        lines.extend(self.rows().into_iter().map(|(label, value)| format!("{label}: {value}")));
        lines.extend(self.cause.settings.iter().map(|_| "paste:".to_owned()));
        lines.extend(self.settings().into_iter().map(|line| format!("    {line}")));
        lines
    }

    pub fn to_json(&self) -> Value {
        let Cause { summary, change, location, settings } = &self.cause;
        json!({
            "summary": summary,
            "change": change,
            "location": location,
            "settings": settings,
            "severity": self.severity(),
            "claim": self.claim(),
            "count": self.findings.len(),
            "scenarios": self.findings.iter().map(|it| &it.id).collect::<Vec<_>>(),
        })
    }
}

impl Cause {
    pub(crate) fn mentions(&self, words: &str) -> bool {
        self.summary.contains(words.trim_end_matches('.'))
    }

    /// The file and line, unless the summary gives them.
    pub(crate) fn place(&self) -> Option<Row> {
        let Location { file, line } = self.location.as_ref()?;
        Some(("where", format!("{file}:{line}"))).filter(|(_, place)| !self.mentions(place))
    }
}
