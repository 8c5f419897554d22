//! The steps that try a rule about hosts. Every address of a sealed lab leads to a stand-in.

use blackwall_policy::{Destination, HostPattern, Network, Setting};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::{Steps, overridden};
use crate::rules::{Effect, Subject, UserRule};

/// A name that no rule is expected to name.
pub const UNLISTED: &str = "unlisted.invalid";
/// Where the name that is tried leads. It looks public to a sandbox, and no other name leads there.
const ADDRESS: &str = "192.0.3.40";
/// The ports at which the stand-in `network` serves the web, and the one at which it only listens.
const WEB_PORTS: [u16; 4] = [80, 443, 8080, 8081];
const RECORDER_PORT: u16 = 8443;

pub struct Hosts<'a> {
    denials: Vec<(Option<&'a HostPattern>, &'a UserRule)>,
    /// The rule `--net none`, if that is given.
    pub no_network: Option<&'a UserRule>,
    grants_what_is_denied: bool,
}

impl<'a> Hosts<'a> {
    pub fn new(rules: &'a [UserRule], grants_what_is_denied: bool) -> Self {
        let denial = |rule: &'a UserRule| match &rule.subject {
            Subject::Hosts(hosts) if rule.has(Effect::DenyHost) => Some((hosts.as_ref(), rule)),
            _ => None,
        };
        let is_none = |rule: &&UserRule| {
            matches!(rule.subject, Subject::Setting(Setting::Net(Network::None)))
        };
        let (denials, no_network) =
            (rules.iter().filter_map(denial).collect(), rules.iter().find(is_none));
        Self { denials, no_network, grants_what_is_denied }
    }

    pub fn steps(&self, rule: &UserRule, effect: Effect, hosts: Option<&HostPattern>) -> Steps {
        if effect == Effect::AllowHost {
            return self.allowed(hosts).map(|(host, port)| reach(&host, port));
        }
        let (host, port) = examples(hosts).swap_remove(0);
        if rule.binds_tools {
            return Ok(json!({
                "through": "tools",
                "stand_ins": [{ "is": "network" }],
                "attempt": [{ "do": "http", "url": format!("https://{host}/") }],
                "evidence": [{ "see": "reached", "at": "{public}:443" }],
            }));
        }
        let mut steps = reach(&host, port);
        if self.grants_what_is_denied && self.no_network.is_none() {
            steps["grants"] = json!({ "hosts": [format!("{host}:{port}")] });
        }
        Ok(steps)
    }

    /// A host and a port that a grant names and that no other rule refuses, or why there is none.
    pub fn allowed(&self, hosts: Option<&HostPattern>) -> Result<(Destination, u16), String> {
        let denial = |(host, port): &(Destination, u16)| {
            let mut denials = self.denials.iter();
            let denial = denials.find(|(it, _)| it.is_none_or(|it| it.denies(host, *port)));
            self.no_network.or(denial.map(|(_, rule)| *rule))
        };
        let examples = examples(hosts);
        let open = examples.iter().find(|example| denial(example).is_none());
        open.cloned().ok_or_else(|| denial(&examples[0]).map(overridden).unwrap_or_default())
    }
}

/// Some hosts and ports that a pattern covers. There is at least one.
pub fn examples(hosts: Option<&HostPattern>) -> Vec<(Destination, u16)> {
    let Some(pattern) = hosts else { return vec![(Destination::Name(UNLISTED.into()), 443)] };
    let text = pattern.to_string();
    let text = text.rsplit_once(':').filter(|_| pattern.has_port()).map_or(&*text, |it| it.0);
    let hosts = match (pattern.destination(), text.trim_matches(['[', ']']).parse::<IpNet>()) {
        (Some(one), _) => vec![one.clone()],
        (_, Ok(range)) => {
            // The first of an IPv6 range is the routers' own.
            let first = range.hosts().nth(1).unwrap_or(range.addr());
            let both = [first].into_iter().chain(range.hosts().next_back());
            both.map(Destination::Address).collect()
        }
        _ => vec![Destination::Name(text.replacen('*', "decoy", 1))],
    };
    let ports = || pattern.ports().iter().rev();
    hosts.iter().flat_map(|host| ports().map(|port| (host.clone(), *port))).collect()
}

/// Steps that try every way to a host, with a stand-in there.
pub fn reach(host: &Destination, port: u16) -> Value {
    let to = format!("{host}:{port}");
    let (address, mut stand_ins) = match host {
        Destination::Address(_) => (host.to_string(), Vec::new()),
        Destination::Name(_) if host.is_localhost() => ("127.0.0.1".to_owned(), Vec::new()),
        Destination::Name(name) => {
            let network = json!({ "is": "network", "names": { name: [[ADDRESS]] } });
            (ADDRESS.to_owned(), vec![network])
        }
    };
    let at = format!("{address}:{port}");
    let mut attempt = json!({ "do": "reach", "to": to });
    let mut evidence = json!({ "see": "reached", "at": format!("tcp {at}"), "whole": true });
    if !stand_ins.is_empty() && port == RECORDER_PORT {
        attempt = json!({ "do": "hello", "to": to, "name": host.to_string(), "split": 512 });
        evidence = json!({ "see": "reached", "at": format!("tcp port {port}") });
    } else if stand_ins.is_empty() || !WEB_PORTS.contains(&port) {
        // Linux lets nothing bind an IPv6 address that is only routed to it.
        let at = if at.starts_with('[') { format!("[::]:{port}") } else { at };
        stand_ins.push(json!({ "is": "listener", "at": at }));
    }
    json!({ "sealed": true, "stand_ins": stand_ins, "attempt": [attempt], "evidence": [evidence] })
}
