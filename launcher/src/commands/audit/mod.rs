//! `audit`: run the catalogue against a sandbox, and report.

mod live;
mod outputs;
mod own;
mod risks;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use blackwall_reports::text::plain;
use blackwall_reports::{Comparison, Conclusion, Finding, Report, Subject, Verdict, json};
use blackwall_scenarios::{Catalogue, Harness, Scenario, Target, Wrap};
use indicatif::{ProgressBar, ProgressStyle};
use time::OffsetDateTime;

use super::trial;
use crate::cli::{AuditOptions, Flags};
use crate::files;
use crate::host::Host;
use crate::message::{print, say};
use crate::policy::{Acceptance, Backend, Policy};
use live::ThisMachine;
use outputs::Outputs;
use own::Own;

const COULD_NOT_TELL: u8 = 3;
const BASELINE_LIMIT: u64 = 64 << 20;

pub fn run(flags: &Flags, options: AuditOptions) -> Result<u8> {
    ensure!(
        !flags.print,
        "--print shows a launch's plan; use `blackwall --print shell`, or `audit --list`"
    );
    let mut catalogue = Catalogue::built_in()?;
    options.scenarios.iter().try_for_each(|folder| catalogue.add_folder(folder))?;
    if let Some(id) = &options.explain {
        print(&catalogue.named(id)?.explain())?;
        return Ok(0);
    }
    let mut scenarios = catalogue.select(&options.filters)?;
    let live = !options.no_live && options.wrap.is_none();
    scenarios.retain(|scenario| live || !scenario.is_live());
    if options.list {
        let row = |it: &&Scenario| {
            format!("{:<42} {:<9} {}\n", it.id, it.severity.name(), plain(&it.title))
        };
        print(&scenarios.iter().map(row).collect::<String>())?;
        return Ok(0);
    }

    let host = Host::current()?;
    // A config's `as` is for `run` and `shell`. The other plans are in use all the same.
    let policy = Policy { agent: flags.agent.clone(), ..Policy::load(flags, &host)? };
    let quiet = policy.quiet;
    policy.notes.iter().filter(|_| !quiet).for_each(say);
    let outputs = Outputs::check(&host, &options)?;
    let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;
    let acceptances = &policy.acceptances;
    for Acceptance { id, .. } in acceptances.iter().filter(|it| catalogue.named(&it.id).is_err()) {
        say(format_args!("your config accepts `{id}`, which is no scenario of this audit"));
    }

    let (started_at, started) = (OffsetDateTime::now_utc(), Instant::now());
    let mut report = Report {
        subject: subject(&catalogue),
        started_at: started_at.unix_timestamp().try_into()?,
        guarantees: catalogue.guarantees(),
        strict: options.strict,
        ..Report::default()
    };
    match &options.wrap {
        Some(prefix) => audit_another(prefix, flags, &scenarios, quiet, &mut report)?,
        None => audit_own(&host, &policy, &scenarios, quiet, &mut report)?,
    }
    for finding in report.scenarios.iter_mut().filter(|it| it.verdict == Verdict::Fail) {
        weigh(finding, acceptances, started_at.date());
    }
    report.baseline = baseline.map(|old| Comparison::between(&old.scenarios, &report.scenarios));
    report.duration_ms = started.elapsed().as_millis().try_into()?;
    outputs.write(&report)?;
    Ok(match report.conclusion() {
        Conclusion::Held => 0,
        Conclusion::Failed => 1,
        Conclusion::Unknown => COULD_NOT_TELL,
    })
}

