//! The private copies of the user's settings files, which the agent may save to.
//!
//! What was changed inside is laid over the user's file at each launch, and never goes back. Only
//! the keys that the profile lists last, so what protects the user always starts as the user has it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_confine::tree::Tree;
use blackwall_messages::{say, some_of};
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_plan::credentials::Credentials;
use blackwall_plan::{Agent, Copied};
use blackwall_policy::agent::settings::{changes, overlay, parse, render};
use blackwall_store::AgentRecord;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{if_present, save_in};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    files: BTreeMap<String, FileRecord>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct FileRecord {
    /// What the last launch put in the private file, unless that could not be parsed.
    written: Option<Value>,
    /// How that differs from the user's, as a merge patch.
    changes: Map<String, Value>,
}

pub fn prepare(agent: &Agent, credentials: &Credentials, folder: &Tree) -> Result<()> {
    let path = AgentRecord::Settings.beside(&agent.private);
    let before = if_present(std::fs::read(&path))?.and_then(|it| serde_json::from_slice(&it).ok());
    let mut record = before.clone().unwrap_or(Record { version: 1, files: BTreeMap::new() });
    ensure!(record.version == 1, "{} is from a newer Blackwall; upgrade this one", path.display());
    let mut updates = Vec::new();
    for file in &agent.saved {
        folder.remove_unless_file(&file.name)?;
        let private = read_real(&agent.private.join(&file.name), SETTINGS_LIMIT).ok();
        let known = record.files.entry(file.name.display().to_string()).or_default();
        known.note_changes(agent, &file.name, private.as_deref());
        let wanted = known
            .merge(file, credentials)
            .with_context(|| format!("cannot copy {}", file.name.display()))?;
        updates.extend((wanted != private || wanted.is_none()).then_some((&file.name, wanted)));
    }
    for (name, contents) in updates {
        match contents {
            Some(contents) => save_in(folder, name, &contents)?,
            None => folder.remove(name)?,
        }
    }
    if before.as_ref() != Some(&record) {
        blackwall_store::store(&path, &serde_json::to_vec(&record)?)?;
    }
    Ok(())
}

fn parse_table(name: &Path, contents: &[u8]) -> Option<Value> {
    let parsed = parse(name, str::from_utf8(contents).ok()?).ok()?;
    // A file with only comments in it has no value.
    if parsed.is_null() { Some(Map::new().into()) } else { parsed.is_object().then_some(parsed) }
}

/// The text with stand-ins for its tokens, and with no proxy's password. It keeps its layout unless
/// it has such a password, or spells a token with escapes.
fn without_secrets(name: &Path, text: &[u8], credentials: &Credentials) -> Vec<u8> {
    let text = credentials.conceal(text);
    let rewritten = || {
        let mut settings = parse_table(name, &text)?;
        let before = render(name, &settings).ok()?;
        remove_proxy_passwords(&mut settings);
        let after = credentials.conceal(render(name, &settings).ok()?.as_bytes());
        (after != before.as_bytes()).then_some(after)
    };
    rewritten().unwrap_or(text)
}

/// No such proxy can be reached from inside, so nothing there needs its password.
fn remove_proxy_passwords(settings: &mut Value) {
    for (name, value) in settings.as_object_mut().into_iter().flatten() {
        let url = value.as_str().filter(|_| name.to_lowercase().ends_with("proxy"));
        match url.and_then(|it| it.rsplit_once('@')) {
            Some((_, place)) => *value = format!("http://{place}").into(),
            None => remove_proxy_passwords(value),
        }
    }
}

impl FileRecord {
    fn note_changes(&mut self, agent: &Agent, name: &Path, private: Option<&[u8]>) {
        let now = private.and_then(|it| parse_table(name, it));
        let Some((written, now)) = self.written.as_ref().zip(now) else { return };
        let Value::Object(mut news) = changes(written, &now) else { return };
        let kept = name.to_str().and_then(|it| agent.profile.settings.saved.get(it));
        let dropped = kept.map(|kept| kept.filter(&mut news)).unwrap_or_default();
        if !dropped.is_empty() {
            say(format_args!(
                "an earlier run changed {} in its copy of {}, and that is undone; to keep such a change, make it outside",
                some_of(dropped),
                name.display()
            ));
        }
        for (key, value) in news {
            overlay(self.changes.entry(key).or_insert(Value::Null), value);
        }
    }

    /// What the private file is to hold. With no change, that is the user's very text, apart from its tokens.
    fn merge(&mut self, file: &Copied, credentials: &Credentials) -> Result<Option<Vec<u8>>> {
        let read = |source: &Path| if_present(read_real(source, SETTINGS_LIMIT));
        let text =
            file.source.as_deref().filter(|it| it.is_file()).map(read).transpose()?.flatten();
        let text = text.map(|it| without_secrets(&file.name, &it, credentials));
        self.written = parse_table(&file.name, text.as_deref().unwrap_or_default());
        // The agent will complain of a broken file as it does outside, and the changes wait.
        let Some(merged) = &mut self.written else { return Ok(text) };
        let users = merged.clone();
        json_patch::merge(merged, &std::mem::take(&mut self.changes).into());
        self.changes = changes(&users, merged).as_object().cloned().unwrap_or_default();
        Ok(if self.changes.is_empty() { text } else { Some(render(&file.name, merged)?.into()) })
    }
}
