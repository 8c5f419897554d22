//! Safe wrappers for the system calls that neither `std` nor `rustix` offers safely.
//!
//! This is the only crate of the workspace that may use `unsafe`. It holds no policy, so the
//! launcher and the harness can share it without sharing a blind spot.

pub mod descriptors;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod process;
pub mod signal;

use std::io;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

/// Turns the C convention, -1 and `errno`, into a `Result`.
fn check(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
