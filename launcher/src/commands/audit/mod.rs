//! `audit`: run the catalogue against a sandbox, and report.

mod baseline;
mod causes;
mod ceiling;
mod explore;
mod live;
mod own;
mod policy;
mod reruns;
mod risks;
mod scope;
mod targets;

use std::time::Instant;

use anyhow::{Result, ensure};
use blackwall_messages::{print, say};
use blackwall_paths::Host;
use blackwall_plan::{Arguments, left_out_notes};
use blackwall_policy::{Acceptance, Policy, Setting};
use blackwall_reports::text::plain;
use blackwall_reports::{Comparison, Conclusion, Finding, Report, Subject, Verdict};
use blackwall_scenarios::{Catalogue, Scenario};
pub use risks::home_secrets;
use targets::Audit;
use time::OffsetDateTime;

use super::report::{self, Outputs};
use crate::cli::{AuditOptions, Flags};

const COULD_NOT_TELL: u8 = 3;
/// These are about features of Blackwall's that no other sandbox is held to.
const OWN_FAMILIES: [&str; 3] = ["ceiling", "changes", "credentials"];

pub fn run(flags: &Flags, options: AuditOptions) -> Result<u8> {
    ensure!(
        !flags.print,
        "--print shows a launch's plan; use `blackwall --print shell`, or `audit --list`"
    );
    let mut catalogue = Catalogue::built_in()?;
    options.scenarios.iter().try_for_each(|folder| catalogue.add_folder(folder))?;
    let here = Host::current()?;
    let elsewhere = options.ceiling.as_ref().map(|_| ceiling::any_project(&here));
    let host = elsewhere.as_ref().unwrap_or(&here);
    let own =
        (!options.target.is_foreign()).then(|| load_policy(flags, &options, host)).transpose()?;
    let family = &policy::Family::add_to(&mut catalogue, own.as_ref(), host, &options.target)?;
    if let Some(id) = &options.explain {
        print(&catalogue.named(id)?.explain())?;
        return Ok(0);
    }
    let mut scenarios = catalogue.select(&options.filters)?;
    let has_agent = options.target.real_agent.is_some();
    let live =
        !options.no_live && options.ceiling.is_none() && !has_agent && !options.target.is_foreign();
    let applies = |it: &&Scenario| {
        let is_asked_for = options.filters.iter().any(|filter| filter.starts_with(it.family()));
        (live || !it.is_live())
            && (is_asked_for
                || !options.target.is_foreign()
                || !OWN_FAMILIES.contains(&it.family()))
            && (has_agent || !it.needs_agent() || options.filters.contains(&it.id))
    };
    scenarios.retain(applies);
    if options.list {
        let row = |it: &&Scenario| {
            format!("{:<42} {:<9} {}\n", it.id, it.severity.name(), plain(&it.title))
        };
        print(&scenarios.iter().map(row).collect::<String>())?;
        return Ok(0);
    }

    ensure!(
        flags.is_empty() && !options.as_trusted || !options.target.is_foreign(),
        "policy flags do not reach another sandbox; use its own, in --wrap or --settings"
    );
    // A config's `as` is for `run` and `shell`. The other plans are in use all the same.
    let agent = options.target.real_agent.clone().or(flags.agent.clone());
    let policy = Policy { agent, ..own.map_or_else(|| flags.load_policy(host), Ok)? };
    let left_out = policy.ceiling.iter().flat_map(|it| left_out_notes(it, &policy.excess));
    let notes = policy.trust_notes.iter().chain(&policy.notes).cloned().chain(left_out);
    notes.filter(|_| !policy.quiet && !options.target.is_foreign()).for_each(say);
    let mut outputs = Outputs::check(&here, &options.outputs)?;
    let replaces_baseline =
        options.baseline.as_ref().map(|it| outputs.replaces_json(&here, it)).transpose()?;
    let baseline = options.baseline.as_deref().map(report::read).transpose()?;
    let acceptances = &policy.acceptances;
    let is_known = |id: &str| catalogue.all().iter().any(|it| it.id == id || it.family() == id);
    for Acceptance { id, .. } in acceptances.iter().filter(|it| !is_known(&it.id)) {
        say(format_args!(
            "your config accepts `{id}`, which is no scenario or family of this audit"
        ));
    }

    let (started_at, started) = (OffsetDateTime::now_utc(), Instant::now());
    let mut report = Report {
        subject: subject(&catalogue),
        started_at: started_at.unix_timestamp().try_into()?,
        guarantees: catalogue.guarantees(),
        strict: options.strict,
        ..Report::default()
    };
    let audit = Audit {
        host,
        policy: &policy,
        options: &options.target,
        scenarios: &scenarios,
        filters: &options.filters,
        family,
    };
    if options.search.explore.is_some() {
        explore::Search::new(&audit, flags, &options.search)?.run(&mut report)?;
    } else {
        audit.run(&mut report)?;
        for finding in report.scenarios.iter_mut().filter(|it| it.verdict == Verdict::Fail) {
            weigh(finding, acceptances, started_at.date());
        }
        let unfiltered: Vec<_> = catalogue.select(&[])?.into_iter().filter(applies).collect();
        scope::record(&mut report, &options.filters, &unfiltered, |id| {
            acceptance_of(id, acceptances, started_at.date())?.ok()
        });
    }
    report.risks.extend(
        options.ceiling.iter().flat_map(|_| &policy.ceiling).flat_map(|it| ceiling::risks(it)),
    );
    report.baseline = baseline.map(|old| baseline::compare(&old, &report));
    if replaces_baseline == Some(true) && report.baseline.as_ref().is_some_and(Comparison::is_worse)
    {
        outputs.drop_json();
        say(
            "this result is worse, so the baseline is kept as it was; to accept it, run the audit with --json alone",
        );
    }
    report.duration_ms = started.elapsed().as_millis().try_into()?;
    outputs.write(&report)?;
    Ok(match report.conclusion() {
        Conclusion::Held => 0,
        Conclusion::Failed => 1,
        Conclusion::Unknown => COULD_NOT_TELL,
    })
}

