//! The one place where a connection is decided on and made.
//!
//! A name is matched before it is looked up, and looked up once. Every address is checked, and
//! only a checked address is dialled.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use blackwall_plan::{Decision, NetworkRules};
use blackwall_policy::{Destination, HostPattern};
use blackwall_store::{Log, State};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::addresses::{self, OwnNetworks};
use super::lookups::Lookups;
use super::rules::Rules;
use super::{CONNECTION_LIMIT, HANDSHAKE_LIMIT, Upstream, upstream};

/// How long one address may stay silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a company's proxy there may be no resolver at all.
const LOOK_UP_BEHIND_PROXY: Duration = Duration::from_secs(1);
/// Where a program that knows of no proxy can reach a host that no rule gives a port for.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];
const REFUSALS_KEPT: usize = 10;

pub enum Denial {
    /// The policy says no, in these words.
    Refused(String),
    Unreachable(io::Error),
}

impl From<io::Error> for Denial {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

pub struct Opened {
    pub server: TcpStream,
    /// The name that was allowed, which a TLS client must ask for too.
    pub name: Option<String>,
    pub port: u16,
}

pub struct Gate {
    rules: Rules,
    upstream: Option<Upstream>,
    own_networks: OwnNetworks,
    lookups: Lookups,
    log: Log,
    /// What `blackwall allow` would have to be given for what was refused.
    wanted: Mutex<BTreeSet<String>>,
    overloaded: AtomicBool,
}

impl Gate {
    pub fn new(
        rules: NetworkRules,
        upstream: Option<Upstream>,
        state: State,
        project: &Path,
    ) -> Self {
        Self {
            upstream,
            log: state.log(project),
            rules: Rules::new(rules, state, project),
            own_networks: OwnNetworks::default(),
            lookups: Lookups::default(),
            wanted: Mutex::default(),
            overloaded: AtomicBool::new(false),
        }
    }

    pub async fn open(&self, destination: &Destination, port: u16) -> Result<Opened, Denial> {
        let mut rules = self.rules.now();
        if matches!(rules.decide(destination, port), Decision::Unlisted)
            && !destination.is_this_machine()
        {
            self.rules.ask(destination, port).await;
            rules = self.rules.now();
        }
        let is_host_port = self.check_name(&rules, destination, port)?;
        let way = self
            .upstream
            .as_ref()
            .filter(|_| !is_host_port)
            .and_then(|it| it.way_to(destination, port));
        let found = match destination {
            _ if is_host_port => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Destination::Address(address) => vec![*address],
            Destination::Name(name) if way.is_none() => self.lookups.of(name).await?,
            Destination::Name(name) => timeout(LOOK_UP_BEHIND_PROXY, self.lookups.of(name))
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default(),
        };
        self.check_addresses(&rules, destination, port, &found)?;
        self.log.add(&destination.to_string(), Some(port), None);
        let server = match way {
            Some(way) => timeout(HANDSHAKE_LIMIT, upstream::connect(&way, destination, port))
                .await
                .map_err(io::Error::from)??,
            None => dial(found, port).await?,
        };
        server.set_nodelay(true)?;
        let name = match destination {
            Destination::Name(name) if !is_host_port => Some(name.clone()),
            _ => None,
        };
        Ok(Opened { server, name, port })
    }

    /// Returns whether it is a granted port of the host's loopback.
    fn check_name(
        &self,
        rules: &NetworkRules,
        destination: &Destination,
        port: u16,
    ) -> Result<bool, Denial> {
        match rules.decide(destination, port) {
            Decision::Denied(pattern, _) => Err(self.deny(destination, port, pattern)),
            Decision::Unlisted => {
                Err(self.refuse(rules, destination, destination, port, "it is not an allowed host"))
            }
            decision => Ok(matches!(decision, Decision::HostPort(_))),
        }
    }

