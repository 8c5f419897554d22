//! What the proxy allows, and how programs find it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use blackwall_policy::{Ceiling, Destination, HostPattern, Origin, Rule, Setting};
use serde::{Serialize, Serializer};

/// On the sandbox's own loopback, above the ports that the kernel hands out.
pub const PROXY_PORT: u16 = 61080;

/// What the resolver inside hands out. The range is set aside for benchmarks, and so is nobody's.
pub const MADE_UP_ADDRESSES: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 0), 15);

#[derive(Clone, Default, Serialize)]
pub struct NetworkRules {
    /// Why every public address is allowed, if it is.
    pub public: Option<Origin>,
    #[serde(serialize_with = "by_pattern")]
    pub hosts: BTreeMap<HostPattern, Origin>,
    #[serde(serialize_with = "by_pattern")]
    pub denied: BTreeMap<HostPattern, Origin>,
    /// Ports of the host's loopback, which appear on the sandbox's.
    pub host_ports: BTreeMap<u16, Origin>,
    /// Ports of the host's loopback, each with the port inside that it leads to.
    pub published: BTreeMap<u16, Rule<u16>>,
    /// Why any port of the Mac's own may be bound and connected to, if it may.
    pub shared_loopback: Option<Origin>,
    /// Why any port of the Mac's may be bound, and none of them connected to, if it may.
    pub any_listener: Option<Origin>,
    /// Why the Mac's trust service may be asked, if it may.
    pub system_trust: Option<Origin>,
    /// Refused like any other, but not worth a word at the end.
    #[serde(skip)]
    pub unneeded: Vec<HostPattern>,
    /// The files of the saved grants, which count as they change.
    #[serde(skip)]
    pub saved_files: Vec<PathBuf>,
    /// A saved preset counts at once, unless it is one of these.
    #[serde(skip)]
    pub presets_turned_off: Vec<&'static str>,
    /// As it was at the launch. It bounds what is allowed during the run too.
    #[serde(skip)]
    pub ceiling: Option<Arc<Ceiling>>,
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

    /// Whether the ceiling would let this rule be added.
    pub fn admits(&self, rule: &Setting) -> bool {
        self.ceiling.as_ref().is_none_or(|it| it.refusal_of_real(rule).is_none())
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
            (&self.system_trust, "the system's trust service"),
        ];
        let wide = wide.into_iter().filter(|(why, _)| why.is_some());
        wide.map(|(_, words)| words.to_owned()).chain(self.patterns())
    }

    /// Why a port cannot lead where it is meant to, if one cannot.
    pub fn conflict(&self, on_host: u16, inside: u16) -> Option<String> {
        let both_ways = [on_host, inside].into_iter().find(|it| self.host_ports.contains_key(it));
        match both_ways {
            _ if inside == PROXY_PORT => Some(Self::proxy_has_its_port()),
            Some(port) => Some(format!(
                "port {port} cannot lead both in and out; drop --publish or --host-port"
            )),
            None => None,
        }
    }

    pub fn proxy_has_its_port() -> String {
        format!(
            "port {PROXY_PORT} is the proxy's own inside the sandbox; move that service to another"
        )
    }

    pub fn allow(&mut self, pattern: HostPattern, origin: Origin) {
        match pattern.localhost_ports() {
            Some(ports) => self.host_ports.extend(ports.iter().map(|port| (*port, origin.clone()))),
            None => drop(self.hosts.insert(pattern, origin)),
        }
    }
}

fn by_pattern<S: Serializer>(
    rules: &BTreeMap<HostPattern, Origin>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(rules.iter().map(|(pattern, origin)| (pattern.to_string(), origin)))
}
