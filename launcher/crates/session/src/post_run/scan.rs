//! Searching all that the sandbox could write, for repositories and for protected names with no seal.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use blackwall_paths::files::open_folder;
use blackwall_paths::{BUILD_FOLDERS, LONGEST_PATH, walk_at};
use blackwall_plan::{Access, Plan};
use blackwall_policy::DEFAULTS;
use blackwall_sys::descriptors::change_mode;
use rustix::fs::{self, AtFlags, FileType, Mode, Stat};

use super::repositories::Found;
use super::set_aside::set_aside;
use super::{BUDGET, Since};

const KEEP_A_GIT_DIRECTORY: [&str; 3] = [".jj", ".sl", ".hg"];

pub struct Scan {
    /// Outermost first.
    pub repositories: Vec<Found>,
    /// Protected names that the sandbox could write, apart from those in build folders.
    pub protected: Vec<PathBuf>,
    /// Folders that have changed, and that could not be searched.
    pub unsearched: Vec<PathBuf>,
    pub is_complete: bool,
    /// Folders that were opened for the search, and the modes that they get back afterwards.
    opened: Vec<(PathBuf, Mode)>,
}

impl Scan {
    /// With `is_quick`, a folder is not listed if it holds no folder and none of its names has changed.
    pub fn of(plan: &Plan, since: Since, is_quick: bool) -> Self {
        let (repositories, protected, unsearched, opened) = Default::default();
        let mut scan = Self { repositories, protected, unsearched, is_complete: true, opened };
        let is_top = |path: &&Path| !path.parent().is_some_and(|it| plan.view.is_writable(it));
        for top in plan.view.paths(|access| *access == Access::Write).filter(is_top) {
            let device = is_quick.then(|| device_that_counts_subfolders(top)).flatten();
            let walked = walk_at(top, BUDGET, |open, folder, name, kind| {
                scan.note(plan, top, folder, name, kind);
                let Some(found) =
                    kind.is_dir().then(|| fs::statat(open, name, AtFlags::SYMLINK_NOFOLLOW))
                else {
                    return false;
                };
                let Ok(found) = found else { return true };
                if found.st_nlink == 2
                    && device == Some(found.st_dev as _)
                    && !since.is_before(&found)
                {
                    return false;
                }
                let path = folder.join(name);
                let is_writable = plan.view.is_writable(&path);
                if is_writable {
                    scan.open_if_closed(open, name, path, &found);
                }
                is_writable
            });
            scan.is_complete &= walked.complete;
            for folder in walked.closed.into_iter().filter(|folder| since.changed(folder)) {
                if folder.as_os_str().len() > LONGEST_PATH {
                    set_aside(&folder, "the run left a folder that lies too deep to be searched");
                } else {
                    scan.unsearched.push(folder);
                }
            }
        }
        scan
    }

    fn note(&mut self, plan: &Plan, top: &Path, folder: &Path, name: &OsStr, kind: FileType) {
        // A Mac's disk, like some on Linux, takes a name in any letter case.
        let is_git = name.eq_ignore_ascii_case(".git");
        let is_part = ["refs", "commondir"].iter().any(|part| name.eq_ignore_ascii_case(part));
        if !(is_git || is_part || DEFAULTS.protects(name)) {
            return;
        }
        let path = folder.join(name);
        let is_open = |it: &Path| {
            plan.open_repositories.iter().any(|open| open.folder == it || open.common == it)
        };
        let is_named = |it: &Path| {
            it.file_name().is_some_and(|it| DEFAULTS.protects(it))
                && plan.writable_grants.contains(it)
        };
        // `-w` of a protected name gives the sandbox all that its tool obeys. That includes a git
        // directory only if the tool keeps one there.
        let named = path.ancestors().find(|it| is_named(it));
        let is_tools_own = |it: &Path| {
            it.ends_with(".git")
                || is_part && KEEP_A_GIT_DIRECTORY.iter().any(|name| it.ends_with(name))
        };
        if is_open(&path) || path.ancestors().any(|it| is_named(it) && is_tools_own(it)) {
            return;
        }
        let is_writable = plan.view.is_writable(&path);
        // A sealed pointer may lead to a git directory that is not sealed.
        if is_git
            && (is_writable || !kind.is_dir())
            && folder.join(".git").symlink_metadata().is_ok()
        {
            self.repositories.push(Found::WorkTree(folder.join(".git")));
        } else if is_part {
            let is_known = self.repositories.last().is_some_and(|last| last.name() == folder);
            let is_bare = is_writable && !is_known && !folder.ends_with(".git") && !is_open(folder);
            return self.repositories.extend(is_bare.then(|| Found::Bare(folder.to_owned())));
        }
        // Tools remake their build folders, which a seal would hinder. A quick scan would miss a
        // change to a pointer, so that is sealed even there.
        let mut above = folder.strip_prefix(top).unwrap_or(folder).iter();
        let is_passed_over =
            |it: &OsStr| DEFAULTS.protects(it) || BUILD_FOLDERS.iter().any(|built| it == *built);
        if is_writable
            && named.is_none()
            && DEFAULTS.protects(name)
            && (is_git && !kind.is_dir() || !above.any(is_passed_over))
        {
            self.protected.push(path);
        }
    }

    /// Git can pass through a folder that cannot be listed, and a later run can open it again.
    fn open_if_closed(&mut self, parent: BorrowedFd, name: &OsStr, path: PathBuf, found: &Stat) {
        let mode = Mode::from_raw_mode(found.st_mode);
        let is_own = found.st_uid == rustix::process::getuid().as_raw();
        // If this fails, the walk finds the folder closed.
        if is_own
            && !mode.contains(Mode::RUSR | Mode::XUSR)
            && change_mode(parent, name.as_ref(), mode | Mode::RWXU).is_ok()
        {
            self.opened.push((path, mode));
        }
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        for (path, mode) in self.opened.iter().rev() {
            if let Some((Ok(parent), name)) = path.parent().map(open_folder).zip(path.file_name()) {
                let _ = change_mode(parent.as_fd(), name.as_ref(), *mode);
            }
        }
    }
}

/// On these file systems, a folder has two links and one more for each folder that it holds.
#[cfg(target_os = "linux")]
fn device_that_counts_subfolders(path: &Path) -> Option<u64> {
    const EXT4_XFS_TMPFS: [u64; 3] = [0xef53, 0x5846_5342, 0x0102_1994];
    let kind = fs::statfs(path).ok()?.f_type as u64;
    fs::stat(path).ok().filter(|_| EXT4_XFS_TMPFS.contains(&kind)).map(|found| found.st_dev)
}

#[cfg(not(target_os = "linux"))]
fn device_that_counts_subfolders(_: &Path) -> Option<u64> {
    None
}
