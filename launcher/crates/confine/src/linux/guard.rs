//! One mount that lies on a name of the host's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

use blackwall_paths::files::{HANDLE, kind_of, open_folder, open_real};
use blackwall_plan::{Access, Plan};
use blackwall_store::placeholder::{self, Claim, Shape};
use blackwall_sys::mount;
use rustix::fs::{self, AtFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::mounts::{READ_ONLY, WRITABLE};
use super::{masks, shadow_config};
use crate::tree::Tree;

pub struct Guard {
    pub path: PathBuf,
    pub access: Access,
    /// What it becomes once anything but a file is at the name.
    unless_file: Option<Access>,
    /// `None` if it takes no placeholder.
    shape: Option<Shape>,
    /// For a held folder, its copy.
    copy: Option<PathBuf>,
    /// The lock that keeps a placeholder from being removed by another launch.
    pub placeholder: Option<OwnedFd>,
    /// For a shadowed file, what the host's held when the copy was made.
    pub original: Vec<u8>,
    pub absent_since: Option<Instant>,
    /// Whether the mount has ever been off.
    pub dropped: bool,
    reported: bool,
}

impl Guard {
    pub fn new(path: &Path, access: &Access, plan: &Plan) -> Self {
        Self {
            path: path.to_owned(),
            access: access.clone(),
            unless_file: (plan.denied_below.get(path).cloned())
                .filter(|closed| *closed == Access::Hidden || *access == Access::Pinned),
            shape: plan.placeholder_at(path),
            copy: (*access == Access::Held).then(|| plan.copy_of(path)),
            placeholder: None,
            original: Vec::new(),
            absent_since: None,
            dropped: false,
            reported: false,
        }
    }

    /// Returns false if nothing is at the name, and nothing can be.
    pub fn claim(&mut self, root: &Tree) -> io::Result<bool> {
        let Some(shape) = self.shape else { return Ok(true) };
        let (parent, name) = self.path.parent().zip(self.path.file_name()).ok_or(Errno::INVAL)?;
        self.placeholder =
            match placeholder::claim(root.locate(parent)?.as_fd(), name.as_ref(), shape)? {
                Claim::Present => None,
                Claim::Held(lock) => Some(lock),
                Claim::Impossible => return Ok(false),
            };
        Ok(true)
    }

    /// Returns what [`Self::claim`] does.
    pub fn apply(&mut self, root: &Tree) -> io::Result<bool> {
        if !self.claim(root)? {
            return Ok(false);
        }
        let target = match &self.access {
            Access::Absent => return Ok(true),
            // It defends nothing. Without it, git only shows the hidden files as changed.
            Access::Index { copy, hidden, is_sha256 } => {
                let _ = shadow_config::mount_index(root, &self.path, copy, hidden, *is_sha256);
                return Ok(true);
            }
            _ => root.locate(&self.path)?,
        };
        if self.lost_its_file(&target)? {
            self.access = self.unless_file.take().ok_or(Errno::INVAL)?;
        }
        match &self.access {
            Access::Shadowed(copy) => self.original = shadow_config::mount(root, &self.path, copy)?,
            Access::Private { source, .. } if !self.dropped => {
                mount::attach(mount::copy(open_real(source, HANDLE)?, WRITABLE)?, target)?
            }
            // One that is put back is read-only, like any other seal.
            Access::Held if !self.dropped => {
                let copy = open_folder(self.copy.as_ref().ok_or(Errno::INVAL)?)?;
                mount::attach(mount::copy(copy, WRITABLE)?, target)?
            }
            // Once the sandbox runs, what keeps a private path is out of reach.
            Access::Hidden | Access::Private { .. } => masks::hide(root, target)?,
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

    /// Whether a denied path could now lie in `target`, which is what stands at the name.
    pub fn lost_its_file(&self, target: impl AsFd) -> io::Result<bool> {
        Ok(self.unless_file.is_some() && !kind_of(target)?.is_file())
    }

    /// An error means that nothing is at the name.
    pub fn is_mounted(&self, root: &Tree) -> io::Result<bool> {
        let found =
            fs::statx(root.locate(&self.path)?, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// A folder that looks like a placeholder may be the sandbox's, and be filled at any time.
    pub fn holds_nothing(&self, root: &Tree) -> bool {
        root.locate(&self.path).is_err()
            || self.placeholder.is_some()
                && (self.access == Access::Hidden || placeholder::is_blank(&self.path))
    }

    pub fn warning(&mut self, root: &Tree) -> Option<String> {
        let news = self.dropped
            && !matches!(self.access, Access::Pinned | Access::Index { .. } | Access::Absent)
            && !self.holds_nothing(root)
            && !std::mem::replace(&mut self.reported, true);
        news.then(|| {
            format!("{} was replaced on the host during the run, which left it open to the sandbox for a moment; check it", self.path.display())
        })
    }
}