    fn check_addresses(
        &self,
        rules: &NetworkRules,
        destination: &Destination,
        port: u16,
        found: &[IpAddr],
    ) -> Result<(), Denial> {
        let own = self.own_networks.get()?;
        let is_localhost = destination.is_localhost();
        for address in
            found.iter().map(|address| addresses::unwrap(*address)).filter(|_| !is_localhost)
        {
            let literal = Destination::Address(address);
            match rules.decide(&literal, port) {
                Decision::Denied(pattern, _) => return Err(self.deny(destination, port, pattern)),
                Decision::Unlisted | Decision::Public(_)
                    if !addresses::is_public(address, &own) =>
                {
                    let why =
                        format!("it is at {address}, which is this machine or its private network");
                    return Err(self.refuse(rules, destination, &literal, port, &why));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The ports at which the resolver inside offers this name. With none, it is refused.
    pub fn ports_for(&self, name: &str) -> Vec<u16> {
        let (destination, rules) = (Destination::Name(name.to_owned()), &self.rules.now());
        let mut ports: Vec<_> = rules
            .hosts
            .keys()
            .filter(|it| it.covers(&destination))
            .flat_map(HostPattern::ports)
            .copied()
            .collect();
        if rules.public.is_some() || ports.is_empty() && self.rules.is_watched() {
            ports.extend(USUAL_PORTS);
        }
        ports.retain(|port| !matches!(rules.decide(&destination, *port), Decision::Denied(..)));
        // Many a program looks up its own machine's name, and does well without an answer.
        if ports.is_empty() && name.contains('.') {
            self.log.add(name, None, Some("it is not an allowed host"));
            if matches!(rules.decide(&destination, 443), Decision::Unlisted) {
                self.want(rules, &destination, 443);
            }
        }
        ports
    }

    fn deny(&self, destination: &Destination, port: u16, pattern: &HostPattern) -> Denial {
        let why = format!("it falls under --deny-host {pattern}");
        self.log.add(&destination.to_string(), Some(port), Some(&why));
        Denial::Refused(format!("Blackwall refused {destination}:{port}: {why}"))
    }

    fn refuse(
        &self,
        rules: &NetworkRules,
        asked: &Destination,
        needed: &Destination,
        port: u16,
        why: &str,
    ) -> Denial {
        self.log.add(&asked.to_string(), Some(port), Some(why));
        self.want(rules, needed, port);
        let (grant, flag) =
            (HostPattern::grant_for(needed, port), blackwall_policy::flag_for(needed, port));
        let when = if grant.starts_with("--") { "from the next launch on" } else { "at once" };
        Denial::Refused(format!(
            "Blackwall refused {asked}:{port}: {why}. The user can allow it {when} by running `blackwall allow {grant}` outside, or start blackwall with {flag}"
        ))
    }

    fn want(&self, rules: &NetworkRules, needed: &Destination, port: u16) {
        let mut wanted = self.wanted.lock().expect("no holder panics");
        if wanted.len() < REFUSALS_KEPT && !rules.unneeded.iter().any(|it| it.matches(needed, port))
        {
            wanted.insert(blackwall_policy::grant_for(needed, port));
        }
    }

    pub fn note_bad_hello(&self, name: &str, port: u16, why: &str) {
        self.log.add(name, Some(port), Some(why));
    }

    pub fn note_overload(&self) {
        self.overloaded.store(true, Ordering::Relaxed);
    }

    pub fn summary(&self) -> Option<String> {
        let wanted = self.wanted.lock().expect("no holder panics");
        let grants: Vec<_> = wanted.iter().map(String::as_str).collect();
        let remedy = (!grants.is_empty())
            .then(|| format!("; if you trust them: blackwall allow {}", grants.join(" ")));
        let overload = self
            .overloaded
            .load(Ordering::Relaxed)
            .then(|| format!(", some because {CONNECTION_LIMIT} were open already"));
        (remedy.is_some() || overload.is_some()).then(|| {
            format!(
                "connections were refused{}{}",
                overload.unwrap_or_default(),
                remedy.unwrap_or_default()
            )
        })
    }
}

/// Connects to the first of `addresses` that answers, so that a dead one causes no long stall.
async fn dial(mut addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    if let [only] = addresses[..] {
        return TcpStream::connect((only, port)).await;
    }
    // The families take turns, so that many dead addresses of one cost a single wait.
    let mut ranks = [0, 0];
    addresses.sort_by_cached_key(|address| {
        ranks[usize::from(address.is_ipv6())] += 1;
        ranks[usize::from(address.is_ipv6())]
    });
    let mut attempts = JoinSet::new();
    let mut waiting = addresses.into_iter();
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect((address, port)));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(failure),
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Err(_silent) => {}
        }
    }
}
