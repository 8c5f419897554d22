//! Host names and addresses, parsed once into a form that has one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;

const WEB_PORTS: [u16; 2] = [80, 443];

/// Where a connection is meant to go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// In lower case and ASCII, with no final dot.
    Name(String),
    Address(IpAddr),
}

impl Destination {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match url::Host::parse(text)? {
            url::Host::Ipv4(address) => Self::Address(address.into()),
            url::Host::Ipv6(address) => Self::Address(address.to_canonical()),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let sound = |label: &str| {
                    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                    (1..=63).contains(&label.len()) && label.bytes().all(allowed)
                };
                ensure!(name.len() <= 253 && name.split('.').all(sound), "it is no host name");
                Self::Name(name.to_owned())
            }
        })
    }

    pub fn of_url(url: &str) -> Option<(Self, u16)> {
        let url = url::Url::parse(url).ok()?;
        Some((Self::parse(url.host_str()?).ok()?, url.port_or_known_default()?))
    }

    /// Whether a connection there would come back to the host's loopback.
    pub fn is_this_machine(&self) -> bool {
        self.is_localhost()
            || matches!(self, Self::Address(it) if it.is_loopback() || it.is_unspecified())
    }

    /// Whether this is one of the usual names of the host's loopback.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(IpAddr::V4(address)) => *address == std::net::Ipv4Addr::LOCALHOST,
            Self::Address(IpAddr::V6(address)) => address.is_loopback(),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Hosts {
    One(Destination),
    /// Every name that ends in a dot and this.
    Below(String),
    Range(IpNet),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPattern {
    hosts: Hosts,
    /// `None` means 80 and 443.
    port: Option<u16>,
}

impl HostPattern {
    pub fn exactly(destination: Destination, port: u16) -> Self {
        Self { hosts: Hosts::One(destination), port: Some(port) }
    }

    /// As a user would write it: with no port for the web's.
    pub fn usual(destination: Destination, port: u16) -> Self {
        Self {
            hosts: Hosts::One(destination),
            port: Some(port).filter(|port| !WEB_PORTS.contains(port)),
        }
    }

    /// The one name or address that it names, unless it is a wildcard or a range.
    pub fn destination(&self) -> Option<&Destination> {
        match &self.hosts {
            Hosts::One(destination) => Some(destination),
            _ => None,
        }
    }

    /// Whether both are wildcards, and some name falls under both.
    pub fn shares_subdomains_with(&self, other: &Self) -> bool {
        let (Hosts::Below(ours), Hosts::Below(theirs)) = (&self.hosts, &other.hosts) else {
            return false;
        };
        ours.rsplit('.').zip(theirs.rsplit('.')).all(|(one, other)| one == other)
    }

    /// The one address that it names, if that is all it names.
    #[cfg(target_os = "linux")]
    pub fn address(&self) -> Option<IpAddr> {
        match self.hosts {
            Hosts::One(Destination::Address(address)) => Some(address),
            _ => None,
        }
    }

    pub fn matches(&self, destination: &Destination, port: u16) -> bool {
        self.ports().contains(&port) && self.matches_host(destination)
    }

    /// Whether it matches as a denial, in which no port means every port.
    pub fn denies(&self, destination: &Destination, port: u16) -> bool {
        // Each name of localhost leads to both of its addresses.
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let is_local = || {
            self.localhost_ports().is_some()
                || loopback.map(Destination::Address).iter().any(|it| self.matches_host(it))
        };
        let both_local = destination.is_localhost() && is_local();
        self.port.is_none_or(|only| only == port) && (both_local || self.matches_host(destination))
    }

    /// Every pattern that allows all of these hosts at `port`.
    pub(crate) fn allowing(&self, port: u16) -> impl Iterator<Item = Self> {
        self.wider(
            [Some(port)].into_iter().chain(WEB_PORTS.contains(&port).then_some(None)).collect(),
        )
    }

    /// Every pattern that denies all that this one does.
    pub(crate) fn denying(&self) -> impl Iterator<Item = Self> {
        self.wider(vec![self.port, None])
    }

    fn wider(&self, ports: Vec<Option<u16>>) -> impl Iterator<Item = Self> {
        let ranges = |range: IpNet| -> Vec<_> {
            let whole = range.prefix_len() == range.max_prefix_len();
            let one = whole.then(|| Hosts::One(Destination::Address(range.addr())));
            std::iter::successors(Some(range), IpNet::supernet)
                .map(Hosts::Range)
                .chain(one)
                .collect()
        };
        let all = match &self.hosts {
            Hosts::One(Destination::Name(name)) | Hosts::Below(name) => {
                let parents =
                    name.match_indices('.').map(|(at, _)| Hosts::Below(name[at + 1..].into()));
                parents.chain([self.hosts.clone()]).collect()
            }
            Hosts::One(Destination::Address(address)) => ranges((*address).into()),
            Hosts::Range(range) => ranges(*range),
        };
        all.into_iter().flat_map(move |hosts| {
            ports.clone().into_iter().map(move |port| Self { hosts: hosts.clone(), port })
        })
    }

    pub fn has_port(&self) -> bool {
        self.port.is_some()
    }

    /// Whether it matches at some port.
    pub fn matches_host(&self, destination: &Destination) -> bool {
        match (&self.hosts, destination) {
            (Hosts::One(one), _) => one == destination,
            (Hosts::Below(parent), Destination::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (Hosts::Range(range), Destination::Address(address)) => range.contains(address),
            _ => false,
        }
    }

    /// The ports of the host's loopback that this pattern names, if it names that.
    pub fn localhost_ports(&self) -> Option<&[u16]> {
        matches!(&self.hosts, Hosts::One(one) if one.is_localhost()).then(|| self.ports())
    }

    pub fn ports(&self) -> &[u16] {
        self.port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref)
    }
}

impl FromStr for HostPattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.contains("://"), "give the host alone, as in example.org:8443, not a URL");
        let whole = text.parse::<IpAddr>().is_ok() || text.parse::<IpNet>().is_ok();
        let (hosts, port) = match text.rsplit_once(':') {
            Some((hosts, port)) if !whole && !text.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (hosts, Some(port.context("the port must be a number from 1 to 65535")?))
            }
            _ => (text, None),
        };
        Ok(Self { hosts: parse_hosts(hosts)?, port })
    }
}

