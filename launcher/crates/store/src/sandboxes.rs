//! The sandboxes that are running: a record of each, and the socket at which its launcher listens.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::path_of;
use serde::{Deserialize, Serialize};

use super::{State, make_folder, paths_in, unwritable};

#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    pub version: u32,
    /// The launcher's process id.
    pub id: u32,
    /// Seconds since 1970.
    pub started: i64,
    pub project: String,
    pub command: String,
    pub backend: String,
}

/// A launch's own record, which is locked for as long as it counts. Dropping this removes it.
pub struct Registration {
    folder: File,
    record: File,
    id: u32,
    sockets: Vec<String>,
}

impl Registration {
    pub fn id(&self) -> u32 {
        self.id
    }

    /// A socket that goes with the record. Returns its name in the folder too.
    pub fn listen(&mut self, purpose: &str) -> io::Result<(UnixListener, String)> {
        let name = format!("{}.{purpose}", self.id);
        // It is reached through its open folder, since its whole path may be too long for a socket.
        let path = path_of(&self.folder)?.join(&name);
        let listener = UnixListener::bind(&path).or_else(|_| {
            fs::remove_file(&path)?;
            UnixListener::bind(&path)
        })?;
        self.sockets.push(name.clone());
        Ok((listener, name))
    }

    pub fn publish(&mut self, running: &Running) -> io::Result<()> {
        self.record.write_all(&serde_json::to_vec(running)?)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for name in self.sockets.iter().chain([&self.id.to_string()]) {
            let _ = rustix::fs::unlinkat(&self.folder, name, rustix::fs::AtFlags::empty());
        }
    }
}

impl State {
    pub const CONTROL: &str = "control";

    pub fn sandboxes_folder(&self) -> PathBuf {
        self.part("sandboxes")
    }

    /// The sandbox's id is this process's, unless another namespace has taken it.
    pub fn register(&self) -> Result<Registration> {
        let path = self.sandboxes_folder();
        let folder = File::open(&path).or_else(|_| {
            make_folder(&path)?;
            anyhow::Ok(File::open(&path)?)
        })?;
        for id in std::process::id()..u32::MAX {
            let file = path.join(id.to_string());
            let record = File::options().create(true).append(true).open(&file);
            let record = record.with_context(|| unwritable(&file))?;
            if record.try_lock().is_ok() && file.exists() {
                if record.metadata()?.len() > 0 {
                    record.set_len(0)?;
                }
                return Ok(Registration { folder, record, id, sockets: Vec::new() });
            }
        }
        anyhow::bail!(unwritable(&path))
    }

    /// Oldest first. The records of launches that were killed are removed.
    pub fn running(&self) -> Vec<Running> {
        let paths = paths_in(&self.sandboxes_folder());
        let one = |path: &PathBuf| {
            let record = File::open(path).ok()?;
            if record.try_lock_shared().is_err() {
                return serde_json::from_reader::<_, Running>(io::BufReader::new(record)).ok();
            }
            let its = paths.iter().filter(|it| it.file_stem() == path.file_name());
            its.for_each(|it| drop(fs::remove_file(it)));
            None
        };
        let mut all: Vec<_> =
            paths.iter().filter(|path| path.extension().is_none()).filter_map(one).collect();
        all.sort_by_key(|it| (it.started, it.id));
        all
    }

    pub fn call_sandbox(&self, id: u32) -> io::Result<UnixStream> {
        let folder = File::open(self.sandboxes_folder())?;
        UnixStream::connect(path_of(&folder)?.join(format!("{id}.{}", Self::CONTROL)))
    }
}

impl Running {
    pub fn is_in(&self, project: &Path) -> bool {
        self.project == project.to_string_lossy()
    }
}
