//! Copying in the notes that the unconfined agent has taken on this project. None is ever copied back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{open_folder, read_text};
use blackwall_paths::walk;
use blackwall_plan::{Agent, Copied};
use blackwall_store::AgentRecord;
use serde::{Deserialize, Serialize};

use super::{history, if_present, save_in};

const BUDGET: usize = 5000;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The text of each of the user's notes as it was last copied in, by its path in the private folder.
    notes: BTreeMap<PathBuf, String>,
}

pub fn bring(agent: &Agent) -> Result<()> {
    let Some(Copied { name, source: Some(source) }) = &agent.auto_memory else { return Ok(()) };
    let path = AgentRecord::AutoMemory.beside(&agent.private);
    let record = if_present(std::fs::read(&path))?.and_then(|it| serde_json::from_slice(&it).ok());
    let Record { version, notes: earlier } =
        record.unwrap_or(Record { version: 1, notes: BTreeMap::new() });
    ensure!(version == 1, "{} is from a newer Blackwall; upgrade this one", path.display());
    let notes = notes_in(source, name)?;
    if notes == earlier {
        return Ok(());
    }
    // A denial takes out what that record lists, so it comes first.
    let mut copies = history::Record::load(agent)?;
    copies.copied.extend(notes.keys().cloned());
    copies.save()?;

    let private = Tree(open_folder(&agent.private)?);
    for name in notes.keys().chain(earlier.keys()).collect::<BTreeSet<_>>() {
        let (base, users) = (earlier.get(name), notes.get(name));
        let inside = read_text(&agent.private.join(name)).ok();
        match (users, inside.filter(|it| Some(it) != base)) {
            _ if users == base => {}
            (Some(users), None) => save_in(&private, name, users.as_bytes())?,
            (Some(users), Some(inside)) => {
                save_in(&private, name, joined(&inside, base, users).as_bytes())?
            }
            (None, None) => private.remove(name)?,
            (None, Some(_)) => {}
        }
    }
    blackwall_store::store(&path, &serde_json::to_vec(&Record { version, notes })?)
}

fn notes_in(source: &Path, name: &Path) -> Result<BTreeMap<PathBuf, String>> {
    let mut files = Vec::new();
    let walked = walk(source, BUDGET, |folder, file, kind| {
        let is_note = kind.is_file() && file.to_str().is_some_and(|it| it.ends_with(".md"));
        files.extend(is_note.then(|| folder.join(file)));
        true
    });
    ensure!(walked.complete, "{} holds more than {BUDGET} names", source.display());
    files.iter().map(|file| Ok((name.join(file.strip_prefix(source)?), read_text(file)?))).collect()
}

/// Where both sides have changed a note, such as the index, the lines that the user's gained are added.
fn joined(inside: &str, base: Option<&String>, users: &str) -> String {
    let known: BTreeSet<_> =
        inside.lines().chain(base.into_iter().flat_map(|it| it.lines())).collect();
    let lines = inside.lines().chain(users.lines().filter(|line| !known.contains(line)));
    lines.flat_map(|line| [line, "\n"]).collect()
}
