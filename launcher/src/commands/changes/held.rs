//! Which changes `apply` holds back, and asking about them.
//!
//! Unnamed, `apply` writes only what a run with no draft could have written itself.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_changes::{Change, Part, Role};
use blackwall_plan::Plan;
use blackwall_policy::DEFAULTS;
use blackwall_policy::agent::Profile;

use super::{Project, diff, pager};
use crate::commands::question;

/// A longer diff goes through the pager, so that its start does not scroll away.
const SCREENFUL: usize = 20;

/// The real path that the user must name, or name something in, for this change to go. `None` if it is free.
pub fn seal_of(plan: &Plan, part: &Part, change: &Change) -> Option<PathBuf> {
    let path = part.top.join(&*change.path);
    if matches!(part.role, Role::Memory(_)) {
        return Some(part.top.to_path_buf());
    }
    let stays_a_folder = change.to.as_ref().is_some_and(|it| it.is_folder())
        && change.nodes().all(|it| it.is_folder());
    seal_at(plan, &part.top, &change.path, stays_a_folder)
        .or((part.role == Role::Held).then_some(path))
}

/// The same for any `name` below the real path `top`.
pub fn seal_at(plan: &Plan, top: &Path, name: &Path, stays_a_folder: bool) -> Option<PathBuf> {
    let path = top.join(name);
    let is_protected = |it: &&Path| {
        // Some disks take a name in any letter case.
        let it = PathBuf::from(it.to_string_lossy().to_lowercase());
        let mut settings = Profile::all().flat_map(|profile| &profile.project_settings);
        it.file_name().is_some_and(|name| DEFAULTS.protects(name))
            || settings.any(|name| it.ends_with(name))
    };
    let by_name = name.ancestors().filter(is_protected).last().map(|it| top.join(it));
    // A pinned path may be written in, and not replaced.
    let is_closed = |at: &Path| !plan.view.is_writable(at) || at == path && !stays_a_folder;
    let by_plan = plan.view.nearest(&path).map(|it| it.0).filter(|at| is_closed(at));
    by_name.or(by_plan.map(|at| if at == top { path.clone() } else { at.to_owned() }))
}

/// Shows each change with its diff, and returns those that the user wants. Off a terminal, that is none.
pub fn confirmed<'a>(
    project: &Project,
    offers: Vec<(&'a Part, Change)>,
) -> Result<Vec<(&'a Part, Change)>> {
    let mut wanted = Vec::new();
    for (part, change) in offers.into_iter().filter(|_| question::has_listener()) {
        // The history is open only for this moment, so that no launch waits for an answer.
        let Some(patch) = diff::of_one(project, &project.open_history()?, part, &change)? else {
            continue;
        };
        if patch.split(|it| *it == b'\n').count() > SCREENFUL && std::io::stdout().is_terminal() {
            pager::page(&project.host, &patch)?;
        } else {
            std::io::stderr().write_all(pager::for_terminal(&project.host, &patch).as_bytes())?;
        }
        let name = project.host.short(&part.top.join(&*change.path));
        if question::ask(&format!("a tool outside may obey {name}; apply this change?"))
            == Some(true)
        {
            wanted.push((part, change));
        }
    }
    Ok(wanted)
}
