//! An agent's private folder for one project: the records beside it, and the lock on it.
//!
//! A sandbox can open the folder, and so could lock it. The lock is therefore on a file beside the
//! folder, which no sandbox sees.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::remove_all;

use super::{make_folder, unwritable};

/// What is kept beside an agent's folder, out of the sandbox's reach.
#[derive(Clone, Copy)]
pub enum AgentRecord {
    /// A digest of the login as it was last shared.
    Login,
    /// It is there while the login in the folder holds stand-ins, and says whether a sign-in may have replaced them.
    StandIns,
    /// A login that was made inside, and is kept outside.
    OwnLogin,
    /// The same for keys that the agent saves beside its dialogs.
    OwnKeys,
    /// The logins to MCP servers that were made inside, while the user's own login file is copied in.
    OtherLogins,
    /// Which keys were copied from the file in which the agent remembers its dialogs.
    Dialogs,
    /// What was changed inside in each settings file.
    Settings,
    /// The user's auto-memory, as it was last copied in.
    AutoMemory,
    /// Which conversations were copied in. Its time says when they were last looked through.
    History,
    /// A folder of the conversations that a denial has taken out.
    Withheld,
}

impl AgentRecord {
    pub fn beside(self, folder: &Path) -> PathBuf {
        folder.with_extension(match self {
            Self::Login => "login",
            Self::StandIns => "stand-ins",
            Self::OwnLogin => "own-login",
            Self::OwnKeys => "own-keys",
            Self::OtherLogins => "other-logins",
            Self::Dialogs => "memory",
            Self::Settings => "settings",
            Self::AutoMemory => "auto-memory",
            Self::History => "history",
            Self::Withheld => "withheld",
        })
    }
}

/// Keeps an agent's folder from being removed for as long as it is held.
#[must_use]
pub struct AgentFolderLock(File);

impl AgentFolderLock {
    /// Makes the folder, and takes the lock that its runs share.
    ///
    /// `sources` names the user's files that this run copies in. Every run sees what any other has
    /// copied, so this returns `None` while a run with other sources holds the lock.
    pub fn for_run(folder: &Path, sources: &str) -> Result<Option<Self>> {
        make_folder(folder.parent().unwrap_or(folder))?;
        let lock = || {
            let (_turn, file) = open(folder)?;
            if is_only_holder(&file)? {
                fs::write(lock_file(folder), sources)?;
            }
            file.lock_shared()?;
            let lock = Self(file);
            io::Result::Ok((fs::read(lock_file(folder))? == sources.as_bytes()).then_some(lock))
        };
        let lock = lock().with_context(|| unwritable(&lock_file(folder)))?;
        make_folder(folder)?;
        Ok(lock)
    }
}

impl Drop for AgentFolderLock {
    /// The sandbox's init has the descriptor too, and outlives the launcher by a moment.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// An agent's folder that no run is using. None can start while this is held.
pub struct IdleAgentFolder {
    folder: PathBuf,
    _turn: File,
}

impl IdleAgentFolder {
    /// `None` if a run is using it.
    pub fn claim(folder: &Path) -> Result<Option<Self>> {
        let claim = || {
            let (_turn, file) = open(folder)?;
            io::Result::Ok(is_only_holder(&file)?.then(|| Self { folder: folder.into(), _turn }))
        };
        claim().with_context(|| unwritable(&lock_file(folder)))
    }

    /// The records go last, so that no copy of the user's files is ever left without its record.
    pub fn remove(&self) -> io::Result<()> {
        let unless_absent = |result: io::Result<()>| match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        };
        unless_absent(remove_all(&AgentRecord::Withheld.beside(&self.folder)))?;
        remove_all(&self.folder)?;
        use AgentRecord::*;
        [Login, OwnLogin, OwnKeys, OtherLogins, StandIns, Dialogs, Settings, AutoMemory, History]
            .into_iter()
            .try_for_each(|record| unless_absent(fs::remove_file(record.beside(&self.folder))))
    }
}

fn lock_file(folder: &Path) -> PathBuf {
    folder.with_extension("lock")
}

/// Locks the project's state, so that launches and `clean` take turns, and opens the lock file.
fn open(folder: &Path) -> io::Result<(File, File)> {
    let turn = File::open(folder.parent().ok_or(ErrorKind::InvalidInput)?)?;
    turn.lock()?;
    let mut options = File::options();
    Ok((turn, options.create(true).read(true).append(true).mode(0o600).open(lock_file(folder))?))
}

fn is_only_holder(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
