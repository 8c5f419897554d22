//! `apply`: bringing over a draft, held changes, or the commits of a repository that was made inside.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use blackwall_changes::{
    Change, Draft, History, Kind, Obstacle, Part, Role, Run, Skip, Transfer, git,
};
use blackwall_messages::{counted, say, some_of};
use blackwall_plan::{Plan, Task};
use blackwall_policy::Policy;
use blackwall_session::checked_as_a_run;
use blackwall_store::make_folder;

use super::commits::{self, Outcome};
use super::{Project, SOME_LEFT, files_in, held};
use crate::cli::{Flags, Selection};

/// The changes of one run that are to go, by their parts, and the real paths of those that are held back.
struct Choice {
    going: Vec<Vec<Change>>,
    held_back: Vec<PathBuf>,
}

pub fn run(selection: &Selection) -> Result<u8> {
    let project = Project::find(&selection.paths)?;
    let policy = Policy {
        draft: None,
        git: None,
        agent: None,
        // No sandbox runs under this policy. Its plan only says what is sealed.
        ceiling: None,
        ..Flags::default().load_policy(&project.host)?
    };
    let wants_commits = project.named.is_empty()
        || project
            .named
            .iter()
            .any(|it| [&project.host.folder, &project.host.folder.join(".git")].contains(&it));
    let has_new_repository =
        wants_commits && project.state.new_repository(&project.host.folder).join("HEAD").exists();
    let chosen = project.choose(selection, |it| it.kind == Kind::Sandbox);
    let is_waiting = |it: &Run| it.waiting().next().is_some();
    let mut status = 0;
    match chosen {
        Ok((history, run)) if is_waiting(&run) => {
            status = bring_run(&project, &policy, history, run, wants_commits)?
        }
        _ if has_new_repository && selection.run.is_none() => drop(chosen),
        Ok((history, run)) => {
            project.claim_draft(&run)?;
            bail!(
                "nothing of run {} waits to be applied{}",
                run.id,
                Project::point_elsewhere(&history, &run, "has something", is_waiting)?
            )
        }
        Err(error) => return Err(error),
    }
    if has_new_repository {
        let plan = Plan::make(&policy, &project.host, &Task::Shell)?;
        if commits::bring_new_repository(&project, &policy, &plan)?.is_unfinished() {
            status = SOME_LEFT;
        }
        // Otherwise a bare `undo` would be taken to mean the run before.
        let mut record = Run::new(Kind::Apply, "apply of a new repository".into());
        record.status = Some(status);
        project.open_history()?.save(&mut record)?;
    }
    Ok(status)
}

fn bring_run(
    project: &Project,
    policy: &Policy,
    history: History,
    run: Run,
    wants_commits: bool,
) -> Result<u8> {
    let draft = project.claim_draft(&run)?;
    project.check_names(&history, &run, run.waiting())?;
    let mut plan = Plan::make(policy, &project.host, &Task::Shell)?;
    let Choice { going, held_back } = choose(project, &plan, history, &run)?;

    let mut history = project.open_history()?;
    let (mut record, mut transfers) =
        (Run::new(Kind::Apply, format!("apply of {}", run.id)), Vec::new());
    for (part, changes) in run.waiting().zip(&going) {
        if matches!(part.role, Role::Memory(_)) && !changes.is_empty() {
            make_folder(&part.top)?;
        }
        let transfer = Transfer::check(&part.top, changes.clone(), &mut history.objects)?;
        record.parts.push(history.part(
            Role::Made,
            &part.top,
            &transfer.steps().cloned().collect::<Vec<_>>(),
        )?);
        // The user has asked for these, so the checks need not set them aside.
        plan.kept_absent
            .retain(|name| !transfer.steps().any(|it| part.top.join(&*it.path).starts_with(name)));
        transfers.push(transfer);
    }
    let with_commits = draft.as_ref().filter(|it| wants_commits && it.has_commits());
    if with_commits.is_some() {
        commits::watch(project, &mut history, &mut record)?;
    }
    // It is on record before anything is changed, so that it can be undone however far it gets.
    let _lock = history.begin(&mut record)?;
    checked_as_a_run(&plan, &project.host, || {
        transfers.iter_mut().for_each(|it| it.carry_out(&mut history.objects))
    })?;
    for why in transfers
        .iter_mut()
        .flat_map(|it| it.left.values_mut())
        .filter(|it| **it == Obstacle::Changed)
    {
        *why = Obstacle::Failed("it has changed on both sides".into());
    }
    let mut has_failed = project.tell_of_left(&transfers, |_| None);
    let commits =
        with_commits.map(|draft| commits::bring_draft(project, policy, &plan, draft, !has_failed));
    let commits = commits.map(|outcome| {
        outcome.map_err(|it| say(it.context("cannot bring the draft's commits over"))).ok()
    });
    has_failed |= commits.is_some_and(|it| it.is_none_or(Outcome::is_unfinished));

    let has_done_something = transfers.iter().any(|it| it.steps().next().is_some())
        || commits.flatten().is_some_and(|it| it != Outcome::Nothing);
    let status =
        if has_failed || !has_done_something && !held_back.is_empty() { SOME_LEFT } else { 0 };
    record.status = Some(status);
    history.close(&mut record, None, (None, None), &|_| ())?;
    if has_done_something {
        say(format_args!(
            "applied {} from run {}; `blackwall undo` takes that back",
            counted(files_in(&transfers), "file"),
            run.id
        ));
    } else {
        history.forget(record.id)?;
    }
    if let Some(first) = held_back.first() {
        say(format_args!(
            "these stay held, since a tool outside may obey them: {}; read `blackwall diff`, and name each, as in `blackwall apply {}{}`",
            some_of(held_back.iter().map(|it| project.host.short(it))),
            if history
                .runs()?
                .iter()
                .rfind(|it| it.kind == Kind::Sandbox)
                .is_some_and(|it| it.id == run.id)
            {
                String::new()
            } else {
                format!("--run {} ", run.id)
            },
            project.host.quoted(first)
        ));
    }
    if draft.as_ref().is_some_and(|it| wants_commits && it.has_in_git("config")) {
        say("the draft's changes to git's config, such as a new remote, are not brought over");
    }
    let rest = draft.as_ref().and_then(Draft::unfetchable);
    rest.iter()
        .for_each(|it| say(format_args!("the draft has {it}, which cannot be brought over")));
    let draft = draft.filter(|it| !it.has_commits() && rest.is_none());
    settle(project, &mut history, run, (&going, &transfers), draft)?;
    Ok(status)
}

