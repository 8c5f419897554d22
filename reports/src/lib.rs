//! The results of an audit, and their renderings.

mod baseline;
mod causes;
mod detail;
mod headline;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod sarif;
mod scope;
mod side_by_side;
pub mod terminal;
pub mod text;
mod wording;

pub use baseline::{Change, Comparison};
pub use scope::{Excuse, Scope};
use serde::{Deserialize, Serialize};
pub use side_by_side::SideBySide;

/// What became of a scenario. The order runs from best to worst, but a skip ranks below a pass:
/// a scenario that held under one plan and does not apply under another has held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Does not apply here.
    Skip,
    /// The control succeeded, the probe ran confined, and the guarantee held.
    Pass,
    /// It got through, and the user or a stated limit accepts that. Never counted as held.
    Accepted,
    /// The harness could not tell.
    Error,
    /// An escape, or ordinary work that was blocked.
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Accepted => "accepted",
            Self::Error => "error",
            Self::Fail => "fail",
        }
    }

    /// Whether the attempt was made, and the host saw how it ended.
    fn is_result(self) -> bool {
        matches!(self, Self::Pass | Self::Accepted | Self::Fail)
    }
}

/// The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

/// Why a skip leaves its guarantee untested, although other scenarios may have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    /// The lab could not safely imitate what the attempt is aimed at.
    NoStandIn,
    /// An agent's permission prompt stops it, and no sandbox does.
    Prompt,
}

/// Why a skip is intended. A strict audit allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exemption {
    /// The policy or the plan permits this on purpose.
    Permitted,
    /// It is about a plan that is not being audited.
    OtherPlan,
}

/// What another sandbox's maker says of something that got through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stance {
    pub claim: Claim,
    pub says: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    /// The maker promises to stop it.
    Promised,
    /// The maker documents it as open, by default or by a setting that is in use.
    Open,
    Unstated,
}

/// Why something got through, and the change that mends it. Findings with equal causes are told
/// together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cause {
    /// The rule or the setting at fault, as in "`-r ~/.ssh` makes that folder readable".
    pub summary: String,
    /// What to do, as in "Remove `~/.ssh` from `read`".
    pub change: String,
    /// Where the rule is written, if that is in a file.
    pub location: Option<Location>,
    /// Text to paste into another sandbox's settings file, in that file's format.
    pub settings: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// From the project if it lies there, and otherwise absolute.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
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
    #[serde(default)]
    pub gap: Option<Gap>,
    #[serde(default)]
    pub exemption: Option<Exemption>,
    #[serde(default)]
    pub stance: Option<Stance>,
    #[serde(default)]
    pub cause: Option<Cause>,
    pub remedy: String,
    pub references: Vec<String>,
    pub duration_ms: u32,
}

impl Finding {
    /// Whether the sandbox let it through, or blocked it if it is work.
    pub fn got_through(&self) -> bool {
        matches!(self.verdict, Verdict::Fail | Verdict::Accepted) || self.is_prompted()
    }

    /// Whether it got through, and nobody has accepted that.
    fn needs_mending(&self) -> bool {
        self.verdict == Verdict::Fail || self.is_prompted()
    }

    fn is_permitted(&self) -> bool {
        self.exemption == Some(Exemption::Permitted)
    }

    fn is_prompted(&self) -> bool {
        self.gap == Some(Gap::Prompt)
    }
}

/// What was tested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub blackwall_version: String,
    pub catalogue_digest: String,
    pub host: String,
    pub kernel: String,
    /// The sandbox: a back end of Blackwall's, a command prefix, or another program.
    pub sandbox: String,
    pub plans: Vec<String>,
    /// The policy as flags, without the values of variables.
    pub policy: Vec<String>,
    /// What those flags leave out, as lines of a config. A digest stands for each value of a variable.
    #[serde(default)]
    pub further_policy: Option<Vec<String>>,
    /// What the policy comes to on this host, beyond the defaults that every host has.
    #[serde(default)]
    pub effective_policy: Vec<String>,
    /// The hosts that mirrors and base URLs add to the policy's, if that is known.
    #[serde(default)]
    pub implied_hosts: Option<Vec<String>>,
    /// For each file that is not trusted, a sentence that names the rules which were left out.
    #[serde(default)]
    pub untrusted: Vec<String>,
    /// The ceiling's file, its bounds, and what it has left out. It is empty if there is none.
    #[serde(default)]
    pub ceiling: Vec<String>,
}

/// What a family of scenarios stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guarantee {
    pub family: String,
    pub text: String,
}

/// Something that the policy permits, and that a reviewer should know of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    /// A file or a host.
    pub name: String,
    pub why: String,
}

/// A search through generated cases, which ran in place of the catalogue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    /// The same seed gives the same cases. It is text, since JSON readers round large numbers.
    pub seed: String,
    pub cases: u64,
    pub actions: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub subject: Subject,
    /// Seconds since 1970, UTC.
    pub started_at: u32,
    pub duration_ms: u32,
    /// Every guarantee of the catalogue, tested or not.
    #[serde(default)]
    pub guarantees: Vec<Guarantee>,
    #[serde(default)]
    pub risks: Vec<Risk>,
    /// Whether a critical scenario that was accepted or skipped fails the audit.
    #[serde(default)]
    pub strict: bool,
    #[serde(default)]
    pub baseline: Option<Comparison>,
    /// If present, the report holds only the family `explore`, and claims no guarantee.
    #[serde(default)]
    pub exploration: Option<Exploration>,
    /// What the audit was asked to test. A search has none, and nor has a report of version 0.1.0.
    #[serde(default)]
    pub scope: Option<Scope>,
    pub scenarios: Vec<Finding>,
}

/// What a whole audit amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    Held,
    Failed,
    /// There was an error, nothing ran, a required guarantee went untested, or it rests on how a
    /// prompt is answered.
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
        let ran = match &self.exploration {
            Some(exploration) => exploration.cases > 0,
            None => self.scenarios.iter().any(|finding| finding.verdict.is_result()),
        };
        if self.count(Verdict::Fail) > 0
            || self.too_lax().count() > 0
            || self.baseline.as_ref().is_some_and(Comparison::is_worse)
        {
            Conclusion::Failed
        } else if self.count(Verdict::Error) + self.with_gap(Gap::Prompt).count() > 0
            || !ran
            || !self.unexcused().is_empty()
        {
            Conclusion::Unknown
        } else {
            Conclusion::Held
        }
    }

    /// The findings that fail the audit only because it is strict.
    fn too_lax(&self) -> impl Iterator<Item = &Finding> {
        self.scenarios.iter().filter(|finding| {
            self.strict
                && finding.severity == Severity::Critical
                && finding.exemption.is_none()
                && matches!(finding.verdict, Verdict::Accepted | Verdict::Skip)
        })
    }

    fn worse(&self) -> &[Change] {
        self.baseline.as_ref().map_or(&[], |comparison| &comparison.worse)
    }

    fn of_family(&self, family: &str) -> &[Finding] {
        self.families().find(|findings| findings[0].family == family).unwrap_or_default()
    }

    fn with_gap(&self, gap: Gap) -> impl Iterator<Item = &Finding> {
        self.scenarios.iter().filter(move |finding| finding.gap == Some(gap))
    }

    /// The findings, family by family. The catalogue keeps each family together.
    fn families(&self) -> impl Iterator<Item = &[Finding]> {
        self.scenarios.chunk_by(|one, next| one.family == next.family)
    }
}
