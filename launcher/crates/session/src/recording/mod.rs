//! Recording what a run changes: its snapshot, the copies of its sealed folders, and its draft.
//!
//! A draft that cannot be made stops the launch. The others only help, so the launch goes on without
//! them, and says so.

mod copies;
mod progress;
pub mod summary;
mod witness;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use blackwall_changes::held::Copies;
use blackwall_changes::{Draft, History, Kind, MemoryWatch, Part, RawPath, Run, RunLock, Scope};
use blackwall_messages::say;
use blackwall_plan::{Drafted, Plan};
use blackwall_reports::text::clip;
use blackwall_store::State;
pub use copies::{fill_copies, seal_instead};
use progress::Meter;
use witness::Witness;

use crate::post_run::Move;

pub struct Recording {
    run: Run,
    state: State,
    project: PathBuf,
    quiet: bool,
    /// A plain `run` has no record while it runs, and so no lock.
    lock: Option<RunLock>,
    witness: Option<Witness>,
    copies: Option<Copies>,
    draft: Option<Draft>,
    /// The thread that lists what a draft starts from, and the flag that stops it.
    lister: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
    notes: Option<PathBuf>,
    has_ended: bool,
}

/// Opens a project's history, and closes the runs in it that were killed.
pub fn open_history(state: &State, project: &Path) -> Result<History> {
    let mut history = History::open(state, project)?;
    // Otherwise they would count as a killed run's changes.
    state.clear_abandoned(false);
    crate::release_marks(state);
    for run in history.recover()?.iter().filter(|it| it.parts.iter().any(|part| !part.is_empty())) {
        say(format_args!(
            "run {0} was killed; `blackwall diff --run {0}` shows what it had changed",
            run.id
        ));
    }
    Ok(history)
}

impl Recording {
    /// It completes the plan. The process must have no threads yet.
    pub fn begin(plan: &mut Plan, state: &State, title: &str, quiet: bool) -> Result<Self> {
        let mut this = Self {
            run: Run::new(Kind::Sandbox, clip(title, 200)),
            state: state.clone(),
            project: plan.project.clone(),
            quiet,
            lock: None,
            witness: None,
            copies: copies::prepare(plan, state),
            draft: None,
            lister: None,
            notes: None,
            has_ended: false,
        };
        this.copies.iter().for_each(|copies| this.run.watch_copies(copies));
        if let Some((agent, notes)) =
            plan.agent.as_ref().and_then(|it| Some((it, it.auto_memory.as_ref()?)))
            && let Some(on_host) = &notes.source
        {
            let inside = this.notes.insert(agent.private.join(&notes.name));
            this.run.watch_memory(MemoryWatch {
                inside: RawPath(inside.clone()),
                on_host: on_host.into(),
            });
        }
        if let Some(drafted) = &mut plan.draft {
            this.enter_draft(drafted)?;
        } else if plan.takes_snapshot {
            let without = this.run.clone();
            if let Err(error) = this.take_snapshot(plan) {
                this.run = without;
                say(error
                    .context("this run has no snapshot, so `blackwall undo` cannot take it back"));
            }
        }
        Ok(this)
    }

    fn enter_draft(&mut self, drafted: &mut Drafted) -> Result<()> {
        let folder = History::folder_of(&self.state, &self.project);
        let mut history = open_history(&self.state, &self.project)?;
        if let Some(name) = drafted.name.as_ref().filter(|it| it.parse::<u32>().is_ok()) {
            ensure!(
                Draft::exists(&folder, name),
                "there is no draft {name}; give a new one a name that is no number"
            );
        }
        let name =
            drafted.name.clone().map_or_else(|| history.next_id().map(|id| id.to_string()), Ok)?;
        let draft = self.draft.insert(Draft::enter(&folder, &name)?);
        drafted.layers = draft.layers(&drafted.tops)?;
        self.run.watch_draft(draft);
        self.lock = Some(history.begin(&mut self.run)?);
        Ok(())
    }

