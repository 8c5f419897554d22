//! The Linux back ends. They differ in who makes the namespaces and the mounts.
//!
//! ```text
//! launcher (supervisor, proxy)  ->  init (mounts, seals)  ->  command (Landlock, seccomp)
//!        on the host                     in new namespaces         with no capabilities
//! ```

pub mod bwrap;
mod command;
mod guards;
mod halt;
mod init;
mod landlock;
mod listing;
mod masks;
mod mounts;
mod native;
mod network;
pub mod obstacle;
mod seccomp;
mod shadow_config;
mod sockets;

use anyhow::{Result, anyhow};
use blackwall_messages::say;
use blackwall_paths::Host;
use blackwall_plan::Plan;
use blackwall_policy::Backend;
use obstacle::Obstacle;

use super::BackendInfo;
use super::job::Inheritance;
use super::supervisor::Started;

pub(super) fn start(plan: &Plan, host: &Host, inheritance: &Inheritance) -> Result<Started> {
    let sockets = sockets::bound_on_host()?;
    if plan.backend == Some(Backend::Bwrap) {
        return bwrap::start(plan, host, inheritance, &sockets);
    }
    let refusal = match native::start(plan, inheritance, &sockets) {
        Ok(started) => return Ok(started),
        Err(refusal) => refusal,
    };
    let Obstacle { cause, fix, .. } = Obstacle::to_namespaces(host);
    let refusal = format!(
        "this host does not let Blackwall make the namespaces that confine a command ({refusal:#}): {cause}; {fix}"
    );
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
