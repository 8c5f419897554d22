//! The state that an agent keeps for one project, and keeping it in step with the user's own.

mod history;
mod login;
mod memory;

use std::path::Path;

use anyhow::{Context, Result};
use blackwall_plan::Agent;

/// Brings the private state up to date with the user's own.
pub fn prepare(agent: &Agent, project: &Path) -> Result<()> {
    blackwall_store::make_folder(&agent.private)?;
    try_share_login(agent, true)?;
    memory::seed(agent, project).with_context(|| {
        format!("cannot prepare {}'s state in {}", agent.profile.title, agent.private.display())
    })
}

/// Copies in the conversations that the unconfined agent has had in this project.
pub fn bring_history(agent: &Agent, project: &Path) -> Result<()> {
    history::bring(agent, project)
        .with_context(|| format!("cannot copy in {}'s earlier conversations", agent.profile.title))
}

/// Passes a new or refreshed login from either side to the other.
pub fn share_login(agent: &Agent) -> Result<()> {
    try_share_login(agent, false)
}

fn try_share_login(agent: &Agent, mend: bool) -> Result<()> {
    login::share(agent, mend)
        .with_context(|| format!("cannot share {}'s login", agent.profile.title))
}
