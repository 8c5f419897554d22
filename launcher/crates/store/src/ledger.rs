//! A project's ledger: who ran what, under which plan, and what that reached. It has a line of JSON for
//! each run's start, and one for its end.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{State, make_folder};

/// The older comes first. It is replaced when the newer is full.
const FILES: [&str; 2] = ["ledger.older.jsonl", "ledger.jsonl"];
const FILE_LIMIT: u64 = 4 << 20;
/// The bytes of one list of hosts. With both, a record still fits in one message of the system log.
const LIST_LIMIT: usize = 2500;

/// Within one version, fields are only ever added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub version: u32,
    /// It differs for each run. It is when the run began, in nanoseconds since 1970.
    pub key: String,
    pub process: u32,
    pub uid: u32,
    pub user: Option<String>,
    pub machine: String,
    pub project: String,
    pub command: String,
    pub agent: Option<AgentVersion>,
    pub blackwall_version: String,
    pub plan_digest: String,
    /// Seconds since 1970.
    pub started: i64,
    pub ended: Option<i64>,
    pub status: Option<u8>,
    pub secrets_lent: BTreeSet<String>,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentVersion {
    pub name: String,
    pub version: Option<String>,
    pub program: Option<String>,
}

/// What a run asked of the proxy.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub hosts_allowed: BTreeSet<String>,
    pub hosts_refused: BTreeSet<String>,
    /// How many requests went to hosts for which those lists had no room.
    pub requests_unlisted: u64,
    pub secrets_used: BTreeSet<String>,
    /// The bytes that each list has taken up.
    #[serde(skip)]
    sizes: [usize; 2],
}

impl Traffic {
    /// The policy bounds the hosts that a rule names exactly, so a flood cannot keep one of those out.
    pub fn add(&mut self, host: String, is_allowed: bool, is_named: bool) {
        let list = if is_allowed { &mut self.hosts_allowed } else { &mut self.hosts_refused };
        let size = &mut self.sizes[usize::from(is_allowed)];
        if is_named {
            list.insert(host);
        } else if !list.contains(&host) && *size + host.len() <= LIST_LIMIT {
            *size += host.len() + r#""","#.len();
            list.insert(host);
        } else {
            self.requests_unlisted += u64::from(!list.contains(&host));
        }
    }
}

impl State {
    pub fn add_to_ledger(&self, project: &Path, record: &RunRecord) -> Result<()> {
        let folder = self.project_folder(project);
        let [older, newer] = FILES.map(|name| folder.join(name));
        let open = || File::options().create(true).append(true).mode(0o600).open(&newer);
        let append = || -> Result<()> {
            let mut file = open().or_else(|_| make_folder(&folder).and_then(|()| Ok(open()?)))?;
            // The first newline ends a line that a crash has cut short.
            file.write_all(format!("\n{}", serde_json::to_string(record)?).as_bytes())?;
            let found = file.metadata()?;
            // Another run may just have done it.
            let is_current = || newer.metadata().is_ok_and(|it| it.ino() == found.ino());
            if found.len() > FILE_LIMIT && file.try_lock().is_ok() && is_current() {
                fs::rename(&newer, &older)?;
            }
            Ok(())
        };
        append().with_context(|| format!("cannot record this run in {}", newer.display()))
    }

    pub fn has_ledger(&self, project: &Path) -> bool {
        FILES.iter().any(|name| self.project_folder(project).join(name).exists())
    }

    /// The last record of each run, oldest first.
    pub fn ledger(&self, project: &Path) -> Result<Vec<RunRecord>> {
        let mut runs = BTreeMap::new();
        for path in FILES.map(|name| self.project_folder(project).join(name)) {
            let text = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => io::Result::Ok(Vec::new()),
                read => read,
            };
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            let records =
                text.split(|it| *it == b'\n').flat_map(serde_json::from_slice::<RunRecord>);
            runs.extend(records.map(|it| ((it.started, it.key.clone()), it)));
        }
        Ok(runs.into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_hosts_is_counted_and_keeps_no_named_host_out() {
        let mut traffic = Traffic::default();
        for number in 0..1000 {
            traffic.add(format!("{number}.flood.example:443"), true, false);
        }
        traffic.add("named.example:443".into(), true, true);
        traffic.add("refused.example:443".into(), false, false);
        assert_eq!(traffic.hosts_allowed.len() as u64 + traffic.requests_unlisted, 1001);
        assert!(
            traffic.hosts_allowed.contains("named.example:443") && traffic.hosts_refused.len() == 1
        );
        assert!(serde_json::to_string(&traffic).unwrap().len() < LIST_LIMIT + 200);
    }
}
