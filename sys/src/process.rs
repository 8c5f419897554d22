//! Forking, exiting and process groups.

use rustix::process::Pid;

pub use crate::native::{fork, return_free_memory};

/// Ends a forked child without running what its parent registered for exit.
pub fn exit_child(status: u8) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// This process's group. It has no id here if it was made in an outer process namespace, which
/// rustix's `getpgrp` does not allow for.
pub fn own_group() -> Option<Pid> {
    // SAFETY: getpgrp takes no argument and cannot fail.
    Pid::from_raw(unsafe { libc::getpgrp() })
}

/// Whether this process's group is the one that gets the terminal's keys.
pub fn is_in_front(terminal: impl std::os::fd::AsFd) -> bool {
    rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| Some(group) == own_group())
}

/// Keeps a static glibc from loading the host's name-service modules, which belong to another glibc.
/// Call it before any thread starts.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub fn use_built_in_name_services() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in NUL, and last for good.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// A process's parent, its parent, and so on. Ids that are used again meanwhile could form a loop, so it ends at 1,000.
pub fn ancestors(process: Pid) -> impl Iterator<Item = Pid> {
    let parent = |it: &Pid| Pid::from_raw(crate::inspect::parent(*it)?);
    std::iter::successors(parent(&process), parent).take(1000)
}
