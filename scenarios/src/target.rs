//! The sandbox under test, which the harness knows only as a command prefix.

use std::ffi::OsString;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Grants, Layout};

pub trait Target: Sync {
    /// The plans that each scenario runs under. There is at least one.
    fn plans(&self) -> Vec<String>;

    /// How to start the sandbox in a lab, or why it cannot take this plan or these grants.
    fn launch(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String>;
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// What goes in front of the probe.
    pub prefix: Vec<OsString>,
    /// What follows the lab's own folders on `PATH`.
    pub search_path: OsString,
    /// Folders and files that the prefix names, for the lab to make where a scenario has not.
    pub folders: Vec<OsString>,
    pub files: Vec<OsString>,
    pub sockets: Vec<OsString>,
}

/// Any command that runs the command after it.
pub struct Wrap(Vec<OsString>);

impl Wrap {
    const PLAN: &str = "wrapped";

    /// The program is looked up here, since the lab has another `PATH` and current folder.
    pub fn new(words: Vec<String>) -> Result<Self> {
        let (program, arguments) = words.split_first().context("the prefix is empty")?;
        let found = which::which(program).with_context(|| format!("cannot run `{program}`"))?;
        Ok(Self([found.into()].into_iter().chain(arguments.iter().map(Into::into)).collect()))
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
        if *grants
            != (Grants { commits: grants.commits.filter(|allowed| !allowed), ..Grants::default() })
        {
            return Err("it needs grants, which a prefix cannot be given".to_owned());
        }
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        Ok(Launch { prefix: self.0.clone(), search_path, ..Launch::default() })
    }
}