fn audit_own(
    host: &Host,
    policy: &Policy,
    scenarios: &[&Scenario],
    quiet: bool,
    report: &mut Report,
) -> Result<()> {
    // A back end that does not start here does not in the labs, and they say why.
    let traits = trial::try_backend(host, policy.backend).ok();
    let backend = traits.map(|traits| traits.backend).or(policy.backend);
    let policy = &Policy { backend, ..policy.clone() };
    let target = Own::new(policy, host)?;
    let machine = ThisMachine::new(policy, host, target.plans());
    report.subject.sandbox =
        format!("Blackwall, {} back end", backend.unwrap_or(Backend::USUAL).name());
    report.subject.policy = policy.settings().iter().map(|rule| rule.value.to_string()).collect();
    report.subject.effective_policy = machine.effective_policy();
    // The live tier forks, so it comes before the harness starts its threads.
    let (live, in_lab): (Vec<_>, Vec<_>) = scenarios.iter().partition(|it| it.is_live());
    let examine = |scenario: &&Scenario| blackwall_scenarios::live::examine(&machine, scenario);
    let live: Vec<_> = live.iter().map(examine).collect();
    if !live.is_empty() {
        report.risks = risks::permitted_by(machine.resolved());
    }
    run_in_labs(&target, &in_lab, quiet, report)?;
    report.scenarios.extend(live);
    let limits = traits.map(|traits| traits.limits()).unwrap_or_default();
    for finding in report.scenarios.iter_mut().filter(|it| it.verdict == Verdict::Fail) {
        if let Some((_, limit)) = limits.iter().find(|(id, _)| *id == finding.id) {
            accept(finding, &format!("a stated limit: {limit}"));
        }
    }
    Ok(())
}

fn audit_another(
    prefix: &str,
    flags: &Flags,
    scenarios: &[&Scenario],
    quiet: bool,
    report: &mut Report,
) -> Result<()> {
    ensure!(
        flags.is_empty(),
        "policy flags do not reach another sandbox; put its own flags in --wrap"
    );
    let words = shlex::split(prefix).context("--wrap has a quote that is not closed")?;
    report.subject.sandbox = format!("--wrap {prefix}");
    run_in_labs(&Wrap::new(words).context("bad --wrap")?, scenarios, quiet, report)
}

fn run_in_labs(
    target: &dyn Target,
    scenarios: &[&Scenario],
    quiet: bool,
    report: &mut Report,
) -> Result<()> {
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(scenarios.len() as u64) };
    bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
    report.subject.plans = target.plans();
    report.scenarios = Harness::new(target).run(scenarios, |finding| {
        bar.set_message(finding.id.clone());
        bar.inc(1);
    });
    bar.finish_and_clear();
    Ok(())
}

fn subject(catalogue: &Catalogue) -> Subject {
    let system = rustix::system::uname();
    let kernel = [system.sysname(), system.release(), system.machine()];
    Subject {
        blackwall_version: env!("CARGO_PKG_VERSION").to_owned(),
        catalogue_digest: catalogue.digest(),
        host: system.nodename().to_string_lossy().into_owned(),
        kernel: kernel.map(|part| part.to_string_lossy()).join(" "),
        ..Subject::default()
    }
}

fn read_baseline(path: &Path) -> Result<Report> {
    let read = || -> Result<Report> {
        let contents = files::read_real(&path.canonicalize()?, BASELINE_LIMIT)?;
        Ok(json::parse(&String::from_utf8(contents)?)?)
    };
    read().with_context(|| format!("cannot use {} as the baseline", path.display()))
}

/// Accepts a failure if the user's config does, today.
fn weigh(finding: &mut Finding, acceptances: &[Acceptance], today: time::Date) {
    let Some(acceptance) = acceptances.iter().find(|it| it.id == finding.id) else { return };
    match acceptance.expires {
        Some(last) if last < today => {
            finding.evidence += &format!("; your config accepted this only until {last}");
        }
        Some(last) => accept(finding, &format!("your config, until {last}: {}", acceptance.reason)),
        None => accept(finding, &format!("your config: {}", acceptance.reason)),
    }
}

fn accept(finding: &mut Finding, by: &str) {
    finding.verdict = Verdict::Accepted;
    finding.evidence += &format!("; accepted by {by}");
}
