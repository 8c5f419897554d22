//! Mounts that lie on the host's own names, and putting them back.
//!
//! When the host replaces or removes a name, as an editor does to save, the kernel drops the mount
//! on it. Until that is noticed here, the name is open to the sandbox.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::{file_system, within};
use blackwall_plan::{Access, Plan};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{self, FlockOperation, StatVfsMountFlags};
use rustix::io::Errno;

use super::guard::Guard;
use super::shadow_config;
use crate::channel::{Channel, Event};
use crate::tree::Tree;

/// How long a name may stay absent. Git removes a file before it writes it anew, and a placeholder
/// in between would make that fail.
const GRACE: Duration = Duration::from_millis(100);

/// Accepts that a guard has nothing to lie on. One that hides must be there, since the host can still
/// create the name.
pub fn do_without(path: &Path, access: &Access) -> Result<()> {
    ensure!(
        !matches!(*access, Access::Private { .. }),
        "{} cannot be made private, since its folder is not yours to write; create it first",
        path.display()
    );
    ensure!(
        !matches!(access, Access::Hidden | Access::Frozen { .. }),
        "{} went away during the launch, and cannot be kept hidden; start again",
        path.display()
    );
    Ok(())
}

pub struct Guards<'a> {
    root: Tree,
    plan: &'a Plan,
    guards: Vec<Guard>,
    changes: OwnedFd,
    is_blind: bool,
}

impl<'a> Guards<'a> {
    pub fn new(root: Tree, plan: &'a Plan) -> Result<Self> {
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let changes = changes.context(
            "cannot watch the seals; raise `ulimit -n`, or the sysctl fs.inotify.max_user_instances",
        )?;
        let is_blind = file_system::at(&plan.project).is_remote;
        Ok(Self { root, plan, guards: Vec::new(), changes, is_blind })
    }

    /// Returns false if nothing is at the name, and the sandbox can make nothing there.
    pub fn add(&mut self, path: &Path, access: &Access) -> Result<bool> {
        let mut guard = Guard::new(path, access, self.plan);
        let is_mounted = guard.apply(&self.root)?;
        if !is_mounted {
            do_without(path, access)?;
        }
        self.guards.extend(is_mounted.then_some(guard));
        Ok(is_mounted)
    }

    /// Takes over a guard that another program has mounted. Returns whether it is in place.
    pub fn adopt(&mut self, path: &Path, access: &Access) -> Result<bool> {
        let mut guard = Guard::new(path, access, self.plan);
        let target = self.root.locate(path)?;
        let flags = fs::fstatvfs(&target)?.f_flag;
        let is_writable = matches!(access, Access::Pinned | Access::Held | Access::Private { .. });
        let holds = guard.is_mounted(&self.root)?
            && !guard.lost_its_file(&target)?
            && (is_writable || flags.contains(StatVfsMountFlags::RDONLY));
        if holds {
            guard.claim(&self.root)?;
            self.guards.push(guard);
        }
        Ok(holds)
    }

