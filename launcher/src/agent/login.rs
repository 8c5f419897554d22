//! Keeping the user's login and the sandbox's copy of it in step.
//!
//! A refresh token works once, so whichever side refreshes must pass the new one on. A record of
//! the login as last shared, kept out of the sandbox's reach, shows which side has changed.

use std::io::{self, ErrorKind};
use std::mem::discriminant;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Agent;
use crate::files::{SETTINGS_LIMIT, read_real, save};

pub fn share(agent: &Agent) -> Result<()> {
    let Some(host_path) = &agent.host_login else { return Ok(()) };
    let private_path = agent.private.join(&agent.profile.login.file);
    let record_path = agent.private.with_extension("login");
    let shared = read(&record_path)?;
    let Some(host) = read(host_path)? else {
        // The user has logged out. A login that was made inside is left alone.
        if shared.is_some() {
            let _ = std::fs::remove_file(&private_path);
            std::fs::remove_file(&record_path)?;
        }
        return Ok(());
    };
    // A file that is being written in place is taken up at the next turn.
    let Ok(host_login) = serde_json::from_slice::<Value>(&host) else { return Ok(()) };

    let private = read(&private_path).ok().flatten();
    let current = match private {
        Some(private) if shared == Some(record(&host)) => {
            let Some(refreshed) = refreshed(host_login, &private, &agent.profile.login.tokens)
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

fn record(login: &[u8]) -> Vec<u8> {
    format!("blackwall-login 1\n{}\n", hex::encode(Sha256::digest(login))).into_bytes()
}

/// The user's login with the sandbox's tokens in it, if those differ. Nothing else is taken over.
fn refreshed(mut login: Value, private: &[u8], tokens: &[String]) -> Option<Vec<u8>> {
    let private: Value = serde_json::from_slice(private).ok()?;
    let mut changed = false;
    for pointer in tokens {
        let Some(old) = login.pointer_mut(pointer) else { continue };
        let new = private
            .pointer(pointer)
            .filter(|new| discriminant(*new) == discriminant(old) && *new != "")?;
        changed |= std::mem::replace(old, new.clone()) != *new;
    }
    changed.then(|| format!("{login:#}\n").into_bytes())
}
