//! Telling the log, the refused program and the user what the gate has decided.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use blackwall_plan::{Decision, MADE_UP_ADDRESSES, NetworkRules};
use blackwall_policy::{Ceiling, Destination, Grant, HostPattern};
use blackwall_store::{Log, Traffic};

use super::connection::CONNECTION_LIMIT;

const SUGGESTION_LIMIT: usize = 10;
const UNLISTED: &str = "it is not an allowed host";

pub enum Refusal {
    Denied(HostPattern),
    Unlisted,
    /// The host is allowed, but has this address.
    PrivateAddress(IpAddr),
}

/// What the proxy has to say at the end of a run.
#[derive(Default)]
pub struct Summary {
    /// Lines that sum up what was refused or not published. `-q` leaves them out.
    pub hints: Vec<String>,
    /// What went wrong. It is told in spite of `-q`.
    pub warnings: Vec<String>,
    pub traffic: Traffic,
}

pub struct Report {
    pub log: Log,
    traffic: Mutex<Traffic>,
    ceiling: Option<Arc<Ceiling>>,
    /// The first host that was refused, and that nobody but an administrator could allow.
    first_beyond_ceiling: OnceLock<String>,
    /// Hosts whose refusal is not worth a word at the end.
    unneeded: Vec<HostPattern>,
    /// What `blackwall allow` would have to be given for what was refused.
    suggestions: Mutex<BTreeSet<Grant>>,
    /// Ports at which something listens inside, and those at which only the host does.
    unpublished: Mutex<BTreeSet<u16>>,
    closed_ports: Mutex<BTreeSet<u16>>,
    /// What the first request that the broker did not pass on was told.
    first_not_brokered: OnceLock<String>,
    met_fake_addresses: AtomicBool,
    overloaded: AtomicBool,
}

impl Report {
    pub fn new(log: Log, rules: &NetworkRules) -> Self {
        let (suggestions, unpublished, closed_ports, met_fake_addresses, overloaded) =
            Default::default();
        Self {
            log,
            traffic: Mutex::default(),
            ceiling: rules.ceiling.clone(),
            first_beyond_ceiling: OnceLock::new(),
            unneeded: rules.unneeded.clone(),
            first_not_brokered: OnceLock::new(),
            suggestions,
            unpublished,
            closed_ports,
            met_fake_addresses,
            overloaded,
        }
    }

    pub fn allowed(&self, destination: &Destination, port: u16, decision: &Decision) {
        let is_named = match decision {
            Decision::Allowed(pattern, _) => pattern.destination().is_some(),
            decision => matches!(decision, Decision::HostPort(_)),
        };
        self.traffic().add(format!("{destination}:{port}"), true, is_named);
        if is_named {
            self.log.add_named(&destination.to_string(), port);
        } else {
            self.log.add(&destination.to_string(), Some(port), None);
        }
    }

    /// Returns the words for the program that asked.
    pub fn refused(&self, asked: &Destination, port: u16, refusal: Refusal) -> String {
        let (why, needed) = match refusal {
            Refusal::Denied(pattern) => (format!("it falls under --deny-host {pattern}"), None),
            Refusal::Unlisted => (UNLISTED.to_owned(), Some(asked.clone())),
            Refusal::PrivateAddress(address)
                if is_fake(address) && matches!(asked, Destination::Name(_)) =>
            {
                self.met_fake_addresses.store(true, Ordering::Relaxed);
                (format!("it is at {address}, and {}", fake_addresses()), None)
            }
            Refusal::PrivateAddress(address) => (
                format!("it is at {address}, which is this machine or its private network"),
                Some(Destination::Address(address)),
            ),
        };
        self.log.add(&asked.to_string(), Some(port), Some(&why));
        self.traffic().add(format!("{asked}:{port}"), false, false);
        let refused = format!("Blackwall refused {asked}:{port}: {why}");
        let Some(needed) = needed else { return refused };
        self.suggest(&needed, port);
        if let Some(why) = self.beyond_ceiling(&needed, port) {
            return format!("{refused}, and the user cannot allow it: {why}");
        }
        let (grant, flag) = (Grant::narrowest(&needed, port), Grant::usual(&needed, port).flag());
        let when = if grant.counts_at_once() { "at once" } else { "from the next launch on" };
        format!(
            "{refused}. The user can allow it {when} by running `blackwall allow {grant}` outside, or start blackwall with {flag}"
        )
    }

    /// Notes a name to which the resolver inside gave no address.
    pub fn unresolved(&self, name: &Destination, could_be_allowed: bool) {
        self.log.add(&name.to_string(), None, Some(UNLISTED));
        self.traffic().add(name.to_string(), false, false);
        if could_be_allowed {
            self.suggest(name, 443);
        }
    }

    /// Returns the words for the program that asked. A routine refusal gets no word at the end.
    pub fn not_brokered(
        &self,
        host: &Destination,
        port: u16,
        why: &str,
        is_agents: bool,
        is_routine: bool,
    ) -> String {
        self.log.add(&host.to_string(), Some(port), Some(why));
        let advice = if is_agents {
            "; if the agent needs that, start blackwall with --login inside"
        } else {
            ""
        };
        let words = format!("did not pass a request on to {host}:{port}: {why}{advice}");
        if !is_routine {
            self.first_not_brokered
                .get_or_init(|| format!("the broker {words}; `blackwall log` has any others"));
        }
        format!("Blackwall {words}")
    }

