//! One run, from preparing to cleaning up.
//!
//! A [`Session`] owns all that must be undone or checked. Whether the command exits, is killed or
//! stops, the same checks run while no process inside can, and only then does the launcher end or stop itself.

mod agent_state;
mod arrival;
mod credentials;
mod denials;
mod git;
mod leftovers;
mod post_run;
mod private;
mod published;
mod record;
mod recording;
mod registration;

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

pub use agent_state::resume_arguments;
use anyhow::{Context, Result, ensure};
pub use arrival::checked_as_a_run;
use blackwall_confine::{Observer, Sandbox};
use blackwall_messages::say;
use blackwall_paths::files::{open_folder, path_of};
use blackwall_paths::{Host, Moment};
use blackwall_plan::credentials::SIGNER_SOCKET;
use blackwall_plan::{Access, NetworkRules, PROXY_PORT, Plan, Task};
use blackwall_policy::{PROJECT_FILE, Policy, Reason, Rule};
use blackwall_proxy::signer::Key;
use blackwall_proxy::{Broker, ListenerKind, Proxy, SandboxHandle, Upstream};
use blackwall_store::{AgentFolderLock, Caches, Journal, State};
pub use git::marks::release as release_marks;
use git::sealed_files::EarlierIndex;
pub use git::worktrees::register as register_worktree;
pub use leftovers::sweep;
use post_run::{Checks, Move, Occasion, WritableFolders};
pub use private::make_source;
use record::Record;
pub use record::tell_syslog;
use recording::Recording;
pub use recording::{fill_copies, open_history};

/// The status of a process that the system-call filter has ended.
const KILLED_BY_FILTER: u8 = 128 + 31;

pub struct Session<'a> {
    host: &'a Host,
    state: State,
    plan: Plan,
    quiet: bool,
    /// What `status` shows of the command.
    title: String,
    upstream: Option<Upstream>,
    checks: Checks,
    /// It removes the placeholders when it is dropped.
    journal: Option<Journal>,
    /// Dropped after the journal, so that git never lists a placeholder.
    marks: Option<git::marks::Held>,
    /// Dropped after both, so that it takes neither for a change.
    recording: Option<Recording>,
    /// Under a draft, the plan as far as it lets the host's own files be written.
    without_draft: Option<Plan>,
    earlier_index: Option<EarlierIndex>,
    /// Each config whose private copy was changed, with both texts.
    changed_configs: Vec<(PathBuf, File)>,
    /// Locks that are held for as long as the run lasts.
    _caches: Option<Caches>,
    _agent_folder: Option<AgentFolderLock>,
    /// The proxy starts with the first connection, and then takes the handle.
    handle: Option<SandboxHandle>,
    proxy: Option<Proxy>,
    broker: Option<Broker>,
    key: Option<Arc<Key>>,
}

impl<'a> Session<'a> {
    /// Records what the sandbox will be able to write, and makes its private folders ready.
    pub fn prepare(plan: Plan, policy: &Policy, host: &'a Host, task: &Task) -> Result<Self> {
        let state = State::of(host);
        if let Some(presets) = &policy.first_launch {
            state.record_presets(&plan.project, presets)?;
        }
        record_writes(&plan, &state)?;
        Self::new(plan, policy, host, task, true)
    }

    /// For a command of Blackwall's own, of which no record is kept. A draft's layers must be in the plan.
    pub fn for_errand(mut plan: Plan, policy: &Policy, host: &'a Host) -> Result<Self> {
        recording::seal_instead(&mut plan);
        Self::new(plan, policy, host, &Task::Command(Vec::new()), false)
    }

