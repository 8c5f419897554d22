//! The process that forks a lab for each job, since starting the program anew costs more than most labs.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use blackwall_sys::process;
use rustix::process::Pid;

use super::{Job, attempt, isolation};
use crate::verdict::Observation;

/// Reads a job from each line of stdin, and writes a line with what was observed to stdout.
pub fn main() -> ExitCode {
    blackwall_sys::signal::Mask::of(&[]).restore();
    for line in io::stdin().lines().map_while(Result::ok) {
        let observation = observe(&line).unwrap_or_else(Observation::of_error);
        if writeln!(io::stdout(), "{}", to_json(&observation)).is_err() {
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn observe(line: &str) -> Result<Observation> {
    let job: Job = serde_json::from_str(line)?;
    let account = isolation::within(&job.layout, &job.launch, &|lab| attempt::run(&job, lab))?;
    serde_json::from_slice(&account).context("the lab died")
}

fn to_json(observation: &Observation) -> String {
    serde_json::to_string(observation).expect("an observation is plain data")
}

/// Does `work` in the child that `fork` makes. Returns the child, which is not yet reaped, and its
/// observation as JSON.
pub fn in_child(
    fork: impl FnOnce() -> Result<Option<Pid>>,
    work: impl FnOnce() -> Result<Observation>,
) -> Result<(Pid, Vec<u8>)> {
    let (mut reader, mut writer) = io::pipe()?;
    let Some(child) = fork()? else {
        let observation = leave_server().and_then(|()| work());
        let text = to_json(&observation.unwrap_or_else(Observation::of_error));
        process::exit_child(writer.write_all(text.as_bytes()).is_err().into());
    };
    drop(writer);
    let mut account = Vec::new();
    // If the account is cut short, it does not parse.
    let _ = reader.read_to_end(&mut account);
    Ok((child, account))
}

/// Nothing in one lab may read a later lab's job, or answer for it.
fn leave_server() -> Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    Ok(rustix::stdio::dup2_stdout(&nothing)?)
}
