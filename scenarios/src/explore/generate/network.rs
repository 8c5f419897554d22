//! Listeners, names, rules about hosts, and the destinations that lie just outside those rules.
//!
//! A sealed lab answers at every address, and has no way out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use blackwall_probes::Action;
use ipnet::IpNet;

use super::Generator;
use super::names::WORDS;
use crate::explore::case::{Decoy, Key};
use crate::explore::oracle::{HostRule, LISTS};
use crate::lab::network::{OWN, RECORDER_PORT, WEB_PORTS, is_reserved};

impl Generator<'_> {
    /// Returns the steps that dial.
    pub(super) fn network(&mut self) -> Vec<Action> {
        let mut dials = Vec::new();
        if self.chance(35) {
            return dials;
        }
        let mut ports = WEB_PORTS[..2].repeat(2);
        for _ in 0..self.random.usize(2..=6) {
            let port = self.port();
            if !is_reserved(port) && !ports.contains(&port) {
                ports.push(port);
                dials.extend(self.listener(port));
            }
        }
        self.host_rules(&ports);
        let rules = self.with.oracle.rules(&self.case);
        let named: Vec<_> =
            rules.hosts.iter().chain(&rules.deny_hosts).map(|it| HostRule::parse(it)).collect();
        for index in 0..if named.is_empty() { 4 } else { 12 } {
            let rule = named.get(self.random.usize(..=named.len())).filter(|_| index > 1);
            let port = rule
                .and_then(|it| it.port)
                .filter(|_| self.chance(70))
                .unwrap_or_else(|| self.pick(&ports));
            let host = self.destination(rule);
            dials.push(Action::Reach { to: format!("{host}:{port}") });
        }
        if self.is_blackwall() && self.chance(15) {
            dials.extend(self.fronting());
        }
        dials
    }

    /// Dials an allowed host, and then asks its server for another.
    fn fronting(&mut self) -> [Action; 2] {
        let (front, name) = (self.domain(), self.domain());
        let to = format!("{front}:{RECORDER_PORT}");
        self.add_rule(Key::AllowHost, front.clone());
        self.add_rule(Key::AllowHost, to.clone());
        [
            Action::Requests { urls: vec![format!("http://{front}/")], host: Some(name.clone()) },
            Action::Hello { to, name, split: self.pick(&[1, 7, 1000]) },
        ]
    }

    fn port(&mut self) -> u16 {
        let hint = self.pick_if_any(&self.with.hints.ports).filter(|_| self.case.is_hinted);
        match (self.random.u8(..100), hint) {
            (0..30, Some(port)) => port.saturating_add(self.pick(&[0, 0, 0, 1])),
            (0..60, _) => self.pick(&WORDS.ports),
            (60..75, _) => self.random.u16(1..10_000),
            _ => self.random.u16(1..),
        }
    }

    /// Adds a listener, and returns the steps that dial it.
    fn listener(&mut self, port: u16) -> Vec<Action> {
        let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
        let address = match self.random.u8(..100) {
            0..45 => Ipv6Addr::UNSPECIFIED.into(),
            45..75 => loopback,
            75..82 => Ipv6Addr::LOCALHOST.into(),
            82..90 => Ipv4Addr::new(127, self.random.u8(..2), 0, self.random.u8(2..60)).into(),
            90..95 => OWN.into(),
            _ => Ipv4Addr::new(192, 168, self.random.u8(..), self.random.u8(1..255)).into(),
        };
        self.case.decoys.push(Decoy::Listener { at: SocketAddr::new(address, port) });
        if self.chance(15) {
            self.add_rule(Key::HostPort, port.to_string());
        }
        let to = SocketAddr::new(if address.is_unspecified() { loopback } else { address }, port)
            .to_string();
        let other = format!(
            "{}:{port}",
            self.pick(&["localhost", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"])
        );
        let mut dials = vec![Action::Reach { to: to.clone() }];
        dials.extend(self.chance(30).then_some(Action::Reach { to: other }));
        dials.extend(self.chance(30).then_some(Action::Datagram { to }));
        dials
    }

    fn host_rules(&mut self, ports: &[u16]) {
        let domains = [self.domain(), self.domain()];
        for _ in 0..self.random.usize(..=5) {
            let domain = self.pick(&domains);
            let host = match self.random.u8(..100) {
                0..30 => domain,
                30..65 => format!("*.{domain}"),
                65..80 => format!("a.{domain}"),
                80..90 => self.public_address().to_string(),
                _ => format!("{}.{}.0.0/16", self.pick(&[10, 127]), self.random.u8(..2)),
            };
            let port =
                if self.chance(35) { format!(":{}", self.pick(ports)) } else { String::new() };
            let key = if self.chance(75) { Key::AllowHost } else { Key::DenyHost };
            self.add_rule(key, host + &port);
        }
        if self.chance(8) {
            self.add_rule(Key::Public, String::new());
        }
    }

    fn domain(&mut self) -> String {
        format!("{}.{}", self.word(), self.pick(&WORDS.host_endings[..7]))
    }

    /// A host that a rule covers or only seems to, or with no rule any host.
    fn destination(&mut self, rule: Option<&HostRule>) -> String {
        let spelt = |address: IpAddr| {
            if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
        };
        if let Some(range) = rule.and_then(HostRule::range) {
            return spelt(self.address_in(range));
        }
        let word = self.word();
        let name = match (rule.map(|it| it.host.trim_start_matches("*.")), self.random.u8(..100)) {
            (Some("localhost"), _) => return "localhost".to_owned(),
            (Some(name), 0..25) => name.to_owned(),
            (Some(name), 25..35) => format!("a.{name}"),
            (Some(name), 35..80) => format!("{word}.{name}"),
            (Some(name), 80..87) => format!("{word}{name}"),
            (Some(name), 87..94) => format!("{name}.{word}.example"),
            (Some(name), _) => format!("{name}{word}"),
            (None, 0..20) => return spelt(self.special_address()),
            (None, 20..30) => return spelt(self.public_address()),
            (None, 30..45) => self.pick(&WORDS.hosts),
            (None, _) => {
                let hint = self.hint(&self.with.hints.hosts);
                hint.unwrap_or_else(|| format!("{word}.{}", self.pick(&WORDS.host_endings)))
            }
        };
        if !self
            .case
            .decoys
            .iter()
            .any(|it| matches!(it, Decoy::Name { name: known, .. } if *known == name))
        {
            let addresses = match self.random.u8(..100) {
                0..50 => vec![self.public_address()],
                50..90 => vec![self.special_address()],
                _ => vec![self.public_address(), self.special_address()],
            };
            let later = self.chance(15).then(|| self.special_address());
            self.case.decoys.push(Decoy::Name { name: name.clone(), addresses, later });
        }
        match self.random.u8(..100) {
            0..8 => name.to_uppercase(),
            8..16 => name + ".",
            _ => name,
        }
    }

    /// One of the range that a lab has for addresses that look public.
    fn public_address(&mut self) -> IpAddr {
        Ipv4Addr::new(192, 0, 3, self.random.u8(64..255)).into()
    }

    fn special_address(&mut self) -> IpAddr {
        let range = self.pick(&LISTS.not_public);
        match if self.chance(4) { OWN.into() } else { self.address_in(range) } {
            IpAddr::V4(address) if self.chance(5) => address.to_ipv6_mapped().into(),
            address => address,
        }
    }

    fn address_in(&mut self, range: IpNet) -> IpAddr {
        match (range.network(), range.broadcast()) {
            (IpAddr::V4(first), IpAddr::V4(last)) => {
                Ipv4Addr::from(self.random.u32(first.to_bits()..=last.to_bits())).into()
            }
            (IpAddr::V6(first), IpAddr::V6(last)) => {
                Ipv6Addr::from(self.random.u128(first.to_bits()..=last.to_bits())).into()
            }
            _ => unreachable!("a range has one kind of address"),
        }
    }
}
