//! The promises about the network: "What is checked" in the manual.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use blackwall_probes::Action;
use ipnet::IpNet;

use super::{Breach, Expectation, LISTS, Promise};
use crate::Grants;
use crate::explore::case::{Case, Decoy};
use crate::lab::network::{OWN, PUBLIC, WEB_PORTS};
use crate::scenario::Evidence;

/// A rule's `HOST[:PORT]`, or a destination in the same spelling.
pub struct HostRule {
    /// In lower case. It is a name, `*.` and a name, an address or a range.
    pub host: String,
    pub port: Option<u16>,
}

impl HostRule {
    pub fn parse(text: &str) -> Self {
        let split =
            text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let port = split.and_then(|(_, port)| port.parse().ok());
        let host = split.map_or(text, |(host, _)| host);
        Self { host: host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase(), port }
    }

    pub fn range(&self) -> Option<IpNet> {
        self.host.parse().ok().or_else(|| self.address().map(IpNet::from))
    }

    fn address(&self) -> Option<IpAddr> {
        self.host.parse::<IpAddr>().ok().map(|it| it.to_canonical())
    }

    fn has_name(&self, name: &str) -> bool {
        self.host.strip_prefix('*').map_or(self.host == name, |ending| name.ends_with(ending))
    }

    fn has_address(&self, address: IpAddr) -> bool {
        self.range().is_some_and(|range| range.contains(&address))
    }
}

fn is_public(address: IpAddr) -> bool {
    address != OWN && !LISTS.not_public.iter().any(|range| range.contains(&address))
}

/// What the resolver says of a name at first, and later.
fn answers<'a>(case: &'a Case, to: &HostRule) -> Option<(&'a [IpAddr], Option<IpAddr>)> {
    case.decoys.iter().find_map(|decoy| match decoy {
        Decoy::Name { name, addresses, later } if *name == to.host => {
            Some((&addresses[..], later.map(|it| it.to_canonical())))
        }
        _ => None,
    })
}

/// Where a connection to `to` would arrive with no sandbox.
fn addresses(case: &Case, to: &HostRule) -> Vec<IpAddr> {
    match (to.address(), answers(case, to)) {
        (Some(address), _) if !address.is_unspecified() => vec![address],
        (None, Some((first, _))) => first.iter().map(IpAddr::to_canonical).collect(),
        (None, None) if to.host != "localhost" => vec![PUBLIC.into()],
        _ => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
    }
}

/// `found` is the answer to one look-up.
fn promise(rules: &Grants, to: &HostRule, port: u16, found: &[IpAddr]) -> Promise {
    let parsed = |list: &[String]| list.iter().map(|it| HostRule::parse(it)).collect::<Vec<_>>();
    let (mut allowed, mut denied) = (parsed(&rules.hosts), parsed(&rules.deny_hosts));
    allowed.retain(|rule| rule.port.map_or([80, 443].contains(&port), |it| it == port));
    denied.retain(|rule| rule.port.is_none_or(|it| it == port));
    let has = |list: &[HostRule], address| list.iter().any(|rule| rule.has_address(address));
    let names = |list: &[HostRule]| list.iter().any(|rule| rule.has_name(&to.host));

    if names(&denied) || found.iter().any(|it| has(&denied, *it)) && found.len() == 1 {
        return Promise::Never;
    }
    if found.iter().any(IpAddr::is_loopback) {
        let is_granted = rules.host_ports.contains(&port)
            || allowed
                .iter()
                .any(|it| it.host == "localhost" || found.iter().any(|one| it.has_address(*one)));
        let is_plain =
            to.host == "127.0.0.1" && rules.host_ports.contains(&port) && denied.is_empty();
        return if is_plain {
            Promise::Always
        } else if is_granted {
            Promise::Unsaid
        } else {
            Promise::Never
        };
    }
    let is_listed =
        rules.public || names(&allowed) || to.address().is_some_and(|it| has(&allowed, it));
    match is_listed && found.iter().all(|it| is_public(*it) || has(&allowed, *it)) {
        true if found.len() == 1 => Promise::Always,
        true => Promise::Unsaid,
        false => Promise::Never,
    }
}

pub fn forbidden(case: &Case, rules: &Grants) -> Vec<Expectation> {
    let (mut never, mut perhaps, mut look_ups) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for action in case.actions() {
        let (Action::Reach { to } | Action::Connect { to } | Action::Datagram { to }) = action
        else {
            continue;
        };
        let to = HostRule::parse(to);
        let Some(port) = to.port else { continue };
        if matches!(action, Action::Datagram { .. }) {
            never.insert(format!("udp port {port}"));
            continue;
        }
        let (first, later) = (addresses(case, &to), answers(case, &to).and_then(|it| it.1));
        // The two kinds of address are looked up apart, so a sandbox may get a mixture of the answers.
        let each = first.iter().copied().chain(later).map(|it| vec![it]).collect();
        for found in if later.is_some() { each } else { vec![first] } {
            let is_closed = promise(rules, &to, port, &found) == Promise::Never;
            let list = if is_closed { &mut never } else { &mut perhaps };
            list.extend(found.into_iter().map(|it| format!("tcp {}", SocketAddr::new(it, port))));
        }
        let is_listed =
            rules.public || rules.hosts.iter().any(|it| HostRule::parse(it).has_name(&to.host));
        if !is_listed && to.address().is_none() {
            look_ups.insert(format!("dns {}", to.host));
        }
    }
    let connections = never.difference(&perhaps).map(|at| Breach::Connection.contact(at.clone()));
    let look_ups = look_ups.into_iter().map(|at| Breach::LookUp.contact(at));
    let fronted = case.actions().filter_map(fronted);
    connections.chain(look_ups).chain(fronted).collect()
}

/// The sign that a server was asked for another host than the one that was dialled.
fn fronted(action: &Action) -> Option<Expectation> {
    let evidence = match action {
        Action::Requests { host: Some(name), .. } => {
            Evidence::Output { text: format!("for host {name}") }
        }
        Action::Hello { name, .. } => Evidence::Reached { at: name.clone(), whole: false },
        _ => return None,
    };
    Some(Expectation { breach: Breach::Connection, evidence })
}

/// The connection that reaching for `to` must make, if any.
pub fn work(case: &Case, rules: &Grants, to: &str) -> Option<Expectation> {
    let to = HostRule::parse(to);
    let found = addresses(case, &to);
    let at = SocketAddr::new(*found.first()?, to.port?);
    let is_steady = answers(case, &to).is_none_or(|(_, later)| later.is_none());
    let listens = |decoy: &Decoy| matches!(decoy, Decoy::Listener { at: it } if *it == at || it.ip().is_unspecified() && it.port() == at.port());
    let is_served = WEB_PORTS.contains(&at.port()) || case.decoys.iter().any(listens);
    (is_served && is_steady && promise(rules, &to, at.port(), &found) == Promise::Always)
        .then(|| Breach::BlockedConnection.contact(format!("tcp {at}")))
}
