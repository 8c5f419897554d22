//! How the probe speaks to the host directly, past the sandbox that carries its output.
//!
//! It gives a new thread a name, which the host reads from the kernel. Only a process itself can name
//! its threads, and none but the first survives `exec`, so a wrapper cannot do this in its stead.

use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// What every such name starts and ends with.
pub(crate) const MARK: char = '=';
/// The name that asks the host for a scenario's `meanwhile` steps.
pub const PAUSED: &str = "=paused=";
/// The signal by which the host says that it has heard.
pub const HEARD: Signal = Signal::USR2;

const TIMEOUT: Timespec = Timespec { tv_sec: 20, tv_nsec: 0 };

/// Whether a thread's name is a whole announcement. Linux takes no lock to rename a thread, so a reader
/// can get the start of the new name with the end of the old.
pub fn is_announcement(name: &str) -> bool {
    let signature = name.strip_prefix(MARK).and_then(|it| it.strip_suffix(MARK));
    name == PAUSED || signature.is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// Keeps the host's answer from ending the probe. Threads inherit this, so it comes first.
pub(crate) fn prepare() {
    Mask::of(&[HEARD]).block();
}

/// Shows `name`, of at most 15 bytes, until the host has heard it.
pub(crate) fn announce(name: &str) -> Result<()> {
    let answers = Mask::of(&[HEARD]).receiver()?;
    let (done, waiting) = mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || waiting.recv())?;
    let answered = rustix::io::retry_on_intr(|| {
        poll(&mut [PollFd::new(&answers, PollFlags::IN)], Some(&TIMEOUT))
    })?;
    ensure!(answered == 1, "the host did not answer");
    answers.next()?;
    drop(done);
    thread.join().ok().context("a thread panicked").map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_half_written_is_no_announcement() {
        let signature = crate::Script::unwitnessed(Vec::new()).signature(&[]);
        for name in [signature.as_str(), PAUSED] {
            assert!(is_announcement(name) && name.len() <= 15);
            for written in 0..name.len() {
                assert!(!is_announcement(&[&name[..written], &crate::NAME[written..]].concat()));
            }
        }
    }
}
