//! Keeping the user's login and the sandbox's copy of it in step.
//!
//! A refresh token works once, so whichever side refreshes must pass the new one on. A record of
//! the login as last shared, kept out of the sandbox's reach, shows which side has changed.

use std::io::{self, ErrorKind};
use std::mem::discriminant;
use std::path::Path;

use anyhow::Result;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real, save};
use blackwall_policy::agent::profile::Login;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Agent;

/// With `mend`, a copy that has lost its tokens is replaced. Mid-run, the agent may be writing it.
pub fn share(agent: &Agent, mend: bool) -> Result<()> {
    let Some(host_path) = &agent.host_login else { return Ok(()) };
    let private_path = agent.private.join(&agent.profile.login.file);
    let record_path = agent.private.with_extension("login");
    let shared = read(&record_path)?;
    let Some(host) = read(host_path)? else {
        // The user has logged out. A login that was made inside is left alone.
        if shared.is_some() {
            let _ = std::fs::remove_file(&private_path);
            std::fs::remove_file(&record_path)?;
        } else if let Some(first) = read(&private_path)
            .ok()
            .flatten()
            .filter(|it| agent.adopts_login && has_tokens(it, &agent.profile.login))
        {
            blackwall_store::store(host_path, &first)?;
            save(&record_path, &record(&first), 0o600)?;
        }
        return Ok(());
    };
    // A file that is being written in place is taken up at the next turn.
    let Ok(host_login) = serde_json::from_slice::<Value>(&host) else { return Ok(()) };

    let login = &agent.profile.login;
    let private =
        read(&private_path).ok().flatten().map(|private| parse_whole(&private, &host_login, login));
    let current = match private.filter(|private| private.is_some() || !mend) {
        Some(private) if shared == Some(record(&host)) => {
            let Some(refreshed) =
                private.and_then(|private| refreshed(host_login, &private, login))
            else {
                return Ok(());
            };
            save(host_path, &refreshed, 0o600)?;
            refreshed
        }
        _ => {
            save(&private_path, &host, 0o600)?;
            host
        }
    };
    Ok(save(&record_path, &record(&current), 0o600)?)
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match read_real(path, SETTINGS_LIMIT) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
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
    let mut changed = false;
    for token in &login.tokens {
        if let Some((old, new)) = host.pointer_mut(token).zip(private.pointer(token)) {
            changed |= std::mem::replace(old, new.clone()) != *new;
        }
    }
    changed.then(|| format!("{host:#}\n").into_bytes())
}
