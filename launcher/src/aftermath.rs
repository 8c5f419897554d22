//! What a run may have left in the project that no mount could stop.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{CWD, RenameFlags};

use crate::message::say;
use crate::plan::{Access, DEFAULTS, Plan, has_repository, looks_bare, walk};
use crate::state::placeholder;

/// How many names are looked at when a run ends, and how many finds are listed.
const BUDGET: usize = 2_000_000;
const LISTED: usize = 20;

pub struct Aftermath<'a> {
    plan: &'a Plan,
    /// The writable folders, and the permissions that each had.
    folders: Vec<(&'a Path, Metadata)>,
    started: i64,
}

impl<'a> Aftermath<'a> {
    pub fn before(plan: &'a Plan) -> Self {
        let folders = plan.view.paths(|access| matches!(access, Access::Write | Access::Pinned));
        let folders = folders.filter_map(|path| {
            Some((path, fs::symlink_metadata(path).ok().filter(Metadata::is_dir)?))
        });
        // A file's time comes from a coarser clock.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs());
        Self { plan, folders: folders.collect(), started: now.cast_signed() - 1 }
    }

    /// Undoes what would take effect as soon as the user's prompt returns.
    pub fn disarm(&self) {
        const OWNERS: u32 = 0o700;
        // A folder that was closed from inside would keep all that follows from working.
        for (folder, before) in &self.folders {
            if fs::symlink_metadata(folder)
                .is_ok_and(|now| now.is_dir() && before.mode() & OWNERS & !now.mode() != 0)
            {
                let _ = fs::set_permissions(folder, before.permissions());
            }
        }
        let project = &self.plan.project;
        if !looks_bare(project) || has_repository(project) {
            return;
        }
        let head = project.join("HEAD");
        let inode = fs::symlink_metadata(&head)
            .map_or(0, |head| head.ino() ^ head.ctime_nsec().cast_unsigned());
        let aside = project.join(format!("HEAD.disarmed-{inode:x}"));
        let danger =
            "the run made this folder look like a git repository, whose config git would obey";
        match rustix::fs::renameat_with(CWD, &head, CWD, &aside, RenameFlags::NOREPLACE)
            .or_else(|_| rustix::fs::unlink(&head))
        {
            Ok(()) => say(format_args!("{danger}; its HEAD is now {}", aside.display())),
            Err(error) => say(format_args!(
                "{danger}; remove {} before git runs here ({error})",
                head.display()
            )),
        }
    }

    /// Lists the protected names that were made or changed where no seal was.
    pub fn list_new_names(&self) {
        let mut found = Vec::new();
        let mut complete = true;
        for grant in
            self.plan.view.paths(|access| *access == Access::Write).filter(|grant| grant.is_dir())
        {
            let walked = walk(grant, BUDGET, |path, _| {
                let name = path.file_name().unwrap_or_default();
                let bare = name == "HEAD" && path.parent().is_some_and(looks_bare);
                let protected = DEFAULTS.protects(name);
                if (bare || protected) && self.plan.view.is_writable(path) && self.is_new(path) {
                    found.push(path.to_owned());
                }
                !protected && name != "node_modules"
            });
            found.extend(walked.closed.into_iter().filter(|folder| self.is_new(folder)));
            complete &= walked.complete;
        }
        self.report(&found);
        if !complete {
            say("the project is too large to search whole for new git, agent or editor settings");
        }
    }

    fn is_new(&self, path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|found| found.ctime() >= self.started)
            && !placeholder::stands_at(path)
    }

    fn report(&self, found: &[PathBuf]) {
        if found.is_empty() {
            return;
        }
        say(
            "these appeared or changed during the run, and can make git, an agent or an editor run a program; look at them first:",
        );
        for path in found.iter().take(LISTED) {
            say(format_args!(
                "  {}",
                path.strip_prefix(&self.plan.project).unwrap_or(path).display()
            ));
        }
        if found.len() > LISTED {
            say(format_args!("  and {} more", found.len() - LISTED));
        }
    }
}