    /// A secret of this name went into a request, or made a signature.
    pub fn used(&self, secret: &str) {
        self.traffic().secrets_used.insert(secret.to_owned());
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().expect("no holder panics")
    }

    fn beyond_ceiling(&self, needed: &Destination, port: u16) -> Option<String> {
        let (ceiling, pattern) =
            (self.ceiling.as_ref()?, HostPattern::exactly(needed.clone(), port));
        ceiling.refusal_of_host(&pattern).map(|bound| ceiling.explain(pattern, bound))
    }

    pub fn not_signed(&self, why: &str) {
        self.log.add("signer", None, Some(why));
        self.first_not_brokered.get_or_init(|| format!("a signature was not made: {why}"));
    }

    pub fn revoked(&self, destination: &Destination, port: u16) {
        let why = "it is no longer allowed, so its connection was ended";
        self.log.add(&destination.to_string(), Some(port), Some(why));
    }

    pub fn unpublished(&self, port: u16) {
        let why = format!("something inside listens there; --publish {port} lets you reach it");
        self.log.add("localhost", Some(port), Some(&why));
        self.unpublished.lock().expect("no holder panics").insert(port);
    }

    pub fn closed_port(&self, port: u16) {
        let why = format!("the host listens there; --host-port {port} opens it");
        self.log.add("localhost", Some(port), Some(&why));
        self.traffic().add(format!("localhost:{port}"), false, false);
        self.closed_ports.lock().expect("no holder panics").insert(port);
    }

    /// The user may have opened them during the run.
    pub fn forget_ports_opened_by(&self, rules: &NetworkRules) {
        let is_published = |port: &u16| rules.published.values().any(|it| it.value == *port);
        let is_open = |port: &u16| rules.host_ports.contains_key(port) || is_published(port);
        for ports in [&self.unpublished, &self.closed_ports] {
            ports.lock().expect("no holder panics").retain(|it| !is_open(it));
        }
    }

    fn about_ports(&self) -> Vec<String> {
        let unpublished = self.unpublished.lock().expect("no holder panics");
        let closed = self.closed_ports.lock().expect("no holder panics");
        let hint = |start: &str, flag: &str, ports: Vec<&u16>| {
            let flags: Vec<_> =
                ports.iter().take(SUGGESTION_LIMIT).map(|it| format!("{flag} {it}")).collect();
            (!flags.is_empty()).then(|| format!("{start}: blackwall allow {}", flags.join(" ")))
        };
        // A client may have been waiting for a server inside to start.
        let closed = closed.difference(&unpublished).collect();
        let hints = [
            hint(
                "a program was refused a port at which the host listens; to open it",
                "--host-port",
                closed,
            ),
            hint(
                "a server inside was out of your reach; to publish its port",
                "--publish",
                unpublished.iter().collect(),
            ),
            self.met_fake_addresses
                .load(Ordering::Relaxed)
                .then(|| format!("hosts were refused, since {}", fake_addresses())),
        ];
        hints.into_iter().flatten().collect()
    }

    pub fn overloaded(&self) {
        self.overloaded.store(true, Ordering::Relaxed);
    }

    fn suggest(&self, needed: &Destination, port: u16) {
        let mut suggestions = self.suggestions.lock().expect("no holder panics");
        let is_unneeded = self.unneeded.iter().any(|it| it.matches(needed, port));
        match self.beyond_ceiling(needed, port) {
            _ if is_unneeded || suggestions.len() >= SUGGESTION_LIMIT => {}
            Some(why) => {
                drop(self.first_beyond_ceiling.set(format!("a connection was refused: {why}")))
            }
            None => drop(suggestions.insert(Grant::usual(needed, port))),
        }
    }

    pub fn finish(&self) -> Summary {
        let suggestions = self.suggestions.lock().expect("no holder panics");
        let grants: Vec<_> = suggestions.iter().map(Grant::to_string).collect();
        let mut details = String::new();
        if self.overloaded.load(Ordering::Relaxed) {
            details += &format!(", some because {CONNECTION_LIMIT} were open already");
        }
        if !grants.is_empty() {
            details += &format!("; if you trust them: blackwall allow {}", grants.join(" "));
        }
        let refusals = (!details.is_empty()).then(|| format!("connections were refused{details}"));
        Summary {
            traffic: self.traffic().clone(),
            hints: refusals
                .into_iter()
                .chain(self.first_beyond_ceiling.get().cloned())
                .chain(self.first_not_brokered.get().cloned())
                .chain(self.about_ports())
                .collect(),
            warnings: self.log.finish().err().iter().map(|error| format!("{error:#}")).collect(),
        }
    }
}

/// Some VPNs answer every name from the range that the resolver inside uses too.
fn is_fake(address: IpAddr) -> bool {
    let range = ipnet::IpNet::new(MADE_UP_ADDRESSES.0.into(), MADE_UP_ADDRESSES.1);
    range.is_ok_and(|it| it.contains(&address))
}

fn fake_addresses() -> String {
    let range = format!("{}/{}", MADE_UP_ADDRESSES.0, MADE_UP_ADDRESSES.1);
    format!(
        "a VPN seems to answer names with made-up addresses from {range}; `blackwall allow {range}` leaves the check of addresses to it"
    )
}
