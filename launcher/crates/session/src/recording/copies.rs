//! Making the copies of the sealed folders ready. One that cannot be copied is read-only.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_changes::History;
use blackwall_changes::held::{BYTE_LIMIT, Contents, Copies, NAME_LIMIT, Originals};
use blackwall_messages::say;
use blackwall_plan::{Access, Plan};
use blackwall_policy::Reason;
use blackwall_store::State;

fn held(plan: &Plan) -> Vec<PathBuf> {
    plan.view.paths(|it| *it == Access::Held).map(Path::to_owned).collect()
}

pub fn seal_instead(plan: &mut Plan) {
    for folder in held(plan) {
        plan.view.set(folder, Access::Sealed, Reason::RunsLater.into());
    }
}

pub fn prepare(plan: &mut Plan, state: &State) -> Option<Copies> {
    plan.view.paths(|it| *it == Access::Held).next()?;
    let (folder, project) = (History::folder_of(state, &plan.project), plan.project.clone());
    let mut prepare = || {
        let mut copies = Copies::claim(&folder)?;
        if copies.are_changed() {
            drop(copies);
            super::open_history(state, &project)?;
            copies = Copies::claim(&folder)?;
            ensure!(
                !copies.are_changed(),
                "an earlier run's changes are still in {}",
                copies.folder.display()
            );
        }
        let notes = fill_copies(plan, &copies)?;
        state.not_yet_said(&project, &notes).into_iter().for_each(say);
        Ok(copies)
    };
    let copies = prepare()
        .map_err(|it| say(it.context("the sealed folders are read-only in this run")))
        .ok();
    if copies.is_none() {
        seal_instead(plan);
    }
    copies
}

/// Returns a note for each folder that is left read-only.
pub fn fill_copies(plan: &mut Plan, copies: &Copies) -> Result<Vec<String>> {
    let (mut originals, mut notes) = (Originals::new(), Vec::new());
    for folder in held(plan) {
        let below = plan.view.paths_in(&folder).filter(|it| it.parent() == Some(&folder));
        let mount_points: BTreeSet<_> =
            below.filter_map(|it| it.file_name()).map(Path::new).collect();
        match Contents::of(&folder, &mount_points) {
            Ok(contents) => drop(originals.insert((&folder).into(), contents)),
            Err(error) => {
                let why = match error.kind() {
                    ErrorKind::FileTooLarge => {
                        format!("it holds more than {NAME_LIMIT} names or {} MiB", BYTE_LIMIT >> 20)
                    }
                    _ => error.to_string(),
                };
                notes.push(format!(
                    "{} is read-only, since it cannot be copied: {why}",
                    folder.display()
                ));
                plan.view.set(folder, Access::Sealed, Reason::RunsLater.into());
            }
        }
    }
    plan.copies.clone_from(&copies.folder);
    copies.fill(&originals).map(|()| notes)
}
