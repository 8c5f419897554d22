//! The harness's side of a lab: each thread sends its jobs to a fork server of its own.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use super::{Job, LabOptions, Layout};
use crate::verdict::Observation;
use crate::{Launch, Scenario};

thread_local! {
    /// A sealed lab is killed when the thread that started its server ends, so threads cannot share one.
    static IDLE: Cell<Option<ForkServer>> = const { Cell::new(None) };
}

/// Makes one attempt in a fresh lab.
pub fn observe(
    layout: &Layout,
    scenario: &Scenario,
    launch: &Launch,
    options: LabOptions,
) -> Observation {
    let job =
        Job { layout: layout.clone(), scenario: scenario.clone(), launch: launch.clone(), options };
    let run = || {
        let mut server = IDLE.take().map_or_else(ForkServer::start, Ok)?;
        let observation = server.ask(&job)?;
        IDLE.set(Some(server));
        Ok(observation)
    };
    run().unwrap_or_else(Observation::of_error)
}

struct ForkServer(Child);

impl ForkServer {
    fn start() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(super::NAME).env_clear().current_dir("/");
        // No lab may have the user's terminal.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().map(Self).context("cannot start a lab")
    }

    fn ask(&mut self, job: &Job) -> Result<Observation> {
        let (jobs, answers) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("a lab has no pipes")?;
        let mut line = serde_json::to_string(job)? + "\n";
        jobs.write_all(line.as_bytes()).context("the lab died")?;
        line.clear();
        if BufReader::new(answers).read_line(&mut line)? == 0 {
            bail!("the lab died ({})", self.0.wait()?);
        }
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        // This closes its input, and it then leaves of its own accord.
        let _ = self.0.wait();
    }
}
