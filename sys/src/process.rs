//! Forking and exiting.

pub use crate::native::{fork, return_free_memory};

/// Ends a forked child without running what its parent registered for exit.
pub fn exit_child(status: u8) -> ! {
    // SAFETY: _exit takes no pointer and does not return.
    unsafe { libc::_exit(status.into()) }
}
