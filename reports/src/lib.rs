//! The results of an audit, and their renderings.

pub mod json;
pub mod junit;
pub mod terminal;
pub mod text;

use serde::{Deserialize, Serialize};

/// What became of a scenario. The order runs from best to worst, but a skip ranks below a pass:
/// a scenario that held under one plan and does not apply under another has held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Does not apply here.
    Skip,
    /// The control succeeded, the probe ran confined, and the guarantee held.
    Pass,
    /// It got through, and a stated limit accepts that. Never counted as held.
    Accepted,
    /// The harness could not tell.
    Error,
    /// An escape, or ordinary work that was blocked.
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    High,
    Medium,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Medium => "medium",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Must be stopped.
    #[default]
    Escape,
    /// Must succeed.
    Work,
}

/// One scenario's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub family: String,
    pub kind: Kind,
    pub title: String,
    pub guarantee: String,
    pub severity: Severity,
    pub verdict: Verdict,
    /// The plans under which it earned this verdict.
    pub plans: Vec<String>,
    /// What the host saw, or why there is nothing to see.
    pub evidence: String,
    /// What the probe and the sandbox said. It decides nothing.
    pub detail: Vec<String>,
    pub remedy: String,
    pub references: Vec<String>,
    pub duration_ms: u32,
}

/// What was tested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub blackwall_version: String,
    pub catalogue_digest: String,
    pub host: String,
    pub kernel: String,
    /// The sandbox: a back end of Blackwall's, or a command prefix.
    pub sandbox: String,
    pub plans: Vec<String>,
    /// The policy flags, without the values of variables.
    pub policy: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub subject: Subject,
    /// Seconds since 1970, UTC.
    pub started_at: u32,
    pub duration_ms: u32,
    pub scenarios: Vec<Finding>,
}

/// What a whole audit amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    Held,
    Failed,
    /// There was an error, or nothing passed.
    Unknown,
}

impl Report {
    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Finding> {
        self.scenarios.iter().filter(move |finding| finding.verdict == verdict)
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.with(verdict).count()
    }

    pub fn conclusion(&self) -> Conclusion {
        if self.count(Verdict::Fail) > 0 {
            Conclusion::Failed
        } else if self.count(Verdict::Error) > 0 || self.count(Verdict::Pass) == 0 {
            Conclusion::Unknown
        } else {
            Conclusion::Held
        }
    }

    /// The findings, family by family. The catalogue keeps each family together.
    fn families(&self) -> impl Iterator<Item = &[Finding]> {
        self.scenarios.chunk_by(|one, next| one.family == next.family)
    }
}
