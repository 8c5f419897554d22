//! Building the plan's view as a new root.
//!
//! Every source and target is opened with links refused, and mounted by its descriptor. So a path
//! that is swapped after planning makes the launch fail, and never redirects a mount.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::{kind_of, open_real};
use blackwall_plan::{Access, Layer, OWN_FOLDER, Plan, View};
use blackwall_sys::mount::{self, Attributes};
use rustix::fs::{self, Mode, OFlags};
use rustix::mount::UnmountFlags;

use super::guards::Guards;
use super::masks::mask;
use super::{draft, shadow_config, sockets};
use crate::tree::Tree;

pub const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("ptmx", "pts/ptmx"),
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

pub const WRITABLE: Attributes = Attributes::MOUNT_ATTR_NOSUID.union(Attributes::MOUNT_ATTR_NODEV);
pub const READ_ONLY: Attributes = WRITABLE.union(Attributes::MOUNT_ATTR_RDONLY);
/// A device can still be written through a read-only mount. Its owner and mode cannot be changed.
const DEVICE: Attributes = READ_ONLY.difference(Attributes::MOUNT_ATTR_NODEV);

struct Builder<'a> {
    root: &'a Tree,
    view: &'a View,
    caches: &'a Path,
    relays: &'a BTreeMap<PathBuf, PathBuf>,
    /// Mounts that become read-only once all is in place.
    unfinished: Vec<OwnedFd>,
    files_made: usize,
}

/// Builds the view, and makes it this process's root.
pub fn build<'a>(plan: &'a Plan, host_sockets: &BTreeSet<PathBuf>) -> Result<Guards<'a>> {
    plan.draft.iter().try_for_each(draft::mount)?;
    let root = Tree(empty_folder("755").context("cannot make the sandbox's root")?);
    // Paths from `/` still lead into the host's tree beneath, until the two change places.
    mount::attach(&root.0, File::open("/")?)?;
    root.make(&mask(true), true, Mode::from(0o755))?;
    root.make(&mask(false), false, Mode::from(0o644))?;

    let mut guards = Guards::new(Tree(root.0.try_clone()?), plan)?;
    let mut builder = Builder {
        root: &root,
        view: &plan.view,
        caches: &plan.caches,
        relays: &plan.relays,
        unfinished: Vec::new(),
        files_made: 0,
    };
    for (path, rule) in plan.view.entries() {
        if let Access::Shadowed(copy) = &rule.value {
            root.link(&shadow_config::link_to(copy), copy)?;
        }
        let placed = builder.add(path, &rule.value, &mut guards);
        placed.with_context(|| {
            format!("cannot set up {} ({}) in the sandbox", path.display(), rule.origin)
        })?;
    }
    sockets::mask(&root, &plan.view, host_sockets).context("cannot hide the host's sockets")?;
    builder.unfinished.iter().chain([&root.0]).try_for_each(mount::make_read_only)?;

    rustix::process::fchdir(&root.0)?;
    rustix::process::pivot_root(".", ".").context(
        "cannot change the root; Blackwall does not run from an initial RAM disk or a chroot",
    )?;
    guards.watch()?;
    Ok(guards)
}

/// Lets go of the host's tree, which [`build`] has left lying on top of the new root.
pub fn drop_old_root() -> Result<()> {
    Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
}

/// Root owns the kernel's settings even with no capabilities, and by whatever number it goes.
pub fn is_root() -> Result<bool> {
    let owner = fs::stat("/proc/sys").context("cannot find /proc/sys")?.st_uid;
    Ok(owner == rustix::process::geteuid().as_raw())
}

fn empty_folder(mode: &str) -> io::Result<OwnedFd> {
    mount::create("tmpfs", &[("mode", mode)], WRITABLE)
}

