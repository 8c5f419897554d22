//! The ports inside that the host can reach.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::OwnedFd;

use anyhow::{Result, bail};
use blackwall_messages::say;
use blackwall_plan::Plan;
use blackwall_proxy::ListenerKind;

/// Listens on the host's loopback, and nowhere else, at each published port.
pub fn listen(plan: &Plan) -> Result<Vec<(ListenerKind, OwnedFd)>> {
    let mut listeners = Vec::new();
    // On a Mac, the command listens there itself.
    for (&port, origin) in
        plan.network.iter().filter(|_| !plan.is_for_mac()).flat_map(|rules| &rules.published)
    {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            Ok(listener) => listeners.extend(
                [listener].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port))),
            ),
            Err(error) if origin.is_asked_for() => {
                bail!("cannot publish port {port} ({origin}): {error}; free it, or choose another")
            }
            Err(error) => say(format_args!("a sign-in cannot come back to port {port}: {error}")),
        }
    }
    Ok(listeners.into_iter().map(|listener| (ListenerKind::Published, listener.into())).collect())
}