    /// Watches the folders that hold the guards. The new root must be in place.
    pub fn watch(&self) -> Result<()> {
        let changes =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DONT_FOLLOW;
        for folder in
            self.guards.iter().filter_map(|guard| guard.path.parent()).collect::<BTreeSet<_>>()
        {
            match inotify::add_watch(&self.changes, folder, changes) {
                // A folder that the host has removed is watched when its own guard returns.
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(Errno::NOSPC) => bail!(
                    "cannot watch the seals, since no inotify watch is left; raise the sysctl fs.inotify.max_user_watches"
                ),
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot watch {}", folder.display()));
                }
            }
        }
        Ok(())
    }

    /// Whether the project can change with no word from the watch, so that it must be looked at.
    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// How long to wait before calling [`Self::restore`], if no change comes first.
    pub fn patience(&self) -> Option<Duration> {
        self.guards.iter().any(|guard| guard.absent_since.is_some()).then_some(GRACE / 4)
    }

    /// Puts back every mount that has dropped.
    pub fn restore(&mut self, launcher: &Channel) -> Result<()> {
        while rustix::io::read(&self.changes, &mut [0; 4096]).is_ok() {}
        self.release_removed(launcher)?;
        let mut restored = false;
        for guard in &mut self.guards {
            let name = guard.path.display().to_string();
            match (guard.is_mounted(&self.root), &guard.access) {
                (found, Access::Absent) => {
                    ensure!(
                        found.is_err(),
                        "{name} appeared, and git outside would obey it, so the sandbox was ended"
                    );
                    continue;
                }
                (Ok(true), _) | (Err(_), Access::Index { .. }) => continue,
                (Err(_), _)
                    if guard.absent_since.get_or_insert_with(Instant::now).elapsed() < GRACE =>
                {
                    continue;
                }
                (_, Access::Shadowed(copy)) => {
                    shadow_config::hand_over(&guard.path, &guard.original, copy, launcher)?
                }
                _ => {}
            }
            (guard.absent_since, guard.dropped) = (None, true);
            match guard.apply(&self.root) {
                // The host is still at work on it, and the watch will tell when it is done.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                result => result.with_context(|| {
                    format!(
                        "{name} was replaced or removed on the host, and its seal cannot be put back, so the sandbox was ended; check that file"
                    )
                })?,
            };
            restored = true;
            let placeholder =
                guard.placeholder.as_ref().map(|_| Event::Placeholder(guard.path.clone().into()));
            for event in
                placeholder.into_iter().chain(guard.warning(&self.root).map(Event::Warning))
            {
                launcher.send(&event, &[])?;
            }
        }
        if restored { self.watch() } else { Ok(()) }
    }

    /// Lets go of a repository in a subfolder that the host is removing, so that no placeholder brings
    /// it back. The checks after the run then take whatever is there for the sandbox's work.
    fn release_removed(&mut self, launcher: &Channel) -> Result<()> {
        let releasable = &self.plan.releasable;
        let mut released = BTreeSet::<&PathBuf>::new();
        for guard in &self.guards {
            let Some(seal) = guard.path.ancestors().find_map(|it| releasable.get(it)) else {
                continue;
            };
            let is_git = guard.path == *seal && seal.ends_with(".git");
            let found = guard.is_mounted(&self.root);
            if is_git && !matches!(found, Ok(true)) {
                released.extend(within(releasable, seal.parent().unwrap_or(seal)));
            } else if found.is_err()
                && guard.absent_since.is_some_and(|it| it.elapsed() >= GRACE / 2)
            {
                released.insert(seal);
            }
        }
        for seal in released {
            self.guards.retain(|guard| !guard.path.starts_with(seal));
            for above in seal.ancestors() {
                let mut below = self.guards.iter().filter(|it| it.path.starts_with(above));
                if below.all(|it| it.path == above && it.access == Access::Pinned) {
                    self.guards.retain(|guard| guard.path != above);
                }
            }
            launcher.send(&Event::Released(seal.into()), &[])?;
        }
        Ok(())
    }

    /// Lets the placeholders be removed, and tells of what was open as the command ended.
    pub fn give_up(&mut self, launcher: &Channel) -> Result<()> {
        self.release_removed(launcher)?;
        for guard in &mut self.guards {
            if let Some(lock) = &guard.placeholder {
                let _ = fs::flock(lock, FlockOperation::Unlock);
            }
            guard.dropped |= guard.is_mounted(&self.root).is_ok_and(|mounted| !mounted);
            if let Some(warning) = guard.warning(&self.root) {
                launcher.send(&Event::Warning(warning), &[])?;
            }
            if let Access::Shadowed(copy) = &guard.access {
                shadow_config::hand_over(&guard.path, &guard.original, copy, launcher)?;
            }
        }
        Ok(())
    }

    /// Whether a placeholder stands at this path, and nobody has put anything in it.
    pub fn is_blank(&self, path: &Path) -> bool {
        self.guards
            .iter()
            .any(|it| it.path == path && it.placeholder.is_some() && it.holds_nothing(&self.root))
    }
}

impl AsFd for Guards<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }
}
