//! A project's log of network decisions. It knows hosts and ports, and never a URL or a header.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::State;

/// Past this size the log becomes the older half, and the last older half goes.
const HALF: u64 = 512 << 10;
/// A decision that repeats is logged again only after this many seconds.
const QUIET: i64 = 60;
const REMEMBERED: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    /// Seconds since 1970.
    pub time: i64,
    pub allowed: bool,
    pub host: String,
    /// `None` for a name that was only looked up.
    pub port: Option<u16>,
    /// Why it was refused.
    pub reason: Option<String>,
}

/// A host, a port, and whether that was allowed.
type Decision = (String, Option<u16>, bool);

pub struct Log {
    path: PathBuf,
    last: Mutex<HashMap<Decision, i64>>,
}

impl State {
    pub fn log(&self, project: &Path) -> Log {
        Log { path: self.project_folder(project).join("log.jsonl"), last: Mutex::default() }
    }
}

impl Log {
    pub fn add(&self, host: &str, port: Option<u16>, refusal: Option<&str>) {
        let (time, allowed) = (time::OffsetDateTime::now_utc().unix_timestamp(), refusal.is_none());
        let mut last = self.last.lock().expect("no holder panics");
        if last.len() >= REMEMBERED {
            last.clear();
        }
        let last = last.entry((host.to_owned(), port, allowed)).or_insert(i64::MIN);
        if *last < time - QUIET {
            *last = time;
            // A full disk is no reason to cut the sandbox off.
            let _ = self.append(&Entry {
                version: 1,
                time,
                allowed,
                host: host.to_owned(),
                port,
                reason: refusal.map(Into::into),
            });
        }
    }

    fn append(&self, entry: &Entry) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).mode(0o600).open(&self.path)?;
        file.write_all((serde_json::to_string(entry)? + "\n").as_bytes())?;
        if file.metadata()?.len() > HALF {
            fs::rename(&self.path, self.older())?;
        }
        Ok(())
    }

    /// Oldest first. A line that a crash has cut is passed over.
    pub fn entries(&self) -> Vec<Entry> {
        let text =
            [&self.older(), &self.path].map(|path| fs::read_to_string(path).unwrap_or_default());
        text.iter()
            .flat_map(|text| text.lines())
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    fn older(&self) -> PathBuf {
        self.path.with_extension("older.jsonl")
    }
}
