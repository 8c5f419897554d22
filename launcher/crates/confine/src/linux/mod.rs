//! The Linux back ends. They differ in who makes the namespaces and the mounts.
//!
//! ```text
//! launcher (supervisor, proxy)  ->  init (mounts, seals)  ->  command (Landlock, seccomp)
//!        on the host                     in new namespaces         with no capabilities
//! ```

pub(crate) mod afresh;
mod attendant;
pub mod bwrap;
pub(crate) mod cgroup;
mod command;
mod draft;
mod guard;
mod guards;
mod halt;
mod init;
mod landlock;
mod listing;
mod masks;
mod memory;
mod mounts;
mod native;
mod network;
pub mod obstacle;
mod rounds;
mod seccomp;
mod shadow_config;
pub(crate) mod sockets;
mod watch;

use anyhow::{Result, anyhow, bail};
use blackwall_messages::say;
use blackwall_paths::Host;
use blackwall_plan::Plan;
use blackwall_policy::{Backend, Resource, Rule};
use cgroup::Groups;
use native::OtherCause;
use obstacle::Obstacle;

use super::BackendInfo;
use super::job::Inheritance;
use super::supervisor::{Listeners, Started};

pub(super) fn start(
    plan: &Plan,
    host: &Host,
    inheritance: &mut Inheritance,
    listeners: &mut Listeners,
) -> Result<Started> {
    let mut groups = Groups::default();
    for (&resource, Rule { value, origin }) in &plan.limits {
        let own = &mut inheritance.limits;
        match resource {
            Resource::Time => own.milliseconds = Some(*value),
            _ if groups.limit(resource, *value) => {}
            Resource::Memory => own.memory = Some(*value),
            Resource::Processes if mounts::is_root()? => bail!(
                "--max-processes ({origin}) cannot be enforced, since root is exempt from the kernel's limit, and no control group can be made; start as an ordinary user"
            ),
            Resource::Processes => own.processes = Some(*value),
        }
    }
    groups.join()?;
    let started = start_either(plan, host, inheritance, listeners);
    let is_bwrap = started.as_ref().is_ok_and(|it| it.info.backend == Backend::Bwrap);
    groups.leave(1 + u64::from(is_bwrap))?;
    Ok(Started { groups, ..started? })
}

fn start_either(
    plan: &Plan,
    host: &Host,
    inheritance: &Inheritance,
    listeners: &mut Listeners,
) -> Result<Started> {
    let sockets = sockets::bound_on_host()?;
    if plan.backend == Some(Backend::Bwrap) {
        return bwrap::start(plan, host, inheritance, &sockets);
    }
    let refusal = match native::start(plan, inheritance, &sockets, listeners) {
        Ok(started) => return Ok(started),
        Err(refusal) if refusal.is::<OtherCause>() => {
            return Err(refusal.downcast::<OtherCause>()?.0);
        }
        Err(refusal) => refusal,
    };
    let Obstacle { cause, fix, .. } = Obstacle::to_namespaces(host);
    let refusal = format!(
        "this host does not let Blackwall make the namespaces that confine a command ({refusal:#}): {cause}; {fix}"
    );
    if plan.draft.is_some() {
        bail!("--draft needs the native back end, and {refusal}");
    }
    if plan.backend.is_some() {
        return Err(anyhow!(refusal));
    }
    let started = bwrap::start(plan, host, inheritance, &sockets)
        .map_err(|error| anyhow!("{refusal}. bubblewrap cannot stand in: {error:#}"))?;
    say(
        "using bubblewrap, since this host lets only it make namespaces; `blackwall doctor` says more",
    );
    Ok(started)
}

fn info(backend: Backend, is_capable: bool, is_warm: bool) -> BackendInfo {
    BackendInfo { backend, is_capable, is_warm, landlock: landlock::version() }
}
