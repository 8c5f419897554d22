//! Copying in the conversations that the unconfined agent has had in this project, and no other's.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use blackwall_confine::tree::Tree;
use blackwall_paths::files::{
    open_folder, open_real, open_real_at, path_of, restore_owner_access, temp_file_in,
};
use blackwall_paths::walk;
use blackwall_plan::{Agent, Copied};
use blackwall_store::{AgentRecord, path_list};
use rustix::fs::OFlags;
use serde_json::Value;

use super::if_present;

pub const BUDGET: usize = 500_000;
/// No conversation lies deeper in the agent's folder, and a path of this depth is never too long.
const DEPTH_LIMIT: usize = 12;
/// How far into a conversation its folder is looked for.
const HEAD: u64 = 4 << 20;

/// Which conversations were copied in, and when the user's were last looked through.
pub struct Record {
    path: PathBuf,
    /// By their paths from the agent's folder.
    pub copied: BTreeSet<PathBuf>,
    /// What the file lists, if it has a list.
    listed: Option<BTreeSet<PathBuf>>,
    looked_through: SystemTime,
}

impl Record {
    pub fn load(agent: &Agent) -> Result<Self> {
        let path = AgentRecord::History.beside(&agent.private);
        let Some(contents) = if_present(fs::read(&path))? else {
            let (copied, looked_through) = (BTreeSet::new(), SystemTime::UNIX_EPOCH);
            return Ok(Self { path, copied, listed: None, looked_through });
        };
        let listed = path_list::decode(&contents).map(|it| it.map(Path::to_owned).collect());
        let copied = match (listed.clone(), &agent.history) {
            // With no list, any conversation may be a copy.
            (None, Some(Copied { name, .. })) => {
                Tree(open_folder(&agent.private)?).make(name, true, rustix::fs::Mode::RWXU)?;
                let mut files = files_in(&agent.private, name)?;
                files.retain(|path| is_conversation(path));
                files
            }
            (listed, _) => listed.unwrap_or_default(),
        };
        Ok(Self { looked_through: path.metadata()?.modified()?, path, copied, listed })
    }

    pub fn save(&self) -> Result<()> {
        if self.listed.as_ref() == Some(&self.copied) {
            return Ok(());
        }
        let mut file = temp_file_in(self.path.parent().unwrap_or(&self.path), 0o600)?;
        file.write_all(&path_list::encode(self.copied.iter().map(PathBuf::as_path)))?;
        file.as_file().set_modified(self.looked_through)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// The regular files at any depth in `folder`, which lies in `top`, by their paths from `top`.
pub fn files_in(top: &Path, folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let (mut files, mut pending) = (BTreeSet::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        restore_owner_access(&top.join(&folder))?;
        for entry in top.join(&folder).read_dir()? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if kind.is_file() {
                files.insert(path);
            } else if kind.is_dir() && path.iter().count() < DEPTH_LIMIT {
                pending.push(path);
            }
        }
    }
    Ok(files)
}

pub fn is_conversation(path: &Path) -> bool {
    path.extension() == Some("jsonl".as_ref())
}

pub fn bring(agent: &Agent, project: &Path) -> Result<()> {
    let Some(Copied { name, source: Some(source) }) = &agent.history else { return Ok(()) };
    if !source.is_dir() {
        return Ok(());
    }
    let (mut record, now) = (Record::load(agent)?, SystemTime::now());
    let since = Some(record.looked_through);
    let mut changed = Vec::new();
    walk(source, BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        let is_new = || path.metadata().and_then(|it| it.modified()).ok() >= since;
        if kind.is_file() && is_conversation(&path) && is_new() {
            changed.push(path);
        }
        true
    });
    let is_ours = |path: &&PathBuf| {
        let held_in = agent.profile.history.held_in.as_ref();
        held_in.is_none_or(|pointer| first_text_at(path, pointer).is_some_and(|it| *project == *it))
    };
    let mut copies = Vec::new();
    for path in changed.iter().filter(is_ours) {
        copies.push((path, name.join(path.strip_prefix(source)?)));
    }
    // The record comes first, so that no copy is ever missing from it.
    record.copied.extend(copies.iter().map(|(_, name)| name.clone()));
    record.save()?;
    let private = Tree(open_folder(&agent.private)?);
    copies.iter().try_for_each(|(path, name)| copy(path, &private, name))?;
    // A file's time comes from a coarser clock.
    Ok(File::open(&record.path)?.set_modified(now - Duration::from_secs(1))?)
}

/// What the first line that has one holds at `pointer`.
pub fn first_text_at(conversation: &Path, pointer: &str) -> Option<String> {
    let file = File::from(open_real(conversation, OFlags::RDONLY | OFlags::NONBLOCK).ok()?);
    let lines = BufReader::new(file.take(HEAD)).lines();
    lines.map_while(Result::ok).find_map(|line| {
        Some(serde_json::from_str::<Value>(&line).ok()?.pointer(pointer)?.as_str()?.into())
    })
}

/// Copies to `name` in the sandbox's state, unless that conversation has gone on inside.
fn copy(source: &Path, private: &Tree, name: &Path) -> Result<()> {
    // The sandbox may be planting links there at this moment, so all goes through descriptors.
    private.remove_unless_file(name)?;
    let (folder, last) = private.make_parent(name)?;
    if let Ok(earlier) = open_real_at(&folder, last, OFlags::RDONLY | OFlags::NONBLOCK) {
        let mut theirs = BufReader::new(File::open(source)?).bytes();
        if !BufReader::new(File::from(earlier)).bytes().all(|byte| {
            byte.is_ok_and(|byte| theirs.next().is_some_and(|it| it.ok() == Some(byte)))
        }) {
            return Ok(());
        }
    }
    let through = path_of(&folder)?;
    let mut file = temp_file_in(&through, 0o600)?;
    io::copy(&mut File::open(source)?, file.as_file_mut())?;
    // The agent takes the latest for the one to continue.
    file.as_file().set_modified(fs::metadata(source)?.modified()?)?;
    file.persist(through.join(last))?;
    Ok(())
}