    fn take_snapshot(&mut self, plan: &Plan) -> Result<()> {
        let mut history = open_history(&self.state, &self.project)?;
        let gits = plan.open_repositories.iter().flat_map(|it| [&it.folder, &it.common]);
        self.run.git_directories =
            gits.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect();
        let own =
            plan.open_repositories.iter().filter(|it| plan.project.starts_with(&it.work_tree));
        let elsewhere = own.map(|it| &it.common).rfind(|it| !it.starts_with(&plan.project));
        let meter = Meter::new("taking a snapshot", self.quiet);
        for top in [&plan.project].into_iter().chain(elsewhere) {
            history.watch_tree(&mut self.run, top, Scope::writable(plan, top), &|names| {
                meter.show(names)
            })?;
        }
        drop(meter);
        summary::tell_of_skipped(&self.run, &self.state, &self.project, self.quiet);
        let lock = self.lock.insert(history.begin(&mut self.run)?);
        drop(history);
        self.witness = Witness::start(lock);
        // A snapshot of a large project leaves much behind, and the launcher now idles for hours.
        blackwall_sys::process::return_free_memory();
        Ok(())
    }

    /// Call it once the sandbox has been forked.
    pub fn sandbox_has_started(&mut self) {
        let Some(draft) = &self.draft else { return };
        let (list, stop) =
            (draft.listing(&self.project, self.run.id), Arc::new(AtomicBool::new(false)));
        let own_stop = stop.clone();
        let thread = std::thread::Builder::new().spawn(move || list(&own_stop));
        self.lister = thread.ok().map(|thread| (thread, stop));
    }

    pub fn started(&self) -> blackwall_paths::Moment {
        self.run.started()
    }

    /// What the snapshot leaves out stays out under its new name, or `undo` would remove it as the run's.
    pub fn follow(&mut self, moves: &[Move]) {
        if moves.is_empty() || self.lock.is_none() {
            return;
        }
        moves.iter().for_each(|(from, to)| self.run.follow_move(from, to));
        // A run that is killed, or that cannot be closed now, is closed later from its record.
        let saved =
            History::open(&self.state, &self.project).and_then(|mut it| it.save(&mut self.run));
        saved.unwrap_or_else(say);
    }

    pub fn show_life(&self) {
        self.lock.iter().for_each(RunLock::show_life);
    }

    /// Call it when no process inside is left, and the placeholders and marks are gone. `status` is
    /// `None` if the launch has failed.
    pub fn end(&mut self, status: Option<u8>) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        if let Some((thread, stop)) = self.lister.take() {
            stop.store(true, Ordering::Relaxed);
            let _ = thread.join();
        }
        let has_notes =
            || self.notes.iter().flat_map(|it| it.read_dir()).flatten().next().is_some();
        if self.lock.is_some()
            || self.draft.is_some()
            || self.copies.as_ref().is_some_and(Copies::are_changed)
            || has_notes()
        {
            self.close(status).unwrap_or_else(|error| {
                say(error
                    .context("cannot record what the run changed; `blackwall diff` tries again"))
            });
        }
        self.witness = None;
    }

    fn close(&mut self, status: Option<u8>) -> Result<()> {
        let mut history = History::open(&self.state, &self.project)?;
        let (meter, is_watched) =
            (Meter::new("looking for changes", self.quiet), self.lock.is_some());
        self.run.status = status;
        history.close(
            &mut self.run,
            None,
            (self.copies.as_ref(), self.draft.as_ref()),
            &|names| meter.show(names),
        )?;
        drop(meter);
        // It would stand in the way of the run that `diff` and `undo` are wanted for.
        let is_empty = self.run.waiting().next().is_none() && self.run.made().all(Part::is_empty);
        if is_empty && (status.is_none() || !is_watched) {
            return history.forget(self.run.id);
        }
        summary::tell(&history, &self.run, &self.project, self.draft.as_ref(), self.quiet)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.end(None);
    }
}