fn parse_hosts(text: &str) -> Result<Hosts> {
    const EVERYTHING: &str = "that would allow every host; name the hosts, as in *.example.org";
    ensure!(text != "*", EVERYTHING);
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Ok(Hosts::One(Destination::Address(address.to_canonical())));
    }
    if let Ok(range) = bare.parse::<IpNet>() {
        ensure!(range.prefix_len() > 0, EVERYTHING);
        return Ok(Hosts::Range(range.trunc()));
    }
    let parent = text.strip_prefix("*.");
    match Destination::parse(parent.unwrap_or(text)) {
        Ok(Destination::Name(name)) if parent.is_some() => Ok(Hosts::Below(name)),
        Ok(name @ Destination::Name(_)) => Ok(Hosts::One(name)),
        _ => bail!("write a host as example.org, *.example.org, 10.0.0.5 or 10.0.0.0/8"),
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.hosts {
            Hosts::One(one) => write!(formatter, "{one}"),
            Hosts::Below(parent) => write!(formatter, "*.{parent}"),
            Hosts::Range(IpNet::V4(range)) => write!(formatter, "{range}"),
            Hosts::Range(IpNet::V6(range)) => write!(formatter, "[{range}]"),
        }?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn allows(pattern: &str, host: &str, port: u16) -> bool {
        let pattern: HostPattern = pattern.parse().unwrap();
        Destination::parse(host).is_ok_and(|host| pattern.matches(&host, port))
    }

    #[test]
    fn case_accents_and_a_final_dot_do_not_change_a_name() {
        assert!(allows("Example.ORG.", "example.org", 443));
        assert!(allows("example.org", "EXAMPLE.org.", 80));
        assert!(allows("bücher.example", "xn--bcher-kva.example", 443));
    }

    #[test]
    fn a_wildcard_covers_subdomains_only() {
        assert!(allows("*.x.org", "a.b.x.org", 443));
        for host in ["x.org", "ax.org", ".x.org", "a.x.org.evil.net", "a.x.org@evil.net"] {
            assert!(!allows("*.x.org", host, 443), "{host}");
        }
    }

    #[test]
    fn wildcards_share_subdomains_by_whole_labels() {
        let ours: HostPattern = "*.x.org:22".parse().unwrap();
        let shares = |other: &str| ours.shares_subdomains_with(&other.parse().unwrap());
        assert_eq!(["*.x.org", "*.a.x.org", "*.org"].map(shares), [true; 3]);
        assert_eq!(["*.ax.org", "*.x.net", "a.x.org"].map(shares), [false; 3]);
    }

    #[test]
    fn no_port_means_the_web_ports() {
        assert!(!allows("x.org", "x.org", 22));
        assert!(allows("x.org:22", "x.org", 22));
        assert!(!allows("x.org:22", "x.org", 443));
    }

    #[test]
    fn every_spelling_of_an_address_is_that_address() {
        for host in ["10.0.0.1", "167772161", "0xa.0.0.1", "012.0.0.1", "10.1", "[::ffff:a00:1]"] {
            assert!(allows("10.0.0.1", host, 80) && allows("10.0.0.0/8:80", host, 80), "{host}");
        }
        assert!(allows("fd00::1", "[FD00:0::1]", 80) && allows("[fd00::/8]:5", "[fd00::1]", 5));
    }

    #[test]
    fn a_malformed_or_boundless_pattern_is_refused() {
        let bad =
            ["", "*", "*:80", "*.", "a*.org", "0.0.0.0/0", "::/0", "8080", "x.org:0", "x.org:"];
        for text in bad.into_iter().chain(["https://x.org", "x.org/a", "a b", "a..b", "u@x.org"]) {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_pattern_reads_back_as_it_prints(text in r"(\*\.|\[)?[a-cA1-2:./é-]{0,9}\]?(:[0-9]{1,3})?") {
            if let Ok(pattern) = text.parse::<HostPattern>() {
                prop_assert_eq!(pattern.to_string().parse::<HostPattern>().unwrap(), pattern);
            }
        }

        #[test]
        fn a_name_is_not_matched_by_a_longer_one(extra in "[a-z.@:%0-9-]{1,6}") {
            prop_assume!(extra != ".");
            let (before, after) = (format!("{extra}x.org"), format!("x.org{extra}"));
            prop_assert!(!allows("x.org", &before, 80) && !allows("x.org", &after, 80));
        }
    }
}
