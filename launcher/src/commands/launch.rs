//! `run`, `shell` and the agents.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use blackwall_confine::seatbelt;
use blackwall_messages::{print, say};
use blackwall_paths::Host;
use blackwall_plan::{Plan, Task};
use blackwall_session::Session;

use crate::cli::Flags;

pub fn agent(mut flags: Flags, name: String, arguments: Vec<OsString>) -> Result<u8> {
    ensure!(
        flags.agent.as_ref().is_none_or(|other| *other == name),
        "{name} has its own plan; drop --as"
    );
    flags.agent = Some(name);
    run(&flags, &Task::Agent(arguments))
}

pub fn run(flags: &Flags, task: &Task) -> Result<u8> {
    let host = Host::current()?;
    let policy = flags.load_policy(&host)?;
    let plan = Plan::make(&policy, &host, task)?;
    plan.notes.iter().filter(|_| !policy.quiet).chain(&plan.warnings).for_each(say);
    if flags.print {
        print(&if plan.is_for_mac() { seatbelt::print(&plan)? } else { plan.to_string() })?;
        return Ok(0);
    }
    Session::prepare(plan, &policy, &host, task)?.run()
}
