//! The state that an agent keeps for one project, and keeping it in step with the user's own.
//!
//! These are copied in: the login, the settings, the answers to dialogs, and this project's conversations
//! and auto-memory. When a launch denies one of them, what was copied earlier is taken out first.

mod auto_memory;
mod dialogs;
mod history;
mod login;
mod outputs;
mod own_keys;
mod resume;
mod settings;
mod stand_ins;
mod withheld;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{open_folder, path_of, restore_owner_access, save};
use blackwall_plan::credentials::Credentials;
use blackwall_plan::{Agent, Plan};
use blackwall_store::AgentFolderLock;
use login::Moment;
pub use outputs::deliver;
pub use resume::resume_arguments;
use rustix::fs::{Mode, OFlags, openat};
use serde_json::Value;

/// Brings the private state up to date with the user's own. Hold the lock until the run has ended.
pub fn prepare(agent: &Agent, plan: &Plan) -> Result<AgentFolderLock> {
    let (title, credentials) = (&agent.profile.title, &plan.credentials);
    let lock = AgentFolderLock::for_run(&agent.private, &sources(agent, credentials))?.with_context(|| {
        format!(
            "another sandbox of {title} is running in this project, and the two would share a folder \
             while only one denies your login, settings or conversations, or keeps the login outside; end it, or give both the same flags"
        )
    })?;
    let update = || {
        restore_owner_access(&agent.private)?;
        let folder = Tree(open_folder(&agent.private)?);
        for other in &agent.folders[1..] {
            folder.make(other.name, true, Mode::RWXU)?;
        }
        match &credentials.login {
            Some(login) => stand_ins::put_in(agent, login, credentials, &folder)?,
            None => stand_ins::take_out(agent, &folder)
                .and_then(|()| login::prepare(agent, credentials, &folder))?,
        }
        settings::prepare(agent, credentials, &folder)?;
        dialogs::prepare(agent, &plan.project, credentials, &folder)?;
        withheld::prepare(agent, &folder)
    };
    update().with_context(|| {
        format!("cannot prepare {title}'s state in {}", agent.private.display())
    })?;
    // Where one cannot be written, the agent says so itself.
    agent.starter_files.iter().for_each(|(path, text)| drop(write_if_absent(path, text)));
    Ok(lock)
}

/// Makes no folder and follows no link, since a repository or a sandbox may have laid one.
fn write_if_absent(path: &Path, text: &str) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = openat(open_folder(folder)?, name, flags, Mode::from_raw_mode(0o644))?;
    File::from(file).write_all(text.as_bytes())
}

/// Copies in the conversations that the unconfined agent has had in this project.
pub fn bring_history(agent: &Agent, project: &Path) -> Result<()> {
    history::bring(agent, project)
        .with_context(|| format!("cannot copy in {}'s earlier conversations", agent.profile.title))
}

pub fn bring_auto_memory(agent: &Agent) -> Result<()> {
    auto_memory::bring(agent)
        .with_context(|| format!("cannot copy in {}'s auto-memory", agent.profile.title))
}

/// Passes a new or refreshed login from either side to the other, if it is kept inside.
pub fn share_login(plan: &Plan) -> Result<()> {
    let Some(agent) = plan.agent.as_ref().filter(|_| plan.credentials.login.is_none()) else {
        return Ok(());
    };
    login::share(agent, &plan.credentials, Moment::AfterStart)
        .with_context(|| format!("cannot share {}'s login", agent.profile.title))
}

/// Names those of the user's files that this launch may copy in.
fn sources(agent: &Agent, credentials: &Credentials) -> String {
    let sources = [
        (
            credentials.login.is_some() || credentials.secrets.iter().any(|it| it.is_agents),
            "stand-ins",
        ),
        (agent.host_login.is_some(), "login"),
        (agent.host_dialogs.is_some(), "memory"),
        (agent.host_history().is_some(), "history"),
    ];
    let allowed = sources.into_iter().filter(|it| it.0).map(|(_, name)| format!("{name}\n"));
    let denied = agent.saved.iter().filter(|it| it.source.is_none());
    allowed.chain(denied.map(|it| format!("no {}\n", it.name.display()))).collect()
}

/// Replaces a file in the private folder, in which a sandbox may be planting links at this moment.
fn save_in(private: &Tree, name: &Path, contents: &[u8]) -> io::Result<()> {
    private.remove_unless_file(name)?;
    let (folder, last) = private.make_parent(name)?;
    save(&path_of(&folder)?.join(last), contents, 0o600)
}

fn text_of(file: &Value) -> Vec<u8> {
    format!("{file:#}\n").into()
}

/// `None` if the file is not there.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
