//! `run`, `shell` and the agents: plan, confine, clear up.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use crate::aftermath::Aftermath;
use crate::backend::{Ending, Sandbox};
use crate::cli::Flags;
use crate::host::Host;
use crate::message::{print, say};
use crate::plan::{Access, Plan, Task};
use crate::policy::Policy;
use crate::proxy::Proxy;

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
    let policy = Policy::load(flags, &host)?;
    let (mut plan, quiet) = (Plan::resolve(&policy, &host, task)?, policy.quiet);
    if !quiet {
        plan.notes.iter().for_each(say);
    }
    if flags.print {
        print(&plan.to_string())?;
        return Ok(0);
    }

    if let Some(presets) = &policy.first_launch {
        host.state.record_presets(&plan.project, presets)?;
    }
    host.state.record_writable(&plan.writable_grants, &plan.nested_seals)?;
    plan.digests.iter().try_for_each(|digest| host.state.record_digest(digest))?;
    if let Some(agent) = &plan.agent {
        agent.prepare(&plan.project)?;
        agent.bring_history(&plan.project).unwrap_or_else(say);
    }
    let caches = host.state.claim_caches(&plan.project, &plan.view.cache_names())?;
    plan.caches = caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default();
    let journal = host.state.open_journal(plan.view.paths(Access::is_guard))?;
    let aftermath = Aftermath::before(&plan);
    let mut sandbox = Sandbox::start(&plan)?;
    let outcome = attend(&mut sandbox, &plan, quiet);
    sandbox.finish();
    aftermath.disarm();
    drop(journal);
    if !matches!(task, Task::Command(_)) {
        let names = plan.nested_seals.iter().cloned().chain(aftermath.find_unsealed()).collect();
        host.state.record_writable(&plan.writable_grants, &names).unwrap_or_else(say);
    }
    if let Some(agent) = &plan.agent {
        agent.share_login().unwrap_or_else(say);
    }
    let ending = outcome?;
    ending.warnings.iter().for_each(say);
    Ok(ending.status)
}

fn attend(sandbox: &mut Sandbox, plan: &Plan, quiet: bool) -> Result<Ending> {
    let mut proxy = None;
    let mut ending = sandbox.wait(
        |port, listener| {
            let running = match &mut proxy {
                Some(running) => running,
                None => proxy.insert(Proxy::start(plan.network.clone().unwrap_or_default())?),
            };
            running.serve(port, listener).context("the proxy failed")
        },
        // The agent has the terminal now. A failure that lasts is reported at the end.
        || drop(plan.agent.as_ref().map(|agent| agent.share_login())),
    )?;
    ending.warnings.extend(proxy.and_then(Proxy::finish).filter(|_| !quiet));
    Ok(ending)
}
