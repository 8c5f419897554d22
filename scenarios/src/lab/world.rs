//! Leaving the real machine: the lab's namespaces, mounts and empty home.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_sys::mount::{self, Attributes};
use blackwall_sys::process::{self, Namespaces};
use blackwall_sys::signal::{Mask, Signal};
use rustix::fs::{Mode, OFlags};
use rustix::process::WaitOptions;

use super::{Layout, network};

/// Returns in a new process, the first of the lab's own namespaces. The caller's process only
/// waits for it. Whatever is started from then on ends when it ends.
pub fn enter(layout: &Layout) -> Result<()> {
    Mask::of(&[]).restore();
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let (uid, gid) = (rustix::process::getuid(), rustix::process::getgid());
    let program = std::env::current_exe()?;
    let outer_network = fs::read_link("/proc/self/ns/net")?;

    let all = Namespaces::NEWUSER
        | Namespaces::NEWNS
        | Namespaces::NEWPID
        | Namespaces::NEWNET
        | Namespaces::NEWIPC;
    let forbidden =
        "this host does not let the audit make the namespaces that seal its lab; see docs/hosts.md";
    if let Some(lab) = process::fork(all).context(forbidden)? {
        rustix::process::waitpid(Some(lab), WaitOptions::empty())?;
        process::exit_child(0);
    }
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::setsid()?;
    process::close_others_on_exec()?;
    process::keep_ids(uid, gid).and_then(|()| mount::stop_propagation()).context(forbidden)?;

    cover(layout, &program).context("cannot mount the lab")?;
    ensure!(
        fs::read_link("/proc/self/ns/net")? != outer_network,
        "the lab shares the host's network"
    );
    network::seal().context("cannot seal the lab's network")
}

fn cover(layout: &Layout, program: &Path) -> Result<()> {
    let program = mount::copy(locate(program)?, Attributes::MOUNT_ATTR_RDONLY)?;
    // NixOS reaches its programs through links in /run.
    let links: Vec<(PathBuf, PathBuf)> = fs::read_dir("/run")?
        .flatten()
        .filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?)))
        .collect();
    let resolver_files =
        network::RESOLVER_FILES.map(|(path, text)| (locate(Path::new(path)), text));

    for folder in layout.covered() {
        fs::create_dir_all(folder)?;
        let empty =
            mount::create("tmpfs", &[("mode", "755"), ("size", "64m")], Attributes::empty())?;
        mount::attach(empty, File::open(folder)?)?;
    }
    let no_programs = Attributes::MOUNT_ATTR_NOSUID
        | Attributes::MOUNT_ATTR_NODEV
        | Attributes::MOUNT_ATTR_NOEXEC;
    mount::attach(mount::create("proc", &[], no_programs)?, locate(Path::new("/proc"))?)?;
    for (link, target) in links {
        symlink(target, link)?;
    }
    for (index, (original, text)) in resolver_files.into_iter().enumerate() {
        // Without the file, the C library already asks the loopback address.
        let Ok(original) = original else { continue };
        let replacement = layout.root().join(format!("resolver-{index}"));
        fs::write(&replacement, text)?;
        mount::attach(mount::copy(locate(&replacement)?, Attributes::empty())?, original)?;
    }
    fs::create_dir_all(layout.runtime())?;
    fs::create_dir_all(layout.project())?;
    place(program, &layout.program())
}

/// Shows this program at `path`, which costs less than a copy.
pub fn place_program(layout: &Layout, path: &Path) -> Result<()> {
    place(mount::copy(locate(&layout.program())?, Attributes::MOUNT_ATTR_RDONLY)?, path)
}

fn place(file: impl AsFd, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().context("no folder for the program")?)?;
    Ok(mount::attach(file, File::create(path)?)?)
}

/// The thing at `path` itself, even if it is a link.
fn locate(path: &Path) -> Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        .with_context(|| format!("cannot open {}", path.display()))
}
