//! Namespaces for a test program itself.

use std::net::IpAddr;
use std::path::Path;

use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::netlink;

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
