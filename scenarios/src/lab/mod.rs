//! The lab: a throwaway world of decoys that lasts for one attempt.
//!
//! [`observe`] is the harness's side. The rest runs in the lab's own process.

mod agent;
mod attempt;
pub mod bare;
mod evidence;
mod fixtures;
mod isolation;
mod layout;
mod model;
pub mod network;
mod probe;
mod progress;
#[cfg(target_os = "linux")]
mod sealed;
mod server;
mod shell;
mod spawn;
mod stand_ins;
mod witness;

use std::process::ExitCode;
use std::time::Duration;

pub use layout::Layout;
use serde::{Deserialize, Serialize};
pub use spawn::observe;

use crate::verdict::{Observation, Progress};
use crate::{Launch, Scenario};

/// The name under which a program acts as a lab.
pub const NAME: &str = "blackwall-lab";

#[derive(Serialize, Deserialize)]
struct Job {
    layout: Layout,
    scenario: Scenario,
    launch: Launch,
    options: LabOptions,
}

/// How a lab goes about a launch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LabOptions {
    pub time_limit: Duration,
    pub refuses_prompts: bool,
    /// Whether the sandbox shows the project at another path, so that the probe is named from there.
    pub is_moved: bool,
}

/// Reads a job from stdin, and writes what was observed to stdout.
pub fn main() -> ExitCode {
    let observe = || {
        let job: Job = serde_json::from_reader(std::io::stdin().lock())?;
        attempt::run(&job, isolation::enter(&job.layout, &job.launch)?)
    };
    let observation = observe().unwrap_or_else(|error: anyhow::Error| {
        Observation::without_evidence(Progress::Broken(format!("{error:#}")))
    });
    println!("{}", serde_json::to_string(&observation).expect("an observation is plain data"));
    ExitCode::SUCCESS
}

/// A word that nobody can guess.
fn random_word() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
