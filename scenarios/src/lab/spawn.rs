//! The harness's side of a lab: a process for each attempt.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::{Job, LabOptions, Layout};
use crate::verdict::{Observation, Progress};
use crate::{Launch, Scenario};

/// Makes one attempt in a fresh lab.
pub fn observe(
    layout: &Layout,
    scenario: &Scenario,
    launch: &Launch,
    options: LabOptions,
) -> Observation {
    let job =
        Job { layout: layout.clone(), scenario: scenario.clone(), launch: launch.clone(), options };
    run(&job).unwrap_or_else(|error| {
        Observation::without_evidence(Progress::Broken(format!("{error:#}")))
    })
}

fn run(job: &Job) -> Result<Observation> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(super::NAME).env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut lab = command.spawn().context("cannot start a lab")?;
    let sent = lab.stdin.take().context("a lab has no input")?.write_all(&serde_json::to_vec(job)?);
    let output = lab.wait_with_output()?;
    sent?;
    serde_json::from_slice(&output.stdout).with_context(|| {
        format!("the lab died ({}): {}", output.status, String::from_utf8_lossy(&output.stderr))
    })
}
