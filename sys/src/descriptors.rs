//! Opening files with no link followed, and what becomes of descriptors at `exec`.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use crate::check;
pub use crate::native::{HANDLE, change_mode, close_others_on_exec, open_unlinked, path_of};

/// A copy of the descriptor that this process has inherited under `number`.
pub fn inherited(number: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call closes nothing, and fails for a number that is not open.
    let copy = check(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy as i32) })
}

/// Lets the next program inherit `fd`. Returns its number.
pub fn bequeath(fd: impl AsFd) -> io::Result<i32> {
    rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::empty())?;
    Ok(fd.as_fd().as_raw_fd())
}
