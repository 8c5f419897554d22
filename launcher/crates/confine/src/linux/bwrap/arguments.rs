//! The plan's view, as bubblewrap's arguments. Each source is opened here, with links refused.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::files::{HANDLE, kind_of, open_folder, open_real};
use blackwall_plan::{Access, OWN_FOLDER, Plan};
use blackwall_sys::descriptors::bequeath;
use rustix::fs::Mode;

use super::HELPER;
use crate::handover::nameless;
use crate::linux::masks::mask;
use crate::linux::{mounts, shadow_config};
use crate::tree::{Tree, made_mode};

#[derive(Default)]
pub struct Arguments {
    /// They end with the init's path.
    pub words: Vec<OsString>,
    /// What the words name by number.
    descriptors: Vec<OwnedFd>,
    /// Mounts that become read-only once all is in place.
    unfinished: Vec<PathBuf>,
}

impl Arguments {
    pub fn of(
        plan: &Plan,
        host_sockets: &BTreeSet<PathBuf>,
        left_to_init: &BTreeSet<&Path>,
        is_warm: bool,
    ) -> Result<Self> {
        let (mut arguments, init) = (Self::default(), Path::new(OWN_FOLDER).join(HELPER));
        arguments.bind("--ro-bind-fd", &std::env::current_exe()?, &init)?;
        arguments.add(&["--perms", "0755", "--dir"], &mask(true));
        arguments.add_file(&["--perms", "0644", "--file"], &[], &mask(false))?;
        for (path, rule) in plan.view.entries() {
            if let Access::Shadowed(copy) = &rule.value {
                arguments.link(copy, &shadow_config::link_to(copy));
            }
            if left_to_init.contains(path) {
                continue;
            }
            prepare_mount_point(plan, path, &rule.value)
                .and_then(|()| arguments.place(plan, path, &rule.value, is_warm))
                .with_context(|| {
                    format!("cannot set up {} ({}) in the sandbox", path.display(), rule.origin)
                })?;
        }
        let is_socket =
            |path: &Path| open_real(path, HANDLE).and_then(kind_of).is_ok_and(|it| it.is_socket());
        for socket in host_sockets.iter().filter(|path| plan.view.shows(path) && is_socket(path)) {
            arguments.hide(socket, false)?;
        }
        for path in std::mem::take(&mut arguments.unfinished).iter().chain([&"/".into()]) {
            arguments.add(&["--remount-ro"], path);
        }
        arguments.add(&["--"], &init);
        Ok(arguments)
    }

    fn place(&mut self, plan: &Plan, path: &Path, access: &Access, is_warm: bool) -> Result<()> {
        match access {
            // Only the init can mount on a link.
            _ if access.is_guard() && path.is_symlink() => {}
            Access::Index { .. } | Access::Absent => {}
            Access::Read | Access::Sealed | Access::Shadowed(_) => {
                self.bind("--ro-bind-fd", path, path)?
            }
            Access::Socket => {
                self.bind("--ro-bind-fd", plan.relays.get(path).map_or(path, |it| it), path)?
            }
            Access::Device => self.add(&[OsStr::new("--dev-bind"), path.as_ref()], path),
            Access::Private { source, .. } => self.bind("--bind-fd", source, path)?,
            Access::Held => self.bind("--bind-fd", &plan.copy_of(path), path)?,
            Access::Write | Access::Pinned => self.bind("--bind-fd", path, path)?,
            Access::Hidden => self.hide(path, path.is_dir())?,
            Access::Mapped { source, writable: true } => self.bind("--bind-fd", source, path)?,
            Access::Mapped { source, writable: false } => {
                self.bind("--ro-bind-fd", source, path)?
            }
            Access::Cache { name, warm } => {
                let [upper, work] = ["upper", "work"].map(|part| plan.caches.join(name).join(part));
                match warm.as_ref().filter(|warm| is_warm && open_folder(warm).is_ok()) {
                    Some(warm) => {
                        self.add(&["--overlay-src"], warm);
                        self.add(&[OsStr::new("--overlay"), upper.as_ref(), work.as_ref()], path);
                    }
                    None => self.bind("--bind-fd", &upper, path)?,
                }
            }
            Access::Empty | Access::Frozen { .. } => self.add_unfinished(&["--tmpfs"], path),
            Access::Scratch => self.add(&["--perms", "0700", "--tmpfs"], path),
            Access::Link(target) => self.link(target, path),
            Access::File(contents) => {
                let mode = format!("{:04o}", made_mode(contents).bits());
                self.add_file(&["--perms", &mode, "--ro-bind-data"], contents, path)?
            }
            Access::Devices => {
                self.add_unfinished(&["--dev"], path);
                if let Some(terminal) = mounts::console() {
                    self.add(&[OsStr::new("--dev-bind"), terminal.as_ref()], &path.join("console"));
                }
            }
            Access::Processes => self.add(&["--proc"], path),
        }
        Ok(())
    }

    fn add(&mut self, options: &[impl AsRef<OsStr>], path: &Path) {
        self.words.extend(options.iter().map(Into::into).chain([path.into()]));
    }

    fn add_unfinished(&mut self, options: &[&str], path: &Path) {
        self.add(options, path);
        self.unfinished.push(path.to_owned());
    }

    fn add_descriptor(&mut self, options: &[&str], descriptor: OwnedFd, path: &Path) -> Result<()> {
        self.add(&[options, &[&bequeath(&descriptor)?.to_string()]].concat(), path);
        self.descriptors.push(descriptor);
        Ok(())
    }

    fn add_file(&mut self, options: &[&str], contents: &[u8], path: &Path) -> Result<()> {
        self.add_descriptor(options, nameless(contents)?.into(), path)
    }

    fn bind(&mut self, option: &str, source: &Path, path: &Path) -> Result<()> {
        let source = open_real(source, HANDLE)?;
        ensure!(!kind_of(&source)?.is_symlink(), "it turned into a link during the launch");
        self.add_descriptor(&[option], source, path)
    }

    fn link(&mut self, target: &Path, path: &Path) {
        self.add(&[OsStr::new("--symlink"), target.as_ref()], path);
    }

    fn hide(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        if !is_folder {
            return self.add_file(&["--perms", "0644", "--ro-bind-data"], &[], path);
        }
        self.add(&["--perms", "0755", "--tmpfs"], path);
        self.add(&["--remount-ro"], path);
        Ok(())
    }
}

/// In a private folder that lasts, a sandbox may have left a link, which bubblewrap would follow.
fn prepare_mount_point(plan: &Plan, path: &Path, access: &Access) -> Result<()> {
    let above = path.parent().and_then(|parent| plan.view.nearest(parent));
    let Some((top, store)) =
        above.and_then(|(top, rule)| Some((top, rule.value.store(&plan.caches)?)))
    else {
        return Ok(());
    };
    let (store, rest) = (Tree(open_folder(&store)?), path.strip_prefix(top)?);
    let is_folder = match access {
        Access::Link(target) => return Ok(store.link(rest, target)?),
        Access::Read | Access::Write | Access::Socket => path.is_dir(),
        Access::Mapped { source, .. } | Access::Private { source, .. } => source.is_dir(),
        access => !matches!(access, Access::File(_)),
    };
    Ok(store.make(rest, is_folder, Mode::RWXU).map(drop)?)
}
