//! `audit`: run the catalogue against a sandbox, and report.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Conclusion, Finding, Report, Subject, json, junit, terminal};
use blackwall_scenarios::{Catalogue, Harness, Scenario, Target, Wrap};
use blackwall_sys::signal::{Mask, Signal};
use indicatif::{ProgressBar, ProgressStyle};

use super::audit_target::Own;
use crate::cli::{AuditOptions, Flags};
use crate::host::Host;
use crate::message::{Failure, print};
use crate::plan::{End, trace_for_writing};
use crate::policy::Policy;
use crate::{backend, files};

const COULD_NOT_TELL: u8 = 3;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn run(flags: Flags, options: AuditOptions) -> Result<u8> {
    ensure!(
        !flags.print,
        "--print shows a launch's plan; use `blackwall --print shell`, or `audit --list`"
    );
    let catalogue = Catalogue::built_in()?;
    let scenarios = catalogue.select(&options.filters)?;
    if options.list {
        let row = |scenario: &&Scenario| {
            format!("{:<42} {:<9} {}\n", scenario.id, scenario.severity.name(), scenario.title)
        };
        print(&scenarios.iter().map(row).collect::<String>())?;
        return Ok(0);
    }
    let quiet = flags.quiet;
    let (host, policy) = (Host::current()?, Policy::from_flags(flags)?);
    let [junit_file, json_file] = [&options.junit, &options.json]
        .map(|path| path.as_deref().map(|path| report_file(&host, path)).transpose());
    let (junit_file, json_file) = (junit_file?, json_file?);
    ensure!(
        junit_file.is_none() || junit_file != json_file,
        "--junit and --json name the same file; give each its own"
    );

    let (target, sandbox): (Box<dyn Target>, _) = match &options.wrap {
        Some(prefix) => {
            ensure!(
                policy == Policy::default(),
                "policy flags do not reach another sandbox; put its own flags in --wrap"
            );
            let words = shlex::split(prefix).context("--wrap has a quote that is not closed")?;
            (Box::new(Wrap::new(words).context("bad --wrap")?), format!("--wrap {prefix}"))
        }
        None => (Box::new(Own::new(&policy, &host)?), format!("Blackwall, {}", backend::NAME)),
    };
    let system = rustix::system::uname();
    let subject = Subject {
        blackwall_version: env!("CARGO_PKG_VERSION").to_owned(),
        catalogue_digest: catalogue.digest(),
        host: system.nodename().to_string_lossy().into_owned(),
        kernel: [system.sysname(), system.release(), system.machine()]
            .map(|part| part.to_string_lossy())
            .join(" "),
        sandbox,
        plans: target.plans(),
        policy: policy.summary(),
    };

    let (started_at, started) = (SystemTime::now().duration_since(UNIX_EPOCH)?, Instant::now());
    let findings =
        examine(&*target, &scenarios, quiet).map_err(|error| Failure::of(error, COULD_NOT_TELL))?;
    let report = Report {
        subject,
        started_at: started_at.as_secs().try_into()?,
        duration_ms: started.elapsed().as_millis().try_into()?,
        scenarios: findings,
    };
    let colour = std::io::stdout().is_terminal() && host.variable("NO_COLOR").is_none();
    print(&terminal::render(&report, colour))?;
    for (file, text) in [(junit_file, junit::render(&report)), (json_file, json::render(&report))] {
        if let Some(file) = file {
            files::save(&file, text.as_bytes(), 0o666)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    Ok(match report.conclusion() {
        Conclusion::Held => 0,
        Conclusion::Failed => 1,
        Conclusion::Unknown => COULD_NOT_TELL,
    })
}

/// The real path of a report, checked before the audit runs.
fn report_file(host: &Host, path: &Path) -> Result<PathBuf> {
    let check = || {
        ensure!(!host.folder.join(path).is_symlink(), "it is a link; name the file itself");
        let route = trace_for_writing(host, path)?;
        ensure!(
            route.end == End::Missing || route.real.is_file(),
            "it is not a regular file; name one"
        );
        let folder = route.real.parent().context("it has no folder")?;
        rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)
            .context("choose a folder that exists and that you can write")?;
        Ok(route.real)
    };
    check().with_context(|| format!("cannot write a report to {}", path.display()))
}

fn examine(target: &dyn Target, scenarios: &[&Scenario], quiet: bool) -> Result<Vec<Finding>> {
    // An interrupted audit lets its labs finish, so that it can remove their folders.
    let stops = Mask::of(&[Signal::INT, Signal::TERM, Signal::HUP]);
    stops.block();
    let signals = stops.receiver()?;
    let listener = std::thread::spawn(move || {
        let received = signals.next();
        INTERRUPTED.store(true, Ordering::Relaxed);
        received.map_or(0, |received| received.signal.as_raw() as u8)
    });
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(scenarios.len() as u64) };
    bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?);
    let findings = Harness::new(target)?.run(scenarios, &INTERRUPTED, |finding| {
        bar.set_message(finding.id.clone());
        bar.inc(1);
    });
    bar.finish_and_clear();
    if INTERRUPTED.load(Ordering::Relaxed) {
        let status = 128 + listener.join().unwrap_or(0);
        return Err(Failure {
            status,
            message: "the audit was interrupted, and wrote no report".into(),
        }
        .into());
    }
    Ok(findings)
}