    fn new(
        mut plan: Plan,
        policy: &Policy,
        host: &'a Host,
        task: &Task,
        is_recorded: bool,
    ) -> Result<Self> {
        let upstream = if plan.network.is_some() { upstream(&plan, host)? } else { None };
        let state = State::of(host);
        let key = plan
            .credentials
            .signer
            .as_ref()
            .map(|it| Key::open(it, host).context("cannot use --sign"));
        let (key, broker) = (key.transpose()?.map(Arc::new), credentials::start_broker(&mut plan)?);
        let agent_folder =
            plan.agent.as_ref().map(|it| agent_state::prepare(it, &plan)).transpose()?;
        if let Some(agent) = &plan.agent {
            agent_state::bring_history(agent, &plan.project).unwrap_or_else(say);
            agent_state::bring_auto_memory(agent).unwrap_or_else(say);
        }
        let caches = state.claim_caches(&plan.project, &plan.view.cache_names())?;
        plan.caches = caches.as_ref().map(|caches| caches.folder.clone()).unwrap_or_default();
        private::prepare(&plan, &state)?;
        let words: Vec<_> = plan.command.iter().map(|word| word.to_string_lossy()).collect();
        let agent = policy.agent.clone().filter(|_| matches!(task, Task::Agent(_)));
        let title = agent.unwrap_or(words.join(" "));
        // The snapshot comes before the marks and the placeholders, so that it holds neither.
        let recording = is_recorded
            .then(|| Recording::begin(&mut plan, &state, &title, policy.quiet))
            .transpose()?;
        let marks = git::marks::Held::make(&plan, &state, policy.quiet)?;
        let without_draft = plan.draft.as_ref().map(|_| without_draft(&plan));
        Ok(Self {
            title,
            marks: Some(marks),
            changed_configs: Vec::new(),
            journal: Some(
                state.open_journal(plan.places_of_placeholders().iter().map(PathBuf::as_path))?,
            ),
            checks: Checks::before(without_draft.as_ref().unwrap_or(&plan), task),
            earlier_index: EarlierIndex::of_project(&plan),
            recording,
            without_draft,
            quiet: policy.quiet,
            _caches: caches,
            _agent_folder: agent_folder,
            handle: None,
            proxy: None,
            broker,
            key,
            host,
            state,
            plan,
            upstream,
        })
    }

    /// Runs the command to its end, and returns its status. The process must have no threads yet.
    pub fn run(mut self) -> Result<u8> {
        let (mut listeners, mut registration) = (published::listen(&mut self.plan)?, None);
        listeners.extend(registration::relays(&mut self.plan, &self.state, &mut registration)?);
        listeners.extend(registration::signer(&mut self.plan, &self.state, &mut registration)?);
        let started = Moment::now();
        // Otherwise the record is made while the command starts, and so costs the launch nothing.
        let mut record =
            if record::goes_to_syslog(&self.plan) { self.begin_record()? } else { None };
        let mut sandbox = Sandbox::start(&self.plan, self.host, &mut listeners)
            .inspect_err(|_| record.iter_mut().for_each(|it| it.end(None, Default::default())))?;
        self.recording.iter_mut().for_each(Recording::sandbox_has_started);
        let project = open_folder(&self.plan.project);
        match registration::announce(
            &self.plan,
            &self.title,
            sandbox.info(),
            &self.state,
            &mut registration,
        ) {
            Ok(control) => sandbox.take_calls(control),
            Err(error) => say(error.context("`status` and `exec` will not find this sandbox")),
        }
        if record.is_none() {
            record = self.begin_record()?;
        }
        record.iter().for_each(|it| it.save(&self.state, &self.plan.project));
        self.handle = sandbox.handle();
        let outcome = sandbox.wait(listeners, &mut self);
        drop(registration);
        sandbox.finish();
        let network = self.proxy.take().map(Proxy::finish).unwrap_or_default();
        if let Some(record) = &mut record {
            record.end(outcome.as_ref().ok().map(|it| it.status), network.traffic.clone());
            record.save(&self.state, &self.plan.project);
        }
        git::worktrees::adopt(&self.plan, self.host);
        self.check(Occasion::End);
        self.plan.draft.iter().for_each(|_| WritableFolders::of(&self.plan).reopen());
        self.settle_configs();
        self.marks.iter().for_each(git::marks::Held::warn_of_losses);
        drop((self.journal.take(), self.marks.take()));
        if let Ok(now) = project.and_then(|it| path_of(&it).and_then(std::fs::canonicalize)) {
            self.follow_move(&now);
        }
        self.warn_of_lost_config();
        let outputs = self.plan.agent.iter().flat_map(|agent| &agent.outputs);
        let delivered: Vec<_> = outputs.map(agent_state::deliver).collect();
        self.earlier_index.iter().for_each(|it| _ = it.warn(&self.plan));
        self.recording.iter_mut().for_each(|it| it.end(outcome.as_ref().ok().map(|it| it.status)));
        self.tell_of_new_repository(started);
        let ending = outcome?;
        let has_failed = (1..128).contains(&ending.status);
        if has_failed && self.plan.is_for_mac() && !self.quiet {
            self.plan.on_failure.extend(denials::hints(&self.plan, self.host, started));
        }
        let on_failure = self.plan.on_failure.iter().filter(|_| has_failed);
        let hints = network.hints.iter().chain(on_failure).filter(|_| !self.quiet);
        ending.warnings.iter().chain(hints).chain(&network.warnings).for_each(say);
        if ending.status == KILLED_BY_FILTER && !self.plan.is_for_mac() {
            say(
                "a program was ended for a bad system call; 32-bit programs cannot run inside, so use a 64-bit build",
            );
        }
        delivered.into_iter().collect::<Result<()>>().map(|()| ending.status)
    }

