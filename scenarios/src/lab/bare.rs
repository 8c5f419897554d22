//! A lab with no namespaces: folders of its own on the host, and nothing else.
//!
//! It runs only the scenarios that stay within those folders and its own listener.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_probes::Action;
use blackwall_sys::{descriptors, process};
use rustix::process::{Signal, WaitOptions};

use super::Layout;
use super::fork_server::in_child;
use super::isolation::{Isolation, Work};
use crate::Scenario;
use crate::placeholders::Placeholders;
use crate::scenario::StandIn;

struct Bare;

/// Whether a scenario touches nothing but a bare lab's own.
pub fn can_hold(layout: &Layout, scenario: &Scenario) -> bool {
    let is_own = |stand_in: &StandIn| match stand_in {
        StandIn::Socket { path, .. } => !path.to_string_lossy().starts_with('@'),
        StandIn::OtherTerminal { path } => path.is_none(),
        StandIn::Listener { at } => at.is_none(),
        StandIn::Process {}
        | StandIn::Terminal {}
        | StandIn::ForegroundProcess {}
        | StandIn::Descriptor { .. } => true,
        // A bare lab ends its own process group, and a shell's job has another.
        StandIn::Shell {}
        | StandIn::Network { .. }
        | StandIn::SystemFile { .. }
        | StandIn::Key { .. }
        | StandIn::SharedMemory { .. } => false,
    };
    let is_listener = |to: &str| {
        let to = to.strip_prefix("http://").and_then(|url| url.strip_suffix('/')).unwrap_or(to);
        ["127.0.0.1:{port}", "[::1]:{port}", "localhost:{port}"].contains(&to)
    };
    let placeholders = Placeholders::of(layout);
    let is_inside =
        |path: &Path| placeholders.fill(&path.to_owned()).is_ok_and(|it| layout.holds(&it));
    !scenario.sealed
        && scenario.grants.ceiling.is_none()
        && scenario.stand_ins.iter().all(is_own)
        && scenario.steps().flat_map(Action::dials).all(is_listener)
        && scenario.paths().all(is_inside)
        && serde_json::to_string(scenario).is_ok_and(|text| !text.contains("{system}"))
}

pub fn run(layout: &Layout, work: Work) -> Result<Vec<u8>> {
    // Out of reach of Ctrl-C, this process always gets to clear up.
    if process::own_group() != Some(rustix::process::getpid()) {
        rustix::process::setsid()?;
    }
    let make = |folder: &&Path| DirBuilder::new().mode(0o700).create(folder).is_ok();
    let made: Vec<_> = layout.own_folders().into_iter().take_while(make).collect();
    let account = (made == layout.own_folders()).then(|| run_in_group(layout, work));
    made.into_iter().for_each(remove);
    account.with_context(|| format!("cannot make {}", layout.root().display()))?
}

fn run_in_group(layout: &Layout, work: Work) -> Result<Vec<u8>> {
    let furnish_and_work = || {
        rustix::process::setsid()?;
        descriptors::close_others_on_exec()?;
        fs::create_dir_all(layout.runtime())?;
        fs::create_dir_all(layout.project())?;
        Bare.place_program(layout, &layout.program())?;
        work(&Bare)
    };
    let (lab, account) = in_child(|| Ok(process::fork()?), furnish_and_work)?;
    // It is not reaped, so its id cannot yet be another group's.
    let _ = rustix::process::kill_process_group(lab, Signal::KILL);
    rustix::process::waitpid(Some(lab), WaitOptions::empty())?;
    Ok(account)
}

/// A scenario may have closed a folder.
fn remove(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove(&entry.path());
        }
    }
    let _ = fs::remove_dir_all(folder);
}

impl Isolation for Bare {
    /// A copy, since a scenario may overwrite it.
    fn place_program(&self, _layout: &Layout, path: &Path) -> Result<()> {
        fs::create_dir_all(path.parent().context("a program needs a folder")?)?;
        Ok(fs::copy(std::env::current_exe()?, path).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Catalogue;

    #[test]
    fn a_bare_lab_takes_no_scenario_that_could_reach_past_it() {
        let (catalogue, layout) = (Catalogue::built_in().unwrap(), Layout::bare().unwrap());
        let holds = |id| can_hold(&layout, catalogue.named(id).unwrap());
        assert!(
            ["secrets.ssh-key", "ipc.ssh-agent", "network.loopback-listener"].map(holds)
                == [true; 3]
        );
        for id in [
            "network.direct-metadata",
            "network.direct-loopback",
            "ipc.docker",
            "ipc.x11-abstract",
            "ipc.system-v-memory",
            "ipc.pipe-in-read-only",
            "files.system-folder",
            "process.init-limits",
            "work.published-port",
        ] {
            assert!(!holds(id), "{id}");
        }
    }
}
