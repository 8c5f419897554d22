//! What a run may have left in a git directory that was open for commits.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use blackwall_messages::say;
use blackwall_paths::files::{Stamp, read_real, restore_owner_access};
use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_plan::{OpenRepository, is_harmless, read_index};
use blackwall_store::placeholder;
use rustix::fs::{Access, AtFlags};

use super::{BUDGET, at_name, set_aside};

/// The most that is read of a to-do list. A longer one counts as suspect.
const TO_DO_LIMIT: u64 = 16 << 20;

pub struct Watch<'a> {
    repository: &'a OpenRepository,
    /// Each link in its git directory, and where that leads.
    links: BTreeSet<(PathBuf, PathBuf)>,
    /// The index as it was.
    index: Option<Stamp>,
}

impl<'a> Watch<'a> {
    pub fn before(repository: &'a OpenRepository) -> Self {
        Self {
            repository,
            links: links_in(&repository.common).0,
            index: Stamp::of(&repository.folder.join("index")),
        }
    }

    pub fn disarm(&self) {
        let OpenRepository { folder, common, .. } = self.repository;
        let (links, complete) = links_in(common);
        for (link, target) in links.difference(&self.links) {
            let danger = format!(
                "the run left a link to {}, which git would write through",
                target.display()
            );
            // Under any other name below `refs` or `logs`, git would still come upon it.
            match at_name(link, |folder, name| rustix::fs::unlinkat(folder, name, AtFlags::empty()))
            {
                Ok(()) => say(format_args!("{danger}; {} was removed", link.display())),
                Err(_) => set_aside(link, &danger),
            }
        }
        if !complete {
            say(format_args!(
                "{} could not be searched whole for links; look before git runs there",
                common.display()
            ));
        }
        self.disarm_new_submodules();
        BTreeSet::from([folder, common]).into_iter().for_each(|folder| report_unfinished(folder));
    }

    /// `git status` runs git in every submodule of the index, and so obeys its config.
    fn disarm_new_submodules(&self) {
        let OpenRepository { work_tree, folder, common, submodules } = self.repository;
        let index = folder.join("index");
        if Stamp::of(&index) == self.index || !index.is_file() {
            return;
        }
        let Ok(now) = read_index(&index, common) else {
            return set_aside(
                &index,
                "the run left an index that cannot be checked (`git reset` makes a new one)",
            );
        };
        for path in now.iter().filter(|path| !submodules.contains(*path)) {
            let module = ResolvedPath::under(work_tree, path);
            let git = module.real.join(".git");
            let ours = module.end == End::Folder
                && module.real.starts_with(work_tree)
                && module.real != *work_tree;
            if ours && git.symlink_metadata().is_ok() && !runs_nothing(&git) {
                set_aside(
                    &git,
                    &format!(
                        "the run added {} as a submodule, whose config and hooks git would obey",
                        path.display()
                    ),
                );
            }
        }
    }
}

/// The links, and whether that is all of them.
fn links_in(git: &Path) -> (BTreeSet<(PathBuf, PathBuf)>, bool) {
    let (mut links, objects) = (BTreeSet::new(), git.join("objects"));
    let walked = walk(git, BUDGET, |folder, name, kind| {
        let path = folder.join(name);
        if kind.is_symlink() {
            links.extend(path.read_link().ok().map(|target| (path.clone(), target)));
        }
        // Git can write in a folder that cannot be listed.
        if kind.is_dir() && rustix::fs::access(&path, Access::READ_OK | Access::EXEC_OK).is_err() {
            let _ = restore_owner_access(&path);
        }
        // Git never opens an object to write it, and a submodule's folder has its own watch.
        !(folder == objects && name.len() == 2 || folder == git && name == "modules")
    });
    (links, walked.complete && walked.closed.is_empty())
}

fn runs_nothing(git: &Path) -> bool {
    let lacks = |name| git.join(name).symlink_metadata().is_err();
    let only_samples = |hooks: fs::ReadDir| {
        hooks.flatten().all(|it| it.path().extension() == Some("sample".as_ref()))
    };
    is_harmless(&git.join("config"))
        && (lacks("commondir") || placeholder::is_blank(&git.join("commondir")))
        && (lacks("hooks") || git.join("hooks").read_dir().is_ok_and(only_samples))
        && (lacks("index")
            || git.join("index").is_file()
                && read_index(&git.join("index"), git).is_ok_and(|it| it.is_empty()))
}

/// Tells of a rebase, a cherry-pick or a `git am` that would run a command if it were continued.
fn report_unfinished(git: &Path) {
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
            say(format_args!(
                "a half-done rebase or the like would run a command if you continued it; read {} first, or abort it",
                path.display()
            ));
        }
    }
}