    fn begin_record(&self) -> Result<Option<Record>> {
        let begin = |it: &Recording| Record::begin(&self.plan, self.host, it.started());
        self.recording.as_ref().map(begin).transpose()
    }

    fn settle_configs(&mut self) {
        for (path, mut file) in std::mem::take(&mut self.changed_configs) {
            let mut texts = Vec::new();
            if file.rewind().and_then(|()| file.read_to_end(&mut texts)).is_ok() {
                git::config::settle(&path, &texts, &self.plan, &self.state);
            }
        }
    }

    /// The user may have renamed the project during the run.
    fn follow_move(&self, now: &std::path::Path) {
        if now != self.plan.project {
            sweep(now, false);
            say(format_args!(
                "the project was moved to {} during the run, so it was not checked for new repositories and settings; look before git runs there",
                now.display()
            ));
        }
    }

    /// The proxy, which starts when it is first needed.
    fn proxy(&mut self) -> Result<&mut Proxy> {
        if let Some(handle) = self.handle.take() {
            let (rules, upstream) =
                (self.plan.network.clone().unwrap_or_default(), self.upstream.take());
            let proxy = Proxy::start(
                rules,
                upstream,
                self.state.clone(),
                &self.plan.project,
                handle,
                self.broker.take(),
            );
            self.proxy = Some(proxy?);
        }
        self.proxy.as_mut().context("there is no proxy")
    }

    /// What must happen before the user gets the terminal back. No process inside is running.
    fn check(&mut self, occasion: Occasion) -> Vec<Move> {
        let plan = self.without_draft.as_ref().unwrap_or(&self.plan);
        let moves = self.checks.run(plan, self.host, occasion);
        self.recording.iter_mut().for_each(|it| it.follow(&moves));
        agent_state::share_login(&self.plan).unwrap_or_else(say);
        moves
    }

    fn tell_of_new_repository(&self, started: Moment) {
        let Some(Rule { value: Access::Private { source, .. }, origin }) =
            self.plan.view.at(&self.plan.project.join(".git"))
        else {
            return;
        };
        let is_used = || rustix::fs::lstat(source).is_ok_and(|it| started.is_before(&it));
        if *origin == Reason::NewRepository.into() && source.join("HEAD").exists() && is_used() {
            say(
                "the repository that was made inside is kept there; `blackwall apply` makes one here, with its commits",
            );
        }
    }

