//! Repositories that appeared or changed during the run.
//!
//! Git obeys a repository's config and hooks when it is started in it, and `git status` starts it in each
//! submodule. So every such repository is judged by its own files, whatever any index says of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{Exposure, Host, ResolvedPath, WriteHistory, walk};
use blackwall_plan::Plan;
use blackwall_plan::git::{Repository, config};
use blackwall_store::Writes;

use super::git_directory::unfinished_commands;
use super::set_aside::{Move, beside, move_all, set_aside};
use super::{BUDGET, Since};

pub enum Found {
    /// The path of its `.git`, which is a folder or a pointer to one.
    WorkTree(PathBuf),
    /// A folder that holds some of a git directory's own files.
    Bare(PathBuf),
}

#[derive(PartialEq)]
pub enum Verdict {
    /// No sandbox has had a hand in what git would obey there.
    Users,
    /// It runs nothing as it stands. It is remembered, since a later run could complete or move it.
    Harmless,
    CouldRunAProgram,
}

impl Found {
    pub fn name(&self) -> &Path {
        let (Self::WorkTree(path) | Self::Bare(path)) = self;
        path
    }
}

pub struct Judge<'a> {
    plan: &'a Plan,
    writes: &'a Writes,
    since: Since,
    /// The hooks and scripts that the user's own config has git look for in every work tree.
    in_every_work_tree: Vec<PathBuf>,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan, host: &Host, writes: &'a Writes, since: Since) -> Self {
        // If that config cannot be read, any work tree may hold what it names.
        let in_every_work_tree = config::relative_programs(host).unwrap_or(vec![".".into()]);
        Self { plan, writes, since, in_every_work_tree }
    }

    pub fn verdict(&self, found: &Found) -> Result<Verdict> {
        let (name, since) = (found.name(), self.since);
        let repository = match found {
            Found::WorkTree(git) => git.parent().and_then(Repository::claimed_at),
            Found::Bare(_) => {
                Some(Repository { work_tree: name.to_owned(), folder: ResolvedPath::of(name) })
            }
        };
        let is_pointer = !name.symlink_metadata().is_ok_and(|found| found.is_dir());
        let is_new_pointer = is_pointer && self.plan.view.is_writable(name) && since.changed(name);
        let Some(repository) = repository.filter(|it| !is_pointer || is_complete(&it.folder.real))
        else {
            // What it points at may be made later.
            return Ok(if is_new_pointer { Verdict::CouldRunAProgram } else { Verdict::Users });
        };
        let (folder, common) = (&repository.folder.real, &repository.common().real);
        let obeyed = [
            folder.join("commondir"),
            folder.join("config.worktree"),
            common.join("config"),
            common.join("hooks"),
        ];
        let mut writable = obeyed.iter().filter(|path| self.could_write(path)).peekable();
        // A pointer at a git directory of the user's would lend its hooks a work tree of the sandbox's.
        if writable.peek().is_none() && repository.confirmed_folder().is_some() {
            return Ok(Verdict::Users);
        }
        let programs = self.in_every_work_tree.iter().map(|it| repository.work_tree.join(it));
        let programs: Vec<_> = programs.filter(|it| it.symlink_metadata().is_ok()).collect();
        // Git changes its own folder all day. What counts is whether it has become a repository, or
        // whether a pointer now leads to one that an earlier run made.
        let mut may_be_completed = false;
        for part in [folder, common].into_iter().filter(|part| self.could_write(part)) {
            let may_have_moved = since.changed(part) || is_pointer || folder != common;
            may_be_completed |= since.changed(part) && since.changed(&part.join("refs"))
                || may_have_moved && self.writes.state().is_new_repository(part)?;
        }
        let is_touched = is_new_pointer
            || may_be_completed
            || writable
                .chain(programs.iter().filter(|it| self.could_write(it)))
                .any(|path| since.changed_within(path));
        Ok(if !is_touched {
            Verdict::Users
        } else if is_complete(folder) || matches!(found, Found::WorkTree(_)) {
            let is_harmless =
                programs.is_empty() && [folder, common].iter().all(|it| self.runs_nothing(it));
            if is_harmless { Verdict::Harmless } else { Verdict::CouldRunAProgram }
        } else if obeyed.iter().any(|path| path.symlink_metadata().is_ok()) {
            Verdict::Harmless
        } else {
            Verdict::Users
        })
    }

    /// Whether this sandbox, or any that this one cannot see into, could write there.
    fn could_write(&self, path: &Path) -> bool {
        let view = &self.plan.view;
        view.is_writable(path) || !view.shows(path) && self.writes.exposure(path) != Exposure::Never
    }

    /// Whether git, using this git directory, would surely run no program and write nowhere else.
    fn runs_nothing(&self, git: &Path) -> bool {
        let stays_inside = |config: &config::File| {
            let mut work_trees = config::values(config, "core", "worktree").into_iter();
            work_trees.all(|path| self.plan.view.is_writable(&ResolvedPath::under(git, &path).real))
        };
        let is_harmless = |file: PathBuf| {
            let config = || config::load(&file).ok().flatten();
            file.symlink_metadata().is_err()
                || config().is_some_and(|it| config::is_harmless(&it) && stays_inside(&it))
        };
        let (hooks, objects) = (git.join("hooks"), git.join("objects"));
        let (mut is_plain, mut has_folders) = (true, false);
        let walked = walk(git, BUDGET, |folder, name, kind| {
            let is_hook = folder == hooks && Path::new(name).extension() != Some("sample".as_ref());
            is_plain &= !is_hook && !kind.is_symlink();
            has_folders |= kind.is_dir();
            !(folder == objects && name.len() == 2)
        });
        // A quick scan would not notice a later change in one that holds no folder.
        is_plain
            && (has_folders || !is_complete(git))
            && walked.complete
            && walked.closed.is_empty()
            && ["config", "config.worktree"].into_iter().all(|name| is_harmless(git.join(name)))
            && unfinished_commands(git).is_empty()
    }
}

/// Whether a folder has all the names by which git knows a git directory.
fn is_complete(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

pub fn disarm(found: &Found) -> Vec<Move> {
    let git = match found {
        Found::Bare(folder) => return disarm_bare(folder),
        Found::WorkTree(git) => git,
    };
    let danger =
        "a repository appeared or changed during the run, and could make git run a program";
    // Under its new name a git directory would still be one, for git started in it.
    let head =
        Some(git.join("HEAD")).filter(|head| !git.is_symlink() && head.symlink_metadata().is_ok());
    move_all(&head.iter().chain([git]).map(|it| beside(it)).collect::<Vec<_>>(), danger)
}

/// Without its HEAD, git does not see a repository there.
pub fn disarm_bare(folder: &Path) -> Vec<Move> {
    let danger = format!(
        "during the run, {} came to look like a git repository, whose config git would obey",
        folder.display()
    );
    set_aside(&folder.join("HEAD"), &danger)
}
