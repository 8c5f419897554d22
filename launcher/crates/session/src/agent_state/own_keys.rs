//! An API key that the agent has saved beside its dialogs inside, and that the user's own file lacks.

use std::path::PathBuf;

use anyhow::Result;
use blackwall_paths::files::save;
use blackwall_plan::Agent;
use blackwall_plan::credentials::login::put;
use blackwall_plan::credentials::token::is_lasting_stand_in;
use blackwall_policy::agent::settings::{overlay, read_dialogs};
use blackwall_store::AgentRecord;
use serde_json::{Value, json};

use super::{if_present, text_of};

fn private(agent: &Agent) -> Option<(PathBuf, Value)> {
    let path = agent.private.join(&agent.profile.dialogs.as_ref()?.file);
    read_dialogs(&path).map(|fields| (path, fields.into()))
}

/// Saves it outside, before the private file gets its stand-in.
pub fn keep(agent: &Agent) -> Result<()> {
    let Some((_, private)) = private(agent) else { return Ok(()) };
    let mut own = json!({});
    // Where the user's file is denied, an earlier copy cannot be told from a key of the sandbox's own.
    let pointers = agent.profile.key_pointers("dialogs:").filter(|_| agent.host_dialogs.is_some());
    for pointer in pointers {
        let key = private.pointer(pointer).and_then(Value::as_str);
        if let Some(key) = key.filter(|it| !is_lasting_stand_in(it))
            && agent.users_dialogs().pointer(pointer).is_none()
        {
            put(&mut own, pointer, key.into());
        }
    }
    if own != json!({}) {
        let record = AgentRecord::OwnKeys.beside(&agent.private);
        blackwall_store::store(&record, own.to_string().as_bytes())?;
    }
    Ok(())
}

pub fn forget_if_signed_out(agent: &Agent) -> Result<()> {
    let record = AgentRecord::OwnKeys.beside(&agent.private);
    if record.exists() && agent.has_dropped_its_keys() {
        if_present(std::fs::remove_file(record))?;
    }
    Ok(())
}

/// For a launch whose login is inside.
pub fn give_back(agent: &Agent) -> Result<()> {
    forget_if_signed_out(agent)?;
    if let Some((own, (path, mut private))) = agent.own_keys().zip(private(agent)) {
        overlay(&mut private, own);
        save(&path, &text_of(&private), 0o600)?;
        std::fs::remove_file(AgentRecord::OwnKeys.beside(&agent.private))?;
    }
    Ok(())
}
