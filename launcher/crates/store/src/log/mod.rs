//! A project's log of network decisions. It knows hosts and ports, and never a URL or a header.
//!
//! A sandbox chooses how many requests it makes, so each run may write only so many lines. Past
//! that, its requests are counted and not listed.

mod compaction;
mod files;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use files::Files;
use serde::{Deserialize, Serialize};

use super::State;

/// A decision that repeats gets a new line only after this many seconds.
const REPEAT_INTERVAL: i64 = 60;
/// How many different refusals one run may list, and how many different allowed hosts.
const LIST_LIMIT: usize = 1000;
/// The host of an entry that counts requests to hosts that are not listed.
const OTHER_HOSTS: &str = "*";

#[derive(Clone, Serialize, Deserialize)]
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
    /// How many requests the entry stands for. `None` means one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// A number that the entries of one run share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
}

/// What the entries for repeats of one request have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Decision {
    host: String,
    port: Option<u16>,
    refusal: Option<String>,
}

impl Decision {
    fn about_other_hosts(allowed: bool) -> Self {
        let refusal = (!allowed).then(|| "too many hosts to list".to_owned());
        Self { host: OTHER_HOSTS.to_owned(), port: None, refusal }
    }

    fn of(entry: &Entry) -> Self {
        Self { host: entry.host.clone(), port: entry.port, refusal: entry.reason.clone() }
    }

    fn into_entry(self, time: i64, run: Option<u32>, count: Option<u64>) -> Entry {
        let Self { host, port, refusal } = self;
        Entry {
            version: 1,
            time,
            allowed: refusal.is_none(),
            host,
            port,
            reason: refusal,
            count,
            run,
        }
    }
}

/// The log, as one run writes it or one command reads it.
pub struct Log {
    files: Files,
    run: u32,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// When each decision last got a line.
    listed: BTreeMap<Decision, i64>,
    allowed_listed: usize,
    refusals_listed: usize,
    /// Requests that got no line, and whose count is still to be written.
    unwritten: BTreeMap<Decision, u64>,
    first_error: Option<io::Error>,
}

impl State {
    pub fn log(&self, project: &Path) -> Log {
        let run = time::OffsetDateTime::now_utc().nanosecond() ^ std::process::id();
        Log {
            files: Files::in_folder(&self.project_folder(project)),
            run,
            progress: Mutex::default(),
        }
    }
}

impl Log {
    /// Notes a request that was allowed or refused.
    pub fn add(&self, host: &str, port: Option<u16>, refusal: Option<&str>) {
        let refusal = refusal.map(Into::into);
        self.record(Decision { host: host.to_owned(), port, refusal }, true);
    }

    /// Notes an allowed request to a host that a rule names exactly. The policy bounds how many of
    /// those there are, so a flood of others cannot keep one from being listed.
    pub fn add_named(&self, host: &str, port: u16) {
        self.record(Decision { host: host.to_owned(), port: Some(port), refusal: None }, false);
    }

    fn record(&self, decision: Decision, is_limited: bool) {
        let (time, allowed) = (now(), decision.refusal.is_none());
        let progress = &mut *self.progress.lock().expect("no holder panics");
        let listed =
            if allowed { &mut progress.allowed_listed } else { &mut progress.refusals_listed };
        match progress.listed.get(&decision) {
            Some(last) if time - last <= REPEAT_INTERVAL => {
                if !allowed {
                    *progress.unwritten.entry(decision).or_default() += 1;
                }
                return;
            }
            None if is_limited && *listed >= LIST_LIMIT => {
                *progress.unwritten.entry(Decision::about_other_hosts(allowed)).or_default() += 1;
                return;
            }
            None => *listed += usize::from(is_limited),
            Some(_) => {}
        }
        progress.listed.insert(decision.clone(), time);
        self.write(progress, &[decision.into_entry(time, Some(self.run), None)]);
    }

    /// Writes the counts of the requests that have had no line of their own.
    pub fn flush(&self) {
        let progress = &mut *self.progress.lock().expect("no holder panics");
        let entries: Vec<_> = std::mem::take(&mut progress.unwritten)
            .into_iter()
            .map(|(decision, count)| decision.into_entry(now(), Some(self.run), Some(count)))
            .collect();
        if !entries.is_empty() {
            self.write(progress, &entries);
        }
    }

    /// Flushes, and returns the first error of any write in this run.
    pub fn finish(&self) -> Result<()> {
        self.flush();
        let error = self.progress.lock().expect("no holder panics").first_error.take();
        error.map_or(Ok(()), Err).with_context(|| {
            format!("the network log is incomplete: cannot write {}", self.files.newer.display())
        })
    }

    /// A full disk is no reason to cut the sandbox off, so an error waits for [`Self::finish`].
    fn write(&self, progress: &mut Progress, entries: &[Entry]) {
        if let Err(error) = self.files.append(entries) {
            progress.first_error.get_or_insert(error);
        }
    }

    /// Oldest first, with each count added to the entry that it belongs to.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entries = self.files.read();
        let entries =
            entries.with_context(|| format!("cannot read {}", self.files.newer.display()))?;
        Ok(compaction::merge_counts(entries))
    }
}

fn now() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floods_in_many_runs_are_counted_and_erase_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::at(blackwall_paths::ResolvedPath::of(folder.path()));
        let (project, long) = (Path::new("/project"), "a".repeat(200));
        let stored = state.project_folder(project);
        crate::make_folder(&stored).unwrap();
        let oldest =
            r#"{"version":1,"time":1,"allowed":true,"host":"oldest","port":1,"reason":null}"#;
        std::fs::write(stored.join("log.jsonl"), format!("{oldest}\n")).unwrap();
        for run in 0..8 {
            let log = Log { run, ..state.log(project) };
            log.add(&format!("first-{run}"), None, Some("no"));
            for number in 0..1500 {
                log.add(&format!("{number}.{long}"), Some(80), Some("no"));
                log.add(&format!("{number}.{long}"), Some(443), None);
            }
            log.add_named(&format!("named-{run}"), 443);
            log.finish().unwrap();
        }
        let entries = state.log(project).entries().unwrap();
        let has = |host: &str| entries.iter().any(|entry| entry.host == host);
        assert!(has("oldest") && has("named-7"));
        assert!((0..8).all(|run| has(&format!("first-{run}"))));
        assert_eq!(entries.iter().map(|it| it.count.unwrap_or(1)).sum::<u64>(), 1 + 8 * 3002);
        let sizes = stored.read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len());
        assert!(sizes.sum::<u64>() <= 1 << 20);
    }
}
