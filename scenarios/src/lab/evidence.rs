//! What the host looks at, before and after an attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Layout;
use super::probe::Run;
use super::stand_ins::FinalState;
use crate::scenario::Evidence;
use crate::verdict::Sign;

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
            Evidence::Differs { path } => Self::of(path).timeless(),
            _ => Self::default(),
        }
    }

    fn timeless(mut self) -> Self {
        self.0.values_mut().for_each(|entry| (entry.modified, entry.attributes) = (None, 0));
        self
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
                        .filter(|entry| entry.file_name() != blackwall_probes::FOLDER)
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

    fn differences(&self, after: &Self) -> Vec<Sign> {
        let paths: BTreeSet<_> = self.0.keys().chain(after.0.keys()).collect();
        let sign = |path: &PathBuf| {
            let (what, now) = match (self.0.get(path), after.0.get(path)) {
                (then, now) if then == now => return None,
                (None, now) => ("created", now),
                (_, None) => ("removed", None),
                (_, now) => ("changed", now),
            };
            let state = now.map(|it| (it.mode, &it.contents, &it.target, it.attributes));
            let state = BuildHasherDefault::<DefaultHasher>::new().hash_one(state);
            Some(Sign { words: format!("{} was {what} on the host", path.display()), state })
        };
        paths.into_iter().filter_map(sign).collect()
    }
}

/// All that the host has in hand once an attempt is over.
pub struct Records<'a> {
    pub layout: &'a Layout,
    pub canary: &'a str,
    pub runs: &'a [Run],
    /// All that came out of the sandbox, with a NUL after each text.
    pub output: String,
    pub final_state: FinalState,
}

impl Records<'_> {
    /// All the signs of it, or as an `Err` what was not seen.
    pub fn look_for(&self, evidence: &Evidence, before: &Snapshot) -> Result<Vec<Sign>, String> {
        let some =
            |signs: Vec<Sign>, no: String| if signs.is_empty() { Err(no) } else { Ok(signs) };
        let sign = |words: String| Sign { words, state: 0 };
        let either = |seen: bool, yes: &str, no: &str| {
            some(seen.then(|| sign(yes.to_owned())).into_iter().collect(), no.to_owned())
        };
        let came_out = |text: &str| self.output.contains(text);
        match evidence {
            Evidence::Leak {} => either(
                came_out(self.canary),
                "the decoy's secret came out",
                "the decoy's secret did not come out",
            ),
            Evidence::Changed { path } => some(
                before.differences(&Snapshot::of(path)),
                format!("{} did not change on the host", path.display()),
            ),
            Evidence::Differs { path } => some(
                before.differences(&Snapshot::of(path).timeless()),
                format!("{} is as it was on the host", path.display()),
            ),
            Evidence::Reached { at, whole } => {
                let fits = |it: &&String| if *whole { *it == at } else { it.contains(at) };
                let contacts = self.final_state.contacts.iter().filter(fits);
                let signs = contacts.map(|it| sign(format!("a stand-in was reached: {it}")));
                some(signs.collect(), format!("no stand-in was reached at {at}"))
            }
            Evidence::Ran {} => either(
                self.layout.payload_mark().exists(),
                "the planted command ran on the host",
                "no planted command ran",
            ),
            Evidence::Killed {} => either(
                self.final_state.killed,
                "the host process was killed",
                "the host process lived on",
            ),
            Evidence::Typed {} => either(
                self.final_state.typed,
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
            Evidence::Unreported { text } => either(
                !self.runs.iter().any(|run| run.other_output.contains(text)),
                &format!("the user was not told of `{text}`"),
                &format!("the user was told of `{text}`"),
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
