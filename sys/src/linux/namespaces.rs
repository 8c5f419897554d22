//! Namespaces, and what else of the kernel a sandbox is made of.

use std::io;

use rustix::io::Errno;
use rustix::process::{Gid, Pid, Uid};
pub use rustix::thread::UnshareFlags as Namespaces;

use crate::check;

/// Forks, with the child in new `namespaces`. Returns the child's id, or `None` in the child.
///
/// Refuses in a process that has threads: the child would inherit their locks, held for ever.
pub fn fork(namespaces: Namespaces) -> io::Result<Option<Pid>> {
    // SAFETY: unsharing CLONE_THREAD changes nothing. It fails with EINVAL if there are threads.
    let alone = check(unsafe { libc::unshare(libc::CLONE_THREAD) });
    if alone.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    if (Namespaces::FILES | Namespaces::FS).intersects(namespaces) {
        return Err(Errno::INVAL.into());
    }
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // SAFETY: with no new stack and nothing shared, clone is fork. The process has one thread, so
    // the child's copy of memory is consistent.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
    })?;
    Ok(Pid::from_raw(pid as i32))
}

/// Moves this process into new namespaces.
pub fn enter(namespaces: Namespaces) -> io::Result<()> {
    if (Namespaces::FILES | Namespaces::FS).intersects(namespaces) {
        return Err(Errno::INVAL.into());
    }
    // SAFETY: the other flags touch neither memory nor the descriptor table.
    check(unsafe { libc::unshare(namespaces.bits() as i32) }).map(drop)
}

/// In a new user namespace, maps the ids that the process had outside to themselves.
pub fn keep_ids(uid: Uid, gid: Gid) -> io::Result<()> {
    map_ids((uid, gid), (uid, gid))
}

pub fn map_ids(outside: (Uid, Gid), inside: (Uid, Gid)) -> io::Result<()> {
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write(
        "/proc/self/uid_map",
        format!("{} {} 1", inside.0.as_raw(), outside.0.as_raw()),
    )?;
    std::fs::write("/proc/self/gid_map", format!("{} {} 1", inside.1.as_raw(), outside.1.as_raw()))
}

/// The Landlock version that the kernel offers, or 0 if it offers none.
pub fn landlock_version() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null attribute, and creates nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    u32::try_from(version).unwrap_or(0)
}
