//! `clean`: removing what Blackwall keeps and can do without.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use blackwall_messages::print_lines;
use blackwall_paths::files::{DRAFT_PREFIX, remove_all};
use blackwall_paths::{Host, walk};
use blackwall_policy::agent::Profile;
use blackwall_session::{release_marks, sweep};
use blackwall_store::{Caches, IdleAgentFolder, State};

use super::configure::outside;
use super::question;
use crate::cli::CleanOptions;

pub fn run(options: &CleanOptions) -> Result<()> {
    let host = outside()?;
    let state = State::of(&host);
    let verb = if options.print { "would remove" } else { "removing" };
    if options.history && !options.print && !options.yes {
        let whose = if options.all { "every project" } else { "this project" };
        let question = format!(
            "remove the snapshots, drafts, conversations, logins and private files of {whose} for good?"
        );
        ensure!(question::ask(&question) != Some(false), "nothing was removed");
    }
    let running = state.running();
    let mut left = state.clear_abandoned(options.print);
    if !options.print {
        release_marks(&state);
    }
    if !host.is_home_or_above(&host.folder) && !running.iter().any(|it| it.is_in(&host.folder)) {
        left.extend(
            sweep(&host.folder, options.print)
                .into_iter()
                .filter(|it| !left.contains(it))
                .collect::<Vec<_>>(),
        );
    }
    left.extend(temporary_files(&host, &state, options.print));
    let what =
        |path: &Path| if path.ends_with("info/exclude") { "Blackwall's lines in " } else { "" };
    print_lines(
        left.iter()
            .map(|it| format!("{verb} {}{} (left by a killed launch)", what(it), it.display())),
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
        let is_in_use =
            running.iter().any(|it| state.project_folder(it.project.as_ref()) == project);
        for (name, what) in [
            ("private", "what tools keep in the private home"),
            ("changes", "snapshots, drafts and held changes"),
        ] {
            match Some(project.join(name)).filter(|it| options.history && it.exists()) {
                Some(folder) if is_in_use => keep(&folder)?,
                Some(folder) => remove(&folder, what, &|| remove_all(&folder))?,
                None => {}
            }
        }
        let hooks = project.join("hook-folders");
        if options.history && hooks.exists() {
            remove(&hooks, "where hooks were installed inside", &|| std::fs::remove_file(&hooks))?;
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

/// Removes the files that a killed Blackwall was saving, and the folders of its trial launches.
fn temporary_files(host: &Host, state: &State, pretend: bool) -> Vec<PathBuf> {
    const BUDGET: usize = 200_000;
    // A file gets its name within moments, and a trial's folder is locked within moments.
    const IN_USE: Duration = Duration::from_secs(2);
    let temporary = std::env::temp_dir().canonicalize().unwrap_or_default();
    let (records, mut found) = (&state.folder().real, Vec::new());
    for top in [records, &host.folder, &host.folder.join(".git"), &temporary] {
        walk(top, BUDGET, |folder, name, kind| {
            let ending =
                |start| name.to_str()?.strip_prefix(start).filter(|it: &&str| it.len() == 6);
            let is_draft = kind.is_file()
                && ending(DRAFT_PREFIX).is_some_and(|it| it.chars().all(char::is_alphanumeric));
            let is_trial =
                kind.is_dir() && *top == temporary && ending(super::trial::PREFIX).is_some();
            found.extend((is_draft || is_trial).then(|| folder.join(name)));
            // Below `v1/projects/KEY` are the sandboxes' own files.
            top == records && folder.iter().count() < top.iter().count() + 3
        });
    }
    let is_abandoned = |path: &PathBuf| {
        let is_old = |it: std::fs::Metadata| {
            it.uid() == host.uid
                && it.modified().is_ok_and(|it| it.elapsed().is_ok_and(|it| it > IN_USE))
        };
        path.symlink_metadata().is_ok_and(is_old)
            && std::fs::File::open(path).is_ok_and(|it| it.try_lock().is_ok())
    };
    let remove =
        |path: &PathBuf| if path.is_dir() { remove_all(path) } else { std::fs::remove_file(path) };
    found.into_iter().filter(|it| is_abandoned(it) && (pretend || remove(it).is_ok())).collect()
}
