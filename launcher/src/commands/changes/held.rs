//! Which changes `apply` holds back, and asking about them.
//!
//! Unnamed, `apply` writes only what a run with no draft could have written itself.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_changes::{Change, Part, Role};
use blackwall_plan::Plan;
use blackwall_policy::DEFAULTS;
use blackwall_policy::agent::Profile;

use super::{Project, diff, pager};
use crate::commands::question;

/// The real path that the user must name, or name something in, for this change to go. `None` if it is free.
pub fn seal_of(plan: &Plan, part: &Part, change: &Change) -> Option<PathBuf> {
    let path = part.top.join(&*change.path);
    if matches!(part.role, Role::Memory(_)) {
        return Some(part.top.to_path_buf());
    }
    let is_protected = |it: &&Path| {
        // Some disks take a name in any letter case.
        let it = PathBuf::from(it.to_string_lossy().to_lowercase());
        let mut settings = Profile::all().flat_map(|profile| &profile.project_settings);
        it.file_name().is_some_and(|name| DEFAULTS.protects(name))
            || settings.any(|name| it.ends_with(name))
    };
    let by_name = change.path.ancestors().filter(is_protected).last().map(|it| part.top.join(it));
    // A pinned path may be written in, and not replaced.
    let stays_a_folder = change.to.as_ref().is_some_and(|it| it.is_folder())
        && change.nodes().all(|it| it.is_folder());
    let is_closed = |at: &Path| !plan.view.is_writable(at) || at == path && !stays_a_folder;
    let by_plan = plan.view.nearest(&path).map(|it| it.0).filter(|at| is_closed(at));
    let by_plan = by_plan.map(|at| if *at == *part.top { path.clone() } else { at.to_owned() });
    by_name.or(by_plan).or((part.role == Role::Held).then_some(path))
}

/// Shows each change with its diff, and returns those that the user wants. Off a terminal, that is none.
pub fn confirmed<'a>(
    project: &Project,
    offers: Vec<(&'a Part, Change)>,
) -> Result<Vec<(&'a Part, Change)>> {
    let mut wanted = Vec::new();
    for (part, change) in offers.into_iter().filter(|_| question::has_listener()) {
        // The history is open only for this moment, so that no launch waits for an answer.
        let patch = diff::of_one(project, &project.open_history()?, part, &change)?;
        std::io::stderr().write_all(pager::for_terminal(&project.host, &patch).as_bytes())?;
        let name = project.host.short(&part.top.join(&*change.path));
        if question::ask(&format!("a tool outside may obey {name}; apply this change?"))
            == Some(true)
        {
            wanted.push((part, change));
        }
    }
    Ok(wanted)
}
