//! Keeping the copies of the user's conversations and notes from a sandbox to which the originals are denied.
//!
//! A copy may have gone on inside, so it is not removed. It waits beside the agent's folder, and
//! comes back at the first launch without the denial.

use std::io;
use std::path::Path;

use anyhow::Result;
use blackwall_confine::tree::{Tree, move_aside};
use blackwall_messages::say;
use blackwall_paths::files::{open_folder, remove_all};
use blackwall_plan::Agent;
use blackwall_store::{AgentRecord, make_folder};
use rustix::fs::{AtFlags, FileType};

use super::history::{Record, files_in};
use super::if_present;

pub fn prepare(agent: &Agent, private: &Tree) -> Result<()> {
    let path = AgentRecord::Withheld.beside(&agent.private);
    if agent.host_history().is_none() {
        withhold(agent, private, &path)
    } else if path.exists() {
        bring_back(agent, private, &path)
    } else {
        Ok(())
    }
}

fn withhold(agent: &Agent, private: &Tree, path: &Path) -> Result<()> {
    let mut record = Record::load(agent)?;
    if record.copied.is_empty() {
        return Ok(());
    }
    make_folder(path)?;
    let withheld = Tree(open_folder(path)?);
    for name in &record.copied {
        move_file(private, &withheld, name)?;
    }
    say(format_args!(
        "your conversations with {} are denied, or its auto-memory is, so the copies of both wait in {} for a launch that allows them",
        agent.profile.title,
        path.display()
    ));
    record.copied.clear();
    record.save()
}

fn bring_back(agent: &Agent, private: &Tree, path: &Path) -> Result<()> {
    let (mut record, names) = (Record::load(agent)?, files_in(path, "".as_ref())?);
    record.copied.extend(names.iter().cloned());
    record.save()?;
    let withheld = Tree(open_folder(path)?);
    for name in &names {
        move_file(&withheld, private, name)?;
    }
    if_present(remove_all(path))?;
    Ok(())
}

/// Moves a regular file to the same name in another tree. Anything else is no copy, and stays.
fn move_file(from: &Tree, to: &Tree, path: &Path) -> io::Result<()> {
    let kind = |folder: &_, name: &Path| {
        let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into);
        if_present(found).map(|found| found.map(|it| FileType::from_raw_mode(it.st_mode)))
    };
    let (source, name) = from.make_parent(path)?;
    if kind(&source, name)? != Some(FileType::RegularFile) {
        return Ok(());
    }
    let (target, _) = to.make_parent(path)?;
    if kind(&target, name)?.is_some() {
        move_aside(&target, path)?;
    }
    Ok(rustix::fs::renameat(source, name, target, name)?)
}
