//! `undo`: taking back what a run, or an `apply`, has changed.

use anyhow::{Result, bail};
use blackwall_changes::{Change, Kind, Role, Run, git};
use blackwall_messages::{counted, say};
use blackwall_reports::text::clip;

use super::{Project, SOME_LEFT};
use crate::cli::Selection;

pub fn run(selection: &Selection) -> Result<u8> {
    let project = Project::find(&selection.paths)?;
    // An earlier `undo` is passed over, so that this one can finish what that has left.
    let (mut history, run) = project.choose(selection, |it| it.kind != Kind::Undo)?;
    project.claim_draft(&run)?;
    let has_made = |it: &Run| it.kind != Kind::Undo && it.made().any(|part| !part.is_empty());
    if run.made().next().is_none() {
        let what = match run.waiting().next() {
            _ if run.draft().is_some() => {
                "has changed only a draft, which `blackwall discard` drops"
            }
            Some(_) => "took no snapshot, and `blackwall discard` drops what it holds",
            None => "has nothing to take back",
        };
        bail!(
            "run {} {what}{}",
            run.id,
            Project::point_elsewhere(&history, &run, "changed your files", has_made)?
        );
    }
    project.check_names(&history, &run, run.made())?;

    let mut record = Run::new(Kind::Undo, format!("undo of {}", run.id));
    record.git_directories.clone_from(&run.git_directories);
    let mut transfers = Vec::new();
    for part in run.made() {
        let changes = history.changes(part)?.into_iter().map(Change::reversed).collect();
        let transfer = git::check_undo(
            &run,
            &part.top,
            project.selected(part, changes),
            &mut history.objects,
        )?;
        record.parts.push(history.part(
            Role::Made,
            &part.top,
            &transfer.steps().cloned().collect::<Vec<_>>(),
        )?);
        transfers.push(transfer);
    }
    let has_steps = transfers.iter().any(|it| it.steps().next().is_some());
    if has_steps {
        // It is on record before anything is changed, so that it can be undone however far it gets.
        history.save(&mut record)?;
        transfers.iter_mut().for_each(|transfer| transfer.carry_out(&mut history.objects));
    }
    let has_failed =
        project.tell_of_left(&transfers, |path| git::locate(&run, path).map(|it| it.0.to_owned()));
    let status = if has_failed { SOME_LEFT } else { 0 };
    let steps =
        transfers.iter().flat_map(|it| it.steps().map(|step| (it.top().join(&*step.path), step)));
    let (in_git, others): (Vec<_>, Vec<_>) =
        steps.partition(|it| git::locate(&run, &it.0).is_some());
    if in_git.len() + others.len() > 0 {
        record.status = Some(status);
        history.save(&mut record)?;
        let files = counted(others.iter().filter(|it| it.1.is_of_a_file()).count(), "file");
        let git = if in_git.is_empty() { "" } else { ", and git's history" };
        say(format_args!(
            "took back {files}{git}, from run {} ({}); `blackwall undo --run {}` reverses that",
            run.id,
            clip(&run.title, 40),
            record.id
        ));
        return Ok(status);
    }
    if has_steps {
        history.forget(record.id)?;
    }
    if !has_failed {
        let is_earlier = |it: &Run| it.id < run.id && has_made(it);
        let hint =
            Project::point_elsewhere(&history, &run, "changed your files before it", is_earlier)?;
        say(format_args!("nothing of run {} is left to take back{hint}", run.id));
    }
    Ok(status)
}
