//! A process that notes the moment at which the launcher is killed.
//!
//! A killed run's changes are looked for later. That moment tells them from what the user has changed since.

use std::io::{PipeWriter, Read, Write};

use blackwall_changes::RunLock;
use blackwall_sys::process;
use rustix::process::{Pid, WaitOptions};

/// Dropping it ends the process.
pub struct Witness {
    pid: Pid,
    pipe: PipeWriter,
}

impl Witness {
    /// Without one, the run's last sign of life has to do.
    pub fn start(lock: &RunLock) -> Option<Self> {
        let (mut listening, pipe) = std::io::pipe().ok()?;
        if let Some(pid) = process::fork().ok()? {
            return Some(Self { pid, pipe });
        }
        drop(pipe);
        // A signal for the whole job must not reach it.
        let _ = rustix::process::setsid();
        if listening.read_exact(&mut [0]).is_err() {
            lock.note_death();
        }
        process::exit_child(0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // The sandbox's init has this end of the pipe too, so closing it would not be seen.
        if self.pipe.write_all(&[0]).is_ok() {
            let _ = rustix::process::waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}
