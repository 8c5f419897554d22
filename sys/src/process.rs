//! Forking, namespaces and inherited descriptors.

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

/// Moves this process into a new network namespace.
pub fn enter_new_network() -> io::Result<()> {
    // SAFETY: this flag touches neither memory nor the descriptor table.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) }).map(drop)
}

/// Ends a forked child without running what its parent registered for exit.
pub fn exit_child(status: u8) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// In a new user namespace, maps the ids that the process had outside to themselves.
pub fn keep_ids(uid: Uid, gid: Gid) -> io::Result<()> {
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw()))?;
    std::fs::write("/proc/self/gid_map", format!("{0} {0} 1", gid.as_raw()))
}

/// Marks every descriptor but the three standard ones to be closed by the next `exec`.
pub fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: with CLOSE_RANGE_CLOEXEC nothing is closed now, so no owned descriptor dangles.
    check(unsafe {
        libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
    .map(drop)
}

/// The Landlock version that the kernel offers, or 0 if it offers none.
pub fn landlock_version() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null attribute, and creates nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    u32::try_from(version).unwrap_or(0)
}

/// Hands freed memory back to the kernel, which glibc does only in part by itself.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    let _ = unsafe { libc::malloc_trim(0) };
}
