//! Keeping later sandboxes from what was set aside. No rule of the user's knows its new name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_messages::say;
use blackwall_plan::{Access, View};
use blackwall_store::State;

use super::{Move, Since};

pub fn record(moves: &[Move], view: &View, since: Since, state: &State) {
    // The next launch may have denials that this plan lacks, as that of `apply` lacks the draft's flags.
    let is_users = |it: &&PathBuf| {
        it.symlink_metadata().is_ok()
            && !since.was_born(it)
            && state.recall_new_repository(it).is_none()
    };
    let mut paths = ruled(moves, view);
    paths.extend(moves.iter().map(|(_, to)| to).filter(is_users).cloned());
    if paths.is_empty() {
        return;
    }
    match state.record_set_aside(&paths) {
        Ok(()) => say("later sandboxes will not see your renamed files until you restore them"),
        Err(error) => {
            say(error.context("no denial covers your renamed files until you restore them"))
        }
    }
}

/// The new paths of what was moved although the sandbox could not write it, and of the links that rules go through.
pub fn ruled(moves: &[Move], view: &View) -> BTreeSet<PathBuf> {
    let follow = |path: PathBuf, (from, to): &Move| match path.strip_prefix(from) {
        Ok(rest) => to.iter().chain(rest).collect(),
        Err(_) => path,
    };
    let is_pinned = |path: &Path| view.at(path).is_some_and(|it| it.value == Access::Pinned);
    let moved = moves.iter().flat_map(|(from, _)| view.paths_in(from).chain([from]));
    moved
        .map(|old| (old, moves.iter().fold(old.clone(), follow)))
        .filter(|(old, new)| !view.is_writable(old) || is_pinned(old) && new.is_symlink())
        .map(|(_, new)| new)
        .collect()
}
