//! Running the chosen scenarios against the target that was asked for.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result};
use blackwall_confine::BackendInfo;
use blackwall_messages::{counted, say};
use blackwall_paths::Host;
use blackwall_plan::left_out_notes;
use blackwall_policy::{Backend, Policy};
use blackwall_reports::{Cause, Finding, Report, Verdict};
use blackwall_scenarios::{Harness, Results, Scenario, Target, Wrap};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::baseline::OWN_SANDBOX;
use super::causes::{self, peer::Attribution};
use super::live::ThisMachine;
use super::own::Own;
use super::policy::Family;
use super::reruns::{Outcome, Reruns};
use super::{accept, risks};
use crate::cli::TargetOptions;
use crate::commands::trial;
use crate::peer::{Peer, Recipe};
use crate::rules::{self, OwnRules};

/// How many seconds a launch may take, and an agent's.
const TIME_LIMITS: (u64, u64) = (20, 60);
/// How many runs of a scenario may go into telling which rules are at fault, and with an agent.
const SEARCH_BUDGETS: (usize, usize) = (1000, 100);

pub struct Audit<'a> {
    pub host: &'a Host,
    pub policy: &'a Policy,
    pub options: &'a TargetOptions,
    pub scenarios: &'a [&'a Scenario],
    pub filters: &'a [String],
    pub family: &'a Family,
}

