//! What `undo` must know of a git directory, whose files make sense only together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::Moment;
use blackwall_plan::git::index::{self, Index};

use crate::{Change, Node, Objects, Obstacle, Run, Transfer, transfer};

/// Each can change what a ref means, whether or not the run has touched it.
const DECIDE_REFS: [&str; 2] = ["packed-refs", "reftable/tables.list"];

/// The git directory that holds a real path, and the rest of the path.
pub fn locate<'a>(run: &Run, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
    let is_git =
        |it: &&Path| is_git_name(it) || run.git_directories.iter().any(|git| **git == **it);
    let git = path.ancestors().find(is_git)?;
    Some((git, path.strip_prefix(git).ok()?))
}

fn is_git_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Whether a path is a `.git`, or lies in one.
pub fn is_gits(path: &Path) -> bool {
    path.ancestors().any(is_git_name)
}

/// Even `git status` rewrites the index, to note the files' times.
pub(crate) fn only_refreshes_index(
    objects: &Objects,
    run: &Run,
    top: &Path,
    change: &Change,
) -> bool {
    change.path.ends_with("index")
        && is_same_index(objects, run, &top.join(&*change.path), &change.from, &change.to)
}

fn is_same_index(
    objects: &Objects,
    run: &Run,
    path: &Path,
    one: &Option<Node>,
    other: &Option<Node>,
) -> bool {
    let Some((git, _)) = locate(run, path) else { return false };
    let is_sha256 = index::is_sha256(git).unwrap_or(false);
    let open =
        |node: &Option<Node>| Index::open(&objects.path(node.as_ref()?.content()?), is_sha256).ok();
    open(one).zip(open(other)).is_some_and(|(one, other)| one.stages_the_same_as(&other))
}

/// Checks `changes`, which are those of `run` in reverse.
///
/// Objects that the run added stay, since later commits may need them. If the user has worked in a
/// repository since, its missing objects come back and all else in it is left.
pub fn check_undo(
    run: &Run,
    top: &Path,
    mut changes: Vec<Change>,
    objects: &mut Objects,
) -> Result<Transfer> {
    let place = |path: &Path| {
        let path = top.join(path);
        locate(run, &path).map(|(git, rest)| (git.to_owned(), rest.to_owned()))
    };
    let is_object = |rest: &Path| rest.starts_with("objects") || rest.starts_with("lfs");
    let to_be_removed = changes.iter().filter(|it| it.to.is_none()).map(|it| top.join(&*it.path));
    let to_be_removed: BTreeSet<_> = to_be_removed.filter(|it| is_git_name(it)).collect();
    changes.retain(|change| {
        let is_kept =
            |(git, rest): (PathBuf, PathBuf)| is_object(&rest) && !to_be_removed.contains(&git);
        change.to.is_some() || !place(&change.path).is_some_and(is_kept)
    });
    for change in changes.iter_mut().filter(|it| it.path.ends_with("index")) {
        let now = transfer::look(top, &change.path, objects)?.map(|it| it.0);
        let path = top.join(&*change.path);
        if is_same_index(objects, run, &path, &change.from, &now) {
            (change.from, change.is_contested) = (now, false);
        } else if is_same_index(objects, run, &path, &change.to, &now) {
            change.to = now;
        }
    }
    let touched: BTreeSet<_> = changes.iter().map(|it| top.join(&*it.path)).collect();
    let mut transfer = Transfer::check(top, changes, objects)?;

    // An editor may fetch at any time, which moves only the remotes' branches.
    let is_shared = |rest: &Path| {
        !is_object(rest)
            && !["refs/remotes", "logs/refs/remotes"].iter().any(|it| rest.starts_with(it))
    };
    let left = transfer.left.keys().filter_map(|path| place(path));
    let mut is_worked_in: BTreeMap<_, _> =
        left.filter(|it| is_shared(&it.1)).map(|it| (it.0, true)).collect();
    for (git, _) in transfer.steps().filter_map(|step| place(&step.path)) {
        is_worked_in.entry(git).or_insert_with_key(|git| {
            let mut files = DECIDE_REFS.iter().map(|name| git.join(name));
            files.any(|file| !touched.contains(&file) && has_changed(&file, run.started()))
        });
    }
    let is_left = |step: &Change| {
        place(&step.path).is_some_and(|(git, rest)| {
            is_worked_in.get(&git) == Some(&true) && (step.to.is_none() || !is_object(&rest))
        })
    };
    for path in transfer.drop_steps(is_left) {
        transfer.left.insert(path, Obstacle::Changed);
    }
    Ok(transfer)
}

fn has_changed(file: &Path, since: Moment) -> bool {
    rustix::fs::lstat(file).is_ok_and(|found| Moment::of_change(&found) > since)
}
