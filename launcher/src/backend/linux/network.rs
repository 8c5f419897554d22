//! The sandbox's network: a loopback of its own, and no route out.

use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use blackwall_sys::{netlink, process};

use super::FORBIDDEN;
use super::channel::{Channel, Event};
use crate::plan::{NetworkRules, PROXY_PORT};

/// Moves this process into a new network namespace, and returns that.
pub fn enter(rules: Option<&NetworkRules>, launcher: &Channel) -> Result<File> {
    process::enter_new_network().context(FORBIDDEN)?;
    netlink::bring_up_loopback().context("cannot bring up the sandbox's loopback")?;
    // The listeners are made in here and served from outside, so no route is needed.
    let hand_over =
        |port, listener: TcpListener| launcher.send(&Event::Listening(port), &[listener.as_fd()]);
    for port in rules.iter().flat_map(|rules| rules.host_ports.keys().copied().chain([PROXY_PORT]))
    {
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
    Ok(File::open("/proc/self/ns/net")?)
}
