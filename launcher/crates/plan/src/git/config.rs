//! Git's configuration files: what they include, and which programs they name.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_policy::DEFAULTS;
pub use gix_config::File;
use gix_config::file::Metadata;

const INCLUDE_LIMIT: usize = 200;

/// Parses the file at a real path, if there is one.
pub fn load(path: &Path) -> Result<Option<File>> {
    let contents = match read_real(path, SETTINGS_LIMIT) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            return Ok(None);
        }
        contents => contents?,
    };
    parse(&contents).map(Some)
}

pub fn parse(contents: &[u8]) -> Result<File> {
    let parsed = File::from_bytes_no_includes(contents, Metadata::api(), Default::default());
    parsed.map_err(|_| anyhow::anyhow!("it is not in git's format"))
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

/// Whether a config surely makes git run nothing.
pub fn is_harmless(config: &File) -> bool {
    config.sections().all(|section| {
        section.value_names().all(|key| {
            let name = format!("{}.{key}", section.header().name());
            DEFAULTS.harmless_git_settings.iter().any(|it| it.eq_ignore_ascii_case(&name))
        })
    })
}

/// The words of each command that this config would have git run, for the keys that pass `test`.
fn commands(config: &File, test: impl Fn(&str, &str) -> bool) -> Vec<Vec<PathBuf>> {
    let keys = DEFAULTS.git_commands.iter().filter_map(|key| key.split_once('.'));
    let keys = keys.filter(|(section, key)| test(section, key));
    let words = |command: PathBuf| {
        let command = command.into_os_string().into_vec();
        let words = shlex::bytes::split(command.strip_prefix(b"!").unwrap_or(&command));
        words.into_iter().flatten().map(|word| OsString::from_vec(word).into()).collect()
    };
    keys.flat_map(|(section, key)| values(config, section, key)).map(words).collect()
}

pub fn words_of_commands(config: &File) -> Vec<PathBuf> {
    commands(config, |_, _| true).concat()
}

/// The program of each of those commands, and any script that it is given.
pub fn programs(config: &File, test: impl Fn(&str, &str) -> bool) -> Vec<PathBuf> {
    let is_script = |word: &PathBuf| {
        ["sh", "py", "js", "rb", "pl"].iter().any(|it| word.extension() == Some(it.as_ref()))
    };
    let words = commands(config, test).into_iter().flat_map(|it| it.into_iter().enumerate());
    words.filter(|(index, word)| *index == 0 || is_script(word)).map(|(_, word)| word).collect()
}

/// Whether the repository with this git directory has an extension set to `value`.
pub fn has_extension(common: &Path, name: &str, value: &str) -> Result<bool> {
    let config = load(&common.join("config"))?.unwrap_or_default();
    Ok(values(&config, "extensions", name).contains(&value.into()))
}

/// These files and all that they include, whatever the conditions, which may come true later.
pub fn with_includes(
    host: &Host,
    files: Vec<PathBuf>,
) -> Result<Vec<(ResolvedPath, Option<File>)>> {
    let (mut pending, mut seen, mut found) = (files, BTreeSet::new(), Vec::new());
    while let Some(path) = pending.pop() {
        let file = host.resolve(&path);
        let unread = file.end == End::File && seen.insert(file.real.clone());
        let config = if unread { load(&file.real) } else { Ok(None) };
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
        found.push((file, config));
        ensure!(
            found.len() + pending.len() <= INCLUDE_LIMIT,
            "{} includes too many files",
            path.display()
        );
    }
    Ok(found)
}

/// The user's own configuration files that exist, weakest first.
pub fn user_files(host: &Host) -> Vec<PathBuf> {
    let mut files = match host.path_in("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file],
        None => vec![host.config_folder().join("git/config"), host.home.real.join(".gitconfig")],
    };
    files.retain(|file| file.is_file());
    files
}

/// The user's and the system's files, which git reads in every repository.
pub fn common_files(host: &Host) -> Vec<PathBuf> {
    let mut files = user_files(host);
    files.push(host.path_in("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
    files
}

/// The hook folders and scripts that those files name by a path from the work tree.
pub fn relative_programs(host: &Host) -> Result<Vec<PathBuf>> {
    named_by_relative_paths(host, common_files(host))
}

/// The same, with those of a repository's config.
pub fn relative_programs_with(host: &Host, config: PathBuf) -> Result<Vec<PathBuf>> {
    let named = named_by_relative_paths(host, [common_files(host), vec![config]].concat())?;
    // Husky's hooks are in `.husky/_`, and run their namesakes one folder up.
    let is_huskys = |it: &PathBuf| it.ends_with("_") && it.iter().count() > 1;
    Ok(named
        .into_iter()
        .map(|it| if is_huskys(&it) { it.with_file_name("") } else { it })
        .collect())
}

fn named_by_relative_paths(host: &Host, files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let configs = with_includes(host, files)?.into_iter().filter_map(|(_, config)| config);
    let named = configs.flat_map(|config| {
        let scripts = words_of_commands(&config)
            .into_iter()
            .filter(|it| it.iter().count() > 1 || it.extension().is_some());
        values(&config, "core", "hooksPath").into_iter().chain(scripts).collect::<Vec<_>>()
    });
    Ok(named.filter(|path| path.is_relative() && !path.starts_with("~")).collect())
}
