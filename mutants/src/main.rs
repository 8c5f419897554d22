//! Builds the launcher without each of its defences, to show that the audit would notice.
//!
//! The edits are made in a copy of the source, and no build of it outlives this program.

mod proofs;
mod workshop;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use blackwall_reports::Verdict;
use clap::Parser;
use proofs::{Defence, Proof};
use workshop::Workshop;

/// Show that a named scenario goes red without each defence.
#[derive(Parser)]
struct Options {
    /// Prove only the defences whose names hold one of these
    filters: Vec<String>,
    /// Start no proof after this many minutes
    #[arg(long)]
    minutes: Option<u64>,
}

enum Outcome {
    Proved,
    /// This host cannot show it, for this reason.
    Unprovable(String),
    Wrong(String),
}

fn main() -> Result<ExitCode> {
    let (options, started) = (Options::parse(), Instant::now());
    let mut proofs = proofs::all()?;
    proofs.retain(|proof| {
        options.filters.is_empty() || options.filters.iter().any(|it| proof.name().contains(it))
    });
    ensure!(!proofs.is_empty(), "no defence has such a name");
    let budget = options.minutes.map_or(Duration::MAX, Duration::from_mins);
    let mut workshop = Workshop::new()?;
    let (mut proved, mut unprovable, mut wrong) = (0, 0, 0);
    for proof in proofs.iter().take_while(|_| started.elapsed() < budget) {
        let (count, label, words) = match prove(&mut workshop, proof)? {
            Outcome::Proved => (&mut proved, "proved", proof.red.join(", ")),
            Outcome::Unprovable(why) => (&mut unprovable, "not here", why),
            Outcome::Wrong(why) => (&mut wrong, "WRONG", why),
        };
        *count += 1;
        println!("{label:<9}{}: {words}", proof.name());
    }
    println!(
        "\n{proved} proved, {wrong} wrong, {unprovable} not provable here, {} not reached, in {} s.",
        proofs.len() - proved - wrong - unprovable,
        started.elapsed().as_secs()
    );
    Ok(if wrong == 0 && proved > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn prove(workshop: &mut Workshop, proof: &Proof) -> Result<Outcome> {
    let needed = proof.without.iter().map(|defence| defence.landlock).max().unwrap_or(0);
    #[cfg(target_os = "linux")]
    let landlock = blackwall_sys::namespaces::landlock_version();
    #[cfg(not(target_os = "linux"))]
    let landlock = 0;
    if landlock < needed {
        return Ok(Outcome::Unprovable(format!("it needs Landlock {needed}")));
    }
    let all: Vec<_> = proof.without.iter().collect();
    let mut trials = vec![
        ("with every defence".to_owned(), Vec::new(), Verdict::Pass),
        ("without".to_owned(), all.clone(), Verdict::Fail),
    ];
    for kept in all.iter().filter(|_| all.len() > 1) {
        let others: Vec<&Defence> = all.iter().copied().filter(|it| it.name != kept.name).collect();
        trials.push((format!("with {} alone", kept.name), others, Verdict::Pass));
    }
    for (trial, removed, expected) in trials {
        for finding in workshop.audit(&removed, &proof.red, proof.account)? {
            let (id, evidence) = (&finding.id, &finding.evidence);
            if finding.verdict == Verdict::Skip && removed.is_empty() {
                return Ok(Outcome::Unprovable(format!("{id}: {evidence}")));
            }
            if finding.verdict != expected {
                let verdict = finding.verdict.name();
                return Ok(Outcome::Wrong(format!("{trial}, {id} is {verdict}: {evidence}")));
            }
        }
    }
    Ok(Outcome::Proved)
}
