//! The sandbox's first process. It builds the walls, starts the command, and keeps the seals on.
//! When it ends, the kernel ends every other process inside.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use blackwall_sys::mount;
use blackwall_sys::process::{self as sys, Namespaces};
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::channel::{Channel, Event, Order};
use super::guards::Guards;
use super::{FORBIDDEN, Inheritance, command, listing, mounts, network};
use crate::message::{Failure, NOT_CONFINED};
use crate::plan::Plan;

pub fn main(plan: &Plan, inheritance: &Inheritance, channel: &Channel, sockets: Channel) -> ! {
    sys::exit_child(
        run(plan, inheritance, channel, sockets).unwrap_or_else(|error| fail(error, channel)),
    )
}

fn fail(error: anyhow::Error, channel: &Channel) -> ! {
    let _ = channel.send(&Event::Failed(Failure::of(error, NOT_CONFINED)), &[]);
    sys::exit_child(NOT_CONFINED)
}

fn run(plan: &Plan, inheritance: &Inheritance, channel: &Channel, sockets: Channel) -> Result<u8> {
    // A launcher that died before this call shows as a closed channel.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    sys::keep_ids(inheritance.uid, inheritance.gid)
        .and_then(|()| mount::stop_propagation())
        .context(FORBIDDEN)?;
    // This process holds the launcher's whole environment, so nothing inside may look into it.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;

    // The command's process makes the network while this one makes the mounts, which saves time.
    let (to_command, to_init) = Channel::pair()?;
    let Some(command) = sys::fork(Namespaces::empty())? else {
        drop(to_command);
        fail(command::start(plan, inheritance, channel, &to_init), channel);
    };
    drop(to_init);
    // Reported while the other process still waits, so that this cause is the one that is told.
    let built = mounts::build(plan, &inheritance.host_sockets);
    let mut guards = built.unwrap_or_else(|error| fail(error, channel));
    let network = to_command.receive::<()>()?.and_then(|(_, network)| network);
    // Otherwise /proc/1/net would show the host's connections.
    move_into_link_name_space(
        network.context("the command's process died")?.as_fd(),
        Some(LinkNameSpaceType::Network),
    )?;
    to_command.send(&(), &[])?;
    mounts::drop_old_root().unwrap_or_else(|error| fail(error, channel));
    to_command.send(&(), &[])?;
    let listings = to_command.receive::<()>()?.and_then(|(_, listings)| listings);

    // A reader of the command's output must not be kept waiting by this process.
    let nothing = File::open("/dev/null")?;
    dup2_stdin(&nothing).and(dup2_stdout(&nothing)).and(dup2_stderr(&nothing))?;
    let status = attend(command, plan, inheritance, channel, &mut guards, listings, sockets)?;

    end_all_others()?;
    for warning in guards.give_up() {
        channel.send(&Event::Warning(warning), &[])?;
    }
    // Removing a placeholder that is still a mount point makes the kernel wait, each time.
    let _ = rustix::mount::unmount(&plan.project, UnmountFlags::DETACH);
    channel.send(&Event::Ended(status), &[])?;
    // Freeing the namespaces, the watch and the placeholders' blocks takes longer than the whole
    // launch. By leaving last, this process does that after the user's prompt has returned.
    while channel.receive::<Order>()?.is_some() {}
    Ok(status)
}

fn end_all_others() -> Result<()> {
    // To the first process of a namespace, -1 means every other process in it.
    ensure!(process::getpid().is_init(), "the sandbox has no process namespace");
    match process::kill_process_group(Pid::INIT, Signal::KILL) {
        Ok(()) | Err(Errno::SRCH) => {}
        Err(error) => return Err(error.into()),
    }
    while process::wait(WaitOptions::empty()).err() != Some(Errno::CHILD) {}
    Ok(())
}

fn attend(
    command: Pid,
    plan: &Plan,
    inheritance: &Inheritance,
    channel: &Channel,
    guards: &mut Guards,
    listings: Option<OwnedFd>,
    sockets: Channel,
) -> Result<u8> {
    let children = Mask::of(&[Signal::CHILD]).receiver()?;
    let warn = |warning| channel.send(&Event::Warning(warning), &[]);
    loop {
        let fds = [guards.as_fd(), children.as_fd(), channel.as_fd(), sockets.as_fd()]
            .into_iter()
            .chain(listings.as_ref().map(AsFd::as_fd));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut fds, guards.patience().as_ref()))?;
        let [change, child, order, socket] =
            [0, 1, 2, 3].map(|index| !fds[index].revents().is_empty());
        if let Some(listings) =
            listings.as_ref().filter(|_| fds[4].revents().contains(PollFlags::IN))
        {
            listing::serve(listings.as_fd(), &plan.project, guards);
        }
        if change || guards.patience().is_some() {
            guards.restore()?.into_iter().try_for_each(warn)?;
        }
        if child {
            children.next()?;
            if let Some(status) = reap(command, channel)? {
                return Ok(status);
            }
        }
        if socket {
            network::make_socket(&sockets)?;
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