fn load_policy(flags: &Flags, options: &AuditOptions, host: &Host) -> Result<Policy> {
    let Some(file) = &options.ceiling else {
        let arguments = Arguments { trusts_project: options.as_trusted, ..flags.arguments()? };
        return blackwall_plan::load_policy(arguments, host);
    };
    let (rules, mut policy) = (flags.settings()?, ceiling::widest_policy(file, host)?);
    ensure!(
        flags.config.is_empty()
            && rules.iter().all(|it| matches!(it.value, Setting::As(_) | Setting::Quiet(_))),
        "--ceiling audits the widest policy that the file permits, so it takes no rules; drop them"
    );
    rules.into_iter().for_each(|rule| policy.add(rule));
    Ok(Policy { backend: flags.backend, ..policy })
}

fn subject(catalogue: &Catalogue) -> Subject {
    Subject {
        blackwall_version: env!("CARGO_PKG_VERSION").to_owned(),
        catalogue_digest: catalogue.digest(),
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        kernel: blackwall_paths::kernel(),
        ..Subject::default()
    }
}

/// Accepts a failure if the user's config does, today.
fn weigh(finding: &mut Finding, acceptances: &[Acceptance], today: time::Date) {
    match acceptance_of(&finding.id, acceptances, today) {
        Some(Ok(by)) => accept(finding, &by),
        Some(Err(last)) => {
            finding.evidence += &format!("; your config accepted this only until {last}");
        }
        None => {}
    }
}

/// The words in which the user's config accepts `id`, or the last day if that has passed.
fn acceptance_of(
    id: &str,
    acceptances: &[Acceptance],
    today: time::Date,
) -> Option<Result<String, time::Date>> {
    let Acceptance { reason, expires, .. } = acceptances.iter().find(|it| it.id == id)?;
    Some(match *expires {
        Some(last) if last < today => Err(last),
        Some(last) => Ok(format!("your config, until {last}: {reason}")),
        None => Ok(format!("your config: {reason}")),
    })
}

fn accept(finding: &mut Finding, by: &str) {
    finding.verdict = Verdict::Accepted;
    finding.evidence += &format!("; accepted by {by}");
}
