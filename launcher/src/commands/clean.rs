//! `clean`: removing what Blackwall keeps and can do without.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_messages::print_lines;
use blackwall_paths::files::remove_all;
use blackwall_policy::agent::Profile;
use blackwall_store::{Caches, IdleAgentFolder, State};

use super::configure::outside;
use crate::cli::CleanOptions;

pub fn run(options: &CleanOptions) -> Result<()> {
    let host = outside()?;
    let state = State::of(&host);
    let verb = if options.print { "would remove" } else { "removing" };
    let left = state.clear_abandoned(options.print);
    print_lines(
        left.iter().map(|path| format!("{verb} {} (left by a killed launch)", path.display())),
    )?;
    let mut found = !left.is_empty();
    let mut remove = |path: &Path, what: &str, removal: &dyn Fn() -> io::Result<()>| {
        found = true;
        print_lines([format!("{verb} {} ({what})", path.display())])?;
        let removed = if options.print { Ok(()) } else { removal() };
        removed.with_context(|| format!("cannot remove {}", path.display()))
    };
    let keep =
        |path: &Path| print_lines([format!("keeping {}: a sandbox is using it", path.display())]);
    let projects = if options.all {
        state.project_folders()
    } else {
        vec![state.project_folder(&host.folder)]
    };
    for project in projects {
        for set in Caches::sets_in(&project) {
            match Caches::claim(set.clone())? {
                Some(_claim) => remove(&set, "caches", &|| remove_all(&set))?,
                None => keep(&set)?,
            }
        }
        let folders = Profile::all().map(|profile| project.join(profile.state_name()));
        for folder in folders.filter(|it| options.history && it.exists()) {
            match IdleAgentFolder::claim(&folder)? {
                Some(idle) => {
                    remove(&folder, "an agent's conversations and login", &|| idle.remove())?
                }
                None => keep(&folder)?,
            }
        }
    }
    Ok(print_lines((!found).then_some("There is nothing to remove."))?)
}
