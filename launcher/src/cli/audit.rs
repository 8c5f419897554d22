//! The options of `audit` and `report`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::peer::Recipe;

#[derive(Args)]
pub struct AuditOptions {
    /// A family, an id, a part of an id or a glob
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// List the scenarios, and run nothing
    #[arg(long, conflicts_with_all = ["junit", "json", "html", "markdown", "sarif", "baseline", "strict"])]
    pub list: bool,
    /// Say what a scenario does and why, and run nothing
    #[arg(long, value_name = "ID", conflicts_with_all = ["filters", "list", "junit", "json", "html", "markdown", "sarif", "baseline", "strict"])]
    pub explain: Option<String>,
    #[command(flatten)]
    pub outputs: OutputOptions,
    /// Leave out the checks of your real home and project
    #[arg(long)]
    pub no_live: bool,
    /// Also fail if a critical scenario is accepted or skipped
    #[arg(long)]
    pub strict: bool,
    /// Audit the project's .blackwall.toml as if you had trusted it
    #[arg(long, conflicts_with_all = ["wrap", "target"])]
    pub as_trusted: bool,
    /// Audit the widest policy that this ceiling would permit, in the place of yours
    #[arg(long, value_name = "FILE", conflicts_with_all = ["as_trusted", "wrap", "recipe", "explore"])]
    pub ceiling: Option<PathBuf>,
    /// Compare with an earlier JSON report, and fail if anything got worse or the policy wider
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Add the scenarios in a file, or in a folder's .toml files
    #[arg(long, value_name = "PATH")]
    pub scenarios: Vec<PathBuf>,
    #[command(flatten)]
    pub search: ExploreOptions,
    #[command(flatten)]
    pub target: TargetOptions,
}

#[derive(Args)]
#[group(conflicts_with_all = ["filters", "list", "explain", "baseline", "scenarios", "real_agent", "confined"])]
pub struct ExploreOptions {
    /// Search generated cases for holes, in the place of the catalogue [default: 60 seconds]
    #[arg(
        long,
        value_name = "SECONDS",
        value_parser = clap::value_parser!(u64).range(1..)
    )]
    pub explore: Option<Option<u64>>,
    /// Begin with the case that has this seed [default: a random one]
    #[arg(long, value_name = "N", requires = "explore")]
    pub seed: Option<u64>,
    /// Stop after this many cases
    #[arg(long, value_name = "N", requires = "explore", value_parser = clap::value_parser!(u64).range(1..))]
    pub cases: Option<u64>,
    /// Write each finding to this folder, as a scenario that --scenarios loads
    #[arg(long, value_name = "DIR", requires = "explore")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
pub struct OutputOptions {
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write a JSON report
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write an HTML report
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write a Markdown report
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write a SARIF report, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
}

#[derive(Args)]
pub struct TargetOptions {
    /// Audit another sandbox: put this command in front of the probe. It may name {home} and {project}
    #[arg(long, value_name = "PREFIX", conflicts_with = "recipe")]
    pub wrap: Option<String>,
    /// Audit a sandbox that Blackwall knows how to drive
    #[arg(long, value_name = "NAME", group = "recipe", value_parser = PossibleValuesParser::new(Recipe::names(false)))]
    pub target: Option<String>,
    /// Audit an installed agent's own sandbox, with a scripted model and no account
    #[arg(long = "agent", value_name = "NAME", group = "recipe", value_parser = PossibleValuesParser::new(Recipe::names(true)))]
    pub real_agent: Option<String>,
    /// Test this settings file alone, in the place of those that you have
    #[arg(long, value_name = "FILE", requires = "recipe")]
    pub settings: Option<PathBuf>,
    /// Put that agent inside Blackwall
    #[arg(long, requires = "real_agent", conflicts_with_all = ["target", "wrap"])]
    pub confined: bool,
    /// How long one launch may take [default: 20, or 60 for an agent]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub timeout: Option<u64>,
}

impl TargetOptions {
    /// Whether Blackwall's own sandbox has no part in the audit.
    pub fn is_foreign(&self) -> bool {
        self.wrap.is_some() || self.target.is_some() || self.real_agent.is_some() && !self.confined
    }
}
