//! Keeping the user's login and the sandbox's copy of it in step, where the login is inside.
//!
//! A refresh token works once, so whichever side refreshes must pass the new one on. A record of
//! the login as last shared, kept out of the sandbox's reach, shows which side has changed.

use std::fs::File;
use std::io;
use std::mem::discriminant;
use std::path::Path;

use anyhow::Result;
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{SETTINGS_LIMIT, open_folder, read_real, save};
use blackwall_plan::Agent;
use blackwall_plan::credentials::Credentials;
use blackwall_plan::credentials::token::is_lasting_stand_in;
use blackwall_policy::agent::profile::Login;
use blackwall_policy::agent::settings::overlay;
use blackwall_store::AgentRecord;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{if_present, save_in, text_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// A copy that has lost its tokens is replaced.
    BeforeLaunch,
    /// Such a copy is left, since the agent may be writing it.
    AfterStart,
}

/// Copies the user's login in. If that is denied, it removes the copy that was made earlier.
pub fn prepare(agent: &Agent, credentials: &Credentials, folder: &Tree) -> Result<()> {
    let Some(login) = &agent.profile.login else { return Ok(()) };
    folder.remove_unless_file(&login.file)?;
    if agent.host_login.is_none() {
        return remove_copy(agent, login);
    }
    share(agent, credentials, Moment::BeforeLaunch)?;
    // The copy may be from a launch that brokered other keys, or none.
    let private = read(&agent.private.join(&login.file)).ok().flatten().unwrap_or_default();
    let users = agent
        .host_login
        .as_deref()
        .map(read)
        .transpose()?
        .flatten()
        .map(|it| credentials.conceal(&it));
    let has_stand_ins = |file: &[u8]| is_lasting_stand_in(&String::from_utf8_lossy(file));
    let concealed = credentials.conceal(&private);
    match users {
        Some(users) if has_stand_ins(&users) != has_stand_ins(&private) || concealed != private => {
            // A key that was added inside stays.
            let mut merged = serde_json::from_slice(&concealed).unwrap_or_default();
            let Ok(users) = serde_json::from_slice(&users) else { return Ok(()) };
            overlay(&mut merged, users);
            Ok(save_in(folder, &login.file, &text_of(&merged))?)
        }
        _ => Ok(()),
    }
}

/// A login with no record was made inside, and stays.
fn remove_copy(agent: &Agent, login: &Login) -> Result<()> {
    let record_path = AgentRecord::Login.beside(&agent.private);
    if record_path.try_exists()? {
        Tree(open_folder(&agent.private)?).remove(&login.file)?;
        if_present(std::fs::remove_file(record_path))?;
    }
    Ok(())
}

pub fn share(agent: &Agent, credentials: &Credentials, moment: Moment) -> Result<()> {
    let (Some(host_path), Some(login)) = (&agent.host_login, &agent.profile.login) else {
        return Ok(());
    };
    let private_path = agent.private.join(&login.file);
    let record_path = AgentRecord::Login.beside(&agent.private);
    let shared = read(&record_path)?;
    let Some(host) = read(host_path)? else {
        // The user has logged out. A login that was made inside is left alone.
        if shared.is_some() {
            remove_copy(agent, login)?;
        } else if let Some(first) = read(&private_path)
            .ok()
            .flatten()
            .filter(|it| agent.adopts_login && has_tokens(it, login))
        {
            blackwall_store::store(host_path, &first)?;
            save(&record_path, &record(&first), 0o600)?;
        }
        return Ok(());
    };
    // A file that is being written in place is taken up at the next turn.
    let Ok(host_login) = serde_json::from_slice::<Value>(&host) else { return Ok(()) };

    let private =
        read(&private_path).ok().flatten().map(|private| parse_whole(&private, &host_login, login));
    let current = match private.filter(|private| private.is_some() || moment == Moment::AfterStart)
    {
        Some(private) if shared == Some(record(&host)) => {
            let Some(refreshed) =
                private.and_then(|private| refreshed(host_login, &private, login))
            else {
                return Ok(());
            };
            save(host_path, &refreshed, 0o600)?;
            refreshed
        }
        _ if moment == Moment::AfterStart && has_new_key(agent, credentials, &host_login) => {
            return Ok(());
        }
        _ => {
            // The record comes first, so that no copy can pass for a login that was made inside.
            if shared.is_none() {
                File::create(&record_path)?;
            }
            save_in(&Tree(open_folder(&agent.private)?), &login.file, &credentials.conceal(&host))?;
            host
        }
    };
    Ok(save(&record_path, &record(&current), 0o600)?)
}

/// A key that the user has saved since the launch has no stand-in, so it waits for the next one.
fn has_new_key(agent: &Agent, credentials: &Credentials, host: &Value) -> bool {
    let Some(known) = &credentials.saved_keys else { return false };
    let mut keys = agent.profile.key_pointers("login:").filter_map(|it| host.pointer(it)?.as_str());
    keys.any(|key| !known.iter().any(|it| it.expose() == key))
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if_present(read_real(path, SETTINGS_LIMIT))
}

fn has_tokens(file: &[u8], login: &Login) -> bool {
    serde_json::from_slice::<Value>(file)
        .is_ok_and(|file| login.tokens.iter().all(|it| file.pointer(it).is_some()))
}

fn record(login: &[u8]) -> Vec<u8> {
    format!("blackwall-login 1\n{}\n", hex::encode(Sha256::digest(login))).into_bytes()
}

/// The sandbox's copy, if it has every token that the user's has.
fn parse_whole(private: &[u8], host: &Value, login: &Login) -> Option<Value> {
    let private: Value = serde_json::from_slice(private).ok()?;
    let kind =
        |file: &Value, token| file.pointer(token).filter(|value| **value != "").map(discriminant);
    let whole = |token| kind(host, token).is_none() || kind(host, token) == kind(&private, token);
    login.tokens.iter().map(String::as_str).all(whole).then_some(private)
}

/// The user's login with the sandbox's tokens in it, if those differ. Nothing else is taken over.
fn refreshed(mut host: Value, private: &Value, login: &Login) -> Option<Vec<u8>> {
    if login
        .account
        .as_ref()
        .is_some_and(|account| host.pointer(account) != private.pointer(account))
    {
        return None;
    }
    // It would take the place of the user's only real token.
    if login.tokens.iter().filter_map(|it| private.pointer(it)?.as_str()).any(is_lasting_stand_in) {
        return None;
    }
    let mut changed = false;
    for token in &login.tokens {
        if let Some((old, new)) = host.pointer_mut(token).zip(private.pointer(token)) {
            changed |= std::mem::replace(old, new.clone()) != *new;
        }
    }
    // A file past the limit would stop every later launch.
    changed.then(|| text_of(&host)).filter(|it| it.len() as u64 <= SETTINGS_LIMIT)
}
