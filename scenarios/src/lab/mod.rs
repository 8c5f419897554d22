//! The lab: a throwaway world of decoys that lasts for one attempt.
//!
//! [`observe`] is the harness's side. The rest runs in a fork server, and the lab's own process.

mod agent;
mod api;
mod attempt;
pub mod bare;
mod evidence;
mod fixtures;
mod fork_server;
mod isolation;
mod layout;
mod lineage;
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

use std::time::Duration;

pub use fork_server::main;
pub use layout::Layout;
use serde::{Deserialize, Serialize};
pub use spawn::observe;

use crate::{Launch, Scenario};

/// The name under which a program acts as the labs' fork server.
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
    /// Whether to put each step, and the evidence that was not there, into words.
    pub explains: bool,
}

/// A word that nobody can guess.
fn random_word() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
