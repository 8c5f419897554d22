//! The controlling terminal, which the command borrows as a shell's job would.
//!
//! The command has a process group of its own, or `kill(0, ...)` would reach the host's processes.

use std::fs::File;
use std::io::IsTerminal;

use blackwall_sys::process::{is_in_front, own_group};
use rustix::io::Errno;
use rustix::process::{self, Pid};
use rustix::termios::{self, OptionalActions, Termios};

pub struct Terminal {
    file: File,
    modes: Termios,
    /// Whether the command gets the terminal at once. In a pipeline or a script, whose other
    /// processes need it too, the command gets it only when it asks.
    pub lent_at_once: bool,
}

impl Terminal {
    pub fn open(lent_at_once: bool) -> Option<Self> {
        let file = File::open("/dev/tty").ok()?;
        Some(Self { modes: termios::tcgetattr(&file).ok()?, file, lent_at_once })
    }

    /// For the launcher, which alone can see the job that it is in.
    pub fn controlling() -> Option<Self> {
        let mut terminal = Self::open(false)?;
        terminal.lent_at_once = terminal.is_ours()
            && own_group() == Some(process::getpid())
            && std::io::stdin().is_terminal()
            && std::io::stdout().is_terminal();
        Some(terminal)
    }

    pub fn is_ours(&self) -> bool {
        is_in_front(&self.file)
    }

    pub fn lend_to(&self, group: Pid) {
        // This fails only if the terminal or the group has gone.
        let _ = termios::tcsetpgrp(&self.file, group);
    }

    /// Takes the terminal back, in the modes that it had, if it was left with a group that is gone.
    pub fn reclaim(&self) {
        let holder = termios::tcgetpgrp(&self.file);
        if holder.is_ok_and(|group| process::test_kill_process_group(group) == Err(Errno::SRCH)) {
            own_group().into_iter().for_each(|group| self.lend_to(group));
            let _ = termios::tcsetattr(&self.file, OptionalActions::Drain, &self.modes);
        }
    }
}
