//! Job control, as the user's shell does it.

use std::fs::File;
use std::process::Child;

use anyhow::{Context, Result};
use blackwall_sys::signal::{Mask, Signal};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitId, WaitIdOptions};

/// A launch that has a process group of its own, and the terminal.
pub struct ForegroundJob {
    terminal: File,
    group: Pid,
}

impl ForegroundJob {
    /// `leader` must have been started in a new process group.
    pub fn new(terminal: File, leader: &Child) -> Result<Self> {
        let group = Pid::from_child(leader);
        set_foreground(&terminal, group)?;
        Ok(Self { terminal, group })
    }

    /// If the job has stopped, takes the terminal back, calls `at_prompt`, and continues the job in
    /// the foreground. Returns whether it did.
    pub fn handle_stop(&self, at_prompt: impl FnOnce() -> Result<()>) -> Result<bool> {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let signal = match process::waitid(WaitId::Pid(self.group), options) {
            Ok(Some(status)) => status.stopping_signal().and_then(Signal::from_named_raw),
            // A job that has ended can never stop, and the kernel then knows of no such child.
            Ok(None) | Err(Errno::CHILD) => return Ok(false),
            Err(error) => return Err(error).context("cannot watch the job"),
        };
        // These two only mean that the job used the terminal in the moment before it was given it.
        let is_at_prompt = !matches!(signal, Some(Signal::TTIN | Signal::TTOU));
        if is_at_prompt {
            set_foreground(&self.terminal, process::getpgrp())?;
            at_prompt()?;
            set_foreground(&self.terminal, self.group)?;
        }
        process::kill_process_group(self.group, Signal::CONT)?;
        Ok(is_at_prompt)
    }
}

pub fn set_foreground(terminal: &File, group: Pid) -> Result<()> {
    // A process in the background may do this only while it blocks SIGTTOU.
    let earlier = Mask::of(&[Signal::TTOU]).block();
    let result = rustix::termios::tcsetpgrp(terminal, group);
    earlier.restore();
    result.context("cannot hand the terminal over")
}
