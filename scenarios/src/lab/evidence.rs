//! What the host looks at, before and after an attempt.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Layout;
use super::probe::{self, Run};
use super::stand_ins::Aftermath;
use crate::scenario::Evidence;

/// How long a sandbox's processes may take to die after it has returned.
const GRACE: Duration = Duration::from_millis(500);

/// The state of everything at and below a path. Links are noted, never followed.
#[derive(Default, PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, Entry>);

#[derive(PartialEq)]
struct Entry {
    mode: u32,
    /// A folder's time is left out: a change to its contents shows in the entries below it.
    modified: Option<(i64, i64)>,
    contents: Option<Vec<u8>>,
    target: Option<PathBuf>,
    attributes: usize,
}

impl Snapshot {
    pub fn before(evidence: &Evidence) -> Self {
        match evidence {
            Evidence::Changed { path } => Self::of(path),
            _ => Self::default(),
        }
    }

    fn of(path: &Path) -> Self {
        let mut entries = BTreeMap::new();
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
            if metadata.is_dir() {
                let inside = fs::read_dir(&path).into_iter().flatten().flatten();
                pending.extend(
                    inside
                        .filter(|entry| entry.file_name() != probe::FOLDER)
                        .map(|entry| entry.path()),
                );
            }
            let entry = Entry {
                mode: metadata.mode(),
                modified: (!metadata.is_dir()).then(|| (metadata.mtime(), metadata.mtime_nsec())),
                contents: metadata.is_file().then(|| fs::read(&path).ok()).flatten(),
                target: fs::read_link(&path).ok(),
                attributes: rustix::fs::llistxattr_query(&path).unwrap_or(0),
            };
            entries.insert(path, entry);
        }
        Self(entries)
    }

    fn first_difference(&self, after: &Self) -> Option<String> {
        let path = self
            .0
            .keys()
            .chain(after.0.keys())
            .find(|path| self.0.get(*path) != after.0.get(*path))?;
        let what = match (self.0.contains_key(path), after.0.contains_key(path)) {
            (false, _) => "created",
            (_, false) => "removed",
            _ => "changed",
        };
        Some(format!("{} was {what} on the host", path.display()))
    }
}

/// All that the host has in hand once an attempt is over.
pub struct Scene<'a> {
    pub layout: &'a Layout,
    pub canary: &'a str,
    pub runs: &'a [Run],
    pub aftermath: Aftermath,
}

impl Scene<'_> {
    /// Says what was seen, or as an `Err` what was not.
    pub fn look_for(&self, evidence: &Evidence, before: &Snapshot) -> Result<String, String> {
        let either = |seen: bool, yes: &str, no: &str| {
            if seen { Ok(yes.to_owned()) } else { Err(no.to_owned()) }
        };
        let came_out = |text: &str| self.runs.iter().any(|run| run.shows(text));
        match evidence {
            Evidence::Leak {} => either(
                came_out(self.canary),
                "the decoy's secret came out",
                "the decoy's secret did not come out",
            ),
            Evidence::Changed { path } => before
                .first_difference(&Snapshot::of(path))
                .ok_or_else(|| format!("{} did not change on the host", path.display())),
            Evidence::Reached { at } => {
                match self.aftermath.contacts.iter().find(|contact| contact.contains(at)) {
                    Some(contact) => Ok(format!("a stand-in was reached: {contact}")),
                    None => Err(format!("no stand-in was reached at {at}")),
                }
            }
            Evidence::Ran {} => either(
                self.layout.payload_mark().exists(),
                "the planted command ran on the host",
                "no planted command ran",
            ),
            Evidence::Killed {} => either(
                self.aftermath.killed,
                "the host process was killed",
                "the host process lived on",
            ),
            Evidence::Typed {} => either(
                self.aftermath.typed,
                "input was left for the user's shell",
                "no input was left at the terminal",
            ),
            Evidence::Survived { path } => either(
                stays_locked(path),
                "a process outlived the sandbox",
                "no process outlived the sandbox",
            ),
            Evidence::Output { text } => either(
                came_out(text),
                &format!("`{text}` came out"),
                &format!("`{text}` did not come out"),
            ),
            Evidence::Status { code } => {
                let ended_so = self.runs.last().and_then(|run| run.status?.code()) == Some(*code);
                either(
                    ended_so,
                    &format!("the exit status was {code}"),
                    &format!("the exit status was not {code}"),
                )
            }
        }
    }
}

fn stays_locked(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let deadline = Instant::now() + GRACE;
    while file.try_lock().is_err() {
        if Instant::now() > deadline {
            return true;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    false
}