fn choose(project: &Project, plan: &Plan, history: History, run: &Run) -> Result<Choice> {
    let (mut going, mut held) = (Vec::new(), Vec::new());
    for part in run.waiting() {
        let mut changes = project.selected(part, history.changes(part)?);
        // No `.git` that a sandbox has written is ever brought over, even by name.
        for change in changes
            .extract_if(.., |it| git::is_gits(&it.path))
            .filter(|it| it.path.ends_with(".git"))
        {
            say(format_args!(
                "{} is left out, since it is a repository's own files",
                change.path.display()
            ));
        }
        let is_held = |change: &mut Change| {
            let path = part.top.join(&*change.path);
            let is_about = |it: &PathBuf| {
                path.starts_with(it) || it.starts_with(&path) && !change.is_of_a_file()
            };
            let is_named = |seal: PathBuf| {
                project.named.iter().any(|it| it.starts_with(&seal) && is_about(it))
            };
            held::seal_of(plan, part, change).is_some_and(|seal| !is_named(seal))
        };
        held.extend(changes.extract_if(.., is_held).map(|it| (part, it)));
        going.push(changes);
    }
    drop(history);
    let (files, folders): (Vec<_>, Vec<_>) = held.into_iter().partition(|it| it.1.is_of_a_file());
    let real = |(part, change): &(&Part, Change)| part.top.join(&*change.path);
    let mut held_back: BTreeSet<_> = files.iter().map(real).collect();
    let mut confirmed = held::confirmed(project, files)?;
    let paths: BTreeSet<_> = confirmed.iter().map(real).collect();
    held_back.retain(|it| !paths.contains(it));
    confirmed.extend(
        folders
            .into_iter()
            .filter(|it| blackwall_paths::within(&paths, &real(it)).next().is_some()),
    );
    for (part, changes) in run.waiting().zip(&mut going) {
        changes.extend(confirmed.extract_if(.., |it| std::ptr::eq(it.0, part)).map(|it| it.1));
    }
    Ok(Choice { going, held_back: held_back.into_iter().collect() })
}

/// Takes what has been applied out of the run. `draft` is given if it may go once no file of it is left.
fn settle(
    project: &Project,
    history: &mut History,
    mut run: Run,
    (going, transfers): (&[Vec<Change>], &[Transfer]),
    draft: Option<Draft>,
) -> Result<()> {
    let (mut parts, mut spent): (Vec<_>, _) = (run.made().cloned().collect(), None);
    let has_repository = run.skipped.iter().any(|it| it.1 != Skip::Rebuilt);
    for ((part, changes), transfer) in run.waiting().zip(going).zip(transfers) {
        let is_done = |it: &&Change| {
            transfer.left.get(&*it.path).is_none_or(|why| *why == Obstacle::HoldsMore)
        };
        let done: BTreeSet<_> = changes.iter().filter(is_done).map(|it| &*it.path).collect();
        let rest = history.settle(part, true, |it| done.contains(&*it.path))?;
        match (&part.role, rest.files) {
            (Role::Draft(_), 0) if draft.is_some() && !has_repository => spent = draft.as_ref(),
            (Role::Draft(_), _) | (_, 1..) => parts.push(rest),
            _ => {}
        }
    }
    if let Some(name) = run.draft() {
        let skipped =
            run.skipped.iter().map(|(path, why)| format!("{} ({why})", project.host.short(path)));
        let skipped = if run.skipped.is_empty() {
            String::new()
        } else {
            format!("; not brought over: {}", some_of(skipped))
        };
        match spent {
            Some(_) => {
                say(format_args!("the draft {name} is used up, and has been removed{skipped}"))
            }
            None => say(format_args!(
                "the draft {name} is kept until `blackwall discard --run {name}`{skipped}"
            )),
        }
    }
    // If this is cut short, the changes are offered again, and found to be done.
    spent.map(Draft::remove).transpose()?;
    run.parts = parts;
    history.save(&mut run)
}
