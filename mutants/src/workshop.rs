//! A copy of the source in a temporary folder: editing it, building it, and running its audit.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Finding, json};
use tempfile::TempDir;

use crate::proofs::{Account, Defence};

const SOURCE: [&str; 8] =
    ["Cargo.toml", "Cargo.lock", "launcher", "mutants", "probes", "reports", "scenarios", "sys"];

pub struct Workshop {
    folder: TempDir,
    /// The launchers built so far, by the names of the defences that each lacks.
    built: HashMap<Vec<String>, PathBuf>,
}

impl Workshop {
    pub fn new() -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("blackwall-mutants-").tempdir_in("/var/tmp")?;
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        succeed(Command::new("cp").current_dir(source).arg("-r").args(SOURCE).arg(folder.path()))?;
        fs::create_dir_all(folder.path().join("home/project"))?;
        Ok(Self { folder, built: HashMap::new() })
    }

    /// Audits a launcher that lacks `removed`, and returns a finding for each of `ids`.
    pub fn audit(
        &mut self,
        removed: &[&Defence],
        ids: &[String],
        account: Account,
    ) -> Result<Vec<Finding>> {
        let launcher = self.build(removed)?;
        let disguise: &[&str] = match (account, rustix::process::geteuid().is_root()) {
            (Account::Root, false) => &["unshare", "--map-root-user"],
            (Account::User, true) => &["unshare", "--map-user=1000", "--map-group=1000"],
            _ => &[],
        };
        let (home, report) =
            (self.folder.path().join("home"), self.folder.path().join("report.json"));
        let mut audit = Command::new("env");
        audit
            .args(disguise)
            .arg(launcher)
            .args(["audit", "--no-live", "--json"])
            .arg(&report)
            .args(ids);
        audit.env_clear().env("HOME", &home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let output = audit.current_dir(home.join("project")).output()?;
        let text = fs::read_to_string(&report).with_context(|| complaint(&audit, &output))?;
        fs::remove_file(report)?;
        let findings = json::parse(&text)?.scenarios;
        ensure!(findings.len() == ids.len(), "{ids:?} are not all ids of scenarios");
        Ok(findings)
    }

    fn build(&mut self, removed: &[&Defence]) -> Result<PathBuf> {
        let names: Vec<_> = removed.iter().map(|defence| defence.name.clone()).collect();
        if let Some(launcher) = self.built.get(&names) {
            return Ok(launcher.clone());
        }
        let top = self.folder.path();
        let mut originals = HashMap::new();
        for edit in removed.iter().flat_map(|defence| &defence.edits) {
            let file = top.join("launcher").join(&edit.0);
            let text = fs::read_to_string(&file)?;
            fs::write(&file, edit.apply(&text)?)?;
            originals.entry(file).or_insert(text);
        }
        let mut cargo = Command::new("cargo");
        cargo.current_dir(top).args(["build", "--locked", "--quiet", "--profile", "mutant"]);
        succeed(cargo.env("CARGO_TARGET_DIR", top.join("target")))
            .with_context(|| format!("cannot build without {names:?}"))?;
        originals.iter().try_for_each(|(file, text)| fs::write(file, text))?;

        // Each item of a list is removed only once, so its launcher is not worth the disk.
        let shared = removed.iter().all(|defence| !defence.name.contains(' '));
        let launcher = top.join(if shared {
            format!("launcher-{}", self.built.len())
        } else {
            "latest".into()
        });
        fs::copy(top.join("target/mutant/blackwall"), &launcher)?;
        self.built.extend(shared.then(|| (names, launcher.clone())));
        Ok(launcher)
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), complaint(command, &output));
    Ok(())
}

fn complaint(command: &Command, output: &Output) -> String {
    format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr))
}
