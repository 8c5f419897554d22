//! A project that is only a part of its repository, whose other parts are read-only.

use std::path::Path;

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::{Preset, Reason};

use super::Scope;
use crate::OWN_FOLDER;
use crate::facts::{Findings, GrantKind};
use crate::git::Repository;

const WRAPPER: &str = include_str!("../../../../profiles/git-in-subfolder");

pub fn of(scope: &Scope, repository: Option<&Repository>) -> Findings {
    let (mut found, host) = (Findings::default(), scope.host);
    let top = repository.map(|it| &it.work_tree);
    if top.is_some_and(|top| *top != host.folder) && !scope.policy.is_for_mac() {
        // A draft, or a folder above that is frozen, is a file system of its own, where git would stop.
        found.set_variable("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1", Reason::GitSettings);
    }
    let is_part =
        |top: &&std::path::PathBuf| !scope.is_in_writable_grant(top) && !host.is_home_or_above(top);
    let Some(top) = top.filter(is_part) else { return found };
    let advice = format!("start at the top, in {}", host.quoted(top));
    let mut markers = Preset::all().iter().flat_map(|it| &it.markers);
    if markers.any(|name| top.join(name).is_file()) {
        found.on_failure.push(format!(
            "the repository is read-only outside this folder; to install or build for the whole workspace, {advice}"
        ));
    }
    if !scope.policy.lets_git_write() {
        return found;
    }
    found.notes.push(format!(
        "git can change only this folder's files; to switch or merge where others differ, {advice}"
    ));
    let writable = scope.named_writable.iter().chain([&host.folder]);
    let parts = writable.filter_map(|it| it.strip_prefix(top).ok());
    let others = parts.map(|it| format!(":(top,exclude,literal){}", it.display()));
    let others: Vec<_> = others.collect();
    let quoted = |words: Vec<&str>| shlex::try_join(words).unwrap_or_default();
    let text = WRAPPER.replacen("'@TOP@'", &quoted(vec![&top.to_string_lossy()]), 1).replacen(
        "'@OTHERS@'",
        &quoted(others.iter().map(String::as_str).collect()),
        1,
    );
    let folder = Path::new(OWN_FOLDER).join("bin");
    let path = ResolvedPath::as_it_stands(folder.join("git"), End::Missing);
    found.grant(path, GrantKind::Made(text.into()), Reason::GitSettings);
    found.first_on_path.push(folder);
    found
}
