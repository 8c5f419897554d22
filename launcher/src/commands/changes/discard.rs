//! `discard`: dropping a draft, held changes, or a repository that was made inside.

use anyhow::{Result, bail, ensure};
use blackwall_changes::{Change, Kind, Role, Run, Transfer};
use blackwall_messages::{counted, say};
use blackwall_paths::files::remove_all;

use super::Project;
use crate::cli::Selection;

pub fn run(selection: &Selection) -> Result<()> {
    let project = Project::find(&selection.paths)?;
    let (folder, repository) =
        (&project.host.folder, project.state.new_repository(&project.host.folder));
    let has_repository = repository.join("HEAD").exists();
    if has_repository && project.named == [folder.join(".git")] {
        ensure!(!project.is_in_use(), "a sandbox is running here; end it first");
        remove_all(&repository)?;
        say("dropped the repository that was made inside, with its commits");
        return Ok(());
    }
    let (mut history, mut run) = project.choose(selection, |it| it.kind == Kind::Sandbox)?;
    let draft = project.claim_draft(&run)?;
    let is_waiting = |it: &Run| it.waiting().next().is_some();
    if !is_waiting(&run) {
        let other = Project::point_elsewhere(&history, &run, "has something", is_waiting)?;
        let hint = if has_repository {
            "; `blackwall discard .git` drops the repository that was made inside"
        } else {
            ""
        };
        bail!("nothing of run {} waits to be applied{other}{hint}", run.id);
    }
    ensure!(
        !project.named.iter().any(|it| it.ends_with(".git")),
        "a draft's commits go only with the whole draft"
    );
    project.check_names(&history, &run, run.waiting())?;
    let is_all = project.named.is_empty() || project.named.contains(folder);
    let (mut parts, mut files): (Vec<_>, _) = (run.made().cloned().collect(), 0);
    for part in run.waiting() {
        let mut dropped = history.changes(part)?;
        dropped.retain(|it| project.selects(part, it));
        files += dropped.iter().filter(|it| it.is_of_a_file()).count();
        match (&part.role, &draft) {
            (Role::Draft(_), Some(draft)) if is_all => draft.remove()?,
            (Role::Draft(_), Some(draft)) => project
                .named
                .iter()
                .filter_map(|it| it.strip_prefix(folder).ok())
                .try_for_each(|it| draft.revert(it))?,
            // The notes are kept inside, so the agent there must forget them too.
            (Role::Memory(inside), _) => {
                ensure!(
                    inside.starts_with(project.state.project_folder(folder)),
                    "the record names {}, which is not this project's",
                    inside.display()
                );
                let changes = dropped.into_iter().map(Change::reversed).collect();
                let mut transfer = Transfer::check(inside, changes, &mut history.objects)?;
                transfer.carry_out(&mut history.objects);
                project.tell_of_left(&[transfer], |_| None);
            }
            _ => {}
        }
        let rest = history.settle(part, false, |it| project.selects(part, it))?;
        parts.extend(
            (rest.files > 0 || !is_all && matches!(part.role, Role::Draft(_))).then_some(rest),
        );
    }
    match run.draft().filter(|_| is_all) {
        Some(name) => {
            say(format_args!("dropped the draft {name}, with {}", counted(files, "changed file")))
        }
        None => say(format_args!("dropped the changes to {}", counted(files, "file"))),
    }
    run.parts = parts;
    history.save(&mut run)
}
