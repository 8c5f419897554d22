//! The sandbox's first process. It builds the mounts, starts the command, and keeps the seals on.
//! When it ends, the kernel ends every other process inside.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use blackwall_plan::Plan;
use blackwall_sys::signal::Signal;
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::watch::Watch;
use super::{bwrap, command, mounts};
use crate::channel::{Channel, Event, Order};
use crate::job::{self, Inheritance, fail};

#[derive(Clone, Copy)]
pub enum Mounts<'a> {
    /// With the host's sockets, which are to be hidden.
    ToBuild(&'a BTreeSet<PathBuf>),
    /// By bubblewrap, which may have left this process no capabilities.
    Built { is_capable: bool },
}

/// Returns only with an error.
pub fn main(
    plan: &Plan,
    inheritance: &Inheritance,
    mounts: Mounts,
    channel: &Channel,
    sockets: Channel,
) -> anyhow::Error {
    run(plan, inheritance, mounts, channel, sockets)
        .map_or_else(|error| error, |status| blackwall_sys::process::exit_child(status))
}

fn run(
    plan: &Plan,
    inheritance: &Inheritance,
    mounts: Mounts,
    channel: &Channel,
    sockets: Channel,
) -> Result<u8> {
    // This process holds the launcher's whole environment, so nothing inside may look into it.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let is_capable = !matches!(mounts, Mounts::Built { is_capable: false });
    channel.send(&Event::Begun { is_capable }, &[])?;

    // The command's process makes the network while this one makes the mounts, which saves time.
    let (to_command, to_init) = Channel::pair()?;
    let Some(command) = job::fork()? else {
        drop(to_command);
        fail(command::start(plan, inheritance, is_capable, channel, &to_init), channel);
    };
    drop(to_init);
    let built = match mounts {
        Mounts::ToBuild(host_sockets) => mounts::build(plan, host_sockets),
        Mounts::Built { .. } => bwrap::inspect(plan, is_capable),
    };
    // Reported while the other process still waits, so that this cause is the one that is told.
    let mut guards = built.unwrap_or_else(|error| fail(error, channel));
    let (_, network) = to_command.receive::<()>()?.context("the command's process died")?;
    // Otherwise /proc/1/net would show the host's connections.
    if let Some(network) = network {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
    }
    to_command.send(&(), &[])?;
    if matches!(mounts, Mounts::ToBuild(_)) {
        mounts::drop_old_root().unwrap_or_else(|error| fail(error, channel));
    }
    to_command.send(&(), &[])?;
    let listings = to_command.receive::<()>()?.and_then(|(_, listings)| listings);

    job::let_go_of_streams()?;
    let status = Watch::new(command, plan, inheritance, is_capable, channel, &mut guards)
        .until_the_end(listings, &sockets);
    // The proxy would wait for a socket for ever, and the launcher for the proxy.
    sockets.close();
    end_all_others()?;
    let status = status?;
    guards.give_up(channel)?;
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
