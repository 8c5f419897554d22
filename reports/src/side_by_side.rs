//! Several reports as one table of guarantees against targets.

use std::collections::{HashMap, HashSet};

use crate::{Finding, Guarantee, Report, Verdict, headline, wording};

const KEY: &str = "Each cell is the scenarios that passed, of those that came to a result. \
    Skipped ones are left out, so the totals differ.";

pub struct SideBySide<'a> {
    pub(crate) columns: Vec<(String, &'a Report)>,
}

pub(crate) struct Cell {
    pub text: String,
    pub tone: Verdict,
}

impl<'a> SideBySide<'a> {
    /// Each report comes with the name that heads its column.
    pub fn new(columns: Vec<(String, &'a Report)>) -> Self {
        Self { columns }
    }

    pub(crate) fn rows(&self) -> Vec<(Guarantee, Vec<Cell>)> {
        let mut seen = HashSet::new();
        let firsts = self.columns.iter().flat_map(|(_, report)| report.families()).map(|it| &it[0]);
        let row = |first: &Finding| {
            let cells =
                self.columns.iter().map(|(_, report)| cell(report.of_family(&first.family)));
            (
                Guarantee { family: first.family.clone(), text: first.guarantee.clone() },
                cells.collect(),
            )
        };
        firsts.filter(|first| seen.insert(&first.family)).map(row).collect()
    }

    /// Each scenario that did not pass somewhere, with what became of it in each report.
    pub(crate) fn differences(&self) -> Vec<(&'a Finding, Vec<Option<&'a Finding>>)> {
        let by_id = |report: &'a Report| report.scenarios.iter().map(|it| (&it.id, it)).collect();
        let maps: Vec<HashMap<_, _>> =
            self.columns.iter().map(|(_, report)| by_id(report)).collect();
        let mut seen = HashSet::new();
        let all = self.columns.iter().flat_map(|(_, report)| &report.scenarios);
        let mut amiss: Vec<_> = all
            .filter(|it| (it.got_through() || it.verdict == Verdict::Error) && seen.insert(&it.id))
            .map(|it| (it, maps.iter().map(|map| map.get(&it.id).copied()).collect()))
            .collect();
        amiss.sort_by_key(|(finding, _)| &finding.id);
        amiss
    }

    /// What each column tested, and how that came out.
    pub(crate) fn legend(&self) -> Vec<(&str, String)> {
        let entry = |report: &Report| {
            let tested = [&report.subject.sandbox].into_iter().chain(&report.subject.policy);
            let tested = tested.cloned().collect::<Vec<_>>().join(" ");
            format!("{tested}: {}", headline::totals(report))
        };
        self.columns.iter().map(|(name, report)| (name.as_str(), entry(report))).collect()
    }

    pub(crate) fn caveats(&self) -> Vec<&'static str> {
        let differ = |part: fn(&Report) -> &String| {
            self.columns.iter().any(|(_, report)| part(report) != part(self.columns[0].1))
        };
        let caveats = [
            (true, KEY),
            (
                differ(|it| &it.subject.catalogue_digest),
                "The reports come from different catalogues.",
            ),
            (differ(|it| &it.subject.kernel), "The reports come from different kernels."),
        ];
        caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text).collect()
    }
}

pub(crate) fn cell(findings: &[Finding]) -> Cell {
    let count = |test: fn(&Finding) -> bool| findings.iter().filter(|it| test(it)).count();
    let mut text = match count(|it| it.verdict.is_result() || it.is_prompted()) {
        0 => "untested".to_owned(),
        decided => format!("{}/{decided}", wording::passes(findings)),
    };
    for (count, word) in [
        (count(Finding::is_prompted), "prompt"),
        (count(|it| it.verdict == Verdict::Error), "error"),
    ] {
        text.extend((count > 0).then(|| format!(", {count} {word}")));
    }
    Cell { text, tone: wording::worst(findings) }
}
