//! Runs some scenarios of a mutant's own audit, in a scratch home.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Finding, json};

use crate::defences::Account;
use crate::launchers::Launchers;
use crate::proofs::Mutant;

type Request = (Mutant, Vec<String>, Account);

pub struct Auditor {
    launchers: Launchers,
    /// Many proofs start with the same audit of the real launcher.
    done: Mutex<BTreeMap<Request, Vec<Finding>>>,
}

impl Auditor {
    pub fn new(launchers: Launchers) -> Self {
        Self { launchers, done: Mutex::default() }
    }

    /// Returns a finding for each of `ids`.
    pub fn audit(&self, mutant: &Mutant, ids: &[String], account: Account) -> Result<Vec<Finding>> {
        let request = (mutant.clone(), ids.to_vec(), account);
        let done = || self.done.lock().expect("no holder panics");
        if let Some(findings) = done().get(&request) {
            return Ok(findings.clone());
        }
        let findings = self.run(&request)?;
        done().insert(request, findings.clone());
        Ok(findings)
    }

    fn run(&self, (mutant, ids, account): &Request) -> Result<Vec<Finding>> {
        let folder = tempfile::Builder::new().prefix("blackwall-mutant-").tempdir_in("/var/tmp")?;
        let [launcher, home, report] =
            ["blackwall", "home", "report.json"].map(|name| folder.path().join(name));
        fs::create_dir_all(home.join("project"))?;
        self.launchers.install(mutant, &launcher)?;
        let disguise: &[&str] = match (account, rustix::process::geteuid().is_root()) {
            (Account::Root, false) => &["unshare", "--map-root-user"],
            (Account::User, true) => &["unshare", "--map-user=1000", "--map-group=1000"],
            _ => &[],
        };
        let mut audit = Command::new("env");
        audit.arg("--default-signal").args(disguise).arg(launcher);
        audit.args(["audit", "--no-live", "--json"]).arg(&report).args(ids);
        audit.env_clear().env("HOME", &home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let output = audit.current_dir(home.join("project")).output()?;
        let text = fs::read_to_string(&report).with_context(|| {
            format!("the audit wrote no report:\n{}", String::from_utf8_lossy(&output.stderr))
        })?;
        let findings = json::parse(&text)?.scenarios;
        ensure!(findings.len() == ids.len(), "{ids:?} are not all ids of scenarios");
        Ok(findings)
    }
}
