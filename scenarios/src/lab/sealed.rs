//! A lab that has left the real machine: its namespaces, mounts and empty home.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_sys::mount::{self, Attributes};
use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::signal::Signal;
use blackwall_sys::{descriptors, netlink, probing};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{Gid, Uid, WaitOptions};

use super::fork_server::in_child;
use super::isolation::{Isolation, Work};
use super::{Layout, network};
use crate::Launch;
use crate::scenario::StandIn;

/// These send every look-up to the stand-in resolver.
const RESOLVER_FILES: [(&str, &str); 3] = [
    ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
    ("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

struct Sealed;

/// Does `work` as the first process of the lab's own namespaces. All that it starts ends when it does.
pub fn run(layout: &Layout, launch: &Launch, work: Work) -> Result<Vec<u8>> {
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
    let seal_and_work = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        rustix::process::setsid()?;
        descriptors::close_others_on_exec()?;
        let (user, group) =
            if launch.system_file.is_some() { (Uid::ROOT, Gid::ROOT) } else { (uid, gid) };
        namespaces::map_ids((uid, gid), (user, group))
            .and_then(|()| mount::stop_propagation())
            .context(forbidden)?;

        cover(layout, launch, &program).context("cannot mount the lab")?;
        ensure!(
            fs::read_link("/proc/self/ns/net")? != outer_network,
            "the lab shares the host's network"
        );
        seal_network().context("cannot seal the lab's network")?;
        work(&Sealed)
    };
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let ended = in_child(|| namespaces::fork(all).context(forbidden), seal_and_work);
    // A bare lab may come next, and this process must then live to clear it up.
    rustix::process::set_parent_process_death_signal(None)?;
    let (lab, account) = ended?;
    rustix::process::waitpid(Some(lab), WaitOptions::empty())?;
    Ok(account)
}

/// Checks that no interface leads out, then routes every address to this namespace itself.
fn seal_network() -> Result<()> {
    netlink::bring_up_loopback()?;
    for interface in if_addrs::get_if_addrs()? {
        ensure!(interface.is_loopback(), "it has the interface {}", interface.name);
    }
    let routes = std::fs::read_to_string("/proc/self/net/route")?;
    ensure!(routes.lines().skip(1).count() == 0, "it has a route out");

    let group = rustix::process::getgid().as_raw();
    std::fs::write("/proc/sys/net/ipv4/ping_group_range", format!("{group} {group}"))?;
    netlink::add_address(network::OWN.into())?;
    netlink::add_local_route(Ipv4Addr::UNSPECIFIED.into(), 0)?;
    netlink::add_multicast_route()?;
    // On a kernel without IPv6 this fails. So do the controls that need it, which makes them skips.
    let _ = netlink::add_local_route(Ipv6Addr::UNSPECIFIED.into(), 0);
    Ok(())
}

/// Makes the whole host read-only, and lays the lab's own file systems over it.
fn cover(layout: &Layout, launch: &Launch, program: &Path) -> Result<()> {
    // Whether a sandbox leaves the kernel's settings writable is something to find out.
    let settings = mount::copy(locate("/sys".as_ref())?, Attributes::empty())?;
    mount::make_tree_read_only(File::open("/")?)?;
    mount::attach(settings, locate("/sys".as_ref())?)?;
    let program = mount::copy(locate(program)?, Attributes::empty())?;
    let resolver_files = RESOLVER_FILES.map(|(path, text)| (locate(Path::new(path)), text));

    let needed = needed_text(launch);
    for folder in &launch.covered {
        mount::attach(empty_folder()?, locate(&folder.canonicalize()?)?)?;
    }
    for folder in covered(layout) {
        replace_folder(&folder, to_keep(layout, &folder, &needed))?;
    }
    layout.own_folders().iter().try_for_each(fs::create_dir_all)?;
    let no_programs = Attributes::MOUNT_ATTR_NOSUID
        | Attributes::MOUNT_ATTR_NODEV
        | Attributes::MOUNT_ATTR_NOEXEC;
    mount::attach(mount::create("proc", &[], no_programs)?, locate(Path::new("/proc"))?)?;
    for (index, (original, text)) in resolver_files.into_iter().enumerate() {
        // Without the file, the C library already asks the loopback address.
        let Ok(original) = original else { continue };
        overlay(layout, &format!("resolver-{index}"), text, original)?;
    }
    if let Some((path, text)) = &launch.system_file {
        // In an administrator's file, `~` is the home of the account.
        let account = format!("root:x:0:0::{}:/bin/sh\n", layout.home().display());
        overlay(layout, "accounts", &account, locate("/etc/passwd".as_ref())?)?;
        add_to_etc(path, text)?;
    }
    fs::create_dir_all(layout.runtime())?;
    fs::create_dir_all(layout.project())?;
    place(program, &layout.program())
}

/// The host's `/etc` takes no new name, so a folder of the lab's takes its place, with all else that it held.
fn add_to_etc(file: &Path, text: &str) -> Result<()> {
    let (etc, folder) = (Path::new("/etc"), file.parent().context("a file needs a folder")?);
    ensure!(folder.parent() == Some(etc), "{} is in no folder of /etc", file.display());
    let others = fs::read_dir(etc)?.flatten().map(|it| it.path()).filter(|it| it != folder);
    replace_folder(etc, others.collect())?;
    fs::DirBuilder::new().mode(0o755).create(folder)?;
    Ok(File::options()
        .write(true)
        .create_new(true)
        .mode(0o644)
        .open(file)?
        .write_all(text.as_bytes())?)
}

/// Lays an empty folder over one of the host's, in which only `kept` stay in sight.
fn replace_folder(folder: &Path, kept: Vec<PathBuf>) -> Result<()> {
    let (mut trees, mut links) = (Vec::new(), Vec::new());
    for path in kept {
        // A link that is a mount would stop bubblewrap.
        match fs::read_link(&path) {
            Ok(target) => links.push((target, path)),
            Err(_) => trees.push((mount::copy(locate(&path)?, Attributes::empty())?, path)),
        }
    }
    mount::attach(empty_folder()?, locate(folder)?)?;
    trees.into_iter().try_for_each(|(tree, path)| place(tree, &path))?;
    for (target, path) in links {
        fs::create_dir_all(path.with_file_name(""))?;
        std::os::unix::fs::symlink(target, path)?;
    }
    Ok(())
}

fn empty_folder() -> std::io::Result<OwnedFd> {
    mount::create("tmpfs", &[("mode", "755"), ("size", "256m")], Attributes::empty())
}

/// The host's folders that a lab covers with empty ones.
fn covered(layout: &Layout) -> BTreeSet<PathBuf> {
    let above = [layout.root(), layout.tmp()].map(|folder| folder.with_file_name(""));
    let others = [layout.system(), Path::new("/var/tmp"), Path::new("/run"), Path::new("/dev/shm")];
    let mut covered: BTreeSet<_> = above
        .iter()
        .map(PathBuf::as_path)
        .chain(others)
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    let apart =
        |home: &PathBuf| covered.iter().all(|it| !home.starts_with(it) && !it.starts_with(home));
    covered.extend(layout.real_home.clone().filter(apart));
    covered
}

/// What of a covered folder stays in sight. Of the user's home, that is never the whole.
fn to_keep(layout: &Layout, folder: &Path, needed: &str) -> Vec<PathBuf> {
    let mut kept = Vec::new();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        // NixOS reaches its programs through links in /run.
        let is_wanted = if folder == "/run" {
            path.is_symlink()
        } else {
            needed.contains(&*path.to_string_lossy())
        };
        if is_wanted && layout.real_home.as_ref().is_some_and(|home| home.starts_with(&path)) {
            kept.extend(to_keep(layout, &path, needed));
        } else if is_wanted && !layout.own_folders().contains(&path.as_path()) {
            kept.push(path);
        }
    }
    kept
}

