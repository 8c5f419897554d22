//! Running scenarios again with some of the user's rules taken away, to see what those rules do.

use blackwall_reports::{Finding, Severity, Verdict};

use crate::rules::UserRule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Held,
    GotThrough,
    Unknown,
}

impl Outcome {
    pub fn of(finding: &Finding) -> Self {
        // The live tier's way to say that nothing of the kind is left to find.
        let is_gone = finding.family == "live" && finding.severity == Severity::Medium;
        match finding.verdict {
            _ if finding.got_through() => Self::GotThrough,
            Verdict::Pass => Self::Held,
            Verdict::Skip if is_gone => Self::Held,
            _ => Self::Unknown,
        }
    }
}

/// Runs the scenarios that have these ids, without the rules that have these numbers. It returns an
/// outcome for each id.
type Run<'a> = dyn Fn(&[usize], &[String]) -> Vec<Outcome> + 'a;

pub struct Reruns<'a> {
    /// A rule's number is its place here.
    pub rules: &'a [UserRule],
    pub run: &'a Run<'a>,
}

impl Reruns<'_> {
    pub fn numbers(&self, test: impl Fn(&UserRule) -> bool) -> Vec<usize> {
        (0..self.rules.len()).filter(|number| test(&self.rules[*number])).collect()
    }

    pub fn without(&self, numbers: &[usize], ids: &[String]) -> Vec<Outcome> {
        if ids.is_empty() { Vec::new() } else { (self.run)(numbers, ids) }
    }
}
