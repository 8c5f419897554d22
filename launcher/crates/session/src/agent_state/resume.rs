//! The arguments that resume the conversation which a run has just had.

use std::time::SystemTime;

use blackwall_paths::walk;
use blackwall_plan::Agent;

use super::history::{BUDGET, first_text_at, is_conversation};

/// `None` if no conversation has changed since `started`.
pub fn resume_arguments(agent: &Agent, started: SystemTime) -> Option<String> {
    let history = &agent.profile.history;
    let Some((folder, pointer)) = history.folder.as_ref().zip(history.id.as_ref()) else {
        return history.resume.clone();
    };
    let mut changed = Vec::new();
    walk(&agent.private.join(folder.split('{').next()?), BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        let time = || path.metadata().and_then(|it| it.modified()).ok().filter(|it| *it >= started);
        changed.extend(
            (kind.is_file() && is_conversation(&path)).then(time).flatten().zip(Some(path.clone())),
        );
        true
    });
    changed.sort();
    let id = changed.iter().rev().find_map(|(_, path)| first_text_at(path, pointer))?;
    // The sandbox wrote it, and the user will paste it into a shell.
    let is_plain = id.len() <= 64
        && id.starts_with(char::is_alphanumeric)
        && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    history.resume.as_ref().filter(|_| is_plain).map(|it| it.replace("{id}", &id))
}
