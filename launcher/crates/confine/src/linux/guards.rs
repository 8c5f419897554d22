//! Mounts that lie on the host's own names, and putting them back.
//!
//! When the host replaces or removes a name, as an editor does to save, the kernel drops the mount
//! on it. Until that is noticed here, the name is open to the sandbox.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use blackwall_plan::Access;
use blackwall_store::placeholder::{self, Claim};
use blackwall_sys::mount;
use rustix::event::Timespec;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{self, AtFlags, FlockOperation, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::mounts::{READ_ONLY, WRITABLE};
use super::{masks, shadow_config};
use crate::channel::Event;
use crate::tree::Tree;

/// How long a name may stay absent. Git removes a file before it writes it anew, and a placeholder
/// in between would make that fail.
const GRACE: Duration = Duration::from_millis(100);

struct Guard {
    path: PathBuf,
    access: Access,
    /// The lock that keeps a placeholder from being removed by another launch.
    placeholder: Option<OwnedFd>,
    /// For a shadowed file, what the host's held when the copy was made.
    original: Vec<u8>,
    absent_since: Option<Instant>,
    /// Whether the mount has ever been off.
    dropped: bool,
    reported: bool,
}

pub struct Guards {
    root: Tree,
    guards: Vec<Guard>,
    changes: OwnedFd,
}

impl Guards {
    pub fn new(root: Tree) -> Result<Self> {
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let changes = changes
            .context("cannot watch the seals; raise the sysctl fs.inotify.max_user_instances")?;
        Ok(Self { root, guards: Vec::new(), changes })
    }

    /// Returns false if nothing is at the name, and nothing can be.
    pub fn add(&mut self, path: &Path, access: &Access) -> Result<bool> {
        let mut guard = Guard::new(path, access);
        let is_mounted = guard.apply(&self.root)?;
        self.guards.extend(is_mounted.then_some(guard));
        Ok(is_mounted)
    }

    /// Takes over a guard that another program has mounted. Returns whether it is in place.
    pub fn adopt(&mut self, path: &Path, access: &Access) -> Result<bool> {
        let mut guard = Guard::new(path, access);
        let flags = fs::fstatvfs(self.root.locate(path)?)?.f_flag;
        let holds = guard.is_mounted(&self.root)?
            && (*access == Access::Pinned || flags.contains(StatVfsMountFlags::RDONLY));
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
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot watch {}", folder.display()));
                }
            }
        }
        Ok(())
    }

    /// How long to wait before calling [`Self::restore`], if no change comes first.
    pub fn patience(&self) -> Option<Timespec> {
        self.guards
            .iter()
            .any(|guard| guard.absent_since.is_some())
            .then(|| (GRACE / 4).try_into().ok())?
    }

    /// Puts back every mount that has dropped. Returns what the launcher should hear of.
    pub fn restore(&mut self) -> Result<Vec<Event>> {
        while rustix::io::read(&self.changes, &mut [0; 4096]).is_ok() {}
        let mut events = Vec::new();
        let mut restored = false;
        for guard in &mut self.guards {
            match guard.is_mounted(&self.root) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(_) if guard.absent_since.get_or_insert_with(Instant::now).elapsed() < GRACE => {
                    continue;
                }
                Err(_) => {}
            }
            (guard.absent_since, guard.dropped) = (None, true);
            match guard.apply(&self.root) {
                // The host is still at work on it, and the watch will tell when it is done.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) =>
                {
                    continue;
                }
                result => result.with_context(|| {
                    format!(
                        "{} was replaced or removed on the host, and its seal cannot be put back, so the sandbox was ended; check that file",
                        guard.path.display()
                    )
                })?,
            };
            restored = true;
            events.extend(
                guard.placeholder.as_ref().map(|_| Event::Placeholder(guard.path.clone().into())),
            );
            events.extend(guard.warning(&self.root).map(Event::Warning));
        }
        if restored {
            self.watch()?;
        }
        Ok(events)
    }

    /// Lets the placeholders be removed. Returns warnings of what was open as the command ended.
    pub fn give_up(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for guard in &mut self.guards {
            if let Some(lock) = &guard.placeholder {
                let _ = fs::flock(lock, FlockOperation::Unlock);
            }
            guard.dropped |= guard.is_mounted(&self.root).is_ok_and(|mounted| !mounted);
            warnings.extend(guard.warning(&self.root));
            if let Access::Shadowed(copy) = &guard.access {
                warnings.extend(shadow_config::unsaved(&guard.path, &guard.original, copy));
            }
        }
        warnings
    }

    /// Whether a placeholder stands at this path, and nobody has put anything in it.
    pub fn is_blank(&self, path: &Path) -> bool {
        self.guards
            .iter()
            .any(|it| it.path == path && it.placeholder.is_some() && it.holds_nothing(&self.root))
    }
}

impl AsFd for Guards {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }
}

impl Guard {
    fn new(path: &Path, access: &Access) -> Self {
        Self {
            path: path.to_owned(),
            access: access.clone(),
            placeholder: None,
            original: Vec::new(),
            absent_since: None,
            dropped: false,
            reported: false,
        }
    }

    /// Returns false if nothing is at the name, and nothing can be.
    fn claim(&mut self, root: &Tree) -> io::Result<bool> {
        let (parent, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::INVAL)?;
        self.placeholder = match placeholder::claim(
            root.locate(parent)?.as_fd(),
            name.as_ref(),
            self.access == Access::Pinned,
        )? {
            Claim::Present => None,
            Claim::Held(lock) => Some(lock),
            Claim::Impossible => return Ok(false),
        };
        Ok(true)
    }

    /// Returns what [`Self::claim`] does.
    fn apply(&mut self, root: &Tree) -> io::Result<bool> {
        if !self.claim(root)? {
            return Ok(false);
        }
        let target = root.locate(&self.path)?;
        match &self.access {
            Access::Shadowed(copy) => self.original = shadow_config::mount(root, &self.path, copy)?,
            Access::Hidden => masks::hide(root, target)?,
            // At the launch it is filled, and then made read-only. One that is put back stays empty.
            Access::Frozen { .. } => {
                let attributes = if self.dropped { READ_ONLY } else { WRITABLE };
                mount::attach(mount::create("tmpfs", &[("mode", "755")], attributes)?, target)?
            }
            Access::Pinned => mount::attach(mount::copy(&target, WRITABLE)?, &target)?,
            _ => mount::attach(mount::copy(&target, READ_ONLY)?, &target)?,
        }
        Ok(true)
    }

    fn is_mounted(&self, root: &Tree) -> io::Result<bool> {
        let found =
            fs::statx(root.locate(&self.path)?, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// A folder that looks like a placeholder may be the sandbox's, and be filled at any time.
    fn holds_nothing(&self, root: &Tree) -> bool {
        root.locate(&self.path).is_err()
            || self.placeholder.is_some()
                && (self.access == Access::Hidden || placeholder::is_blank(&self.path))
    }

    fn warning(&mut self, root: &Tree) -> Option<String> {
        let news = self.dropped
            && self.access != Access::Pinned
            && !self.holds_nothing(root)
            && !std::mem::replace(&mut self.reported, true);
        news.then(|| {
            format!("{} was replaced on the host during the run, which left it open to the sandbox for a moment; check it", self.path.display())
        })
    }
}
