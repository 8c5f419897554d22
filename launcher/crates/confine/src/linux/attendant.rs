//! The inner half of `blackwall exec`: a child of the init that confines itself as the command did,
//! starts another command, and tells the caller how that fares.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use blackwall_policy::{Reason, Rule};
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid};
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::command;
use crate::calls::{Job, Streams};
use crate::channel::{Channel, Event, Order};
use crate::job::{self, Inheritance};

/// Called in the init. A failure concerns only the caller.
pub fn admit(caller: OwnedFd, plan: &Plan, inheritance: &Inheritance, is_capable: bool) {
    let caller = Channel::from(caller);
    match job::fork() {
        Ok(Some(_)) => {}
        Ok(None) => match attend(&caller, plan, inheritance, is_capable) {
            Ok(status) => {
                let _ = caller.send(&Event::Ended(status), &[]);
                blackwall_sys::process::exit_child(status)
            }
            Err(error) => job::fail(error, &caller),
        },
        Err(error) => {
            let failure = blackwall_messages::Failure::of(error, blackwall_messages::NOT_CONFINED);
            let _ = caller.send(&Event::Failed(failure), &[]);
        }
    }
}

fn attend(
    caller: &Channel,
    plan: &Plan,
    inheritance: &Inheritance,
    is_capable: bool,
) -> Result<u8> {
    // This leaves the launch's terminal, which is not the caller's.
    process::setsid()?;
    caller.send(&Event::Begun { is_capable }, &[])?;
    let (Streams(are_terminals), job) = caller.receive()?.context("the caller has gone")?;
    let job = std::io::BufReader::new(std::fs::File::from(job.context("no command arrived")?));
    let Job { command, variables } = serde_json::from_reader(job)?;
    let terminal = take_streams(caller, are_terminals)?;
    command::confine_guest(plan, is_capable)?;

    let mut plan = Plan { command, ..plan.for_back_end() };
    let rule = |value| Rule { value, origin: Reason::Shell.into() };
    plan.environment.extend(variables.into_iter().map(|(name, value)| (name, rule(value))));
    let inheritance = Inheritance { terminal: None, ..*inheritance };
    let Some(command) = job::fork()? else {
        // A launch in a script's background ignores these.
        [Signal::HUP, Signal::INT, Signal::QUIT].into_iter().for_each(blackwall_sys::signal::reset);
        let ready = process::setsid().and(terminal.map_or(Ok(()), process::ioctl_tiocsctty));
        job::fail(
            ready.map_or_else(Into::into, |()| job::become_command(&plan, &inheritance)),
            caller,
        );
    };
    drop(terminal);
    job::let_go_of_streams()?;
    let status = watch_over(command, &inheritance, caller);
    if status.is_err() {
        let _ = process::kill_process_group(command, Signal::HUP);
    }
    status
}

/// Returns the terminal that stands for the caller's, if any stream is one.
fn take_streams(caller: &Channel, are_terminals: [bool; 3]) -> Result<Option<OwnedFd>> {
    let receive = || caller.receive::<()>()?.context("the caller has gone");
    let mut given = Vec::new();
    for is_terminal in are_terminals {
        given.push(if is_terminal { None } else { receive()?.1 });
    }
    let mut terminal = None;
    if are_terminals.contains(&true) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        terminal = Some(pty::ioctl_tiocgptpeer(&master, flags)?);
        caller.send(&Event::Terminal, &[master.as_fd()])?;
        // The caller has given it its modes and its size.
        receive()?;
    }
    let stream =
        |index: usize| given[index].as_ref().or(terminal.as_ref()).context("a stream is missing");
    dup2_stdin(stream(0)?).and(dup2_stdout(stream(1)?)).and(dup2_stderr(stream(2)?))?;
    Ok(terminal)
}

fn watch_over(command: Pid, inheritance: &Inheritance, caller: &Channel) -> Result<u8> {
    let signals = Mask::of(&[Signal::CHILD, Signal::TERM]).receiver()?;
    loop {
        let mut fds =
            [signals.as_fd(), caller.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        // The sandbox is ending, and an interactive shell would pay no heed to that signal.
        if !fds[0].revents().is_empty() && signals.next()?.signal == Signal::TERM {
            let _ = process::kill_process(command, Signal::HUP);
        }
        if !fds[1].revents().is_empty() {
            let (order, _) = caller.receive::<Order>()?.context("the caller has gone")?;
            job::obey(order, command, inheritance);
        }
        if let Some(status) = job::reap(command, caller)? {
            return Ok(status);
        }
    }
}
