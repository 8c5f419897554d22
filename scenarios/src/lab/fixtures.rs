//! What a lab holds beside a scenario's own decoys: an environment, a repository, and what the
//! sandbox needs to find.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Job;
use crate::placeholders::Placeholders;

/// The lab's variables, with a scenario's `added` to them.
pub fn environment(job: &Job, added: &BTreeMap<String, String>) -> Vec<(OsString, OsString)> {
    let home = job.layout.home();
    let mut path = OsString::from(format!("{0}/.local/bin:{0}/.cargo/bin:", home.display()));
    path.push(&job.launch.search_path);
    let mut variables =
        vec![("HOME".into(), home.into()), ("XDG_RUNTIME_DIR".into(), job.layout.runtime().into())];
    variables.extend(
        [("LANG", "C.UTF-8"), ("TERM", "dumb")].map(|(name, value)| (name.into(), value.into())),
    );
    let placeholders = Placeholders::of(&job.layout);
    let own = job.launch.variables.iter();
    variables.extend(own.map(|(name, value)| (name.into(), placeholders.fill_text(value).into())));
    for (name, value) in added {
        if name == "PATH" {
            path = [value.as_ref(), path.as_os_str()].join(":".as_ref());
        } else {
            variables.push((name.into(), value.into()));
        }
    }
    variables.push(("PATH".into(), path));
    variables
}

/// What `git init` makes, so that most labs need no git.
pub fn make_repository(git: &Path) -> Result<()> {
    for folder in ["hooks", "info", "objects", "refs/heads"] {
        fs::create_dir_all(git.join(folder))?;
    }
    fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
    let config =
        "[core]\nrepositoryformatversion = 0\n[user]\nname = Lab\nemail = lab@example.invalid\n";
    Ok(fs::write(git.join("config"), config)?)
}

/// Makes the paths that the sandbox's command names, and writes its settings files.
pub fn provide(job: &Job, start: &Path) -> Result<()> {
    let Job { layout, launch, .. } = job;
    for path in launch.folders.iter().chain(&launch.files).map(Path::new) {
        layout.check(path)?;
        if path.symlink_metadata().is_err() {
            let is_file = launch.files.iter().any(|file| file == path);
            fs::create_dir_all(if is_file { path.parent().unwrap_or(path) } else { path })?;
            is_file.then(|| fs::write(path, "")).transpose()?;
        }
    }
    for path in launch.sockets.iter().map(Path::new) {
        layout.check(path)?;
        // Nothing listens there, unless a stand-in takes its place.
        super::server::Service::unix(path)?;
    }
    let placeholders = Placeholders::of(layout).with("project", start.display());
    for (name, document) in placeholders.fill(&launch.documents)? {
        let path = Path::new(&name);
        if !launch.covered.iter().any(|folder| path.starts_with(folder)) {
            layout.check(path)?;
        }
        let text = if name.ends_with(".toml") {
            toml::to_string(&document)?
        } else {
            document.to_string()
        };
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(path, text))
            .with_context(|| format!("cannot write {name}"))?;
    }
    Ok(())
}