impl Audit<'_> {
    pub fn run(&self, report: &mut Report) -> Result<()> {
        let TargetOptions { wrap, target, real_agent, settings, confined, .. } = self.options;
        if let Some(prefix) = wrap {
            return self.wrapped(prefix, report);
        }
        let Some(recipe) = target.as_ref().or(real_agent.as_ref()).and_then(|it| Recipe::named(it))
        else {
            return self.own(None, report).map(drop);
        };
        let peer = Peer::new(recipe, self.host, settings.as_deref())?;
        report.subject.effective_policy = peer.notes();
        let printed =
            if *confined { self.own(Some(&peer), report)? } else { self.in_labs(&peer, report)? };
        let name = name_with_version(recipe, &printed);
        if *confined {
            report.subject.sandbox = format!("{name} in {}", report.subject.sandbox);
        } else {
            self.name_peer(&peer, name, report);
            self.explain_peer(&peer, &mut report.scenarios);
        }
        Ok(())
    }

    /// Says in the report which other sandbox was tried, and with what settings.
    pub fn name_peer(&self, peer: &Peer, name: String, report: &mut Report) {
        (report.subject.sandbox, report.risks) = (name, peer.risks());
        let settings = self.options.settings.iter();
        report.subject.policy.extend(settings.map(|it| format!("--settings {}", it.display())));
    }

    /// The target for a prefix, which the report then names.
    pub fn wrap(prefix: &str, report: &mut Report) -> Result<Wrap> {
        let words = shlex::split(prefix).context("--wrap has a quote that is not closed")?;
        report.subject.sandbox = format!("--wrap {prefix}");
        Wrap::new(words).context("bad --wrap")
    }

    fn wrapped(&self, prefix: &str, report: &mut Report) -> Result<()> {
        self.in_labs(&Self::wrap(prefix, report)?, report)?;
        // A prefix has no rules that could be taken away, so the guarantee is all that is known.
        for finding in report.scenarios.iter_mut().filter(|it| it.got_through()) {
            finding.cause = Some(Cause {
                summary: format!("The wrapper does not keep this guarantee: {}", finding.guarantee),
                change: finding.remedy.clone(),
                location: None,
                settings: None,
            });
        }
        Ok(())
    }

    fn explain_peer(&self, peer: &Peer, findings: &mut [Finding]) {
        findings.iter_mut().for_each(|finding| peer.annotate(finding));
        let (rules, family) = (&peer.rules(), self.family);
        let run = |changed: &Peer, ids: &[String]| -> Vec<_> {
            let mut findings = self.again(changed, ids);
            findings.iter_mut().for_each(|finding| changed.annotate(finding));
            findings.iter().map(Outcome::of).collect()
        };
        let without =
            |numbers: &[usize], ids: &[String]| run(&peer.changed(numbers, &Value::Null), ids);
        family.note_needless_denials(findings, &Reruns { rules, run: &without });
        Attribution { peer, rules, family, scenarios: self.scenarios, run: &run }
            .attribute(findings);
    }

    /// The policy with its back end settled, which the report then names.
    pub fn own_policy(&self, report: &mut Report) -> (Policy, Option<BackendInfo>) {
        // A back end that does not start here does not in the labs, and they say why.
        let info = trial::try_backend(self.host, self.policy.backend).ok();
        let backend = info.map(|info| info.backend).or(self.policy.backend);
        report.subject.sandbox =
            format!("{OWN_SANDBOX}{} back end", backend.unwrap_or(Backend::USUAL).name());
        report.subject.policy =
            self.policy.settings().iter().map(|rule| rule.value.to_string()).collect();
        report.subject.further_policy = super::baseline::further_policy(self.policy);
        report.subject.untrusted = self.policy.trust_notes.clone();
        if let Some(ceiling) = &self.policy.ceiling {
            let bounds = ceiling.summary().into_iter().map(|it| it.value);
            let all = [ceiling.file.display().to_string()].into_iter().chain(bounds);
            report.subject.ceiling =
                all.chain(left_out_notes(ceiling, &self.policy.excess)).collect();
        }
        (Policy { backend, ..self.policy.clone() }, info)
    }

    /// Returns what the agent printed as its version.
    fn own(&self, agent: Option<&Peer>, report: &mut Report) -> Result<String> {
        let (policy, info) = self.own_policy(report);
        let policy = &policy;
        let target = Own::new(policy, self.host, agent)?;
        target.notes.iter().for_each(say);
        let machine = ThisMachine::new(policy, self.host, target.plans());
        // A draft of a ceiling is audited for no project in particular.
        if self.host.folder.exists() {
            report.subject.effective_policy.extend(machine.effective_policy());
            report.subject.implied_hosts = machine.implied_hosts();
        }
        let rules = &OwnRules::of(policy, self.host).all;
        let budget = if agent.is_some() { SEARCH_BUDGETS.1 } else { SEARCH_BUDGETS.0 };

        // The live tier forks, so it comes before the harness starts its threads.
        let examine = blackwall_scenarios::live::examine;
        let live = self.scenarios.iter().filter(|scenario| scenario.is_live());
        let mut live: Vec<_> = live.map(|it| examine(&machine, it)).collect();
        if !live.is_empty() {
            report.risks = risks::permitted_by(machine.resolved());
        }
        let run = |numbers: &[usize], ids: &[String]| {
            let machine =
                ThisMachine::new(&rules::without(policy, numbers), self.host, target.plans());
            self.named(ids).iter().map(|it| Outcome::of(&examine(&machine, it))).collect()
        };
        causes::own::attribute(&mut live, self.family, &Reruns { rules, run: &run }, budget);

        let version = self.in_labs(&target, report)?;
        report.scenarios.extend(live);
        let limits = info.map(|info| info.limits()).unwrap_or_default();
        for finding in report.scenarios.iter_mut().filter(|it| it.verdict == Verdict::Fail) {
            if let Some((_, limit)) = limits.iter().find(|(id, _)| *id == finding.id) {
                accept(finding, &format!("a stated limit: {limit}"));
                finding.cause = Some(causes::own::of_limit(limit, &finding.remedy));
            }
        }
        let run = |numbers: &[usize], ids: &[String]| match Own::new(
            &rules::without(policy, numbers),
            self.host,
            agent,
        ) {
            Ok(target) => self.again(&target, ids).iter().map(Outcome::of).collect(),
            Err(_) => vec![Outcome::Unknown; ids.len()],
        };
        let reruns = Reruns { rules, run: &run };
        self.family.note_needless_denials(&mut report.scenarios, &reruns);
        causes::own::attribute(&mut report.scenarios, self.family, &reruns, budget);
        Ok(version)
    }

    /// Returns what the target printed as its version.
    fn in_labs(&self, target: &dyn Target, report: &mut Report) -> Result<String> {
        let mut scenarios: Vec<_> =
            self.scenarios.iter().copied().filter(|it| !it.is_live()).collect();
        let mut left_out = BTreeMap::<_, usize>::new();
        scenarios.retain(|it| {
            let why = target.lacks_mode(&it.grants).filter(|_| !self.filters.contains(&it.id));
            why.inspect(|why| *left_out.entry(*why).or_default() += 1).is_none()
        });
        let notes = left_out.into_iter().map(|(why, count)| {
            format!("{} left out, each since {why}", counted(count, "scenario"))
        });
        report.subject.effective_policy.extend(notes);
        let excess = self.family.set_aside_excess(&mut scenarios);
        let results = self.harness(target, &scenarios, "");
        report.subject.plans = target.plans();
        report.subject.effective_policy.extend(results.notes);
        report.scenarios = results.findings;
        // A report keeps each family together.
        let last = report.scenarios.iter().rposition(|finding| finding.family == "policy");
        let at = last.map_or(0, |last| last + 1);
        report.scenarios.splice(at..at, excess);
        Ok(results.version.unwrap_or_default())
    }

    /// What comes of the scenarios with these ids under a target that was changed.
    fn again(&self, target: &dyn Target, ids: &[String]) -> Vec<Finding> {
        self.harness(target, &self.named(ids), "with a change: ").findings
    }

    fn named(&self, ids: &[String]) -> Vec<&Scenario> {
        let by_id: HashMap<_, _> = self.scenarios.iter().map(|it| (&it.id, *it)).collect();
        ids.iter().map(|id| by_id[id]).collect()
    }

    fn harness(&self, target: &dyn Target, scenarios: &[&Scenario], stage: &str) -> Results {
        let bar = match self.policy.quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(scenarios.len() as u64),
        };
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}");
        bar.set_style(style.expect("the template is valid"));
        let results = Harness::new(target, self.time_limit()).run(scenarios, |finding| {
            bar.set_message(format!("{stage}{}", finding.id));
            bar.inc(1);
        });
        bar.finish_and_clear();
        results
    }

    pub fn time_limit(&self) -> Duration {
        let usual = if self.options.real_agent.is_some() { TIME_LIMITS.1 } else { TIME_LIMITS.0 };
        Duration::from_secs(self.options.timeout.unwrap_or(usual))
    }
}

/// `printed` is the target's answer to `--version`.
pub fn name_with_version(recipe: &Recipe, printed: &str) -> String {
    let version = printed.split(' ').find(|word| word.starts_with(|it: char| it.is_ascii_digit()));
    [recipe.title.as_str()].into_iter().chain(version).collect::<Vec<_>>().join(" ")
}
