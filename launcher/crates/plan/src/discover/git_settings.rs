//! The part of the user's git configuration that carries over. They are told of the rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_messages::some_of;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, ResolvedPath, check_implied_path};
use blackwall_policy::{DEFAULTS, Reason};
use gix_config::file::{Metadata, includes, init};
use gix_config::{File, Source};

use super::Scope;
use super::toolchains::links_in;
use super::urls::holds_credentials;
use crate::facts::Findings;
use crate::git::{Repository, config};

/// Keys that decide what else is read, and need no word of their own.
const FOLLOWED: [&str; 3] = ["include", "includeIf", "core.excludesFile"];

const OWN_REMOTE: &str = "of the repository";

#[derive(Default)]
pub struct GitSettings {
    pub kept: File,
    /// The real paths of the user's files of patterns, which the sandbox may read.
    pub ignore: Option<PathBuf>,
    pub attributes: Option<PathBuf>,
}

pub fn carry_over(
    scope: &Scope,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> GitSettings {
    harmless_part(scope, repository, found).unwrap_or_else(|error| {
        found.notes.push(format!("your git settings are left out: {error:#}"));
        GitSettings::default()
    })
}

fn harmless_part(
    scope: &Scope,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> Result<GitSettings> {
    let all = load_all(scope, repository)?;
    let (mut kept, left_out) = listed_keys(scope, &all)?;
    require_filters(&mut kept)?;
    if repository.is_some() {
        tell_of(scope, &all, &left_out, found);
    }

    let sources: BTreeSet<_> = all.sections().filter_map(|it| it.meta().path.clone()).collect();
    let names_a_path = |source: &&PathBuf| {
        let parsed = config::load(&scope.host.resolve(source).real).ok().flatten();
        parsed.is_some_and(|it| !named_paths(&it).is_empty())
    };
    // What they name becomes readable, so only a file that no sandbox could have written counts.
    let mut readable = BTreeSet::new();
    for source in sources.iter().filter(names_a_path) {
        let text = scope.users_settings(source, found).and_then(|it| it.read_text().ok());
        let parsed = text.and_then(|text| config::parse(text.as_bytes()).ok());
        readable.extend(parsed.iter().flat_map(named_paths));
    }
    let mut show = |path: &Path| {
        let path = scope.users_file(path, found).filter(ResolvedPath::exists)?;
        let linked = (path.end == End::Folder).then(|| links_in(&path.real)).into_iter().flatten();
        let paths = linked.chain([path.clone()]);
        found.grants.extend(paths.filter_map(|path| scope.imply(path, Reason::GitSettings)));
        Some(path.real)
    };
    for path in named_paths(&kept).iter().filter(|it| readable.contains(*it)) {
        show(path);
    }
    let mut patterns = |key: &str, usual: &str| -> Result<_> {
        let named = config::values(&all, "core", key).pop().filter(|it| readable.contains(it));
        let real = show(&named.unwrap_or_else(|| scope.host.config_folder().join(usual)));
        if let Some(real) = &real {
            kept.set_raw_value_by("core", None, key, real.as_os_str().as_encoded_bytes())?;
        }
        Ok(real)
    };
    let ignore = patterns("excludesFile", "git/ignore")?;
    let attributes = patterns("attributesFile", "git/attributes")?;
    Ok(GitSettings { kept, ignore, attributes })
}

/// The user's files that are not denied, with all that they include for this repository.
pub fn load_all(scope: &Scope, repository: Option<&Repository>) -> Result<File> {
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
    let head =
        git_dir.and_then(|it| read_real(&it.join("HEAD"), SETTINGS_LIMIT).ok()).unwrap_or_default();
    let branch_name = head
        .trim_ascii()
        .strip_prefix(b"ref: ")
        .and_then(|it| str::from_utf8(it).ok()?.try_into().ok());
    let conditions = includes::conditional::Context { git_dir, branch_name };
    let options = init::Options {
        includes: includes::Options::follow(paths, conditions),
        ..Default::default()
    };
    let mut all = File::from_paths_metadata(files, Default::default())?.unwrap_or_default();
    // An include may depend on the repository's remotes.
    let own =
        repository.and_then(|it| config::load(&it.common().real.join("config")).ok().flatten());
    for url in own.iter().flat_map(|it| config::values(it, "remote", "url")) {
        all.new_section("remote", Some(OWN_REMOTE.into()))?
            .push("url", url.as_os_str().as_encoded_bytes())?;
    }
    all.resolve_includes(options)?;
    while all.remove_section("remote", OWN_REMOTE).is_some() {}
    Ok(all)
}

fn is_among(list: &[impl AsRef<str>], section: &str, key: &str) -> bool {
    let name = format!("{section}.{key}");
    list.iter()
        .map(AsRef::as_ref)
        .any(|it| it.eq_ignore_ascii_case(section) || it.eq_ignore_ascii_case(&name))
}

/// Also returns the names of those that are left out.
fn listed_keys(scope: &Scope, all: &File) -> Result<(File, BTreeSet<String>)> {
    let (mut kept, mut left_out) = (File::default(), BTreeSet::new());
    for section in all.sections() {
        let source = section.meta().path.as_deref().map(|it| scope.host.resolve(it).real);
        if source.is_some_and(|it| scope.hidden.cover(&it)) {
            continue;
        }
        let (name, below) =
            (section.header().name().to_string(), section.header().subsection_name());
        let mut lines = Vec::new();
        for key in section.value_names().map(|it| it.to_lowercase()).collect::<BTreeSet<_>>() {
            let values = match section.value_implicit(&key) {
                Some(None) => vec!["true".into()],
                _ => section.values(&key),
            };
            let mut texts =
                values.iter().map(|it| it.to_string()).chain(below.map(|it| it.to_string()));
            let is_listed = is_among(&DEFAULTS.git_settings, &name, &key)
                && !is_among(&DEFAULTS.git_settings_left_out, &name, &key);
            if is_listed && !texts.any(|it| holds_credentials(&it)) {
                lines.extend(values.into_iter().map(|value| (key.clone(), value)));
            } else if !is_among(&FOLLOWED, &name, &key) {
                left_out.insert(format!("{name}.{key}"));
            }
        }
        if !lines.is_empty() {
            let mut copy = kept.new_section(&name, below.map(ToOwned::to_owned))?;
            for (key, value) in lines {
                copy.push(key, value)?;
            }
        }
    }
    Ok((kept, left_out))
}

/// If a filter fails and is not required, git stores the raw content. Inside, one fails more easily.
fn require_filters(kept: &mut File) -> Result<()> {
    let filters = kept.sections_by_name("filter").into_iter().flatten();
    let names: BTreeSet<_> =
        filters.filter_map(|it| it.header().subsection_name().map(ToOwned::to_owned)).collect();
    for name in names {
        let lacks = |key: &&str| kept.raw_value_by("filter", Some(name.as_ref()), key).is_err();
        let missing: Vec<_> = ["clean", "smudge"].into_iter().filter(lacks).collect();
        let mut section = kept.new_section("filter", Some(name))?;
        section.push("required", "true")?;
        for key in missing {
            section.push(key, "cat")?;
        }
    }
    Ok(())
}

/// The files, folders and programs that a config names by more than a path from the work tree.
fn named_paths(config: &File) -> Vec<PathBuf> {
    let keys = DEFAULTS.git_path_settings.iter().map(String::as_str).chain(["core.excludesFile"]);
    let keys = keys.filter_map(|key| key.split_once('.'));
    let mut paths: Vec<_> =
        keys.flat_map(|(section, key)| config::values(config, section, key)).collect();
    // An argument may be a key, so only programs count.
    paths.extend(config::programs(config, |section, key| {
        is_among(&DEFAULTS.git_settings, section, key)
    }));
    paths.retain(|path| path.is_absolute() || path.starts_with("~"));
    paths
}

fn tell_of(scope: &Scope, all: &File, left_out: &BTreeSet<String>, found: &mut Findings) {
    let users = config::user_files(scope.host);
    if left_out.is_empty() || users.iter().any(|it| scope.is_granted_by_name(it)) {
        return;
    }
    let is_for_signing = |key: &&String| key.starts_with("gpg.") || key.contains("sign");
    let left_out: Vec<_> =
        left_out.iter().filter(|it| scope.policy.sign.is_none() || !is_for_signing(it)).collect();
    if left_out.is_empty() {
        return;
    }
    found.once.push(format!(
        "these git settings of yours do not carry over: {}; a repository's own config counts inside",
        some_of(left_out)
    ));
    let signs = |key: &str| all.boolean(key).ok().flatten() == Some(true);
    if scope.policy.lets_git_write()
        && scope.policy.sign.is_none()
        && (signs("commit.gpgSign") || signs("tag.gpgSign"))
    {
        found.warnings.push(
            "your key stays outside, so commits and tags made inside are unsigned; --sign has them signed".into(),
        );
    }
}

/// Adds the settings that have been found so far to those that git takes from its environment.
pub fn pass_by_variables(found: &mut Findings, reason: Reason) {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    let given: usize =
        found.variable(COUNT).and_then(|it| it.value.to_str()?.parse().ok()).unwrap_or(0);
    let settings = std::mem::take(&mut found.git_settings);
    if !settings.is_empty() {
        found.override_variable(COUNT, (given + settings.len()).to_string(), reason);
    }
    for (number, (key, value)) in (given..).zip(settings) {
        found.override_variable(&format!("GIT_CONFIG_KEY_{number}"), key, reason);
        found.override_variable(&format!("GIT_CONFIG_VALUE_{number}"), value, reason);
    }
}

#[cfg(test)]
mod tests {
    use super::holds_credentials;

    #[test]
    fn a_user_counts_as_a_secret_except_over_ssh() {
        let secret =
            ["https://token@a.example/", "!curl http://a.example/?key=1", "ssh://me:pw@a.example"];
        assert_eq!(secret.map(holds_credentials), [true; 3]);
        let plain = ["git@a.example:", "ssh://git@a.example/", "https://a.example/@me"];
        assert_eq!(plain.map(holds_credentials), [false; 3]);
    }
}
