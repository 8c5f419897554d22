//! What a run may have left in a git directory that was open for commits.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use blackwall_messages::say;
use blackwall_paths::files::{Stamp, read_real, restore_owner_access};
use blackwall_paths::set_aside::name_beside;
use blackwall_paths::walk;
use blackwall_plan::Plan;
use blackwall_plan::git::index;
use rustix::fs::Access;

use super::BUDGET;
use super::set_aside::{Move, move_all, set_aside};

/// The most that is read of a to-do list. A longer one counts as suspect.
const TO_DO_LIMIT: u64 = 16 << 20;

/// A git directory as it was before the run.
pub struct GitDirectory {
    folder: PathBuf,
    /// The one that holds its objects and config. It differs for a linked worktree.
    common: PathBuf,
    /// Each link in it, and where that leads.
    links: BTreeSet<(PathBuf, PathBuf)>,
    indexes: Vec<(PathBuf, Option<Stamp>)>,
}

impl GitDirectory {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let folders: BTreeSet<_> = plan
            .open_repositories
            .iter()
            .flat_map(|it| [(&it.folder, &it.common), (&it.common, &it.common)])
            .collect();
        let one = |(folder, common): (&PathBuf, &PathBuf)| Self {
            folder: folder.clone(),
            common: common.clone(),
            links: links_in(folder, plan).0,
            indexes: indexes_in(folder),
        };
        folders.into_iter().map(one).collect()
    }

    pub fn is_in(&self, path: &Path) -> bool {
        self.common.starts_with(path)
    }

    /// Returns the move of the index, if that was set aside.
    pub fn disarm(&self, plan: &Plan) -> Vec<Move> {
        let (links, complete) = links_in(&self.folder, plan);
        for (link, target) in links.difference(&self.links) {
            let danger = format!(
                "a link to {} appeared during the run, and git would write through it",
                target.display()
            );
            // Under any name below `refs` or `logs`, git would still come upon it.
            let aside = self.folder.join(name_beside(link).extension().unwrap_or_default());
            move_all(&[(link.clone(), aside)], &danger);
        }
        if !complete {
            say(format_args!(
                "{} could not be searched whole for links; look before git runs there",
                self.folder.display()
            ));
        }
        let moves = self.check_index();
        for path in unfinished_commands(&self.folder) {
            say(format_args!(
                "a half-done rebase or the like would run a command if you continued it; read {} first, or abort it",
                path.display()
            ));
        }
        moves
    }

    /// The next launch must be able to read the index. A submodule that it puts outside the work tree
    /// could be a repository that no scan has seen.
    fn check_index(&self) -> Vec<Move> {
        let file = self.folder.join("index");
        if indexes_in(&self.folder) == self.indexes || file.symlink_metadata().is_err() {
            return Vec::new();
        }
        let stays_inside =
            |path: &PathBuf| path.components().all(|it| matches!(it, Component::Normal(_)));
        let is_sound = |paths: Vec<PathBuf>| {
            paths.len() <= index::SUBMODULE_LIMIT && paths.iter().all(stays_inside)
        };
        if file.is_file() && index::submodules(&file, &self.common).is_ok_and(is_sound) {
            return Vec::new();
        }
        set_aside(
            &file,
            "the run left an index that cannot be checked (`git reset` makes a new one)",
        )
    }
}

/// The index, and the files that a split index keeps most of its entries in.
fn indexes_in(git: &Path) -> Vec<(PathBuf, Option<Stamp>)> {
    let mut files = BTreeSet::from([git.join("index")]);
    walk(git, BUDGET, |_, name, _| {
        files.extend(name.as_encoded_bytes().starts_with(b"sharedindex.").then(|| git.join(name)));
        false
    });
    files.into_iter().map(|file| (file.clone(), Stamp::of(&file))).collect()
}

/// The links that the sandbox could have made, and whether that is all of them.
fn links_in(git: &Path, plan: &Plan) -> (BTreeSet<(PathBuf, PathBuf)>, bool) {
    let (mut links, objects) = (BTreeSet::new(), git.join("objects"));
    let walked = walk(git, BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        // Git never opens an object to write it. What is sealed, as the hooks are, is the user's.
        if kind.is_file()
            || folder == objects && name.len() == 2 && kind.is_dir()
            || !plan.view.is_writable(&path)
        {
            return false;
        }
        if kind.is_symlink() {
            links.insert((path.clone(), path.read_link().unwrap_or_default()));
        }
        // Git can write in a folder that cannot be listed.
        if kind.is_dir() && rustix::fs::access(&path, Access::READ_OK | Access::EXEC_OK).is_err() {
            let _ = restore_owner_access(&path);
        }
        true
    });
    (links, walked.complete && walked.closed.is_empty())
}

/// The files of a rebase, a cherry-pick or a `git am` that would run a command if it were continued.
pub fn unfinished_commands(git: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let runs: fn(&str) -> bool =
        |line| matches!(line.split_whitespace().next(), Some("exec" | "x"));
    let strategy: fn(&str) -> bool = |line| !["", "ort", "recursive"].contains(&line.trim());
    for (name, is_suspect) in [
        ("rebase-merge/git-rebase-todo", runs),
        ("rebase-merge/strategy", strategy),
        ("sequencer/opts", |line| {
            line.to_lowercase().contains("strategy") || line.contains("include")
        }),
        ("rebase-apply/apply-opt", |line| !line.trim().is_empty()),
    ] {
        let path = git.join(name);
        let text =
            read_real(&path, TO_DO_LIMIT).map(|it| String::from_utf8_lossy(&it).into_owned());
        if path.exists() && text.ok().is_none_or(|text| text.lines().any(is_suspect)) {
            found.push(path);
        }
    }
    found
}
