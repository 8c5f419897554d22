//! The record of who ran what. It goes to the project's ledger, and to the system log if the ceiling says so.

use std::io::Write;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use blackwall_messages::say;
use blackwall_paths::files::read_text;
use blackwall_paths::{Host, Moment, ResolvedPath};
use blackwall_plan::{Agent, Plan};
use blackwall_reports::text::clip;
use blackwall_store::{AgentVersion, RunRecord, State, Traffic};
use serde_json::Value;

const SYSLOG: &str = if cfg!(target_os = "macos") { "/var/run/syslog" } else { "/dev/log" };
/// The facility `user`, at the level `notice`.
const PRIORITY: u8 = 13;
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Record {
    entry: RunRecord,
    goes_to_syslog: bool,
}

pub fn goes_to_syslog(plan: &Plan) -> bool {
    plan.ceiling.as_ref().is_some_and(|it| it.records_to_syslog)
}

impl Record {
    /// Fails if the system log must have the start, and does not take it.
    pub fn begin(plan: &Plan, host: &Host, started: Moment) -> Result<Self> {
        let lent = plan.credentials.secrets.iter().map(|it| it.name.clone());
        let entry = RunRecord {
            version: 1,
            key: started.0.to_string(),
            process: std::process::id(),
            uid: host.uid,
            user: host.account().map(|it| it.name),
            machine: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            project: plan.project.display().to_string(),
            // An argument may hold a secret.
            command: plan
                .command
                .first()
                .map(|it| clip(&it.to_string_lossy(), 200))
                .unwrap_or_default(),
            agent: plan.agent.as_ref().map(agent_version),
            blackwall_version: env!("CARGO_PKG_VERSION").into(),
            plan_digest: plan.digest(),
            started: started.seconds(),
            secrets_lent: lent
                .chain(plan.credentials.signer.iter().map(|_| blackwall_proxy::signer::NAME.into()))
                .collect(),
            ..RunRecord::default()
        };
        let this = Self { entry, goes_to_syslog: goes_to_syslog(plan) };
        this.announce("start").with_context(|| {
            let contact =
                plan.ceiling.iter().flat_map(|it| &it.contact).map(|it| format!(" ({it})"));
            format!(
                "the ceiling wants each run in the system log, so nothing was started{}",
                contact.collect::<String>()
            )
        })?;
        Ok(this)
    }

    pub fn save(&self, state: &State, project: &Path) {
        state.add_to_ledger(project, &self.entry).unwrap_or_else(say);
    }

    /// `status` is `None` if the launch has failed.
    pub fn end(&mut self, status: Option<u8>, traffic: Traffic) {
        (self.entry.status, self.entry.traffic) = (status, traffic);
        self.entry.ended = Some(Moment::exactly_now().seconds());
        self.announce("end").context("this run's end is not in the system log").unwrap_or_else(say);
    }

    fn announce(&self, event: &str) -> Result<()> {
        if !self.goes_to_syslog {
            return Ok(());
        }
        let mut record = serde_json::to_value(&self.entry)?;
        (record["format"], record["event"]) = ("blackwall-run".into(), event.into());
        tell_syslog(&record.to_string())
    }
}

pub fn tell_syslog(text: &str) -> Result<()> {
    send(&format!("<{PRIORITY}>blackwall[{}]: {text}", std::process::id()))
        .with_context(|| format!("cannot write to {SYSLOG}; start the system's log service"))
}

/// The socket is opened for each message, so that no sandbox can inherit it.
fn send(message: &str) -> std::io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(PATIENCE))?;
    match socket.send_to(message.as_bytes(), SYSLOG) {
        // syslog-ng may listen for streams.
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::PROTOTYPE.raw_os_error()) => {
            let mut stream = UnixStream::connect(SYSLOG)?;
            stream.set_write_timeout(Some(PATIENCE))?;
            stream.write_all(format!("{message}\n").as_bytes())
        }
        sent => sent.map(drop),
    }
}

/// No agent may run outside a sandbox, so its version is taken from its package, or from its folder's name.
fn agent_version(agent: &Agent) -> AgentVersion {
    let program = agent.program.as_deref().map(|it| ResolvedPath::of(it).real);
    let places = || program.iter().flat_map(|it| it.ancestors().take(4));
    let of_package = |folder: &Path| {
        let package: Value =
            serde_json::from_str(&read_text(&folder.join("package.json")).ok()?).ok()?;
        package["version"].as_str().map(|it| clip(it, 60))
    };
    let of_name = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        let number = name.split('-').next()?;
        let is_version =
            number.split('.').count() == 3 && number.split('.').all(|it| it.parse::<u32>().is_ok());
        is_version.then(|| number.to_owned())
    };
    let in_package = places()
        .filter(|it| it.parent().is_some_and(|it| it.iter().any(|it| it == "node_modules")));
    let version = in_package.filter_map(of_package).next().or_else(|| places().find_map(of_name));
    let program = program.as_ref().map(|it| it.display().to_string());
    AgentVersion { name: agent.profile.name.clone(), version, program }
}
