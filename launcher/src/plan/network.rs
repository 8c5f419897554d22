//! What the proxy allows, and how programs find it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Planner;
use crate::policy::{Destination, HostPattern, Origin};

/// On the sandbox's own loopback, above the ports that the kernel hands out.
pub const PROXY_PORT: u16 = 61080;

#[derive(Clone, Debug, Default)]
pub struct NetworkRules {
    pub hosts: BTreeMap<HostPattern, Origin>,
    pub denied: BTreeMap<HostPattern, Origin>,
    /// Ports of the host's loopback, which appear on the sandbox's.
    pub host_ports: BTreeMap<u16, Origin>,
    /// Refused like any other, but not worth a word at the end.
    pub unneeded: Vec<HostPattern>,
}

/// What the rules say of a destination, before any address is looked up.
pub enum Decision<'a> {
    Denied(&'a HostPattern, &'a Origin),
    HostPort(&'a Origin),
    Allowed(&'a HostPattern, &'a Origin),
    Unlisted,
}

/// The host and port of a URL.
pub fn service_at(url: &str) -> Option<HostPattern> {
    let (destination, port) = Destination::of_url(url)?;
    Some(HostPattern::exactly(destination, port))
}

impl NetworkRules {
    pub fn decide(&self, destination: &Destination, port: u16) -> Decision<'_> {
        if let Some((pattern, origin)) =
            self.denied.iter().find(|(it, _)| it.denies(destination, port))
        {
            return Decision::Denied(pattern, origin);
        }
        // A range never opens the host's loopback. Only a port of it can be granted.
        if destination.is_this_machine() {
            let granted = self.host_ports.get(&port).filter(|_| destination.is_localhost());
            return granted.map_or(Decision::Unlisted, Decision::HostPort);
        }
        let allowed = self.hosts.iter().find(|(it, _)| it.matches(destination, port));
        allowed.map_or(Decision::Unlisted, |(pattern, origin)| Decision::Allowed(pattern, origin))
    }

    pub fn allow(&mut self, pattern: HostPattern, origin: Origin) {
        match pattern.localhost_ports() {
            Some(ports) => self.host_ports.extend(ports.iter().map(|port| (*port, origin.clone()))),
            None => drop(self.hosts.insert(pattern, origin)),
        }
    }
}

impl Planner<'_> {
    pub(super) fn allow_requested_hosts(&mut self) {
        if !self.policy.has_network() {
            return;
        }
        let rules = self.plan.network.insert(NetworkRules::default());
        rules.denied.extend(
            self.policy.denied_hosts.iter().map(|rule| (rule.value.clone(), rule.origin.clone())),
        );
        for rule in &self.policy.hosts {
            rules.allow(rule.value.clone(), rule.origin.clone());
        }
        rules
            .host_ports
            .extend(self.policy.host_ports.iter().map(|rule| (rule.value, rule.origin.clone())));
    }

    pub(super) fn route_through_proxy(&mut self) -> Result<()> {
        let Some(rules) = &self.plan.network else { return Ok(()) };
        ensure!(
            !rules.host_ports.contains_key(&PROXY_PORT),
            "port {PROXY_PORT} is the proxy's own inside the sandbox; move that service to another"
        );
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        let origin = Origin::Default("the proxy");
        for (name, value) in [
            ("http_proxy", &*proxy),
            ("https_proxy", &proxy),
            ("no_proxy", "localhost,127.0.0.1,::1"),
        ] {
            self.set_variable(name, value, origin.clone());
            self.set_variable(name.to_uppercase(), value, origin.clone());
        }
        self.set_variable("NODE_USE_ENV_PROXY", "1", origin);
        Ok(())
    }
}