impl Builder<'_> {
    fn add(&mut self, path: &Path, access: &Access, guards: &mut Guards) -> Result<()> {
        if !access.is_guard() {
            return self.place(path, access);
        }
        if guards.add(path, access)? && matches!(access, Access::Frozen { .. }) {
            self.unfinished.push(self.root.locate(path)?);
        }
        Ok(())
    }

    fn place(&mut self, path: &Path, access: &Access) -> Result<()> {
        match access {
            Access::Read => self.bind(path, path, READ_ONLY)?,
            Access::Write => self.bind(path, path, WRITABLE)?,
            Access::Socket => {
                self.bind(self.relays.get(path).map_or(path, |it| it), path, READ_ONLY)?
            }
            Access::Device => self.bind(path, path, DEVICE)?,
            Access::Private { source, .. } => self.bind(source, path, WRITABLE)?,
            Access::Mapped { source, writable } => {
                self.bind(source, path, if *writable { WRITABLE } else { READ_ONLY })?
            }
            Access::Empty | Access::Frozen { .. } => {
                let folder = empty_folder("755")?;
                self.attach(&folder, path)?;
                self.unfinished.push(folder);
            }
            Access::Scratch => self.attach(empty_folder("700")?, path)?,
            Access::Cache { name, warm } => self.place_cache(path, name, warm.as_deref())?,
            Access::Link(target) => self.root.link(path, target)?,
            Access::File(contents) => self.place_file(path, contents)?,
            Access::Devices => self.place_devices(path)?,
            Access::Processes => {
                let attributes = if is_root()? { READ_ONLY } else { WRITABLE };
                let processes =
                    mount::create("proc", &[], attributes | Attributes::MOUNT_ATTR_NOEXEC);
                let masked = "a container that masks parts of /proc forbids a fresh one; start it with --security-opt systempaths=unconfined";
                self.attach(processes.context(masked)?, path)?;
            }
            Access::Sealed
            | Access::Held
            | Access::Shadowed(_)
            | Access::Index { .. }
            | Access::Absent
            | Access::Pinned
            | Access::Hidden => {
                unreachable!("these are guards")
            }
        }
        Ok(())
    }

    fn bind(&self, source: &Path, path: &Path, attributes: Attributes) -> io::Result<()> {
        let source = open_real(source, OFlags::PATH)?;
        if kind_of(&source)?.is_symlink() {
            return Err(io::Error::other("it turned into a link during the launch"));
        }
        self.attach(mount::copy(source, attributes)?, path)
    }

    fn attach(&self, tree: impl AsFd, path: &Path) -> io::Result<()> {
        let target = if path.parent().is_some_and(|parent| self.view.shows(parent)) {
            self.root.locate(path)?
        } else {
            self.root.make(path, kind_of(&tree)?.is_dir(), Mode::from(0o700))?
        };
        mount::attach(tree, target)
    }

    /// Lays the private cache over the host's. Where the kernel cannot, the cache starts cold.
    fn place_cache(&self, path: &Path, name: &str, warm: Option<&Path>) -> io::Result<()> {
        let [upper, work] = ["upper", "work"].map(|part| self.caches.join(name).join(part));
        let overlay = |lower: &Path| {
            draft::overlay(&Layer { lower: lower.into(), upper: upper.clone(), work }, &[])
        };
        match warm.map(overlay) {
            Some(Ok(tree)) => self.attach(tree, path),
            _ => self.bind(&upper, path, WRITABLE),
        }
    }

    fn place_file(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        self.files_made += 1;
        let original = Path::new(OWN_FOLDER).join(format!("made/{}", self.files_made));
        self.root.write(&original, contents)?;
        self.attach(mount::copy(self.root.locate(&original)?, READ_ONLY)?, path)
    }

    fn place_devices(&self, dev: &Path) -> io::Result<()> {
        for device in DEVICES.map(|name| dev.join(name)) {
            self.bind(&device, &device, DEVICE)?;
        }
        for (name, target) in DEVICE_LINKS {
            self.root.link(&dev.join(name), target.as_ref())?;
        }
        let terminals = mount::create(
            "devpts",
            &[("ptmxmode", "666"), ("mode", "620")],
            Attributes::MOUNT_ATTR_NOSUID,
        )?;
        self.attach(terminals, &dev.join("pts"))?;
        console().map_or(Ok(()), |terminal| self.bind(&terminal, &dev.join("console"), DEVICE))
    }
}

/// The host's terminal. It has no name among the sandbox's own, and `tty` looks for one.
pub fn console() -> Option<PathBuf> {
    rustix::termios::ttyname(io::stdin(), Vec::new()).ok()?.into_string().ok().map(Into::into)
}
