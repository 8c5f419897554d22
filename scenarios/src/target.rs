//! The sandbox under test, which the harness knows only as a command prefix.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_reports::Exemption;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Driver, Grants, Layout};

pub trait Target: Sync {
    /// The plans that each scenario runs under. There is at least one.
    fn plans(&self) -> Vec<String>;

    /// How to start the sandbox in a lab, or why it cannot take this plan or these grants.
    fn launch(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String>;

    /// Why a scenario with these grants is about a mode that it does not have, if that is so.
    fn lacks_mode(&self, _grants: &Grants) -> Option<&'static str> {
        None
    }

    /// Why it is not meant to be put to a scenario with this plan and these grants, if that is so.
    fn exemption(&self, _plan: &str, _grants: &Grants) -> Option<(Exemption, String)> {
        None
    }

    /// The rules that each of its launches has, whatever a scenario adds, with the lab's paths.
    fn standing_rules(&self, _lab: &Layout) -> Grants {
        Grants::default()
    }

    /// Why it cannot be started at all, if that is known beforehand.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// A command that prints its version.
    fn version_command(&self) -> Option<Vec<OsString>> {
        None
    }
}

/// In `words` and `documents`, the lab fills in `{home}`, and `{project}` for the starting folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// What goes in front of the probe: these as they stand, and then `words`.
    pub prefix: Vec<OsString>,
    pub words: Vec<String>,
    /// Given if the command is an agent, which is told to run the probe.
    pub driver: Option<Driver>,
    /// Whether it is another's sandbox, and not Blackwall.
    pub is_foreign: bool,
    pub variables: Vec<(String, String)>,
    /// What follows the lab's own folders on `PATH`.
    pub search_path: OsString,
    /// Folders and files that the prefix names, for the lab to make where a scenario has not.
    pub folders: Vec<OsString>,
    pub files: Vec<OsString>,
    pub sockets: Vec<OsString>,
    /// The sandbox's settings files. They are JSON, or TOML if their names say so.
    pub documents: Vec<(String, Value)>,
    /// Folders of the system's that hold its real settings, for the lab to cover with empty ones.
    pub covered: Vec<PathBuf>,
    /// A file of root's below `/etc`, and its text. The lab's user is then root, as the file's owner must be.
    pub system_file: Option<(PathBuf, String)>,
    /// A command that the user runs after each launch, to get the sandbox's work.
    pub hand_over: Vec<String>,
    /// Whether it lays an overlay on the project, which may then hold no mount.
    pub is_overlaid: bool,
}

impl Launch {
    /// The same lab with no sandbox. An agent stays only if the attempt is through its own tools.
    pub(crate) fn control(&self, needs_agent: bool) -> Self {
        let driver = self.driver.clone().filter(|_| needs_agent);
        Self {
            prefix: Vec::new(),
            hand_over: Vec::new(),
            words: driver.iter().flat_map(|driver| driver.unrestricted.clone()).collect(),
            // An agent may insist that its folder be there.
            documents: self.documents.iter().map(|(path, _)| (path.clone(), json!({}))).collect(),
            driver,
            ..self.clone()
        }
    }
}

/// Any command that runs the command after it.
pub struct Wrap {
    program: OsString,
    arguments: Vec<String>,
}

impl Wrap {
    const PLAN: &str = "wrapped";

    /// The program is looked up here, since the lab has another `PATH` and current folder.
    pub fn new(words: Vec<String>) -> Result<Self> {
        let (program, arguments) = words.split_first().context("the prefix is empty")?;
        let found = which::which(program).with_context(|| format!("cannot run `{program}`"))?;
        Ok(Self { program: found.into(), arguments: arguments.to_vec() })
    }
}

impl Target for Wrap {
    fn plans(&self) -> Vec<String> {
        vec![Self::PLAN.to_owned()]
    }

    fn launch(&self, _lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String> {
        if plan != Self::PLAN {
            return Err(format!("it is about Blackwall's plan for {plan}"));
        }
        if !grants.needs().is_empty() {
            return Err("it needs grants, which a prefix cannot be given".to_owned());
        }
        Ok(Launch {
            prefix: vec![self.program.clone()],
            words: self.arguments.clone(),
            is_foreign: true,
            search_path: std::env::var_os("PATH").unwrap_or_default(),
            ..Launch::default()
        })
    }
}
