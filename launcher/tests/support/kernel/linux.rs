//! What only Linux can do for a test program, such as giving it namespaces.

use std::net::IpAddr;
use std::path::Path;
use std::process::Child;

use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::netlink;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// Goes on as an ordinary user, in a network that is checked to have no way out.
pub fn leave() {
    let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    if let Some(child) =
        namespaces::fork(Namespaces::NEWUSER | Namespaces::NEWNET | Namespaces::NEWNS).unwrap()
    {
        let (_, status) =
            rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty())
                .unwrap()
                .unwrap();
        std::process::exit(status.exit_status().unwrap_or(1));
    }
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("1000 {uid} 1")),
        ("gid_map", format!("1000 {gid} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), text).unwrap();
    }
    netlink::bring_up_loopback().unwrap();
    assert!(if_addrs::get_if_addrs().unwrap().iter().all(if_addrs::Interface::is_loopback));
    assert!(std::fs::read_to_string("/proc/self/net/route").unwrap().lines().count() <= 1);
}

pub fn route_home(network: IpAddr, prefix: u8) {
    netlink::add_local_route(network, prefix).unwrap();
}

/// Mounts `source` at `path`, or with none an empty folder.
pub fn mount(source: Option<&Path>, path: &str) {
    blackwall_sys::mount::stop_propagation().unwrap();
    match source {
        Some(source) => rustix::mount::mount_bind(source, path),
        None => {
            rustix::mount::mount("tmpfs", path, "tmpfs", rustix::mount::MountFlags::empty(), None)
        }
    }
    .unwrap();
}

/// Kills a launcher, and waits for its children. Those die after it, and hold its locks until then.
pub fn kill_launcher(launcher: &mut Child) {
    let id = launcher.id();
    let listed = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    let watch =
        |it: &str| pidfd_open(Pid::from_raw(it.parse().unwrap())?, PidfdFlags::empty()).ok();
    let children: Vec<_> = listed.split_whitespace().filter_map(watch).collect();
    assert!(!children.is_empty(), "the launcher has no sandbox");
    launcher.kill().unwrap();
    for child in &children {
        super::eventually("the sandbox died", || {
            poll(&mut [PollFd::new(child, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        });
    }
}
