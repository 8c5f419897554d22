//! The sandbox's first process. It builds the walls, starts the command, and keeps the seals on.
//! When it ends, the kernel ends every other process inside.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use blackwall_sys::process::{self as sys, Namespaces};
use blackwall_sys::signal::{Mask, Signal};
use blackwall_sys::{mount, netlink};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions, WaitStatus};

use super::channel::{Channel, Event, Order};
use super::guards::Guards;
use super::{FORBIDDEN, Inheritance, command, mounts};
use crate::message::{Failure, NOT_CONFINED};
use crate::plan::{NetworkRules, PROXY_PORT, Plan};

pub fn main(plan: &Plan, inheritance: &Inheritance, channel: &Channel) -> ! {
    let status = run(plan, inheritance, channel).unwrap_or_else(|error| {
        let _ = channel.send(&Event::Failed(Failure::of(error, NOT_CONFINED)), &[]);
        NOT_CONFINED
    });
    sys::exit_child(status)
}

/// Also returns, with an error, in the command's process if that could not start.
fn run(plan: &Plan, inheritance: &Inheritance, channel: &Channel) -> Result<u8> {
    // A launcher that died before this call shows as a closed channel.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    sys::keep_ids(inheritance.uid, inheritance.gid)
        .and_then(|()| mount::stop_propagation())
        .context(FORBIDDEN)?;
    // This process holds the launcher's whole environment, so nothing inside may look into it.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;

    netlink::bring_up_loopback().context("cannot bring up the sandbox's loopback")?;
    if let Some(rules) = &plan.network {
        open_listeners(rules, channel)?;
    }
    let mut guards = mounts::build(plan, &inheritance.host_sockets)?;
    let Some(command) = sys::fork(Namespaces::empty())? else {
        return Err(command::start(plan, inheritance));
    };
    attend(command, inheritance, channel, &mut guards)
}

/// The listeners are made in here and served from outside, so no route is needed.
fn open_listeners(rules: &NetworkRules, channel: &Channel) -> Result<()> {
    let hand_over =
        |port, listener: TcpListener| channel.send(&Event::Listening(port), &[listener.as_fd()]);
    for port in rules.host_ports.keys().copied().chain([PROXY_PORT]) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        hand_over(
            port,
            listener.with_context(|| format!("cannot open port {port} in the sandbox"))?,
        )?;
        if port != PROXY_PORT
            && let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, port))
        {
            hand_over(port, listener)?;
        }
    }
    Ok(())
}

fn attend(
    command: Pid,
    inheritance: &Inheritance,
    channel: &Channel,
    guards: &mut Guards,
) -> Result<u8> {
    // Set on both sides of the fork, so that an early signal finds the group.
    let _ = process::setpgid(Some(command), Some(command));
    let children = Mask::of(&[Signal::CHILD]).receiver()?;
    let warn = |warning| channel.send(&Event::Warning(warning), &[]);
    loop {
        let mut fds = [guards.as_fd(), children.as_fd(), channel.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut fds, guards.patience().as_ref()))?;
        let [_, child, order] = fds.map(|fd| !fd.revents().is_empty());
        guards.restore()?.into_iter().try_for_each(warn)?;
        if child {
            children.next()?;
            if let Some(status) = reap(command, channel)? {
                guards.last_look().into_iter().try_for_each(warn)?;
                return Ok(status);
            }
        }
        if order {
            obey(channel.receive()?.context("the launcher has gone")?.0, command, inheritance);
        }
    }
}

/// Reaps every orphan. Returns the command's status once it has ended.
fn reap(command: Pid, channel: &Channel) -> Result<Option<u8>> {
    while let Some((pid, status)) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
        match status.stopping_signal().map(Signal::from_named_raw) {
            _ if pid != command => {}
            Some(signal) => {
                let wants_terminal = matches!(signal, Some(Signal::TTIN | Signal::TTOU));
                channel.send(&Event::Stopped { wants_terminal }, &[])?;
            }
            None => return Ok(status_of(status)),
        }
    }
    Ok(None)
}

fn obey(order: Order, command: Pid, inheritance: &Inheritance) {
    let (signal, whole_group) = match order {
        Order::Signal { number, whole_group } => (Signal::from_named_raw(number), whole_group),
        Order::Resume { with_terminal } => {
            if let Some(terminal) = inheritance.terminal.as_ref().filter(|_| with_terminal) {
                terminal.lend_to(command);
            }
            (Some(Signal::CONT), true)
        }
    };
    // The command may have just ended, or left its group.
    if let Some(signal) = signal
        && !(whole_group && process::kill_process_group(command, signal).is_ok())
    {
        let _ = process::kill_process(command, signal);
    }
}

/// The status as a shell gives it.
pub fn status_of(status: WaitStatus) -> Option<u8> {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))?.try_into().ok()
}
