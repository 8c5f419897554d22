//! `clean`: removing what Blackwall keeps and can do without.

use std::path::Path;

use anyhow::{Context, Result};
use blackwall_messages::print_lines;
use blackwall_paths::files::remove_all;
use blackwall_policy::agent;
use blackwall_store::Caches;

use super::configure::outside;
use crate::cli::CleanOptions;

pub fn run(options: &CleanOptions) -> Result<()> {
    let host = outside()?;
    let verb = if options.print { "would remove" } else { "removing" };
    let left = blackwall_store::State::of(&host).clear_abandoned(options.print);
    print_lines(
        left.iter().map(|path| format!("{verb} {} (left by a killed launch)", path.display())),
    )?;
    let mut found = !left.is_empty();
    let mut remove = |path: &Path, what: &str| {
        found = true;
        print_lines([format!("{verb} {} ({what})", path.display())])?;
        let removed = if options.print { Ok(()) } else { remove_all(path) };
        removed.with_context(|| format!("cannot remove {}", path.display()))
    };
    let projects = if options.all {
        blackwall_store::State::of(&host).project_folders()
    } else {
        vec![blackwall_store::State::of(&host).project_folder(&host.folder)]
    };
    for project in projects {
        for set in Caches::sets_in(&project) {
            match Caches::claim(set.clone())? {
                Some(_claim) => remove(&set, "caches")?,
                None => print_lines([format!("keeping {}: a sandbox is using it", set.display())])?,
            }
        }
        for folder in agent::names()
            .map(|name| project.join(name))
            .filter(|it| options.history && it.exists())
        {
            remove(&folder, "an agent's conversations and login")?;
            if !options.print {
                // The conversations from outside are then copied in again.
                let _ = std::fs::remove_file(folder.with_extension("history"));
            }
        }
    }
    Ok(print_lines((!found).then_some("There is nothing to remove."))?)
}
