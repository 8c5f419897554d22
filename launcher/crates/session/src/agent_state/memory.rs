//! Giving an agent's private state the user's answers to its dialogs, and no other project's.

use std::path::Path;

use anyhow::Result;
use blackwall_paths::files::save;
use blackwall_policy::agent::settings::{dig, nest, overlay, spell};
use serde_json::Value;

use super::Agent;

pub fn seed(agent: &Agent, project: &Path) -> Result<()> {
    let Some(memory) = &agent.profile.memory else { return Ok(()) };
    let path = agent.private.join(&memory.file);
    let before = blackwall_policy::agent::settings::read_memory(&path).unwrap_or_default();
    let mut after = before.clone();
    let users = agent.users_memory();
    for (key, value) in users.as_object().cloned().unwrap_or_default() {
        if memory.follow.contains(&key) {
            overlay(after.entry(key).or_insert(Value::Null), value);
        } else if memory.seed.contains(&key) || value.is_boolean() || value.is_number() {
            after.entry(key).or_insert(value);
        }
    }
    let mut after = Value::Object(after);
    overlay(&mut after, nest(spell(&memory.trust, project), true.into()));
    for keys in &agent.profile.helpers.servers {
        let servers = dig(&users, keys, project);
        if !servers.is_null() {
            overlay(&mut after, nest(spell(keys, project), servers.clone()));
        }
    }
    if after != Value::Object(before) {
        save(&path, format!("{after:#}\n").as_bytes(), 0o600)?;
    }
    Ok(())
}
