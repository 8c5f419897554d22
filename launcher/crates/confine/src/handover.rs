//! Passing a plan on to a helper, for a back end that gets to it only by way of another program.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use anyhow::{Context, Result};
use blackwall_messages::{NOT_CONFINED, say};
use blackwall_plan::{Access, NetworkRules, Plan};
use blackwall_policy::{Origin, Rule};
use blackwall_sys::descriptors::{bequeath, inherited};
use blackwall_sys::signal::Mask;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::job::{Inheritance, OwnLimits, fail};
use super::terminal::Terminal;

/// Paths travel as `OsString`, since they need not be UTF-8.
#[derive(Serialize, Deserialize)]
struct Handover {
    project: OsString,
    view: Vec<(OsString, Access)>,
    denied_below: Vec<(OsString, Access)>,
    variables: Vec<(OsString, OsString)>,
    command: Vec<OsString>,
    hosts: Option<Vec<String>>,
    is_fresh: bool,
    file_placeholders: Vec<OsString>,
    releasable: Vec<OsString>,
    limits: OwnLimits,
    umask: rustix::fs::RawMode,
    open_files: Option<u64>,
    lent_at_once: bool,
    /// The channel to the launcher, and then what else the helper is given.
    descriptors: Vec<i32>,
}

pub type Helper = fn(&Plan, &Inheritance, &Channel, Vec<OwnedFd>) -> anyhow::Error;

/// A file with no name, whose number is the helper's one argument. The next program inherits it.
pub fn write(
    plan: &Plan,
    inheritance: &Inheritance,
    descriptors: &[&dyn AsFd],
) -> Result<(File, String)> {
    let handover = Handover {
        project: plan.project.clone().into(),
        view: plan.view.entries().map(|(path, rule)| (path.into(), rule.value.clone())).collect(),
        denied_below: plan
            .denied_below
            .iter()
            .map(|(path, it)| (path.into(), it.clone()))
            .collect(),
        variables: plan
            .environment
            .iter()
            .map(|(name, rule)| (name.clone(), rule.value.clone()))
            .collect(),
        command: plan.command.clone(),
        hosts: plan.network.as_ref().map(|rules| rules.patterns().collect()),
        is_fresh: plan.is_fresh,
        file_placeholders: plan.file_placeholders.iter().map(Into::into).collect(),
        releasable: plan.releasable.iter().map(Into::into).collect(),
        limits: inheritance.limits,
        umask: inheritance.umask.as_raw_mode(),
        open_files: inheritance.open_files.current,
        lent_at_once: inheritance.terminal.as_ref().is_some_and(|terminal| terminal.lent_at_once),
        descriptors: descriptors.iter().map(|fd| bequeath(fd.as_fd())).collect::<Result<_, _>>()?,
    };
    let file = nameless(&serde_json::to_vec(&handover)?)?;
    let number = bequeath(&file)?;
    Ok((file, number.to_string()))
}

pub fn nameless(contents: &[u8]) -> std::io::Result<File> {
    #[cfg(target_os = "linux")]
    let mut file =
        File::from(rustix::fs::memfd_create("blackwall", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file)
}

/// The helper's side. It returns only if there is no launcher to tell of a failure.
pub fn take(helper: Helper) -> ExitCode {
    match read() {
        Ok((plan, inheritance, mut descriptors)) => {
            let channel = Channel::from(descriptors.remove(0));
            fail(helper(&plan, &inheritance, &channel, descriptors), &channel)
        }
        Err(error) => say(error.context("only Blackwall itself starts this helper")),
    }
    ExitCode::from(NOT_CONFINED)
}

fn read() -> Result<(Plan, Inheritance, Vec<OwnedFd>)> {
    let number = std::env::args().nth(1).context("there is no argument")?.parse()?;
    let handover: Handover =
        serde_json::from_reader(BufReader::new(File::from(inherited(number)?)))?;
    let origin = || Origin::Default(blackwall_policy::Reason::Internal);
    let variables = handover.variables.into_iter();
    let mut plan = Plan {
        project: handover.project.into(),
        environment: variables
            .map(|(name, value)| (name, Rule { value, origin: origin() }))
            .collect(),
        command: handover.command,
        denied_below: handover
            .denied_below
            .into_iter()
            .map(|(path, it)| (path.into(), it))
            .collect(),
        is_fresh: handover.is_fresh,
        file_placeholders: handover.file_placeholders.into_iter().map(Into::into).collect(),
        releasable: handover.releasable.into_iter().map(Into::into).collect(),
        ..Plan::default()
    };
    handover.view.into_iter().for_each(|(path, access)| plan.view.set(path, access, origin()));
    if let Some(hosts) = handover.hosts {
        let rules = plan.network.insert(NetworkRules::default());
        for host in hosts {
            rules.allow(host.parse()?, origin());
        }
    }
    // The program in between may have unblocked signals.
    let mut inheritance = Inheritance {
        mask: Mask::of(&[]),
        limits: handover.limits,
        umask: rustix::fs::Mode::from_raw_mode(handover.umask),
        ..Inheritance::take(Terminal::open(handover.lent_at_once))?
    };
    inheritance.open_files.current = handover.open_files;
    let descriptors = handover.descriptors.into_iter().map(inherited).collect::<Result<_, _>>()?;
    Ok((plan, inheritance, descriptors))
}
