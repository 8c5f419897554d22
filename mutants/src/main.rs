//! Builds the launcher without each of its defences, to show that the audit would notice.
//!
//! A launcher that lacks a defence is a mutant. The edits are made in a copy of the source, and the
//! builds stay in `target/mutants`, apart from every real one.

mod audit;
#[path = "../../launcher/tests/support/conditions.rs"]
mod conditions;
mod defences;
mod exploring;
mod launchers;
mod proofs;
mod schemata;
mod source;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use audit::Auditor;
use clap::Parser;
use launchers::Launchers;
use proofs::{Mutant, Outcome, Proof};

/// Show that a named scenario goes red without each defence.
#[derive(Parser)]
struct Options {
    /// Prove only the defences whose names hold one of these
    filters: Vec<String>,
    /// Note each proof in this file, and leave out those that it already holds
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Measure what share of them the explorer finds, given this many cases for each
    #[arg(long, value_name = "CASES", conflicts_with = "record")]
    explore: Option<u64>,
}

fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    let mut proofs = proofs::from(&defences::all()?)?;
    proofs.retain(|proof| {
        options.filters.is_empty() || options.filters.iter().any(|it| proof.name.contains(it))
    });
    proofs.retain(|proof| options.explore.is_none() || exploring::family(proof).is_some());
    ensure!(!proofs.is_empty(), "no defence has such a name");
    if let Some(cases) = options.explore {
        let proofs: Vec<_> = proofs.iter().collect();
        let is_met =
            exploring::measure(&proofs, &auditor(&proofs, &exploring::no_shrinking())?, cases)?;
        return Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }

    let open = |path| File::options().create(true).append(true).open(path);
    let mut record = options.record.as_ref().map(open).transpose()?;
    let earlier = options.record.as_ref().map(fs::read_to_string).transpose()?.unwrap_or_default();
    let pending: Vec<_> =
        proofs.iter().filter(|proof| !earlier.lines().any(|it| it == proof.title())).collect();

    let (mut proved, mut excused, mut wrong) = (proofs.len() - pending.len(), 0, 0);
    let auditor = auditor(&pending, &Mutant::new())?;
    side_by_side(
        &pending,
        |proof| proof.attempt(&auditor),
        |proof, outcome| {
            let (count, label, words) = match outcome {
                Ok(Outcome::Proved) => {
                    record.iter_mut().try_for_each(|file| writeln!(file, "{}", proof.title()))?;
                    (&mut proved, "proved", proof.red.join(", "))
                }
                Ok(Outcome::Excused(why)) => (&mut excused, "not here", why),
                Ok(Outcome::Wrong(why)) => (&mut wrong, "WRONG", why),
                Err(error) => {
                    println!("NOT REACHED {}: {error:#}", proof.name);
                    return Ok(());
                }
            };
            *count += 1;
            println!("{label:<12}{}: {words}", proof.name);
            Ok(())
        },
    )?;
    let unreached = proofs.len() - proved - excused - wrong;
    println!(
        "\n{proved} proved, {wrong} wrong, {excused} not provable here, {unreached} not reached, in {} s.",
        started.elapsed().as_secs()
    );
    Ok(if wrong + unreached == 0 && proved > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn auditor(proofs: &[&Proof], common: &Mutant) -> Result<Auditor> {
    let mutants = proofs.iter().flat_map(|proof| &proof.trials).map(|trial| &trial.mutant);
    Launchers::build(mutants, common).map(Auditor::new)
}

/// Works on one proof for each core, so that some are audited while another is being built.
fn side_by_side<T: Send>(
    proofs: &[&Proof],
    work: impl Fn(&Proof) -> T + Sync,
    mut report: impl FnMut(&Proof, T) -> Result<()>,
) -> Result<()> {
    let queue = Mutex::new(proofs.iter());
    let next = || queue.lock().expect("no holder panics").next();
    let (sender, outcomes) = mpsc::channel();
    thread::scope(|scope| {
        for sender in vec![sender; thread::available_parallelism()?.get()] {
            let (work, next) = (&work, &next);
            scope.spawn(move || {
                std::iter::from_fn(next)
                    .try_for_each(|proof| sender.send((proof, work(proof))).ok())
            });
        }
        outcomes.into_iter().try_for_each(|(proof, outcome)| report(proof, outcome))
    })
}
