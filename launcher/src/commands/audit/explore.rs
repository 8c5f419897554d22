//! `audit --explore`: search generated cases in the place of the catalogue.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use blackwall_messages::say;
use blackwall_paths::{End, Host};
use blackwall_plan::resolve_named;
use blackwall_policy::Setting;
use blackwall_reports::{Cause, Exploration, Guarantee, Report};
use blackwall_scenarios::explore::{Budget, Discovery, FAMILY, GUARANTEE};
use blackwall_scenarios::{Harness, Target};
use indicatif::{ProgressBar, ProgressStyle};

use super::targets::{Audit, name_with_version};
use crate::cli::{ExploreOptions, Flags, TargetOptions};
use crate::peer::{Peer, Recipe};

const USUAL_SECONDS: u64 = 60;

pub struct Search<'a> {
    audit: &'a Audit<'a>,
    budget: Budget,
    /// Where findings are saved.
    folder: Option<PathBuf>,
    /// The command that searches the same target under the same policy.
    command: String,
}

impl<'a> Search<'a> {
    pub fn new(audit: &'a Audit, flags: &Flags, options: &ExploreOptions) -> Result<Self> {
        let seed = options.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok);
        // A number of cases is a limit of its own, which a slow machine must not cut short.
        let usual = if options.cases.is_some() { u64::MAX } else { USUAL_SECONDS };
        let budget = Budget {
            seed: seed.map_err(anyhow::Error::msg)?,
            time: Duration::from_secs(options.explore.flatten().unwrap_or(usual)),
            cases: options.cases,
        };
        let folder = options.save.as_deref().map(|path| {
            real_folder(audit.host, path)
                .with_context(|| format!("cannot save findings in {}", path.display()))
        });
        Ok(Self {
            audit,
            budget,
            folder: folder.transpose()?,
            command: command(flags, audit.options)?,
        })
    }

    pub fn run(&self, report: &mut Report) -> Result<()> {
        let Audit { host, options, .. } = self.audit;
        if let Some(prefix) = &options.wrap {
            self.in_labs(&Audit::wrap(prefix, report)?, report)?;
        } else if let Some(recipe) = options.target.as_deref().and_then(Recipe::named) {
            let peer = Peer::new(recipe, host, options.settings.as_deref())?;
            report.subject.effective_policy = peer.notes();
            let printed = self.in_labs(&peer, report)?;
            self.audit.name_peer(&peer, name_with_version(recipe, &printed), report);
        } else {
            let (policy, _) = self.audit.own_policy(report);
            let target = super::own::Own::new(&policy, host, None)?;
            target.notes.iter().for_each(say);
            self.in_labs(&target, report)?;
        }
        Ok(())
    }

    /// Returns what the target printed as its version.
    fn in_labs(&self, target: &dyn Target, report: &mut Report) -> Result<String> {
        let bar =
            if self.audit.policy.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let style = ProgressStyle::with_template("exploring from {msg}: {pos} cases in {elapsed}");
        bar.set_style(style.expect("the template is valid"));
        bar.set_message(format!("seed {}", self.budget.seed));
        let (command, folder) = (&self.command, self.folder.as_deref());
        let found = |discovery: &mut Discovery| {
            explain(discovery, command);
            let saved = folder.map(|folder| save(discovery, folder));
            discovery.finding.detail.extend(saved);
        };
        let outcome = Harness::new(target, self.audit.time_limit()).explore(
            &self.budget,
            |cases| bar.set_position(cases),
            found,
        );
        bar.finish_and_clear();

        report.subject.plans = target.plans();
        report.guarantees = vec![Guarantee { family: FAMILY.into(), text: GUARANTEE.into() }];
        let (seed, cases, actions) = (self.budget.seed.to_string(), outcome.cases, outcome.actions);
        report.exploration = Some(Exploration { seed, cases, actions });
        report.scenarios.extend(outcome.discoveries.into_iter().map(|it| it.finding));
        report.scenarios.extend(outcome.results.findings);
        Ok(outcome.results.version.unwrap_or_default())
    }
}

/// Findings of one case have the same command, and each is still a cause of its own.
fn explain(Discovery { finding, seed, .. }: &mut Discovery, command: &str) {
    finding.remedy = format!("To see it again: {command} --seed {seed} --cases 1");
    let (summary, change) = (finding.title.clone(), finding.remedy.clone());
    finding.cause = Some(Cause { summary, change, location: None, settings: None });
}

/// Returns a line for the report, which holds the finding whether or not it could be saved.
fn save(Discovery { finding, scenario, .. }: &Discovery, folder: &Path) -> String {
    let file = folder.join(format!("{}.toml", finding.id));
    // The same name means the same finding, and the user may have edited that file since.
    let created = std::fs::create_dir_all(folder).and_then(|()| File::create_new(&file));
    match created.and_then(|mut it| it.write_all(scenario.as_bytes())) {
        Ok(()) => format!("Saved as {}", file.display()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            format!("Already saved as {}", file.display())
        }
        Err(error) => format!("NOT SAVED as {}: {error}", file.display()),
    }
}

/// The folder is made only once there is something to save.
fn real_folder(host: &Host, path: &Path) -> Result<PathBuf> {
    let route = resolve_named(host, path)?;
    ensure!(route.end == End::Missing || route.real.is_dir(), "it is not a folder");
    let nearest = route.real.ancestors().find(|it| it.exists()).context("it has no folder")?;
    ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
        .context("choose a folder that you can write")?;
    Ok(route.real)
}

fn command(flags: &Flags, target: &TargetOptions) -> Result<String> {
    let mut words: Vec<OsString> = vec!["blackwall".into()];
    for setting in flags.settings()?.into_iter().map(|rule| rule.value) {
        words.push(setting.flag().into());
        // A report never holds a variable's value.
        words.extend(match &setting {
            Setting::Env(variable) => Some(variable.name.clone()),
            _ => setting.argument(),
        });
    }
    words.extend(flags.config.iter().flat_map(|file| ["--config".into(), file.into()]));
    words.extend(flags.backend.iter().flat_map(|it| ["--backend".into(), it.name().into()]));
    words.push("audit".into());
    let options = [
        ("--wrap", target.wrap.as_ref().map(OsString::from)),
        ("--target", target.target.as_ref().map(OsString::from)),
        ("--timeout", target.timeout.map(|seconds| seconds.to_string().into())),
        ("--settings", target.settings.as_ref().map(OsString::from)),
    ];
    words.extend(options.into_iter().filter_map(|(flag, it)| Some([flag.into(), it?])).flatten());
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))? + " --explore")
}
