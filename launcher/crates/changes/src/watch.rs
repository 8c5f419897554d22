//! What a run's record holds while it runs, and how that becomes its changes.
//!
//! The launcher closes its own run. One that was killed is closed by the next command that needs it.

use std::path::Path;

use anyhow::Result;
use blackwall_paths::Moment;
use serde::{Deserialize, Serialize};

use crate::held::Copies;
use crate::objects::Id;
use crate::snapshot::{self, Options};
use crate::{
    Change, Draft, History, Kind, Node, RawPath, Role, Run, Scope, compare, format, git, transfer,
};

/// It is told how many names a snapshot has come to.
pub type Progress<'a> = &'a dyn Fn(usize);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Watches {
    pub trees: Vec<TreeWatch>,
    copies: Option<u32>,
    memory: Option<MemoryWatch>,
    pub draft: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TreeWatch {
    top: RawPath,
    scope: Scope,
    pub before: Id,
}

/// The real paths of an agent's notes on the project.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemoryWatch {
    pub inside: RawPath,
    pub on_host: RawPath,
}

impl Run {
    fn watches(&mut self) -> &mut Watches {
        self.watches.get_or_insert_default()
    }

    pub fn watch_copies(&mut self, copies: &Copies) {
        self.watches().copies = Some(copies.number);
    }

    pub fn watch_memory(&mut self, memory: MemoryWatch) {
        self.watches().memory = Some(memory);
    }

    /// Blackwall itself has renamed something within its folder.
    pub fn follow_move(&mut self, from: &Path, to: &Path) {
        for TreeWatch { top, scope, .. } in &mut self.watches().trees {
            if let (Ok(from), Some(name)) = (from.strip_prefix(&**top), to.file_name()) {
                scope.copy_beside(from, name);
            }
        }
    }

    pub fn watch_draft(&mut self, draft: &Draft) {
        self.watches().draft = Some(draft.name.clone());
    }
}

impl History {
    /// Takes a snapshot of what `scope` covers below `top`, for `run` to be compared with.
    pub fn watch_tree(
        &mut self,
        run: &mut Run,
        top: &Path,
        scope: Scope,
        progress: Progress,
    ) -> Result<()> {
        let earlier = self.latest().into_iter().find(|it| *it.0 == *top).map(|it| it.1);
        let options =
            Options { earlier, is_git_directory: top != self.project, ..Options::default() };
        let taken = snapshot::take(top, &scope, options, &mut self.objects, progress)?;
        run.note_skipped(top, taken.skipped);
        run.watches().trees.push(TreeWatch { top: top.into(), scope, before: taken.id });
        self.set_latest(top, taken.id)
    }

    /// The last snapshot of each folder, which the next one starts from.
    pub(crate) fn latest(&self) -> Vec<(RawPath, Id)> {
        format::load(&self.folder.join("latest")).ok().flatten().unwrap_or_default()
    }

    fn set_latest(&mut self, top: &Path, id: Id) -> Result<()> {
        let (mut latest, entry) = (self.latest(), (top.into(), id));
        if latest.contains(&entry) {
            return Ok(());
        }
        latest.retain(|it| *it.0 != *top);
        latest.push(entry);
        self.objects.sync()?;
        format::save_quickly(&self.folder.join("latest"), &latest)
    }

    /// Adds to a run what it has changed on the host so far.
    pub fn add_made(
        &mut self,
        run: &mut Run,
        ended: Option<Moment>,
        progress: Progress,
    ) -> Result<()> {
        for TreeWatch { top, scope, before } in run.watches.clone().unwrap_or_default().trees {
            let is_git_directory = *top != *self.project;
            let options = Options {
                earlier: Some(before),
                is_second: true,
                is_git_directory,
                ..Options::default()
            };
            let after = snapshot::take(&top, &scope, options, &mut self.objects, progress)?.id;
            let mut changes = compare::changes(&self.objects, before, after, ended)?;
            changes.retain(|it| !git::only_refreshes_index(&self.objects, run, &top, it));
            run.parts.push(self.part(Role::Made, &top, &changes)?);
            self.set_latest(&top, after)?;
        }
        Ok(())
    }

