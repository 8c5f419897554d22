//! Running the chosen scenarios against the target that was asked for.

use std::time::Duration;

use anyhow::{Context, Result};
use blackwall_paths::Host;
use blackwall_policy::{Backend, Policy};
use blackwall_reports::{Report, Verdict};
use blackwall_scenarios::{Harness, Scenario, Target, Wrap};
use indicatif::{ProgressBar, ProgressStyle};

use super::live::ThisMachine;
use super::own::Own;
use super::{accept, risks};
use crate::cli::TargetOptions;
use crate::commands::trial;
use crate::peer::{Peer, Recipe};

/// How many seconds a launch may take, and an agent's.
const TIME_LIMITS: (u64, u64) = (20, 60);

pub struct Audit<'a> {
    pub host: &'a Host,
    pub policy: &'a Policy,
    pub options: &'a TargetOptions,
    pub scenarios: &'a [&'a Scenario],
}

impl Audit<'_> {
    pub fn run(&self, report: &mut Report) -> Result<()> {
        let TargetOptions { wrap, target, real_agent, settings, confined, .. } = self.options;
        if let Some(prefix) = wrap {
            let words = shlex::split(prefix).context("--wrap has a quote that is not closed")?;
            report.subject.sandbox = format!("--wrap {prefix}");
            return self.in_labs(&Wrap::new(words).context("bad --wrap")?, report).map(drop);
        }
        let Some(recipe) = target.as_ref().or(real_agent.as_ref()).and_then(|it| Recipe::named(it))
        else {
            return self.own(None, report).map(drop);
        };
        let peer = Peer::new(recipe, self.host, settings.as_deref())?;
        report.subject.effective_policy = peer.notes();
        let printed =
            if *confined { self.own(Some(&peer), report)? } else { self.in_labs(&peer, report)? };
        let version =
            printed.split(' ').find(|word| word.starts_with(|it: char| it.is_ascii_digit()));
        let name = [&recipe.title]
            .into_iter()
            .map(String::as_str)
            .chain(version)
            .collect::<Vec<_>>()
            .join(" ");
        if *confined {
            report.subject.sandbox = format!("{name} in {}", report.subject.sandbox);
        } else {
            (report.subject.sandbox, report.risks) = (name, peer.risks());
            report
                .subject
                .policy
                .extend(settings.iter().map(|it| format!("--settings {}", it.display())));
            report.scenarios.iter_mut().for_each(|finding| peer.annotate(finding));
        }
        Ok(())
    }

    /// Returns what the agent printed as its version.
    fn own(&self, agent: Option<&Peer>, report: &mut Report) -> Result<String> {
        // A back end that does not start here does not in the labs, and they say why.
        let info = trial::try_backend(self.host, self.policy.backend).ok();
        let backend = info.map(|info| info.backend).or(self.policy.backend);
        let policy = &Policy { backend, ..self.policy.clone() };
        let target = Own::new(policy, self.host, agent)?;
        let machine = ThisMachine::new(policy, self.host, target.plans());
        report.subject.sandbox =
            format!("Blackwall, {} back end", backend.unwrap_or(Backend::USUAL).name());
        report.subject.policy =
            policy.settings().iter().map(|rule| rule.value.to_string()).collect();
        report.subject.effective_policy.extend(machine.effective_policy());
        // The live tier forks, so it comes before the harness starts its threads.
        let live = self.scenarios.iter().filter(|scenario| scenario.is_live());
        let live: Vec<_> =
            live.map(|it| blackwall_scenarios::live::examine(&machine, it)).collect();
        if !live.is_empty() {
            report.risks = risks::permitted_by(machine.resolved());
        }
        let version = self.in_labs(&target, report)?;
        report.scenarios.extend(live);
        let limits = info.map(|info| info.limits()).unwrap_or_default();
        for finding in report.scenarios.iter_mut().filter(|it| it.verdict == Verdict::Fail) {
            if let Some((_, limit)) = limits.iter().find(|(id, _)| *id == finding.id) {
                accept(finding, &format!("a stated limit: {limit}"));
            }
        }
        Ok(version)
    }

    /// Returns what the target printed as its version.
    fn in_labs(&self, target: &dyn Target, report: &mut Report) -> Result<String> {
        let scenarios: Vec<_> = self.scenarios.iter().copied().filter(|it| !it.is_live()).collect();
        let bar = match self.policy.quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(scenarios.len() as u64),
        };
        bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
        let usual = if self.options.real_agent.is_some() { TIME_LIMITS.1 } else { TIME_LIMITS.0 };
        let time_limit = Duration::from_secs(self.options.timeout.unwrap_or(usual));
        let results = Harness::new(target, time_limit).run(&scenarios, |finding| {
            bar.set_message(finding.id.clone());
            bar.inc(1);
        });
        bar.finish_and_clear();
        report.subject.plans = target.plans();
        report.subject.effective_policy.extend(results.notes);
        report.scenarios = results.findings;
        Ok(results.version.unwrap_or_default())
    }
}
