//! Where the saved grants and the trust that count in a folder were given.
//!
//! They follow a repository into its subfolders, and into its linked worktrees.

use std::path::{Path, PathBuf};

use blackwall_paths::Host;
use blackwall_policy::{Rule, Setting};
use blackwall_store::State;

use crate::git::Repository;

/// A folder whose rules count for the project.
#[derive(Clone)]
pub struct SavedPlace {
    pub folder: PathBuf,
    /// What stands for it in the project's work tree. It differs only in a linked worktree.
    pub here: PathBuf,
}

/// Weakest first, and the project itself last.
pub fn saved_places(host: &Host, state: &State) -> Vec<SavedPlace> {
    let above = host.folder.ancestors().take_while(|it| !host.is_home_or_above(it));
    // A repository that a sandbox has made must not cut off what was saved for the one around it.
    let is_users =
        |it: &Repository| state.is_new_repository(&it.work_tree.join(".git")).is_ok_and(|it| !it);
    let repository = above.filter_map(Repository::at).find(is_users);
    let top = repository.as_ref().map_or(&host.folder, |it| &it.work_tree);
    let main = repository.as_ref().and_then(Repository::main_work_tree);
    let mut folders: Vec<_> =
        host.folder.ancestors().take_while(|it| it.starts_with(top)).collect();
    folders.reverse();
    let twins = folders.iter().filter_map(|here| {
        Some((main.as_ref()?.iter().chain(here.strip_prefix(top).ok()?).collect(), *here))
    });
    let places = twins.chain(folders.iter().map(|here| (here.to_path_buf(), *here)));
    places.map(|(folder, here)| SavedPlace { folder, here: here.to_owned() }).collect()
}

impl SavedPlace {
    /// What a rule that was given there means here. A denial holds in both work trees. A grant of
    /// something outside the work tree keeps leading where it did.
    pub fn carry(&self, mut rule: Rule<Setting>) -> Vec<Rule<Setting>> {
        let (is_denial, whole) = (rule.value.tightens(), rule.clone());
        let Some(path) = rule.value.path_mut().filter(|it| !it.starts_with("~")) else {
            return vec![rule];
        };
        let there = self.folder.join(&path);
        let stays_inside = |rest: &&Path| !rest.iter().any(|it| it == "..");
        let rest = there.strip_prefix(&self.folder).ok().filter(stays_inside);
        let here = rest.filter(|_| is_denial || path.is_relative()).map(|it| self.here.join(it));
        let mut paths = Vec::from_iter(here);
        paths.extend((paths.is_empty() || is_denial).then_some(there));
        paths.dedup();
        let at = |path: PathBuf| {
            let mut rule = whole.clone();
            rule.value.path_mut().into_iter().for_each(|it| it.clone_from(&path));
            rule
        };
        paths.into_iter().map(at).collect()
    }
}
