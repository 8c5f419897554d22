//! Signals, received as data on a descriptor and never by a handler.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub use rustix::process::Signal;

/// A set of signals.
#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    pub fn of(signals: &[Signal]) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: sigemptyset initialises the set, and every `Signal` is a valid number.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
            }
            Self(set.assume_init())
        }
    }

    /// Blocks these signals in this thread and those that it starts. Returns the earlier mask.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Lets these signals through. Returns the earlier mask.
    pub fn unblock(&self) -> Self {
        self.apply(libc::SIG_UNBLOCK)
    }

    /// Makes this the thread's whole mask.
    pub fn restore(&self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(&self, how: i32) -> Self {
        let mut earlier = Self::of(&[]);
        // SAFETY: both pointers are to initialised sets. The call fails only for an unknown `how`.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut earlier.0) };
        earlier
    }

    /// A descriptor from which these signals, once blocked, can be read.
    pub fn receiver(&self) -> io::Result<Receiver> {
        crate::native::open_signals(&self.0).map(Receiver)
    }
}

/// Gives `signal` its default action, whatever the parent process left in place.
pub fn reset(signal: Signal) {
    // SAFETY: SIG_DFL installs no code of ours.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
}

pub struct Receiver(OwnedFd);

pub struct Received {
    pub signal: Signal,
    /// Sent by the kernel, as for a key pressed at the terminal, and not by `kill`.
    pub from_kernel: bool,
}

impl Receiver {
    /// Waits for the next signal.
    pub fn next(&self) -> io::Result<Received> {
        crate::native::next_signal(&self.0)
    }
}

impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