    /// Finds out all that a run has changed, and saves it. The caller has its copies and its draft.
    pub fn close(
        &mut self,
        run: &mut Run,
        ended: Option<Moment>,
        (copies, draft): (Option<&Copies>, Option<&Draft>),
        progress: Progress,
    ) -> Result<()> {
        self.add_made(run, ended, progress)?;
        let watches = run.watches.take().unwrap_or_default();
        let project = self.project.clone();
        let changed_copies = copies.filter(|it| it.are_changed());
        let held = changed_copies.map(|it| it.changes(&project, &mut self.objects)).transpose()?;
        if let Some(held) = held.filter(|it| !it.is_empty()) {
            run.parts.push(self.part(Role::Held, &project, &held)?);
        }
        if let Some(memory) = watches.memory {
            let notes = self.notes_that_differ(&memory)?;
            if !notes.is_empty() {
                run.parts.push(self.part(Role::Memory(memory.inside), &memory.on_host, &notes)?);
            }
        }
        let is_kept = draft.map(|it| it.add_changes(self, run)).transpose()?;
        self.save(run)?;
        // Only now that the record is safe do its sources go.
        changed_copies.map(Copies::reset).transpose()?;
        self.supersede(run, draft.map(|it| &*it.name))?;
        draft.filter(|_| is_kept == Some(false)).map(Draft::remove).transpose()?;
        self.prune()
    }

    /// The notes inside that the user's own lack, or have with another text.
    fn notes_that_differ(
        &mut self,
        MemoryWatch { inside, on_host }: &MemoryWatch,
    ) -> Result<Vec<Change>> {
        let taken =
            snapshot::take(inside, &Scope::all(), Options::default(), &mut self.objects, &|_| ())?;
        let mut changes = Vec::new();
        for (path, entry) in compare::entries(&self.objects, taken.id)? {
            if entry.node.content().is_some() && path.extension() == Some("md".as_ref()) {
                let own = transfer::look(on_host, &path, &mut self.objects)?.map(|it| it.0);
                let differs = own.as_ref().and_then(Node::content) != entry.node.content();
                changes.extend(differs.then(|| Change::new(&path, own, Some(entry.node))));
            }
        }
        Ok(changes)
    }

    /// A draft and an agent's notes go on from run to run, so only the last run's record of them counts.
    fn supersede(&mut self, run: &Run, draft: Option<&str>) -> Result<()> {
        let is_stale = |role: &Role| match role {
            Role::Draft(name) => draft == Some(name),
            Role::Memory(_) => run.parts.iter().any(|it| it.role == *role),
            Role::Made | Role::Held => false,
        };
        if draft.is_none() && run.waiting().next().is_none() {
            return Ok(());
        }
        for mut other in self.runs()?.into_iter().filter(|it| it.id != run.id) {
            if other.parts.extract_if(.., |part| is_stale(&part.role)).count() > 0 {
                self.save(&mut other)?;
            }
        }
        Ok(())
    }

    /// Closes the runs that were killed, and returns them.
    pub fn recover(&mut self) -> Result<Vec<Run>> {
        let (mut idle, mut closed) = (Copies::idle(&self.folder), Vec::new());
        for mut run in self.runs()? {
            let Some(watches) = run.watches.clone() else { continue };
            let Some(ended) = self.time_of_death(&run) else { continue };
            let copies = idle.extract_if(.., |it| Some(it.number) == watches.copies).next();
            let draft =
                watches.draft.map(|name| Draft::existing(&self.folder, &name)).transpose()?;
            self.close(
                &mut run,
                Some(ended),
                (copies.as_ref(), draft.flatten().as_ref()),
                &|_| (),
            )?;
            closed.push(run);
        }
        // A plain `run` makes no record unless something is held.
        for copies in idle.iter().filter(|it| it.are_changed()) {
            let mut run = Run::new(Kind::Sandbox, "a run that was killed".into());
            self.close(&mut run, None, (Some(copies), None), &|_| ())?;
            closed.push(run);
        }
        Ok(closed)
    }
}
