//! Linux's side of the calls that both systems have.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Pid, Signal};

use crate::check;
use crate::namespaces::{self, Namespaces};
use crate::signal::Received;

/// Opens a file only to name it. A link at the path's end opens as itself.
pub const HANDLE: OFlags = OFlags::PATH;

/// Opens a path that must hold no link.
pub fn open_unlinked(folder: BorrowedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// A path to an open file, which no link that is planted later can redirect.
pub fn path_of(file: impl AsFd) -> io::Result<PathBuf> {
    Ok(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into())
}

/// Changes the mode of what is at `name`, and never that of a link's target.
pub fn change_mode(folder: BorrowedFd, name: &Path, mode: Mode) -> io::Result<()> {
    let file = open_unlinked(folder, name, HANDLE)?;
    Ok(rustix::fs::chmod(path_of(&file)?, mode)?)
}

/// Returns the child's id, or `None` in the child. It refuses in a process that has threads.
pub fn fork() -> io::Result<Option<Pid>> {
    namespaces::fork(Namespaces::empty())
}

/// Marks every descriptor but the three standard ones to be closed by the next `exec`.
pub fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: with CLOSE_RANGE_CLOEXEC nothing is closed now, so no owned descriptor dangles.
    check(unsafe {
        libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
    .map(drop)
}

/// Hands freed memory back to the kernel, which glibc does only in part by itself.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called from any thread.
    let _ = unsafe { libc::malloc_trim(0) };
}

pub(crate) fn open_signals(set: &libc::sigset_t) -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised.
    let fd = check(unsafe { libc::signalfd(-1, set, libc::SFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

pub(crate) fn next_signal(signals: &OwnedFd) -> io::Result<Received> {
    let mut record = [0; size_of::<libc::signalfd_siginfo>()];
    rustix::io::retry_on_intr(|| rustix::io::read(signals, &mut record))?;
    let field = |at: usize| i32::from_ne_bytes([0, 1, 2, 3].map(|byte| record[at + byte]));
    let number = field(offset_of!(libc::signalfd_siginfo, ssi_signo));
    Ok(Received {
        signal: Signal::from_named_raw(number).ok_or(io::ErrorKind::InvalidData)?,
        from_kernel: field(offset_of!(libc::signalfd_siginfo, ssi_code)) == libc::SI_KERNEL,
    })
}
