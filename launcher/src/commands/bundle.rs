//! `doctor --bundle`: what a report of a first run needs. It holds names, and no contents or values.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use blackwall_confine::seatbelt::{self, Tag};
use blackwall_messages::say;
use blackwall_paths::Host;
use blackwall_paths::files::temp_file_in;
use blackwall_plan::{Plan, Task};
use blackwall_policy::Policy;
use serde_json::{Value, json};

use crate::cli::Flags;

const MOST_DENIALS: usize = 1000;
/// It stands in for an error that may quote any line of a config file.
pub const UNLOADED: &str = "the settings do not load";

pub struct Bundle {
    path: PathBuf,
}

impl Bundle {
    /// Fails now, and not after the audit, if the file cannot be written.
    pub fn at(host: &Host, name: &Path) -> Result<Self> {
        let path = blackwall_plan::resolve_named(host, name)?.real;
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists already; name a new file",
            name.display()
        );
        let folder = path.with_file_name("");
        drop(
            temp_file_in(&folder, 0o600)
                .with_context(|| format!("cannot write {}", name.display()))?,
        );
        Ok(Self { path })
    }

    pub fn write(
        self,
        host: &Host,
        flags: &Flags,
        policy: Option<Policy>,
        doctor: Value,
    ) -> Result<()> {
        let or_error = |part: Result<Value>| {
            part.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }))
        };
        let [plan, audit] = match policy {
            Some(policy) => [or_error(plan(&policy, host)), or_error(audit(flags))],
            None => {
                say("the bundle will hold no plan and no audit, since your settings do not load");
                [(); 2].map(|()| json!({ "error": UNLOADED }))
            }
        };
        let bundle = json!({
            "format": "blackwall-bundle",
            "version": 1,
            "blackwall_version": env!("CARGO_PKG_VERSION"),
            "doctor": doctor,
            "plan": plan,
            "denials": or_error(denials(host)),
            "audit": audit,
        });
        let home = json!(host.home.real.to_string_lossy()).to_string();
        let text = format!("{bundle:#}\n");
        let text =
            if host.home.real == *"/" { text } else { text.replace(home.trim_matches('"'), "~") };
        let mut file = temp_file_in(&self.path.with_file_name(""), 0o600)?;
        std::io::Write::write_all(&mut file, text.as_bytes())?;
        file.persist_noclobber(&self.path)?;
        say(format_args!(
            "{} holds the names of files and hosts, so read it before you send it",
            host.short(&self.path)
        ));
        Ok(())
    }
}

fn plan(policy: &Policy, host: &Host) -> Result<Value> {
    let plan = Plan::make(policy, host, &Task::Command(Vec::new()))?;
    let in_words = if plan.is_for_mac() { seatbelt::print(&plan)? } else { plan.to_string() };
    Ok(in_words.lines().collect())
}

/// The latest of this project's launches in the past day.
fn denials(host: &Host) -> Result<Value> {
    let all =
        seatbelt::log::denials(&Tag::of_project(&host.folder), 24 * 60, Duration::from_secs(60))?;
    Ok(json!(all[all.len().saturating_sub(MOST_DENIALS)..]))
}

/// It uses only decoys. Scenarios that passed are only counted.
fn audit(flags: &Flags) -> Result<Value> {
    say("running the audit for the bundle, which takes a minute");
    let file = tempfile::NamedTempFile::new()?;
    let report = file.path();
    let mut audit = Command::new(std::env::current_exe()?);
    audit.args(flags.backend.iter().flat_map(|it| ["--backend", it.name()]));
    let printed = audit
        .args(["-q", "audit", "--no-live", "--json"])
        .arg(report)
        .stdin(Stdio::null())
        .output()?;
    let report = serde_json::from_slice::<Value>(&std::fs::read(report)?);
    let mut report =
        report.with_context(|| String::from_utf8_lossy(&printed.stderr).into_owned())?;
    report["scenarios"]
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.retain(|it| it["verdict"] != "pass"));
    // It has a digest of each variable's value, against which a password could be guessed.
    report["subject"].as_object_mut().and_then(|it| it.remove("further_policy"));
    Ok(
        json!({ "headline": report["headline"], "summary": report["summary"], "subject": report["subject"], "scenarios": report["scenarios"] }),
    )
}
