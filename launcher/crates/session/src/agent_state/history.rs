//! Copying in the conversations that the unconfined agent has had in this project, and no other's.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use blackwall_paths::files::{HANDLE, open_folder, open_real_at, path_of, temp_file_in};
use blackwall_paths::walk;
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::Agent;

const BUDGET: usize = 500_000;
/// How far into a conversation its folder is looked for.
const HEAD: u64 = 4 << 20;

pub fn bring(agent: &Agent, project: &Path) -> Result<()> {
    let Some(source) = agent.host_history.as_ref().filter(|source| source.is_dir()) else {
        return Ok(());
    };
    // This file's time says what has been looked at already.
    let (stamp, now) = (agent.private.with_extension("history"), SystemTime::now());
    let since = stamp.metadata().and_then(|it| it.modified()).ok();
    let mut changed = Vec::new();
    walk(source, BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        let is_new = || path.metadata().and_then(|it| it.modified()).ok() >= since;
        if kind.is_file() && path.extension() == Some("jsonl".as_ref()) && is_new() {
            changed.push(path);
        }
        true
    });
    let history = &agent.profile.history;
    for path in
        changed.iter().filter(|path| held_in(path, &history.held_in).as_deref() == Some(project))
    {
        copy(path, &agent.private, &history.folder_for(project).join(path.strip_prefix(source)?))?;
    }
    // A file's time comes from a coarser clock.
    Ok(File::create(stamp)?.set_modified(now - std::time::Duration::from_secs(1))?)
}

fn held_in(conversation: &Path, pointer: &str) -> Option<PathBuf> {
    let lines = BufReader::new(File::open(conversation).ok()?.take(HEAD)).lines();
    lines.map_while(Result::ok).find_map(|line| {
        Some(serde_json::from_str::<Value>(&line).ok()?.pointer(pointer)?.as_str()?.into())
    })
}

/// Copies to `name` in the sandbox's state, unless that conversation has gone on inside.
fn copy(source: &Path, private: &Path, name: &Path) -> Result<()> {
    // The sandbox may be planting links there at this moment, so all goes through descriptors.
    let mut folder: OwnedFd = open_folder(private)?;
    for step in name.parent().into_iter().flatten() {
        let _ = rustix::fs::mkdirat(&folder, step, Mode::RWXU);
        folder = open_real_at(&folder, step.as_ref(), HANDLE | OFlags::DIRECTORY)?;
    }
    let last = Path::new(name.file_name().unwrap_or_default());
    if let Ok(earlier) = open_real_at(&folder, last, OFlags::RDONLY | OFlags::NONBLOCK) {
        let mut theirs = BufReader::new(File::open(source)?).bytes();
        if !BufReader::new(File::from(earlier)).bytes().all(|byte| {
            byte.is_ok_and(|byte| theirs.next().is_some_and(|it| it.ok() == Some(byte)))
        }) {
            return Ok(());
        }
    }
    let through = path_of(&folder)?;
    let mut draft = temp_file_in(&through, 0o600)?;
    io::copy(&mut File::open(source)?, draft.as_file_mut())?;
    // The agent takes the latest for the one to continue.
    draft.as_file().set_modified(fs::metadata(source)?.modified()?)?;
    draft.persist(through.join(last))?;
    Ok(())
}
