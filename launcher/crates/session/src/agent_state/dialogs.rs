//! Giving an agent's private state the user's answers to its dialogs, and no other project's.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{open_folder, restore_owner_access, save};
use blackwall_plan::Agent;
use blackwall_plan::credentials::{Credentials, SHORTEST_KEY};
use blackwall_policy::agent::profile::Dialogs;
use blackwall_policy::agent::settings::{dig, keys_for, nest, overlay, read_dialogs};
use blackwall_store::AgentRecord;
use serde_json::{Map, Value};

use super::{if_present, text_of};

/// The values that came from the user's file, each by the keys that lead to it.
type Copied = BTreeSet<Vec<String>>;

/// Copies from the user's file. If that is denied, it takes out what was copied earlier.
pub fn prepare(
    agent: &Agent,
    project: &Path,
    credentials: &Credentials,
    folder: &Tree,
) -> Result<()> {
    let Some(dialogs) = &agent.profile.dialogs else { return Ok(()) };
    let (path, record) =
        (agent.private.join(&dialogs.file), AgentRecord::Dialogs.beside(&agent.private));
    folder.remove_unless_file(&dialogs.file)?;
    let recorded: Option<Copied> =
        if_present(std::fs::read(&record))?.and_then(|it| serde_json::from_slice(&it).ok());
    let mut copied = match &recorded {
        Some(copied) => copied.clone(),
        None if path.exists() => all_that_can_be_copied(agent, dialogs, project),
        None => Copied::new(),
    };
    let save_record = |copied: &Copied| match &recorded {
        Some(recorded) if recorded == copied => Ok(()),
        _ => blackwall_store::store(&record, &serde_json::to_vec(copied)?),
    };

    let before = read_dialogs(&path).unwrap_or_default();
    let mut after = before.clone();
    // Whenever the launch is cut short, the record lists at least what the file holds.
    if agent.host_dialogs.is_some() {
        copied.extend(copy(agent, dialogs, project, &mut after));
        save_record(&copied)?;
    } else if !copied.is_empty() {
        copied.iter().for_each(|keys| remove(&mut after, keys));
        remove_backups(&agent.private, &dialogs.file, 1)?;
    }
    let mut after: Value =
        serde_json::from_slice(&credentials.conceal(&serde_json::to_vec(&after)?))?;
    let text_before = serde_json::to_vec(&before)?;
    let mut had_keys = credentials.conceal(&text_before) != text_before;
    if let Some(key) = dialogs.approved_keys.as_ref().filter(|it| after.get(it).is_some()) {
        had_keys |= follow_approvals(&mut after[key], &agent.users_dialogs()[key], credentials)
            && before.contains_key(key);
    }
    if had_keys {
        remove_backups(&agent.private, &dialogs.file, 1)?;
    }
    if let Some(keys) = &dialogs.trust {
        overlay(&mut after, nest(keys_for(keys, project), true.into()));
    }
    if after != Value::Object(before) {
        save(&path, &text_of(&after), 0o600)?;
    }
    if agent.host_dialogs.is_none() {
        save_record(&Copied::new())?;
    }
    Ok(())
}

/// The agent knows an API key by its end. So the user's answers about real keys become answers about their
/// stand-ins. Returns whether the end of a real key was taken out.
fn follow_approvals(private: &mut Value, users: &Value, credentials: &Credentials) -> bool {
    const END: usize = 20;
    let end = |key: &str| Value::from(key.get(key.len().saturating_sub(END)..).unwrap_or(key));
    let mut has_removed = false;
    for (answer, real_ends) in
        users.as_object().into_iter().flatten().filter_map(|it| Some((it.0, it.1.as_array()?)))
    {
        let Some(ends) = private.get_mut(answer).and_then(Value::as_array_mut) else { continue };
        let mut wanted = real_ends.clone();
        if credentials.login.is_some() {
            // One that is too short to be brokered is inside anyway.
            wanted.retain(|it| it.as_str().is_some_and(|it| it.len() < SHORTEST_KEY));
            has_removed |=
                ends.extract_if(.., |it| real_ends.contains(it) && !wanted.contains(it)).count()
                    > 0;
            let known = credentials.secrets.iter().filter(|it| {
                it.value.as_ref().is_some_and(|it| real_ends.contains(&end(it.expose())))
            });
            wanted.extend(known.map(|it| end(&it.stand_in)));
        }
        wanted.retain(|it| !ends.contains(it));
        ends.extend(wanted);
    }
    has_removed
}

fn copy(
    agent: &Agent,
    dialogs: &Dialogs,
    project: &Path,
    private: &mut Map<String, Value>,
) -> Copied {
    let (users, mut copied) = (agent.users_dialogs(), Copied::new());
    for (key, value) in users.as_object().into_iter().flatten() {
        let is_seed = dialogs.seed.contains(key) || value.is_boolean() || value.is_number();
        if is_seed && !private.contains_key(key) {
            private.insert(key.clone(), value.clone());
            copied.insert(vec![key.clone()]);
        }
    }
    let mut take = |keys: Vec<&str>, value: &Value| {
        let Some((first, rest)) = keys.split_first().filter(|_| !value.is_null()) else { return };
        overlay(
            private.entry(*first).or_insert(Value::Null),
            nest(rest.iter().copied(), value.clone()),
        );
        copied.insert(keys.into_iter().map(Into::into).collect());
    };
    for keys in &dialogs.follow {
        take(keys_for(keys, project).collect(), dig(&users, keys, project));
    }
    for table in &agent.profile.settings.servers {
        for (name, server) in dig(&users, table, project).as_object().into_iter().flatten() {
            take(keys_for(table, project).chain([name.as_str()]).collect(), server);
        }
    }
    copied
}

/// What has to be taken for a copy where there is no record.
fn all_that_can_be_copied(agent: &Agent, dialogs: &Dialogs, project: &Path) -> Copied {
    let tables = agent.profile.settings.servers.iter().chain(&dialogs.follow);
    let tables = tables.map(|table| keys_for(table, project).map(Into::into).collect());
    dialogs.seed.iter().map(|key| vec![key.clone()]).chain(tables).collect()
}

fn remove(object: &mut Map<String, Value>, keys: &[String]) {
    let Some((last, above)) = keys.split_last() else { return };
    let holder = above.iter().try_fold(object, |it, key| it.get_mut(key)?.as_object_mut());
    holder.and_then(|holder| holder.shift_remove(last));
}

/// An agent keeps backups of that file under that name with a further ending, either beside
/// it or one folder down. They hold the same keys.
fn remove_backups(folder: &Path, file: &Path, depth: u8) -> Result<()> {
    restore_owner_access(folder)?;
    let (tree, prefix) = (Tree(open_folder(folder)?), format!("{}.", file.display()));
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            if depth > 0 {
                remove_backups(&entry.path(), file, depth - 1)?;
            }
        } else if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            tree.remove(entry.file_name().as_ref())?;
        }
    }
    Ok(())
}
