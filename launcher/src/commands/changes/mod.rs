//! `runs`, `diff`, `undo`, `apply` and `discard`, and how they choose a run and its paths.

pub mod apply;
mod commits;
pub mod diff;
pub mod discard;
mod errand;
mod held;
mod pager;
pub mod runs;
mod staged;
pub mod undo;

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_changes::held::Copies;
use blackwall_changes::{Change, Draft, History, Obstacle, Part, Run, Transfer};
use blackwall_messages::say;
use blackwall_paths::Host;
use blackwall_plan::git::{Repository, up_to_work_tree};
use blackwall_policy::agent::Profile;
use blackwall_session::open_history;
use blackwall_store::State;

use super::configure::outside;
use crate::cli::Selection;

/// The status when a path was left as it is.
const SOME_LEFT: u8 = 1;
/// How many such paths are named.
const LISTED: usize = 50;

/// The project whose runs are meant, and the paths that the user has named.
struct Project {
    /// Its folder is the project, wherever in that the command was given.
    host: Host,
    state: State,
    /// The top of its repository, or else the project itself.
    work_tree: PathBuf,
    named: Vec<PathBuf>,
    /// A project around this one, if that has had a later run.
    outer: Option<PathBuf>,
}

impl Project {
    fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut host = outside()?;
        let state = State::of(&host);
        let named = paths.iter().map(|path| without_dots(&host.folder.join(path))).collect();
        let running = state.running();
        let has_runs = |folder: &&Path| {
            if !running.iter().any(|it| it.is_in(folder)) {
                Copies::wait_for_killed(&History::folder_of(&state, folder));
            }
            History::has_runs(&state, folder) || state.new_repository(folder).join("HEAD").exists()
        };
        if let Some(folder) = host.folder.ancestors().find(has_runs).map(Path::to_owned) {
            host.folder = folder;
        }
        let last_used = |folder: &Path| History::last_used(&state, folder);
        let outer = host.folder.ancestors().find(|it| last_used(it) > last_used(&host.folder));
        let outer = outer.map(Path::to_owned);
        let work_tree = up_to_work_tree(&host).pop().unwrap_or(&host.folder).to_owned();
        Ok(Self { host, state, work_tree, named, outer })
    }

    /// The same, but a nearer folder counts if only plain commands have run in it.
    fn find_by_ledger() -> Result<Self> {
        let (mut project, here) = (Self::find(&[])?, Host::current()?.folder);
        let has_history = History::has_runs(&project.state, &project.host.folder);
        let mut nearer =
            here.ancestors().take_while(|it| !has_history || it.starts_with(&project.host.folder));
        if let Some(folder) = nearer.find(|it| project.state.has_ledger(it)) {
            project.host.folder = folder.to_owned();
        }
        Ok(project)
    }

    fn is_in_use(&self) -> bool {
        self.state.running().iter().any(|it| it.is_in(&self.host.folder))
    }

    /// `None` if no launch has made one.
    fn history(&self) -> Result<Option<History>> {
        let exists = History::folder_of(&self.state, &self.host.folder).exists();
        exists.then(|| self.open_history()).transpose()
    }

    fn open_history(&self) -> Result<History> {
        open_history(&self.state, &self.host.folder)
    }

    /// The run that `--run` names, or else the last one that passes `is_usual`.
    fn choose(
        &self,
        selection: &Selection,
        is_usual: impl Fn(&Run) -> bool,
    ) -> Result<(History, Run)> {
        let none = "no run of this project is on record; agents and shells make one, and `run` does with --snapshot";
        let history = self.history()?.context(none)?;
        let runs = history.runs()?;
        let run = match &selection.run {
            None => {
                let last = runs.iter().rfind(|it| is_usual(it)).context(none)?;
                if let Some(outer) = &self.outer {
                    anyhow::bail!(
                        "a later run was started in {}; go there for that one, or add --run {} for the last one here",
                        self.host.quoted(outer),
                        last.id
                    );
                }
                last
            }
            Some(name) => {
                let by_draft = runs.iter().rfind(|it| it.draft() == Some(name));
                let found = by_draft.or_else(|| runs.iter().find(|it| it.id.to_string() == *name));
                found.with_context(|| {
                    format!("there is no run or draft {name}; `blackwall runs` lists them")
                })?
            }
        };
        run.parts.iter().try_for_each(|part| self.check_top(&part.top))?;
        Ok((history, run.clone()))
    }

    /// A record names the project, its git directory or an agent's notes. Any other is forged.
    fn check_top(&self, top: &Path) -> Result<()> {
        let host = &self.host;
        let is_git =
            |it: &Path| Repository::claimed_at(it).is_some_and(|it| it.common().real == top);
        let holds_notes = |profile: &Profile| {
            let notes = profile.context.memory.as_ref().and_then(|it| Path::new(it).file_name());
            notes.is_some()
                && notes == top.file_name()
                && top.starts_with(host.resolve(&profile.folder.on(host)).real)
        };
        let is_plain = !top.components().any(|it| it == Component::ParentDir);
        ensure!(
            is_plain
                && (top == host.folder
                    || host.folder.ancestors().any(is_git)
                    || Profile::all().any(holds_notes)),
            "the record names {}, which is no part of this project, so nothing was changed",
            top.display()
        );
        Ok(())
    }

    /// Whether a change lies in what the user has named. Naming nothing, or the project, means all.
    fn selects(&self, part: &Part, change: &Change) -> bool {
        let path = part.top.join(&*change.path);
        self.named.is_empty()
            || self.named.iter().any(|it| path.starts_with(it) || *it == self.host.folder)
    }

    /// The changes that are selected, with those that make the folders on the way to them.
    fn selected(&self, part: &Part, mut changes: Vec<Change>) -> Vec<Change> {
        changes.retain(|change| {
            let leads_there =
                || self.named.iter().any(|it| it.starts_with(part.top.join(&*change.path)));
            let makes_folder = change.to.as_ref().is_some_and(|it| it.is_folder())
                && !change.from.as_ref().is_some_and(|it| it.is_folder());
            self.selects(part, change) || makes_folder && leads_there()
        });
        changes
    }

    /// A name that matches nothing is likely to be a slip, and must not pass for a success.
    fn check_names<'a>(
        &self,
        history: &History,
        run: &Run,
        parts: impl Iterator<Item = &'a Part>,
    ) -> Result<()> {
        let mut unmatched: Vec<_> = self
            .named
            .iter()
            .filter(|it| **it != self.host.folder && !it.ends_with(".git"))
            .collect();
        for part in parts {
            let changes = history.changes(part)?;
            unmatched.retain(|name| {
                !changes.iter().any(|it| part.top.join(&*it.path).starts_with(name))
            });
        }
        let Some(name) = unmatched.first() else { return Ok(()) };
        let skipped = run.skipped.iter().find(|(path, _)| name.starts_with(&**path));
        let why = skipped.map_or(String::new(), |(path, why)| {
            format!(", and leaves out {} ({why})", self.host.short(path))
        });
        anyhow::bail!("run {} has no such change at {}{why}", run.id, self.host.short(name))
    }

    /// Keeps sandboxes out of a run's draft, if it has one.
    fn claim_draft(&self, run: &Run) -> Result<Option<Draft>> {
        ensure!(
            !run.is_running(),
            "run {} is still going; end it first, or pick another with --run",
            run.id
        );
        let folder = History::folder_of(&self.state, &self.host.folder);
        Ok(run.draft().map(|name| Draft::existing(&folder, name)).transpose()?.flatten())
    }

    /// Says which other runs pass `test`, for one who has not found what they were looking for.
    fn point_elsewhere(
        history: &History,
        run: &Run,
        what: &str,
        test: impl Fn(&Run) -> bool,
    ) -> Result<String> {
        let other = history.runs()?.into_iter().rfind(|it| it.id != run.id && test(it));
        Ok(other.map_or(String::new(), |it| format!("; --run {} is the last that {what}", it.id)))
    }

    /// Names the paths that were left. Returns whether that is a failure.
    fn tell_of_left(
        &self,
        transfers: &[Transfer],
        is_in_git: impl Fn(&Path) -> Option<PathBuf>,
    ) -> bool {
        let left = transfers
            .iter()
            .flat_map(|it| it.left.iter().map(|(path, why)| (it.top().join(path), why)));
        let mut lines = Vec::new();
        let mut has_failed = false;
        for (path, why) in left {
            has_failed |= *why != Obstacle::HoldsMore;
            let line = match is_in_git(&path).filter(|_| *why == Obstacle::Changed) {
                Some(git) => format!(
                    "left {} as it is: git has been used there since",
                    self.host.short(&git)
                ),
                None => format!("left {} as it is: {why}", self.host.short(&path)),
            };
            lines.extend((lines.last() != Some(&line)).then_some(line));
        }
        lines.iter().take(LISTED).for_each(say);
        if lines.len() > LISTED {
            say(format_args!("and left {} more", lines.len() - LISTED));
        }
        has_failed
    }
}

fn files_in(transfers: &[Transfer]) -> usize {
    transfers.iter().flat_map(Transfer::steps).filter(|it| it.is_of_a_file()).count()
}

/// No link is followed, since the path may be one that a run has made a link of.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