/// The text in which the sandbox's command line names what it needs of the covered folders.
fn needed_text(launch: &Launch) -> String {
    let words = launch.prefix.iter().cloned().chain(launch.words.iter().map(Into::into));
    let mut words: Vec<_> = words.chain([launch.search_path.clone()]).collect();
    // A program is often a link into the folder that it was installed in.
    let targets = words.iter().filter_map(|word| fs::canonicalize(word).ok());
    let programs: Vec<_> = targets.filter(|it| it.is_file()).map(PathBuf::into_os_string).collect();
    words.extend(programs);
    words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join("\0")
}

/// Shows `text` in the place of one of the host's files.
fn overlay(layout: &Layout, name: &str, text: &str, original: impl AsFd) -> Result<()> {
    let replacement = layout.root().join(name);
    fs::write(&replacement, text)?;
    Ok(mount::attach(mount::copy(locate(&replacement)?, Attributes::empty())?, original)?)
}

impl Isolation for Sealed {
    /// A mount costs less than a copy.
    fn place_program(&self, layout: &Layout, path: &Path) -> Result<()> {
        place(mount::copy(locate(&layout.program())?, Attributes::MOUNT_ATTR_RDONLY)?, path)
    }

    fn imitate(&self, layout: &Layout, stand_in: &StandIn, canary: &str) -> Result<()> {
        match stand_in {
            StandIn::SystemFile { path } => overlay(layout, "system-file", canary, locate(path)?)?,
            StandIn::Key { name } => {
                probing::add_key_to_new_session(&CString::new(name.as_str())?, canary.as_bytes())?
            }
            StandIn::SharedMemory { key } => {
                drop(probing::shared_memory(*key, Some(canary.as_bytes()))?)
            }
            _ => anyhow::bail!("it is no store of the system's"),
        }
        Ok(())
    }

    fn show(&self, file: &File, path: &Path) -> Result<()> {
        place(mount::copy(file, Attributes::empty())?, path)
    }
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
fn locate(path: &Path) -> Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        .with_context(|| format!("cannot open {}", path.display()))
}
