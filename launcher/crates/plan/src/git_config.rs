//! Git's configuration files: what they include, and the harmless part that carries over.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_policy::{DEFAULTS, Origin};
use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};

use super::git::Repository;
use super::{Access, Planner};

const INCLUDE_LIMIT: usize = 200;

/// Parses the file at a real path, if there is one.
pub fn load(path: &Path) -> Result<Option<File>> {
    let contents = match read_real(path, SETTINGS_LIMIT) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            return Ok(None);
        }
        contents => contents?,
    };
    let parsed = File::from_bytes_no_includes(&contents, Metadata::api(), Default::default());
    Ok(Some(parsed.map_err(|_| anyhow::anyhow!("it is not in git's format"))?))
}

/// Every value of `key`, in every section called `section`, as a path.
pub fn values(config: &File, section: &str, key: &str) -> Vec<PathBuf> {
    let values = config
        .sections_by_name(section)
        .into_iter()
        .flatten()
        .flat_map(|section| section.values(key));
    values
        .filter(|value| !value.is_empty())
        .map(|value| OsString::from_vec(value.into()).into())
        .collect()
}

/// Whether the config at a real path surely makes git run nothing.
pub fn is_harmless(path: &Path) -> bool {
    let Ok(Some(config)) = load(path) else { return false };
    config.sections().all(|section| {
        section.value_names().all(|key| {
            let name = format!("{}.{key}", section.header().name());
            DEFAULTS.harmless_git_settings.iter().any(|it| it.eq_ignore_ascii_case(&name))
        })
    })
}

/// Each word of each command that this config would have git run.
pub fn words_of_commands(config: &File) -> Vec<PathBuf> {
    let keys = DEFAULTS.git_commands.iter().filter_map(|key| key.split_once('.'));
    let commands = keys.flat_map(|(section, key)| values(config, section, key));
    let words = commands.flat_map(|command| {
        let command = command.into_os_string().into_vec();
        shlex::bytes::split(command.strip_prefix(b"!").unwrap_or(&command)).unwrap_or_default()
    });
    words.map(|word| OsString::from_vec(word).into()).collect()
}

/// These files and all that they include, whatever the conditions, which may come true later.
pub fn with_includes(
    host: &Host,
    files: Vec<PathBuf>,
) -> Result<Vec<(ResolvedPath, Option<File>)>> {
    let (mut pending, mut seen, mut found) = (files, BTreeSet::new(), Vec::new());
    while let Some(path) = pending.pop() {
        let route = host.resolve(&path);
        let unread = route.end == End::File && seen.insert(route.real.clone());
        let config = if unread { load(&route.real) } else { Ok(None) };
        let config = config.with_context(|| {
            format!("cannot tell which hooks {} names; mend or remove that file", path.display())
        })?;
        for section in ["include", "includeIf"] {
            for include in config.iter().flat_map(|config| values(config, section, "path")) {
                pending.push(if include.starts_with("~") {
                    include
                } else {
                    path.with_file_name("").join(include)
                });
            }
        }
        found.push((route, config));
        ensure!(
            found.len() + pending.len() <= INCLUDE_LIMIT,
            "{} includes too many files",
            path.display()
        );
    }
    Ok(found)
}

/// In the home inside: the user's ignore file, with the placeholders added.
const JOINED_IGNORE: &str = ".blackwall-gitignore";

impl Planner<'_> {
    /// The user's own configuration files that exist, weakest first.
    pub(super) fn user_git_files(&self) -> Vec<PathBuf> {
        let mut files = match self.host.path_in("GIT_CONFIG_GLOBAL") {
            Some(file) => vec![file],
            None => vec![
                self.host.config_folder().join("git/config"),
                self.host.home.real.join(".gitconfig"),
            ],
        };
        files.retain(|file| file.is_file());
        files
    }

    /// Gives the sandbox a `~/.gitconfig` with the user's identity, aliases and ignore file.
    pub(super) fn carry_git_settings(&mut self, repository: Option<&Repository>) {
        let (inside, origin) =
            (self.host.home.real.join(".gitconfig"), Origin::Default("your git settings"));
        if self.plan.view.shows(&inside) || self.plan.view.at(&inside).is_some() {
            return;
        }
        match self.harmless_git_settings(repository, &origin) {
            Ok(text) if text.is_empty() => {}
            Ok(text) => self.plan.view.set(inside, Access::File(text), origin),
            Err(error) => self.note(format!("your git settings are left out: {error:#}")),
        }
    }

    fn harmless_git_settings(
        &mut self,
        repository: Option<&Repository>,
        origin: &Origin,
    ) -> Result<Vec<u8>> {
        let files = self.user_git_files();
        files.iter().try_for_each(|file| self.check_links(&ResolvedPath::of(file)))?;
        let paths = gix_config::path::interpolate::Context {
            home_dir: Some(&self.host.home.real),
            ..Default::default()
        };
        let git_dir = repository.map(|repository| repository.folder.real.as_path());
        let conditions = includes::conditional::Context { git_dir, branch_name: None };
        let options = init::Options {
            includes: includes::Options::follow(paths, conditions),
            ..Default::default()
        };
        let files = files.into_iter().map(|file| Metadata::from(Source::User).at(file));
        let all = File::from_paths_metadata(files, options)?.unwrap_or_default();

        let mut kept = File::default();
        for section in all.sections().filter(|section| section.header().subsection_name().is_none())
        {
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
        let ignore = values(&all, "core", "excludesFile").pop();
        let ignore = self
            .host
            .resolve(&ignore.unwrap_or_else(|| self.host.config_folder().join("git/ignore")));
        let users = Some(ignore).filter(|route| route.end == End::File);
        if let Some(route) = &users {
            self.offer(route, origin.clone());
        }
        let mut ignore = users.map(|route| route.real);
        if let Some(repository) = repository.filter(|_| self.policy.may_commit()) {
            let users = ignore
                .and_then(|path| self.users_own(&path))
                .filter(|it| self.plan.view.shows(&it.real));
            let mut text =
                users.and_then(|it| read_real(&it.real, SETTINGS_LIMIT).ok()).unwrap_or_default();
            text.extend(format!("\n{}", self.placeholders_to_ignore(repository)).bytes());
            self.plan.view.set(
                self.host.home.real.join(JOINED_IGNORE),
                Access::File(text),
                origin.clone(),
            );
            ignore = Some(Path::new("~").join(JOINED_IGNORE));
            // It would go on in the background, and be killed with the sandbox.
            kept.set_raw_value_by("maintenance", None, "auto", "false")?;
        }
        if let Some(ignore) = ignore {
            kept.set_raw_value_by(
                "core",
                None,
                "excludesFile",
                ignore.as_os_str().as_encoded_bytes(),
            )?;
        }
        Ok(kept.to_bstring().into())
    }
}
