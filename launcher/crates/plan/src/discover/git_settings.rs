//! The `~/.gitconfig` inside: the user's identity, aliases and ignore file, and nothing else.

use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, ResolvedPath, check_implied_path};
use blackwall_policy::{DEFAULTS, Reason};
use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};

use super::Scope;
use crate::facts::{Findings, GrantKind};
use crate::git::{Repository, config};

/// In the home inside: the user's ignore file, with the placeholders added.
const JOINED_IGNORE: &str = ".blackwall-gitignore";

pub fn carry_over(scope: &Scope, repository: Option<&Repository>) -> Findings {
    harmless_part(scope, repository).unwrap_or_else(|error| Findings {
        notes: vec![format!("your git settings are left out: {error:#}")],
        ..Findings::default()
    })
}

fn harmless_part(scope: &Scope, repository: Option<&Repository>) -> Result<Findings> {
    let (mut found, all) = (Findings::default(), load_all(scope, repository)?);
    let mut kept = listed_keys(&all)?;
    let users_ignore = ignore_file(scope, &all, &mut found);
    let mut ignore = users_ignore.as_ref().map(|path| path.real.clone());
    let mut make = |name: &str, text: Vec<u8>| {
        // It takes the place of the user's own name, also where that is a link.
        let path = ResolvedPath::as_it_stands(scope.host.home.real.join(name), End::Missing);
        found.grant(path, GrantKind::Made(text), Reason::GitSettings);
    };
    if let Some(repository) = repository.filter(|_| scope.policy.may_commit()) {
        let mut text =
            ignore.and_then(|it| read_real(&it, SETTINGS_LIMIT).ok()).unwrap_or_default();
        text.extend(format!("\n{}", placeholders_to_ignore(scope, repository)).bytes());
        make(JOINED_IGNORE, text);
        ignore = Some(Path::new("~").join(JOINED_IGNORE));
        // It would go on in the background, and be killed with the sandbox.
        kept.set_raw_value_by("maintenance", None, "auto", "false")?;
    }
    if let Some(ignore) = ignore {
        kept.set_raw_value_by("core", None, "excludesFile", ignore.as_os_str().as_encoded_bytes())?;
    }
    if !kept.is_void() {
        make(".gitconfig", kept.to_bstring().into());
    }
    found.grants.extend(users_ignore.and_then(|path| scope.imply(path, Reason::GitSettings)));
    Ok(found)
}

/// The user's files that are not denied, with all that they include for this repository.
fn load_all(scope: &Scope, repository: Option<&Repository>) -> Result<File> {
    let mut files = Vec::new();
    for file in config::user_files(scope.host) {
        let resolved = scope.host.resolve(&file);
        check_implied_path(&resolved, &scope.writes)?;
        files.extend(
            (!scope.hidden.cover(&resolved.real)).then(|| Metadata::from(Source::User).at(file)),
        );
    }
    let paths = gix_config::path::interpolate::Context {
        home_dir: Some(&scope.host.home.real),
        ..Default::default()
    };
    let git_dir = repository.map(|repository| repository.folder.real.as_path());
    let conditions = includes::conditional::Context { git_dir, branch_name: None };
    let options = init::Options {
        includes: includes::Options::follow(paths, conditions),
        ..Default::default()
    };
    Ok(File::from_paths_metadata(files, options)?.unwrap_or_default())
}

fn listed_keys(all: &File) -> Result<File> {
    let mut kept = File::default();
    for section in all.sections().filter(|section| section.header().subsection_name().is_none()) {
        let name = section.header().name().to_string();
        for key in section.value_names() {
            let listed = |entry: &String| {
                entry.eq_ignore_ascii_case(&name)
                    || entry.eq_ignore_ascii_case(&format!("{name}.{key}"))
            };
            if let Some(value) =
                section.value(&key).filter(|_| DEFAULTS.git_settings.iter().any(listed))
            {
                kept.set_raw_value_by(&name, None, key, value)?;
            }
        }
    }
    Ok(kept)
}

/// The ignore file becomes readable, so only a trusted config may name it.
fn ignore_file(scope: &Scope, all: &File, found: &mut Findings) -> Option<ResolvedPath> {
    let sections = all.sections_by_name("core").into_iter().flatten();
    let naming = sections.filter(|section| section.value("excludesFile").is_some());
    let sources: Vec<PathBuf> = naming.filter_map(|section| section.meta().path.clone()).collect();
    let named = sources.iter().rev().find_map(|source| {
        let text = scope.users_settings(source, found)?.read_text().ok()?;
        config::values(&config::parse(text.as_bytes()).ok()?, "core", "excludesFile").pop()
    });
    let path = named.unwrap_or_else(|| scope.host.config_folder().join("git/ignore"));
    scope.users_file(&path, found).filter(|path| path.end == End::File)
}

/// What git must not take for the user's, lest `git stash -u` fail to remove it.
fn placeholders_to_ignore(scope: &Scope, repository: &Repository) -> String {
    let names: Vec<_> =
        DEFAULTS.project_seals.iter().map(|it| scope.host.folder.join(it)).collect();
    let placeholders =
        scope.writes.state().absent_or_placeholders(names.iter().map(PathBuf::as_path));
    let within = placeholders.iter().filter_map(|it| it.strip_prefix(&repository.work_tree).ok());
    within
        .map(|name| {
            format!("/{}/\n", glob::Pattern::escape(&name.to_string_lossy().replace('\n', "?")))
        })
        .collect()
}
