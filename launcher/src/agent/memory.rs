//! Giving an agent's private state the user's answers to its dialogs, and no other project's.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::Agent;
use super::settings::{dig, nest, overlay, spell};
use crate::files::{read_real, save};

/// This file grows with every project that the agent has seen.
const LIMIT: u64 = 64 << 20;

pub fn seed(agent: &Agent, project: &Path) -> Result<()> {
    let Some(memory) = &agent.profile.memory else { return Ok(()) };
    let path = agent.private.join(&memory.file);
    let before = read(&path).unwrap_or_default();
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

pub fn read(path: &Path) -> Option<Map<String, Value>> {
    serde_json::from_slice(&read_real(path, LIMIT).ok()?).ok()
}
