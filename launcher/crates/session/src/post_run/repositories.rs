//! Repositories that appeared or changed during the run.
//!
//! Git obeys a repository's config and hooks when it is started in it, and `git status` starts it in each
//! submodule. So every such repository is judged by its own files, whatever any index says of it.

use std::path::{Path, PathBuf};

use blackwall_paths::{End, Exposure, ResolvedPath, WriteHistory, walk};
use blackwall_plan::Plan;
use blackwall_plan::git::{Repository, config};
use blackwall_store::placeholder;

use super::git_directory::unfinished_commands;
use super::set_aside::{move_all, name_beside, set_aside};
use super::{BUDGET, Since};

pub enum Found {
    /// The path of its `.git`, which is a folder or a pointer to one.
    WorkTree(PathBuf),
    /// A folder that holds a git directory's own files.
    Bare(PathBuf),
}

pub enum Verdict {
    /// The sandbox has had no hand in what git would obey there.
    Users,
    Harmless,
    CouldRunAProgram,
}

impl Found {
    pub fn name(&self) -> &Path {
        let (Self::WorkTree(path) | Self::Bare(path)) = self;
        path
    }
}

pub fn judge(found: &Found, plan: &Plan, writes: &impl WriteHistory, since: Since) -> Verdict {
    let (name, parent) = (found.name(), found.name().parent().unwrap_or(found.name()));
    let repository = match found {
        Found::WorkTree(_) => Repository::claimed_at(parent),
        Found::Bare(_) => {
            Some(Repository { work_tree: name.to_owned(), folder: ResolvedPath::of(name) })
        }
    };
    // Git changes its own folder all day. It has been moved here only if its parent has changed too.
    let was_placed = plan.view.is_writable(name)
        && since.changed(name)
        && (!name.is_dir() || name.is_symlink() || since.changed(parent));
    let Some(repository) = repository.filter(|it| it.folder.end == End::Folder) else {
        // What it points at may be made later.
        return if was_placed { Verdict::CouldRunAProgram } else { Verdict::Users };
    };
    let (folder, common) = (&repository.folder.real, &repository.common().real);
    let obeyed = [
        folder.join("commondir"),
        folder.join("config.worktree"),
        common.join("config"),
        common.join("hooks"),
    ];
    let could_write = |path: &&PathBuf| {
        plan.view.is_writable(path)
            || !plan.view.shows(path) && writes.exposure(path) != Exposure::Never
    };
    let mut writable = obeyed.iter().filter(could_write).peekable();
    // A pointer at a git directory of the user's would lend its hooks a work tree of the sandbox's.
    if writable.peek().is_none() && repository.confirmed_folder().is_some() {
        return Verdict::Users;
    }
    let was_completed =
        matches!(found, Found::Bare(_)) && since.changed(name) && since.changed(&name.join("HEAD"));
    if !was_placed && !was_completed && !writable.any(|path| since.changed_within(path)) {
        return Verdict::Users;
    }
    if runs_nothing(folder, plan) { Verdict::Harmless } else { Verdict::CouldRunAProgram }
}

/// Whether git, using this git directory, would surely run no program and write nowhere else.
fn runs_nothing(git: &Path, plan: &Plan) -> bool {
    let lacks = |name| git.join(name).symlink_metadata().is_err();
    let stays_inside = |config: &config::File| {
        let mut work_trees = config::values(config, "core", "worktree").into_iter();
        work_trees.all(|path| plan.view.is_writable(&ResolvedPath::under(git, &path).real))
    };
    let is_harmless = |config: config::File| config::is_harmless(&config) && stays_inside(&config);
    let (hooks, objects, mut is_plain) = (git.join("hooks"), git.join("objects"), true);
    let walked = walk(git, BUDGET, |folder, name, kind| {
        let is_hook = folder == hooks && Path::new(name).extension() != Some("sample".as_ref());
        is_plain &= !is_hook && !kind.is_symlink();
        !(folder == objects && name.len() == 2)
    });
    is_plain
        && walked.complete
        && walked.closed.is_empty()
        && (lacks("config")
            || config::load(&git.join("config")).ok().flatten().is_some_and(is_harmless))
        && (lacks("commondir") || placeholder::is_blank(&git.join("commondir")))
        && unfinished_commands(git).is_empty()
}

pub fn disarm(found: &Found) {
    let git = match found {
        Found::Bare(folder) => return disarm_bare(folder),
        Found::WorkTree(git) => git,
    };
    let danger = format!(
        "{} appeared or changed during the run, and could make git run a program",
        git.display()
    );
    // Under its new name a git directory would still be one, for git started in it.
    let head =
        Some(git.join("HEAD")).filter(|head| !git.is_symlink() && head.symlink_metadata().is_ok());
    let moves =
        head.into_iter().chain([git.clone()]).map(|path| (path.clone(), name_beside(&path)));
    move_all(&moves.collect::<Vec<_>>(), &danger);
}

/// Without its HEAD, git does not see a repository there.
pub fn disarm_bare(folder: &Path) {
    let danger = format!(
        "the run made {} look like a git repository, whose config git would obey",
        folder.display()
    );
    set_aside(&folder.join("HEAD"), &danger);
}
