//! From a policy to a plan, in three steps. None of them changes anything on the host.
//!
//! 1. [`discover`] reads the host, and returns [`Facts`].
//! 2. [`resolve`] is a pure function from the policy and the facts to a [`Plan`].
//! 3. [`verify`] checks that plan against the policy, with no code of the second step.

mod describe;
mod discover;
mod facts;
pub mod git;
mod network;
mod plan;
mod resolve;
#[cfg(test)]
mod tests;
mod verify;
mod view;

use anyhow::Result;
use blackwall_paths::Host;
use blackwall_policy::Policy;
use discover::discover;
pub use discover::{
    Arguments, PolicyFile, find_program, load_policy, project_files, resolve_named, user_config,
    user_file,
};
use facts::Facts;
pub use network::{Decision, MADE_UP_ADDRESSES, NetworkRules, PROXY_PORT, proxy_variables};
pub use plan::{Agent, OpenRepository, Plan, Task};
use resolve::resolve;
use verify::verify;
pub use view::{Access, OWN_FOLDER, View};

impl Plan {
    pub fn make(policy: &Policy, host: &Host, task: &Task) -> Result<Self> {
        let facts: Facts = discover(policy, host, task)?;
        let mut plan = resolve(policy, &facts, task)?;
        verify(policy, &facts, &plan)?;
        plan.notes.extend(describe::hints(policy, host, task, &plan));
        Ok(plan)
    }
}
