//! Runs a mutant's own audit, in a scratch home.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Finding, Kind, Report, json};
use tempfile::TempDir;

use crate::defences::Account;
use crate::launchers::Launchers;
use crate::proofs::Mutant;

type Request = (Mutant, Vec<String>, Account);

/// How many cases a round of a search has. Each round is longer than the last, up to a limit.
const FIRST_ROUND: u64 = 10;
const LONGEST_ROUND: u64 = 60;

#[derive(Default)]
pub struct Search {
    /// The id of an escape.
    pub found: Option<String>,
    pub cases: u64,
}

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
        let findings = self.install(mutant)?.audit(*account, ids)?.scenarios;
        ensure!(findings.len() == ids.len(), "{ids:?} are not all ids of scenarios");
        Ok(findings)
    }

    /// Searches in short rounds, each with the next seed, until one finds an escape or `most` cases have run.
    pub fn explore(&self, mutant: &Mutant, account: Account, most: u64) -> Result<Search> {
        let installed = self.install(mutant)?;
        // The audit takes up an agent's plan when it finds the agent's program.
        let agents = ["claude", "codex"].map(|name| installed.0.path().join("bin").join(name));
        for agent in agents {
            fs::create_dir_all(agent.with_file_name(""))?;
            std::os::unix::fs::symlink("/usr/bin/true", agent)?;
        }
        let mut search = Search::default();
        for seed in 1_u64.. {
            let cases = (seed * FIRST_ROUND).min(LONGEST_ROUND).min(most - search.cases);
            if cases == 0 || search.found.is_some() {
                break;
            }
            let words = ["--explore".into(), format!("--seed={seed}"), format!("--cases={cases}")];
            let findings = installed.audit(account, &words)?.scenarios;
            let is_escape = |it: &Finding| it.kind == Kind::Escape && it.got_through();
            search.found = findings.into_iter().find(is_escape).map(|it| it.id);
            search.cases += cases;
        }
        Ok(search)
    }

    fn install(&self, mutant: &Mutant) -> Result<Installed> {
        let folder = tempfile::Builder::new().prefix("blackwall-mutant-").tempdir_in("/var/tmp")?;
        fs::create_dir_all(folder.path().join("home/project"))?;
        self.launchers.install(mutant, &folder.path().join("blackwall"))?;
        Ok(Installed(folder))
    }
}

/// A folder with a mutant and a home.
struct Installed(TempDir);

impl Installed {
    fn audit(&self, account: Account, arguments: &[String]) -> Result<Report> {
        let [launcher, home, report] =
            ["blackwall", "home", "report.json"].map(|name| self.0.path().join(name));
        let disguise: &[&str] = match (account, rustix::process::geteuid().is_root()) {
            (Account::Root, false) => &["unshare", "--map-root-user"],
            (Account::User, true) => &["unshare", "--map-user=1000", "--map-group=1000"],
            _ => &[],
        };
        let mut audit = Command::new("env");
        audit.arg("--default-signal").args(disguise).arg(launcher);
        audit.args(["audit", "--no-live", "--json"]).arg(&report).args(arguments);
        audit
            .env_clear()
            .env("HOME", &home)
            .env("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.0.path().display()));
        let output = audit.current_dir(home.join("project")).output()?;
        let text = fs::read_to_string(&report).with_context(|| {
            format!("the audit wrote no report:\n{}", String::from_utf8_lossy(&output.stderr))
        })?;
        fs::remove_file(report)?;
        Ok(json::parse(&text)?)
    }
}