    /// Where the placeholder is a folder, `cp team.toml .blackwall.toml` on the host puts the file into it.
    fn warn_of_lost_config(&self) {
        if self.plan.project.join(PROJECT_FILE).is_dir() {
            blackwall_plan::project_files(self.host).map(drop).unwrap_or_else(say);
        }
    }
}

fn record_writes(plan: &Plan, state: &State) -> Result<()> {
    state.record_grants(&plan.writable_grants, &plan.protected)?;
    for grant in &plan.writable_grants {
        state.record_nested_seals(grant, &plan.nested_seals)?;
    }
    state.record_config_files(&plan.config_files)?;
    plan.digests.iter().try_for_each(|digest| state.record_digest(digest))
}

fn without_draft(plan: &Plan) -> Plan {
    let mut rest = Plan {
        open_repositories: plan.open_repositories.clone(),
        kept_absent: plan.kept_absent.clone(),
        ..plan.for_back_end()
    };
    for top in plan.draft.iter().flat_map(|it| &it.tops) {
        rest.view.withdraw(top);
        rest.view.set(top, Access::Read, Reason::Project.into());
    }
    rest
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
        let served = match kind {
            ListenerKind::Relay(number) => {
                let mut granted = self.plan.relays.keys().filter(|it| *it != SIGNER_SOCKET);
                let target = granted.nth(number).context("no such socket")?.clone();
                self.proxy()?.relay(listener, target)
            }
            ListenerKind::Signer => {
                let key = self.key.clone().context("there is no key")?;
                self.proxy()?.sign(listener, key)
            }
            _ => self.proxy()?.serve(kind, listener),
        };
        served.context("the proxy failed")
    }

    fn listens(&mut self, port: u16) -> Result<()> {
        let is_blackwalls =
            |it: &NetworkRules| port == PROXY_PORT || it.host_ports.contains_key(&port);
        if self.plan.network.as_ref().is_some_and(|it| !is_blackwalls(it)) {
            self.proxy()?.note_listener(port);
        }
        Ok(())
    }

    fn reload(&mut self) -> Result<Vec<String>> {
        match self.plan.network {
            None => Ok(vec!["it has no network".into()]),
            Some(_) if self.plan.is_for_mac() => Ok(Vec::new()),
            Some(_) => Ok(self.proxy()?.follow_saved_ports()),
        }
    }

    fn released(&mut self, path: PathBuf) {
        self.plan.view.withdraw(&path);
        self.without_draft.iter_mut().for_each(|plan| plan.view.withdraw(&path));
        self.plan.open_repositories.retain(|it| !it.common.starts_with(&path));
        self.checks.forget(&path);
    }

    fn changed_config(&mut self, path: PathBuf, texts: File) {
        self.changed_configs.push((path, texts));
    }

    fn idle(&mut self) {
        self.proxy.iter().for_each(Proxy::tidy);
        self.recording.iter().for_each(Recording::show_life);
        // The agent has the terminal now. A failure that lasts is reported at the end.
        drop(agent_state::share_login(&self.plan));
    }

    fn placeholder(&mut self, path: PathBuf) {
        if let Some(Err(error)) = self.journal.as_mut().map(|journal| journal.add(path.clone())) {
            say(format_args!("cannot record the placeholder {}: {error}", path.display()));
        }
    }

    fn halted(&mut self) -> Result<()> {
        let moves = self.check(Occasion::Stop);
        // A mount goes along with a renamed file, and a rule of Seatbelt's does not.
        let view = &self.plan.view;
        let had_rule = |(from, _): &Move| view.has_entries_in(from) || !view.is_writable(from);
        ensure!(
            !(self.plan.is_for_mac() && moves.iter().any(had_rule)),
            "the run is ended, since it could reach what was renamed; start it again"
        );
        Ok(())
    }

    fn resuming(&mut self) {
        // What the user has done meanwhile is not the sandbox's doing.
        self.checks.start_again(self.without_draft.as_ref().unwrap_or(&self.plan));
    }
}
