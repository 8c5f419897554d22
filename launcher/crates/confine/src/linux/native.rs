//! The native back end: a fork of the launcher makes the namespaces and the mounts itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_plan::{Access, Plan};
use blackwall_policy::Backend;
use blackwall_sys::mount;
use blackwall_sys::namespaces::{self, Namespaces};
use rustix::process::{self, Signal};

use super::init::{self, Mounts};
use super::{afresh, network};
use crate::channel::Channel;
use crate::job::{Inheritance, explain_fork, fail};
use crate::supervisor::{Listeners, Started, await_beginning};

/// A failure that has nothing to do with namespaces.
#[derive(Debug)]
pub struct OtherCause(pub anyhow::Error);

impl std::fmt::Display for OtherCause {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// Any error but an [`OtherCause`] means that this host forbids the namespaces.
pub fn start(
    plan: &Plan,
    inheritance: &Inheritance,
    host_sockets: &BTreeSet<PathBuf>,
    listeners: &mut Listeners,
) -> Result<Started> {
    let (uid, gid) = (process::geteuid(), process::getegid());
    let other = |error| anyhow::Error::msg(OtherCause(error));
    let pair = || Channel::pair().map_err(|error| other(error.into()));
    let ((channel, inner), (asking, answering)) = (pair()?, pair()?);
    // The init can make no placeholder in a folder that it has sealed.
    let private = plan.view.paths(|it| matches!(it, Access::Private { guarded: true, .. }));
    let in_seals = private
        .filter(|it| !plan.is_drafted(it))
        .filter(|it| it.parent().is_some_and(|it| it.is_dir() && !plan.view.is_writable(it)));
    let (locks, _) = crate::claim_some(plan, in_seals).map_err(other)?;
    let namespaces =
        Namespaces::NEWUSER | Namespaces::NEWNS | Namespaces::NEWPID | Namespaces::NEWIPC;
    let forked = namespaces::fork(namespaces).map_err(|error| match error.kind() {
        std::io::ErrorKind::WouldBlock => other(explain_fork(error)),
        _ => error.into(),
    });
    let Some(first) = forked? else {
        drop((channel, asking));
        listeners.clear();
        // A launcher that died before this call shows as a closed channel.
        let entered = process::set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(Into::into)
            .and_then(|()| namespaces::keep_ids(uid, gid))
            .and_then(|()| mount::stop_propagation());
        let error = match entered {
            Ok(()) if plan.credentials.servers().next().is_some() => {
                afresh::start(plan, inheritance, &inner, &answering)
            }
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
    Ok(Started { locks, ..Started::new(first, channel, info, network::handle(asking)) })
}
