//! The first process on a Mac. It ends the sandbox's processes and clears up, also when the
//! launcher is killed.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use blackwall_sys::signal::{Mask, Receiver, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid};

use super::Tag;
use super::folders::Folders;
use crate::channel::{Channel, Event, Order};
use crate::handover;
use crate::job::{self, Inheritance};

/// How often the processes are listed again, for those that were started meanwhile.
const ROUNDS: usize = 100;

pub fn main(
    command: Command,
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    tag: &Tag,
    folders: &Folders,
) -> ! {
    let outcome = run(command, plan, inheritance, launcher, tag);
    folders.remove();
    let status = outcome.unwrap_or_else(|error| job::fail(error, launcher));
    let _ = launcher.send(&Event::Ended(status), &[]);
    blackwall_sys::process::exit_child(status)
}

fn run(
    mut command: Command,
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    tag: &Tag,
) -> Result<u8> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    // What kills the launcher's whole job must leave this process to clear up.
    process::setpgid(None, None)?;
    let children = Mask::of(&[Signal::CHILD]).receiver()?;
    let (_handover, number) = handover::write(plan, inheritance, &[launcher])?;
    let child =
        command.arg(number).process_group(0).spawn().context("cannot start sandbox-exec")?;
    let command = Pid::from_child(&child);
    let status = watch_over(command, &children, inheritance, launcher, tag);
    let _ = process::kill_process_group(command, Signal::KILL);
    if !signal_all(tag, Signal::KILL) {
        let warning =
            "new processes kept appearing in the sandbox, so some may still run, confined".into();
        let _ = launcher.send(&Event::Warning(warning), &[]);
    }
    status
}

/// Sends a signal to each process of the sandbox, whatever its group. Returns false if new ones keep appearing.
fn signal_all(tag: &Tag, signal: Signal) -> bool {
    let mut signalled = HashSet::new();
    (0..ROUNDS).any(|_| {
        let new: Vec<_> = tag.members().into_iter().filter(|it| signalled.insert(*it)).collect();
        new.iter().for_each(|it| _ = process::kill_process(*it, signal));
        new.is_empty()
    })
}

fn watch_over(
    command: Pid,
    children: &Receiver,
    inheritance: &Inheritance,
    launcher: &Channel,
    tag: &Tag,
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
            let (halts, resumes) =
                (matches!(order, Order::Halt), matches!(order, Order::Resume { .. }));
            job::obey(order, command, inheritance);
            if halts {
                let outcome = signal_all(tag, Signal::STOP).then_some(());
                launcher.send(
                    &Event::Halted(outcome.ok_or("new processes keep appearing".into())),
                    &[],
                )?;
            } else if resumes && is_halted {
                signal_all(tag, Signal::CONT);
            }
            is_halted = halts || is_halted && !resumes;
        }
        if !is_halted && let Some(status) = job::reap(command, launcher)? {
            return Ok(status);
        }
    }
}
