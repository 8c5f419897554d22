//! The native back end: a fork of the launcher makes the namespaces and the mounts itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use blackwall_policy::Backend;
use blackwall_sys::mount;
use blackwall_sys::namespaces::{self, Namespaces};
use rustix::process::{self, Signal};

use super::init::{self, Mounts};
use super::network;
use crate::channel::Channel;
use crate::job::{Inheritance, fail};
use crate::supervisor::{Started, await_beginning};

/// It fails only if this host forbids the namespaces.
pub fn start(
    plan: &Plan,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
) -> Result<Started> {
    let (uid, gid) = (process::geteuid(), process::getegid());
    let (channel, inner) = Channel::pair()?;
    let (asking, answering) = Channel::pair()?;
    let namespaces =
        Namespaces::NEWUSER | Namespaces::NEWNS | Namespaces::NEWPID | Namespaces::NEWIPC;
    let Some(first) = namespaces::fork(namespaces)? else {
        drop((channel, asking));
        // A launcher that died before this call shows as a closed channel.
        let entered = process::set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(Into::into)
            .and_then(|()| namespaces::keep_ids(uid, gid))
            .and_then(|()| mount::stop_propagation());
        let error = match entered {
            Ok(()) => {
                init::main(plan, inheritance, Mounts::ToBuild(host_sockets), &inner, answering)
            }
            Err(error) => error.into(),
        };
        fail(error, &inner);
    };
    drop(inner);
    await_beginning(first, &channel)?.context("its first process died")?;
    let info = super::info(Backend::Native, true, true);
    Ok(Started::new(first, channel, info, network::handle(asking)))
}
