//! What the proxy allows, and how programs find it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::fs::FileTypeExt;

use anyhow::{Context, Result, ensure};
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::{DEFAULTS, Destination, HostPattern, Network, Origin};

use super::{Access, Planner};

/// On the sandbox's own loopback, above the ports that the kernel hands out.
pub const PROXY_PORT: u16 = 61080;

/// What the resolver inside hands out. The range is set aside for benchmarks, and so is nobody's.
pub const MADE_UP_ADDRESSES: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 0), 15);

#[derive(Clone, Default)]
pub struct NetworkRules {
    /// Why every public address is allowed, if it is.
    pub public: Option<Origin>,
    pub hosts: BTreeMap<HostPattern, Origin>,
    pub denied: BTreeMap<HostPattern, Origin>,
    /// Ports of the host's loopback, which appear on the sandbox's.
    pub host_ports: BTreeMap<u16, Origin>,
    /// Ports of the sandbox's loopback, which appear on the host's.
    pub published: BTreeMap<u16, Origin>,
    /// Why any port of the Mac's own may be bound and connected to, if it may.
    pub shared_loopback: Option<Origin>,
    /// Refused like any other, but not worth a word at the end.
    pub unneeded: Vec<HostPattern>,
}

/// What the rules say of a destination, before any address is looked up.
pub enum Decision<'a> {
    Denied(&'a HostPattern, &'a Origin),
    HostPort(&'a Origin),
    Allowed(&'a HostPattern, &'a Origin),
    /// Allowed if its every address is public.
    Public(&'a Origin),
    Unlisted,
}

/// The host and port of a URL.
pub fn service_at(url: &str) -> Option<HostPattern> {
    let (destination, port) = Destination::of_url(url)?;
    Some(HostPattern::exactly(destination, port))
}

/// What tells programs that the proxy is at `authority`.
pub fn proxy_variables(authority: &str) -> Vec<(String, String)> {
    let url = format!("http://{authority}");
    let usual =
        [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", "localhost,127.0.0.1,::1")];
    let usual = usual.into_iter().flat_map(|(name, value)| {
        [name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned()))
    });
    // Not ALL_PROXY, which stops those Python programs that lack a SOCKS library.
    let others =
        [("SOCKS_PROXY", format!("socks5h://{authority}")), ("NODE_USE_ENV_PROXY", "1".into())];
    usual.chain(others.map(|(name, value)| (name.to_owned(), value))).collect()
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
        allowed.map_or(
            self.public.as_ref().map_or(Decision::Unlisted, Decision::Public),
            |(pattern, origin)| Decision::Allowed(pattern, origin),
        )
    }

    /// Each allowed host, and each port of the host's loopback, as a pattern.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        let ports = self.host_ports.keys().map(|port| format!("localhost:{port}"));
        self.hosts.keys().map(ToString::to_string).chain(ports)
    }

    /// All that can be reached, in words.
    pub fn reachable(&self) -> impl Iterator<Item = String> {
        let wide = [
            (&self.public, "any public address"),
            (&self.shared_loopback, "any port of this machine"),
        ];
        let wide = wide.into_iter().filter(|(why, _)| why.is_some());
        wide.map(|(_, words)| words.to_owned()).chain(self.patterns())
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
        let public = self.policy.network.as_ref().filter(|rule| rule.value == Network::Public);
        rules.public = public.map(|rule| rule.origin.clone());
        rules
            .published
            .extend(self.policy.published.iter().map(|rule| (rule.value, rule.origin.clone())));
        rules.denied.extend(
            self.policy.denied_hosts.iter().map(|rule| (rule.value.clone(), rule.origin.clone())),
        );
        let shared = self
            .policy
            .share_loopback
            .as_ref()
            .filter(|rule| rule.value && self.policy.is_for_mac());
        rules.shared_loopback = shared.map(|rule| rule.origin.clone());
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
            !rules.host_ports.contains_key(&PROXY_PORT)
                && !rules.published.contains_key(&PROXY_PORT),
            "port {PROXY_PORT} is the proxy's own inside the sandbox; move that service to another"
        );
        let both = rules.published.keys().find(|port| rules.host_ports.contains_key(port));
        ensure!(
            both.is_none(),
            "port {} cannot lead both in and out; drop --publish or --host-port",
            both.unwrap_or(&0)
        );
        // Seatbelt cannot keep a listener off the LAN.
        let exposed =
            rules.published.values().any(Origin::is_asked_for) && rules.shared_loopback.is_none();
        ensure!(
            !(exposed && self.policy.is_for_mac()),
            "a Mac has no private loopback to publish from; use --share-loopback, which opens every local port"
        );
        let origin = Origin::Default("the proxy");
        for (name, value) in proxy_variables(&format!("127.0.0.1:{PROXY_PORT}")) {
            self.set_variable(name, value, origin.clone());
        }
        // Without the file, programs ask the loopback address anyway.
        let resolver = ResolvedPath::of("/etc/resolv.conf".as_ref());
        if resolver.end == End::File && !self.policy.is_for_mac() {
            self.show(&resolver, Access::File(b"nameserver 127.0.0.1\n".into()), origin);
        }
        Ok(())
    }

    pub(super) fn grant_sockets(&mut self) -> Result<()> {
        for rule in &self.policy.sockets {
            let (route, name) = (self.host.resolve(&rule.value), rule.value.display());
            self.check_links(&route).with_context(|| format!("cannot grant the socket {name}"))?;
            if route.end == End::Missing && matches!(rule.origin, Origin::File(..)) {
                continue;
            }
            let is_socket = route.real.metadata().is_ok_and(|found| found.file_type().is_socket());
            ensure!(
                is_socket,
                "cannot grant {name} ({}): no socket is there; start its service first",
                rule.origin
            );
            if DEFAULTS.is_way_out(&route.real) || DEFAULTS.is_way_out(&rule.value) {
                self.plan.warnings.push(format!("the socket {name} lets the sandbox run programs outside, so it confines nothing"));
            }
            self.show(&route, Access::Socket, rule.origin.clone());
        }
        Ok(())
    }
}
