//! What got better and worse since an earlier report.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Finding, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub better: Vec<Change>,
    pub worse: Vec<Change>,
    /// How the policy has changed, a sentence each.
    #[serde(default)]
    pub wider: Vec<String>,
    #[serde(default)]
    pub narrower: Vec<String>,
}

/// `None` stands for a report that does not have the scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    pub was: Option<Verdict>,
    pub now: Option<Verdict>,
}

impl Comparison {
    pub fn is_worse(&self) -> bool {
        !self.worse.is_empty() || !self.wider.is_empty()
    }

    pub fn between(earlier: &[Finding], later: &[Finding]) -> Self {
        let (before, after) = (verdicts(earlier), verdicts(later));
        let gone = earlier.iter().filter(|finding| !after.contains_key(finding.id.as_str()));
        let mut comparison = Self::default();
        for id in later.iter().chain(gone).map(|finding| finding.id.as_str()) {
            let (was, now) = (before.get(id).copied(), after.get(id).copied());
            let list = match (was, now) {
                _ if was == now => continue,
                (_, Some(Verdict::Pass)) => &mut comparison.better,
                (Some(Verdict::Pass), _) | (_, Some(Verdict::Fail)) => &mut comparison.worse,
                // To stop seeing a failure is not to mend it.
                (Some(Verdict::Fail), _) => continue,
                (_, Some(Verdict::Error)) => &mut comparison.worse,
                (Some(Verdict::Skip) | None, Some(Verdict::Accepted)) => &mut comparison.worse,
                _ => continue,
            };
            list.push(Change { id: id.to_owned(), was, now });
        }
        comparison
    }
}

fn verdicts(findings: &[Finding]) -> HashMap<&str, Verdict> {
    findings.iter().map(|finding| (finding.id.as_str(), finding.verdict)).collect()
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [was, now] =
            [self.was, self.now].map(|verdict| verdict.map_or("missing", Verdict::name));
        write!(formatter, "{}: {was} -> {now}", self.id)
    }
}
