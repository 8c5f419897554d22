//! macOS's side of the calls that both systems have.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};

use crate::check;
use crate::signal::Received;

/// Opens a file only to name it.
pub const HANDLE: OFlags = OFlags::from_bits_retain((libc::O_EVTONLY | libc::O_NONBLOCK) as u32);

/// Opens a path that must hold no link.
pub fn open_unlinked(folder: BorrowedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32);
    Ok(rustix::fs::openat(folder, path, flags, Mode::empty())?)
}

/// The path at which an open file is now.
pub fn path_of(file: impl AsFd) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

/// Changes the mode of what is at `name`, and never that of a link's target.
pub fn change_mode(folder: BorrowedFd, name: &Path, mode: Mode) -> io::Result<()> {
    Ok(rustix::fs::chmodat(folder, name, mode, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Returns the child's id, or `None` in the child. It refuses in a process that has threads.
pub fn fork() -> io::Result<Option<Pid>> {
    if crate::inspect::threads(rustix::process::getpid()).len() > 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: the process has one thread, so the child's copy of memory is consistent.
    Ok(Pid::from_raw(check(unsafe { libc::fork() })? as i32))
}

/// Marks every descriptor but the three standard ones to be closed by the next `exec`.
pub fn close_others_on_exec() -> io::Result<()> {
    for number in crate::inspect::descriptors()?.into_iter().filter(|number| *number > 2) {
        // SAFETY: nothing is closed now, so no owned descriptor dangles.
        check(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    }
    Ok(())
}

/// Hands freed memory back to the kernel.
pub fn return_free_memory() {
    unsafe extern "C" {
        fn malloc_zone_pressure_relief(zone: *mut libc::c_void, goal: usize) -> usize;
    }
    // SAFETY: a null zone stands for all of them, and a goal of 0 for as much as can be had.
    unsafe { malloc_zone_pressure_relief(null_mut(), 0) };
}

/// A queue notes a signal even if it is blocked, or would be ignored.
pub(crate) fn open_signals(set: &libc::sigset_t) -> io::Result<OwnedFd> {
    // SAFETY: the call takes nothing, and nothing else owns the new descriptor.
    let queue = unsafe { OwnedFd::from_raw_fd(check(libc::kqueue())? as i32) };
    for number in (1..32).filter(|number| holds(set, *number)) {
        let wanted = event(number);
        // SAFETY: the call reads one event, and is given no room to write any.
        check(unsafe { libc::kevent(queue.as_raw_fd(), &wanted, 1, null_mut(), 0, null()) })?;
        // One that came before the queue is sent again, for it to note.
        if take_pending(number) {
            // SAFETY: the call takes no pointer, and the signal is blocked.
            check(unsafe { libc::kill(libc::getpid(), number) })?;
        }
    }
    Ok(queue)
}

pub(crate) fn next_signal(queue: &OwnedFd) -> io::Result<Received> {
    let mut noted = event(0);
    // SAFETY: the call reads no event, and writes at most one.
    let mut wait = || unsafe { libc::kevent(queue.as_raw_fd(), null(), 0, &mut noted, 1, null()) };
    while let Err(error) = check(wait()) {
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let signal = Signal::from_named_raw(noted.ident as i32).ok_or(io::ErrorKind::InvalidData)?;
    take_pending(signal.as_raw());
    // A queue does not say who sent it. These are the ones that a terminal sends.
    let from_kernel = matches!(signal, Signal::INT | Signal::QUIT | Signal::TSTP | Signal::WINCH);
    Ok(Received { signal, from_kernel })
}

fn event(signal: i32) -> libc::kevent {
    let (ident, filter, flags) = (signal as usize, libc::EVFILT_SIGNAL, libc::EV_ADD);
    libc::kevent { ident, filter, flags, fflags: 0, data: 0, udata: null_mut() }
}

fn holds(set: &libc::sigset_t, signal: i32) -> bool {
    // SAFETY: the set is initialised.
    unsafe { libc::sigismember(set, signal) == 1 }
}

/// Otherwise the signal would strike as soon as it is unblocked.
fn take_pending(signal: i32) -> bool {
    let (mut pending, mut only, mut taken) = (0, 0, 0);
    // SAFETY: each pointer is to a local value. The wait is for a signal that has come already.
    unsafe {
        libc::sigaddset(&mut only, signal);
        libc::sigpending(&mut pending) == 0
            && holds(&pending, signal)
            && libc::sigwait(&only, &mut taken) == 0
    }
}
