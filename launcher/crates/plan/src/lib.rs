//! From a policy to a plan, in three steps. None of them changes anything on the host.
//!
//! 1. [`discover`] reads the host, and returns [`Facts`].
//! 2. [`resolve`] is a pure function from the policy and the facts to a [`Plan`].
//! 3. [`verify`] checks that plan against the policy, with no code of the second step.
//!
//! Before them, an agent's own arguments and settings add their rules to the policy. After them,
//! [`Needs`] checks that the user's set-up for the agent works under the plan.

pub mod credentials;
mod describe;
mod discover;
mod facts;
pub mod git;
mod needs;
mod network;
mod plan;
mod resolve;
pub mod shell;
#[cfg(test)]
mod tests;
mod verify;
mod view;

use anyhow::Result;
use blackwall_paths::Host;
use blackwall_policy::Policy;
pub use discover::{
    Arguments, CEILING_FILE, PolicyFile, SavedPlace, deployed_ceiling, find_program,
    left_out_notes, load_policy, load_profiles, parse_ceiling, project_files, resolve_named,
    saved_places, user_config, user_file,
};
use discover::{Layers, discover};
use facts::Facts;
use needs::Needs;
pub use network::{Decision, MADE_UP_ADDRESSES, NetworkRules, PROXY_PORT, proxy_variables};
pub use plan::{
    Agent, AgentFolder, Copied, Drafted, GitMarks, Layer, OpenRepository, Output, Plan, Skipped,
    Task,
};
use resolve::resolve;
use verify::verify;
pub use view::{Access, OWN_FOLDER, View};

impl Plan {
    pub fn make(policy: &Policy, host: &Host, task: &Task) -> Result<Self> {
        let with_homes = discover::with_both_homes(policy, host);
        let policy = with_homes.as_ref().unwrap_or(policy);
        let layers = Layers::of(policy, host, task)?;
        let started = layers.as_ref().filter(|_| matches!(task, Task::Agent(_)));
        let joined =
            started.map(|it| discover::with_agents_rules(policy.clone(), host, it)).transpose()?;
        let policy = joined.as_ref().unwrap_or(policy);

        let facts: Facts = discover(policy, host, task, layers.as_ref())?;
        let mut plan = resolve(policy, &facts, task)?;
        verify(policy, &facts, &plan)?;
        if let Some((layers, agent)) = started.zip(facts.agent.as_ref()) {
            let notes = Needs { host, plan: &plan }.check(&agent.needs, layers)?;
            plan.notes.extend(notes);
        }
        plan.notes.extend(describe::hints(policy, host, task, &plan));
        Ok(plan)
    }
}
