//! Leaving the real machine: the lab's namespaces, mounts and empty home.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_sys::mount::{self, Attributes};
use blackwall_sys::process::{self, Namespaces};
use blackwall_sys::signal::{Mask, Signal};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::WaitOptions;

use super::{Layout, network};
use crate::Launch;

/// Returns in a new process, the first of the lab's own namespaces. The caller's process only
/// waits for it. Whatever is started from then on ends when it ends.
pub fn enter(layout: &Layout, launch: &Launch) -> Result<()> {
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

    cover(layout, launch, &program).context("cannot mount the lab")?;
    ensure!(
        fs::read_link("/proc/self/ns/net")? != outer_network,
        "the lab shares the host's network"
    );
    network::seal().context("cannot seal the lab's network")
}

/// Makes the whole host read-only, and lays the lab's own file systems over it.
fn cover(layout: &Layout, launch: &Launch, program: &Path) -> Result<()> {
    // Whether a sandbox leaves the kernel's settings writable is something to find out.
    let settings = mount::copy(locate("/sys".as_ref())?, Attributes::empty())?;
    mount::make_tree_read_only(File::open("/")?)?;
    mount::attach(settings, locate("/sys".as_ref())?)?;
    let program = mount::copy(locate(program)?, Attributes::empty())?;
    let resolver_files =
        network::RESOLVER_FILES.map(|(path, text)| (locate(Path::new(path)), text));

    let needed = needed_text(launch);
    for folder in layout.covered() {
        let mut kept = Vec::new();
        for path in fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            // NixOS reaches its programs through links in /run.
            let wanted = if folder == Path::new("/run") {
                path.is_symlink()
            } else {
                needed.contains(&*path.to_string_lossy())
            };
            if wanted && !layout.grounds().contains(&path.as_path()) {
                kept.push((mount::copy(locate(&path)?, Attributes::empty())?, path));
            }
        }
        let empty =
            mount::create("tmpfs", &[("mode", "755"), ("size", "256m")], Attributes::empty())?;
        mount::attach(empty, locate(&folder)?)?;
        kept.into_iter().try_for_each(|(tree, path)| place(tree, &path))?;
    }
    layout.grounds().iter().try_for_each(fs::create_dir_all)?;
    let no_programs = Attributes::MOUNT_ATTR_NOSUID
        | Attributes::MOUNT_ATTR_NODEV
        | Attributes::MOUNT_ATTR_NOEXEC;
    mount::attach(mount::create("proc", &[], no_programs)?, locate(Path::new("/proc"))?)?;
    for (index, (original, text)) in resolver_files.into_iter().enumerate() {
        // Without the file, the C library already asks the loopback address.
        let Ok(original) = original else { continue };
        overlay(layout, &format!("resolver-{index}"), text, original)?;
    }
    fs::create_dir_all(layout.runtime())?;
    fs::create_dir_all(layout.project())?;
    place(program, &layout.program())
}

/// The text in which the sandbox's command line names what it needs of the covered folders.
fn needed_text(launch: &Launch) -> String {
    let program = launch.prefix.first().and_then(|program| fs::canonicalize(program).ok());
    let program = program.map(PathBuf::into_os_string);
    let words = launch.prefix.iter().chain([&launch.search_path]).chain(&program);
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join("\0")
}

/// Shows `text` in the place of one of the host's files.
pub fn overlay(layout: &Layout, name: &str, text: &str, original: impl AsFd) -> Result<()> {
    let replacement = layout.root().join(name);
    fs::write(&replacement, text)?;
    Ok(mount::attach(mount::copy(locate(&replacement)?, Attributes::empty())?, original)?)
}

/// Shows this program at `path`, which costs less than a copy.
pub fn place_program(layout: &Layout, path: &Path) -> Result<()> {
    place(mount::copy(locate(&layout.program())?, Attributes::MOUNT_ATTR_RDONLY)?, path)
}

pub fn show(file: impl AsFd, path: &Path) -> Result<()> {
    place(mount::copy(file, Attributes::empty())?, path)
}

fn place(tree: impl AsFd, path: &Path) -> Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(&tree)?.st_mode).is_dir() {
        fs::create_dir_all(path)?;
    } else {
        fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
        File::create(path)?;
    }
    Ok(mount::attach(tree, locate(path)?)?)
}

/// The thing at `path` itself, even if it is a link.
pub fn locate(path: &Path) -> Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        .with_context(|| format!("cannot open {}", path.display()))
}
