//! `diff`: a run's changes as a patch. What a patch cannot say is in lines that `git apply` passes over.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_changes::patch::Sides;
use blackwall_changes::{Change, History, Kind, Part, Role, Run, git};
use blackwall_messages::{counted, say};
use blackwall_reports::text::plain;

use super::{Project, pager};
use crate::cli::DiffOptions;

struct Patch<'a> {
    project: &'a Project,
    history: &'a History,
    is_stat: bool,
    is_for_a_person: bool,
    text: Vec<u8>,
    /// The files so far, and the lines that they gained and lost.
    totals: [usize; 3],
}

pub fn run(DiffOptions { selection, stat }: &DiffOptions) -> Result<()> {
    let project = Project::find(&selection.paths)?;
    let (mut history, mut run) = project.choose(selection, |it| it.kind == Kind::Sandbox)?;
    if run.is_running() {
        say(format_args!(
            "run {} is still going; what it holds or drafts is shown once it has ended",
            run.id
        ));
        history.add_made(&mut run, None, &|_| ())?;
    }
    let is_for_a_person = std::io::stdout().is_terminal();
    let mut patch = Patch {
        project: &project,
        history: &history,
        is_stat: *stat,
        is_for_a_person,
        text: Vec::new(),
        totals: [0; 3],
    };
    for part in &run.parts {
        patch.add_part(&run, part)?;
    }
    if run.draft().is_some()
        && project.named.is_empty()
        && project.claim_draft(&run).ok().flatten().is_some_and(|it| it.has_commits())
    {
        patch.remark(
            "the draft has changed git's branches or tags, and `blackwall apply` fetches them",
        );
    }
    let Patch { mut text, totals: [files, added, removed], .. } = patch;
    if *stat && files > 0 {
        writeln!(
            text,
            " {} changed, {} added, {removed} removed",
            counted(files, "file"),
            counted(added, "line")
        )?;
    }
    if text.is_empty() {
        let has_changes = |it: &Run| it.parts.iter().any(|part| !part.is_empty());
        let place = if project.named.is_empty() { "" } else { " there" };
        say(format_args!(
            "run {} has no changes{place}{}",
            run.id,
            Project::point_elsewhere(&history, &run, "has", has_changes)?
        ));
        return Ok(());
    }
    // A pager may stay open for long, and launches must not wait for it.
    drop(history);
    if is_for_a_person { pager::page(&project.host, &text) } else { pager::write_out(&text) }
}

/// One change, for a person who is asked about it. `None` if it cannot be shown: a script may pose as binary.
pub(super) fn of_one(
    project: &Project,
    history: &History,
    part: &Part,
    change: &Change,
) -> Result<Option<Vec<u8>>> {
    if !Sides::of(change, &history.objects)?.is_ok_and(|it| !it.is_binary()) {
        return Ok(None);
    }
    let mut patch = Patch {
        project,
        history,
        is_stat: false,
        is_for_a_person: true,
        text: Vec::new(),
        totals: [0; 3],
    };
    patch.add_change(&patch.name(part, change), change).map(|()| Some(patch.text))
}

impl Patch<'_> {
    fn add_part(&mut self, run: &Run, part: &Part) -> Result<()> {
        let all = self.history.changes(part)?;
        let mut heading = match part.role {
            Role::Held => Some("these are held: `blackwall apply PATH` brings one over"),
            Role::Memory(_) => Some(
                "the agent's memory inside has these: `blackwall apply PATH` adds one to yours",
            ),
            Role::Made | Role::Draft(_) => None,
        };
        for (index, change) in all.iter().enumerate().filter(|it| self.project.selects(part, it.1))
        {
            let (path, name) = (part.top.join(&*change.path), self.name(part, change));
            // A folder that comes or goes with its files needs no word.
            let is_implied =
                all.get(index + 1).is_some_and(|next| next.path.starts_with(&*change.path));
            if !change.is_of_a_file() && change.nodes().count() == 1 && is_implied {
                continue;
            }
            heading.take().iter().for_each(|it| self.remark(it));
            if let Some((_, rest)) = git::locate(run, &path) {
                if change.is_of_a_file()
                    && !["objects", "logs", "lfs", "hooks"].iter().any(|it| rest.starts_with(it))
                {
                    self.remark(&format!("git's {} has changed", self.project.host.short(&path)));
                }
                continue;
            }
            if change.is_contested {
                self.remark(&format!("{} was changed outside too", name.display()));
            }
            let start = self.text.len();
            self.add_change(&name, change)?;
            // No patch can reach what lies outside the project.
            if *part.top != *self.project.host.folder && !self.is_stat && !self.is_for_a_person {
                let own = self.text.split_off(start);
                own.split_inclusive(|it| *it == b'\n')
                    .for_each(|line| self.text.extend([b"# ", line].concat()));
            }
        }
        Ok(())
    }

    /// In a patch, as in git's own, a path starts at the top of the repository.
    fn name(&self, part: &Part, change: &Change) -> PathBuf {
        let (host, path) = (&self.project.host, part.top.join(&*change.path));
        path.strip_prefix(if self.is_stat { &host.folder } else { &self.project.work_tree })
            .map_or_else(|_| host.short(&path).into(), Path::to_owned)
    }

    fn add_change(&mut self, name: &Path, change: &Change) -> Result<()> {
        let sides = match Sides::of(change, &self.history.objects)? {
            Ok(sides) => sides,
            Err(what) => {
                self.remark(&format!("{} {what}", name.display()));
                return Ok(());
            }
        };
        if !self.is_stat {
            return sides.write(name, self.is_for_a_person, &mut self.text);
        }
        let (added, removed) = if sides.is_binary() { (0, 0) } else { sides.line_counts() };
        let lines =
            if sides.is_binary() { "binary".into() } else { format!("+{added} -{removed}") };
        let what = match (&change.from, &change.to) {
            (None, _) => " (added)",
            (_, None) => " (deleted)",
            _ => "",
        };
        self.totals = [self.totals[0] + 1, self.totals[1] + added, self.totals[2] + removed];
        Ok(writeln!(self.text, " {:<40} | {lines}{what}", plain(&name.to_string_lossy()))?)
    }

    fn remark(&mut self, words: &str) {
        self.text.extend(format!("# {}\n", plain(words)).bytes());
    }
}
