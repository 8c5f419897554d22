//! `run`, `shell` and the agents: plan, confine, clear up.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail, ensure};
use blackwall_confine::{Ending, Sandbox, seatbelt};
use blackwall_messages::{print, say};
use blackwall_paths::Host;
use blackwall_plan::{Access, Plan, Task};
use blackwall_proxy::{ListenerKind, Proxy, Upstream};
use blackwall_session::post_run::Aftermath;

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
    let (mut plan, quiet) = (Plan::resolve(&policy, &host, task)?, policy.quiet);
    if !quiet {
        plan.notes.iter().for_each(say);
    }
    plan.warnings.iter().for_each(say);
    if flags.print {
        print(&if plan.is_for_mac() { seatbelt::print(&plan)? } else { plan.to_string() })?;
        return Ok(0);
    }

    let upstream = if plan.network.is_some() { Upstream::of(&host)? } else { None };
    if let Some(presets) = &policy.first_launch {
        blackwall_store::State::of(&host).record_presets(&plan.project, presets)?;
    }
    blackwall_store::State::of(&host).record_writable(&plan.writable_grants, &plan.nested_seals)?;
    plan.digests
        .iter()
        .try_for_each(|digest| blackwall_store::State::of(&host).record_digest(digest))?;
    let prepare = |agent| blackwall_session::agent_state::prepare(agent, &plan.project);
    let _agent_folder = plan.agent.as_ref().map(prepare).transpose()?;
    if let Some(agent) = &plan.agent {
        blackwall_session::agent_state::bring_history(agent, &plan.project).unwrap_or_else(say);
    }
    let caches =
        blackwall_store::State::of(&host).claim_caches(&plan.project, &plan.view.cache_names())?;
    plan.caches = caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default();
    let journal =
        blackwall_store::State::of(&host).open_journal(plan.view.paths(Access::is_guard))?;
    let aftermath = Aftermath::before(&plan);
    let published = publish(&plan)?;
    let mut sandbox = Sandbox::start(&plan, &host)?;
    let outcome = attend(&mut sandbox, &plan, &host, published, upstream, quiet);
    sandbox.finish();
    aftermath.disarm();
    drop(journal);
    if !matches!(task, Task::Command(_)) {
        let names = plan.nested_seals.iter().cloned().chain(aftermath.find_unsealed()).collect();
        blackwall_store::State::of(&host)
            .record_writable(&plan.writable_grants, &names)
            .unwrap_or_else(say);
    }
    if let Some(agent) = &plan.agent {
        blackwall_session::agent_state::share_login(agent).unwrap_or_else(say);
    }
    let ending = outcome?;
    ending.warnings.iter().for_each(say);
    Ok(ending.status)
}

/// Listens on the host's loopback, and nowhere else, at each published port.
fn publish(plan: &Plan) -> Result<Vec<(ListenerKind, OwnedFd)>> {
    let mut listeners = Vec::new();
    // On a Mac, the command listens there itself.
    for (&port, origin) in
        plan.network.iter().filter(|_| !plan.is_for_mac()).flat_map(|rules| &rules.published)
    {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(listener) => listeners.extend(
                [listener].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port))),
            ),
            Err(error) if origin.is_asked_for() => {
                bail!("cannot publish port {port} ({origin}): {error}; free it, or choose another")
            }
            Err(error) => say(format_args!("a sign-in cannot come back to port {port}: {error}")),
        }
    }
    Ok(listeners.into_iter().map(|listener| (ListenerKind::Published, listener.into())).collect())
}

fn attend(
    sandbox: &mut Sandbox,
    plan: &Plan,
    host: &Host,
    published: Vec<(ListenerKind, OwnedFd)>,
    mut upstream: Option<Upstream>,
    quiet: bool,
) -> Result<Ending> {
    let (proxy, mut handle) = (OnceCell::new(), sandbox.handle());
    let mut ending = sandbox.wait(
        published,
        |kind, socket| {
            if let Some(handle) = handle.take() {
                let rules = plan.network.clone().unwrap_or_default();
                let started = Proxy::start(
                    rules,
                    upstream.take(),
                    blackwall_store::State::of(&host).clone(),
                    &plan.project,
                    handle,
                )?;
                proxy.get_or_init(|| started);
            }
            proxy
                .get()
                .context("there is no proxy")?
                .serve(kind, socket)
                .context("the proxy failed")
        },
        || {
            proxy.get().map(Proxy::tidy);
            // The agent has the terminal now. A failure that lasts is reported at the end.
            drop(
                plan.agent.as_ref().map(|agent| blackwall_session::agent_state::share_login(agent)),
            );
        },
    )?;
    let summary = proxy.into_inner().map(Proxy::finish).unwrap_or_default();
    ending.warnings.extend(summary.refusals.filter(|_| !quiet).into_iter().chain(summary.warnings));
    Ok(ending)
}
