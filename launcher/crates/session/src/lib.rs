//! One run, from preparing to cleaning up.
//!
//! A [`Session`] owns all that must be undone or checked. Whether the command exits, is killed or
//! stops, the same checks run while no process inside can, and only then does the launcher end or stop itself.

mod agent_state;
mod post_run;
mod published;

use std::os::fd::OwnedFd;
use std::path::PathBuf;

pub use agent_state::resume_arguments;
use anyhow::{Context, Result};
use blackwall_confine::{Observer, Sandbox};
use blackwall_messages::say;
use blackwall_paths::Host;
use blackwall_plan::{Access, Plan, Task};
use blackwall_policy::{PROJECT_FILE, Policy};
use blackwall_proxy::{ListenerKind, Proxy, SandboxHandle, Upstream};
use blackwall_store::{AgentFolderLock, Caches, Journal, State};
use post_run::Checks;

pub struct Session<'a> {
    host: &'a Host,
    state: State,
    plan: Plan,
    quiet: bool,
    upstream: Option<Upstream>,
    checks: Checks,
    /// It removes the placeholders when it is dropped.
    journal: Option<Journal>,
    /// Locks that are held for as long as the run lasts.
    _caches: Option<Caches>,
    _agent_folder: Option<AgentFolderLock>,
    /// The proxy starts with the first connection, and then takes the handle.
    handle: Option<SandboxHandle>,
    proxy: Option<Proxy>,
}

impl<'a> Session<'a> {
    /// Records what the sandbox will be able to write, and makes its private folders ready.
    pub fn prepare(mut plan: Plan, policy: &Policy, host: &'a Host, task: &Task) -> Result<Self> {
        let upstream = if plan.network.is_some() { upstream(&plan, host)? } else { None };
        let state = State::of(host);
        if let Some(presets) = &policy.first_launch {
            state.record_presets(&plan.project, presets)?;
        }
        state.record_grants(&plan.writable_grants, &plan.protected)?;
        for grant in &plan.writable_grants {
            state.record_nested_seals(grant, &plan.nested_seals)?;
        }
        state.record_config_files(&plan.config_files)?;
        plan.digests.iter().try_for_each(|digest| state.record_digest(digest))?;
        let agent_folder =
            plan.agent.as_ref().map(|it| agent_state::prepare(it, &plan.project)).transpose()?;
        if let Some(agent) = &plan.agent {
            agent_state::bring_history(agent, &plan.project).unwrap_or_else(say);
            agent_state::bring_auto_memory(agent).unwrap_or_else(say);
        }
        let caches = state.claim_caches(&plan.project, &plan.view.cache_names())?;
        plan.caches = caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default();
        Ok(Self {
            journal: Some(state.open_journal(plan.view.paths(Access::is_guard))?),
            checks: Checks::before(&plan, task),
            quiet: policy.quiet,
            _caches: caches,
            _agent_folder: agent_folder,
            handle: None,
            proxy: None,
            host,
            state,
            plan,
            upstream,
        })
    }

    /// Runs the command to its end, and returns its status. The process must have no threads yet.
    pub fn run(mut self) -> Result<u8> {
        let published = published::listen(&self.plan)?;
        let mut sandbox = Sandbox::start(&self.plan, self.host)?;
        self.handle = sandbox.handle();
        let outcome = sandbox.wait(published, &mut self);
        sandbox.finish();
        let network = self.proxy.take().map(Proxy::finish).unwrap_or_default();
        self.check();
        drop(self.journal.take());
        self.warn_of_lost_config();
        let outputs = self.plan.agent.iter().flat_map(|agent| &agent.outputs);
        let delivered: Vec<_> = outputs.map(agent_state::deliver).collect();
        let ending = outcome?;
        let refusals = network.refusals.filter(|_| !self.quiet);
        ending.warnings.iter().chain(&refusals).chain(&network.warnings).for_each(say);
        delivered.into_iter().collect::<Result<()>>().map(|()| ending.status)
    }

    /// What must happen before the user gets the terminal back. No process inside is running.
    fn check(&mut self) {
        self.checks.run(&self.plan, self.host);
        if let Some(agent) = &self.plan.agent {
            agent_state::share_login(agent).unwrap_or_else(say);
        }
    }

    /// `cp team.toml .blackwall.toml` on the host has put the file into the placeholder.
    fn warn_of_lost_config(&self) {
        if self.plan.project.join(PROJECT_FILE).is_dir() {
            blackwall_plan::project_files(self.host).map(drop).unwrap_or_else(say);
        }
    }
}

/// The company's proxy. As for the agent itself, one in its settings outranks the environment's.
fn upstream(plan: &Plan, host: &Host) -> Result<Option<Upstream>> {
    let in_settings = plan.agent.as_ref().map_or(&[][..], |agent| &agent.proxy_variables);
    if in_settings.is_empty() {
        return Upstream::of(host);
    }
    let mut variables = host.variables.clone();
    variables.retain(|name, _| !in_settings.iter().any(|it| it.0.eq_ignore_ascii_case(name)));
    variables.extend(in_settings.iter().cloned());
    Upstream::of(&Host::new(variables, host.folder.clone(), &host.home.real))
}

impl Observer for Session<'_> {
    fn serve(&mut self, kind: ListenerKind, listener: OwnedFd) -> Result<()> {
        if let Some(handle) = self.handle.take() {
            let (rules, upstream) =
                (self.plan.network.clone().unwrap_or_default(), self.upstream.take());
            self.proxy = Some(Proxy::start(
                rules,
                upstream,
                self.state.clone(),
                &self.plan.project,
                handle,
            )?);
        }
        let proxy = self.proxy.as_ref().context("there is no proxy")?;
        proxy.serve(kind, listener).context("the proxy failed")
    }

    fn idle(&mut self) {
        self.proxy.iter().for_each(Proxy::tidy);
        // The agent has the terminal now. A failure that lasts is reported at the end.
        drop(self.plan.agent.as_ref().map(agent_state::share_login));
    }

    fn placeholder(&mut self, path: PathBuf) {
        if let Some(Err(error)) = self.journal.as_mut().map(|journal| journal.add(path.clone())) {
            say(format_args!("cannot record the placeholder {}: {error}", path.display()));
        }
    }

    fn halted(&mut self) {
        self.check();
    }

    fn resuming(&mut self) {
        // What the user has done meanwhile is not the sandbox's doing.
        self.checks.start_again(&self.plan);
    }
}
