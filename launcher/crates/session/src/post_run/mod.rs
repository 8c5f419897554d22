//! What a run may have left in the project that no mount could stop.

mod git;

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use blackwall_messages::say;
use blackwall_paths::files::{open_folder, restore_owner_access};
use blackwall_paths::walk;
use blackwall_plan::{Access, Plan, has_repository, looks_bare};
use blackwall_policy::DEFAULTS;
use blackwall_store::placeholder;

/// How many names are looked at when a run ends, and how many finds are listed.
const BUDGET: usize = 2_000_000;
const LISTED: usize = 20;
const OWNERS: u32 = 0o700;

pub struct Aftermath<'a> {
    plan: &'a Plan,
    /// The writable folders, and the permissions that each had.
    folders: Vec<(&'a Path, Metadata)>,
    /// The writable folders in which git, started in the project, would look for a repository.
    exposed: Vec<&'a Path>,
    repositories: Vec<git::Watch<'a>>,
    started: i64,
}

impl<'a> Aftermath<'a> {
    pub fn before(plan: &'a Plan) -> Self {
        let folders = plan.view.paths(|access| matches!(access, Access::Write | Access::Pinned));
        let folders = folders.filter_map(|path| {
            Some((path, fs::symlink_metadata(path).ok().filter(Metadata::is_dir)?))
        });
        // A repository that can be committed to can be broken, and git then looks past it.
        let open = plan.open_repositories.iter().map(|open| open.work_tree.as_path());
        let searched = plan
            .project
            .ancestors()
            .take_while(|folder| !has_repository(folder) || !plan.open_repositories.is_empty());
        let exposed = searched
            .chain(open)
            .filter(|folder| plan.view.is_writable(folder) && !looks_bare(folder))
            .collect();
        // A file's time comes from a coarser clock.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs());
        let repositories = plan.open_repositories.iter().map(git::Watch::before).collect();
        Self {
            plan,
            folders: folders.collect(),
            exposed,
            repositories,
            started: now.cast_signed() - 1,
        }
    }

    /// Undoes what would take effect as soon as the user's prompt returns.
    pub fn disarm(&self) {
        // A folder that was closed from inside would keep all that follows from working.
        for (folder, before) in &self.folders {
            if fs::symlink_metadata(folder)
                .is_ok_and(|now| now.is_dir() && before.mode() & OWNERS & !now.mode() != 0)
            {
                let _ = fs::set_permissions(folder, before.permissions());
            }
        }
        for folder in self.exposed.iter().filter(|folder| looks_bare(folder)) {
            let danger = format!(
                "the run made {} look like a git repository, whose config git would obey",
                folder.display()
            );
            // Without its HEAD, git does not see a repository there.
            set_aside(&folder.join("HEAD"), &danger);
        }
        self.repositories.iter().for_each(git::Watch::disarm);
    }

    /// Lists the protected names that were made or changed where no seal was. Returns all that
    /// had no seal, for the next launch to seal.
    pub fn find_unsealed(&self) -> Vec<PathBuf> {
        let (mut unsealed, mut suspect) = (Vec::new(), Vec::new());
        let mut complete = true;
        let is_gits =
            |path: &Path| self.plan.open_repositories.iter().any(|it| path.starts_with(&it.common));
        for grant in
            self.plan.view.paths(|access| *access == Access::Write).filter(|it| !is_gits(it))
        {
            let walked = walk(grant, BUDGET, |folder, name, _| {
                let protected = DEFAULTS.protects(name);
                let open =
                    || Some(folder.join(name)).filter(|path| self.plan.view.is_writable(path));
                if protected {
                    unsealed.extend(
                        open().filter(|path| !placeholder::stands_at(path) && !is_gits(path)),
                    );
                } else if name == "HEAD" && looks_bare(folder) {
                    suspect.extend(open());
                }
                !protected && name != "node_modules"
            });
            suspect.extend(walked.closed);
            complete &= walked.complete;
        }
        suspect.extend(unsealed.iter().cloned());
        suspect.retain(|path| self.has_changed(path));
        self.report(&suspect);
        if !complete {
            say("the project is too large to search whole for new git, agent or editor settings");
        }
        unsealed
    }

    fn has_changed(&self, top: &Path) -> bool {
        let is_new = |path: &Path| {
            fs::symlink_metadata(path).is_ok_and(|found| found.ctime() >= self.started)
        };
        let mut changed = is_new(top);
        walk(top, BUDGET, |folder, name, _| {
            changed = changed || is_new(&folder.join(name));
            !changed && name != "objects"
        });
        changed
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

/// Renames something that git would act on, and says why.
fn set_aside(path: &Path, danger: &str) {
    // The sandbox cannot have taken this name in advance.
    let aside =
        path.with_added_extension(format!("disarmed-{:x}", RandomState::new().hash_one(path)));
    let new_name = aside.file_name().unwrap_or_default();
    match at_name(path, |folder, name| rustix::fs::renameat(folder, name, folder, new_name)) {
        Ok(()) => say(format_args!("{danger}; {} is now {}", path.display(), aside.display())),
        Err(error) => {
            say(format_args!("{danger}; remove {} before git runs there ({error})", path.display()))
        }
    }
}

/// Acts on a name in a folder that the run may have closed, and that another run may be swapping.
fn at_name(
    path: &Path,
    act: impl Fn(&OwnedFd, &OsStr) -> rustix::io::Result<()>,
) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let _ = restore_owner_access(folder);
    Ok(act(&open_folder(folder)?, name)?)
}
