//! The first process on a Mac. It ends the command's process group and clears up, also when the
//! launcher is killed.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use blackwall_sys::signal::{Mask, Receiver, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid};

use crate::channel::{Channel, Event, Order};
use crate::handover;
use crate::job::{self, Inheritance};

pub fn main(
    command: Command,
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    folder: &Path,
) -> ! {
    let outcome = run(command, plan, inheritance, launcher);
    let _ = blackwall_paths::files::remove_all(folder);
    let status = outcome.unwrap_or_else(|error| job::fail(error, launcher));
    let _ = launcher.send(&Event::Ended(status), &[]);
    blackwall_sys::process::exit_child(status)
}

fn run(
    mut command: Command,
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
) -> Result<u8> {
    // What kills the launcher's whole job must leave this process to clear up.
    process::setpgid(None, None)?;
    let children = Mask::of(&[Signal::CHILD]).receiver()?;
    let (_handover, number) = handover::write(plan, inheritance, &[launcher])?;
    let child =
        command.arg(number).process_group(0).spawn().context("cannot start sandbox-exec")?;
    let command = Pid::from_child(&child);
    let status = watch_over(command, &children, inheritance, launcher);
    let _ = process::kill_process_group(command, Signal::KILL);
    status
}

fn watch_over(
    command: Pid,
    children: &Receiver,
    inheritance: &Inheritance,
    launcher: &Channel,
) -> Result<u8> {
    job::let_go_of_streams()?;
    let mut is_halted = false;
    loop {
        let mut fds = [children.as_fd(), launcher.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        if !fds[0].revents().is_empty() {
            children.next()?;
        }
        if !fds[1].revents().is_empty() {
            let (order, _) = launcher.receive()?.context("the launcher has gone")?;
            let halts = matches!(order, Order::Halt);
            is_halted = halts || is_halted && !matches!(order, Order::Resume { .. });
            job::obey(order, command, inheritance);
            if halts {
                launcher.send(&Event::Halted(Ok(())), &[])?;
            }
        }
        if !is_halted && let Some(status) = job::reap(command, launcher)? {
            return Ok(status);
        }
    }
}
