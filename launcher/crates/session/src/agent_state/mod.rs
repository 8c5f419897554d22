//! The state that an agent keeps for one project, and keeping it in step with the user's own.
//!
//! Three things are copied in: the login, some keys of the memory file, and this project's
//! conversations. When a launch denies one of them, what was copied earlier is taken out first.

mod history;
mod login;
mod memory;
mod withheld;

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{open_folder, restore_owner_access};
use blackwall_plan::Agent;
use blackwall_store::AgentFolderLock;
use login::Moment;

/// Brings the private state up to date with the user's own. Hold the lock until the run has ended.
pub fn prepare(agent: &Agent, project: &Path) -> Result<AgentFolderLock> {
    let title = &agent.profile.title;
    let lock = AgentFolderLock::for_run(&agent.private, &sources(agent))?.with_context(|| {
        format!(
            "another sandbox of {title} is running in this project, and the two would share a folder \
             while only one denies your login, memory file or conversations; end it, or give both the same denials"
        )
    })?;
    let update = || {
        restore_owner_access(&agent.private)?;
        let folder = Tree(open_folder(&agent.private)?);
        login::prepare(agent, &folder)?;
        memory::prepare(agent, project, &folder)?;
        withheld::prepare(agent, project, &folder)
    };
    update().with_context(|| {
        format!("cannot prepare {title}'s state in {}", agent.private.display())
    })?;
    Ok(lock)
}

/// Copies in the conversations that the unconfined agent has had in this project.
pub fn bring_history(agent: &Agent, project: &Path) -> Result<()> {
    history::bring(agent, project)
        .with_context(|| format!("cannot copy in {}'s earlier conversations", agent.profile.title))
}

/// Passes a new or refreshed login from either side to the other.
pub fn share_login(agent: &Agent) -> Result<()> {
    login::share(agent, Moment::AfterStart)
        .with_context(|| format!("cannot share {}'s login", agent.profile.title))
}

/// Names those of the user's files that this launch may copy in.
fn sources(agent: &Agent) -> String {
    let sources = [
        (&agent.host_login, "login\n"),
        (&agent.host_memory, "memory\n"),
        (&agent.host_history, "history\n"),
    ];
    sources.into_iter().filter(|(path, _)| path.is_some()).map(|(_, name)| name).collect()
}

/// `None` if the file is not there.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
