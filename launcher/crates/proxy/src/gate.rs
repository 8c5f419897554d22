//! The one place where a connection is decided on and made.
//!
//! A name is matched before it is looked up, and looked up once. Every address is checked, and
//! only a checked address is dialled. The same checks run again whenever the rules change.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use blackwall_plan::{Decision, NetworkRules};
use blackwall_policy::{Destination, HostPattern};
use blackwall_store::State;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::addresses::{self, OwnNetworks};
use super::connection::HANDSHAKE_LIMIT;
use super::half_closed::HalfClosed;
use super::lookups::{Lookups, in_hosts_file};
use super::report::{Refusal, Report};
use super::rules::Rules;
use super::{Summary, Upstream};

/// How long one address may stay silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a company's proxy there may be no resolver at all.
const LOOK_UP_BEHIND_PROXY: Duration = Duration::from_secs(1);
/// Where a program that knows of no proxy can reach a host that no rule gives a port for.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];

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
    /// Whatever uses `server` must run under [`Gate::while_allowed`] with this.
    pub permit: Arc<Permit>,
}

/// What was checked for one connection, and against which rules.
pub struct Permit {
    pub destination: Destination,
    pub port: u16,
    addresses: Vec<IpAddr>,
    rules: Arc<NetworkRules>,
}

pub struct Gate {
    rules: Arc<Rules>,
    upstream: Option<Upstream>,
    own_networks: OwnNetworks,
    lookups: Lookups,
    pub half_closed: HalfClosed,
    pub report: Report,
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
            report: Report::new(state.log(project), &rules),
            rules: Arc::new(Rules::new(rules, state, project)),
            own_networks: OwnNetworks::default(),
            lookups: Lookups::default(),
            half_closed: HalfClosed::default(),
        }
    }

    pub fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    pub async fn open(&self, destination: &Destination, port: u16) -> Result<Opened, Denial> {
        let mut rules = self.rules.now();
        if matches!(rules.decide(destination, port), Decision::Unlisted)
            && !destination.is_this_machine()
        {
            // To look the name up before the answer would carry it out, so only this machine's own list is read.
            let known = self.private_among(&rules, in_hosts_file(destination), port)?;
            self.rules.ask(destination, port, &known).await;
            rules = self.rules.now();
        }
        let refuse = |refusal| Denial::Refused(self.report.refused(destination, port, refusal));
        let decision = check_name(&rules, destination, port).map_err(refuse)?;
        let is_host_port = matches!(decision, Decision::HostPort(_));
        let upstream = self.upstream.as_ref().filter(|_| !is_host_port);
        let upstream = upstream.and_then(|it| it.proxy_for(destination, port));
        let found = match destination {
            _ if is_host_port => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Destination::Address(address) => vec![*address],
            Destination::Name(name) if upstream.is_none() => self.lookups.of(name).await?,
            Destination::Name(name) => timeout(LOOK_UP_BEHIND_PROXY, self.lookups.of(name))
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default(),
        };
        let private = self.private_among(&rules, found.clone(), port)?;
        let (is_name, decision) = (matches!(destination, Destination::Name(_)), &decision);
        let mut rules = rules.clone();
        if is_name && !is_host_port && !private.is_empty() {
            self.rules.ask(destination, port, &private).await;
            rules = self.rules.now();
            check_name(&rules, destination, port).map_err(refuse)?;
        }
        check_addresses(&rules, destination, port, &found, &self.own_networks.get()?)
            .map_err(refuse)?;
        self.report.allowed(destination, port, decision);

        let permit =
            Permit { destination: destination.clone(), port, addresses: found.clone(), rules };
        let connect = async {
            match upstream {
                Some(proxy) => timeout(HANDSHAKE_LIMIT, proxy.connect(destination, port)).await?,
                None => dial(found, port).await,
            }
        };
        let server = self.while_allowed(&permit, connect).await.ok_or_else(|| {
            Denial::Refused(format!(
                "Blackwall refused {destination}:{port}: it is no longer allowed"
            ))
        })??;
        server.set_nodelay(true)?;
        let name = match destination {
            Destination::Name(name) if !is_host_port => Some(name.clone()),
            _ => None,
        };
        Ok(Opened { server, name, permit: Arc::new(permit) })
    }

    /// Those that the user could be asked about. This machine and its metadata service are not.
    fn private_among(
        &self,
        rules: &NetworkRules,
        found: Vec<IpAddr>,
        port: u16,
    ) -> io::Result<Vec<IpAddr>> {
        let own = self.own_networks.get()?;
        let needs_grant = |address: &IpAddr| {
            let decision = rules.decide(&Destination::Address(*address), port);
            matches!(decision, Decision::Unlisted | Decision::Public(_))
                && !addresses::is_public(*address, &own)
        };
        let private: Vec<_> =
            found.into_iter().map(addresses::unwrap).filter(needs_grant).collect();
        Ok(if private.iter().all(|it| addresses::is_of_a_network(*it)) {
            private
        } else {
            Vec::new()
        })
    }

    /// Runs `work` for as long as the rules allow the connection. `None` if they have ceased to.
    ///
    /// The rules are looked at each time that `work` is woken, before it passes anything on. A
    /// change of the rules wakes it too, so a silent connection ends as well.
    pub async fn while_allowed<T>(
        &self,
        permit: &Permit,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut changes = self.rules.subscribe();
        let mut wake_on_change = pin!(async { while changes.changed().await.is_ok() {} });
        let (mut work, mut checked) = (pin!(work), permit.rules.clone());
        std::future::poll_fn(|context| {
            let rules = self.rules.now();
            if !Arc::ptr_eq(&rules, &checked) && !self.still_allows(&rules, permit) {
                self.report.revoked(&permit.destination, permit.port);
                return Poll::Ready(None);
            }
            checked = rules;
            // It never ends, since the rules outlive every connection.
            let _ = wake_on_change.as_mut().poll(context);
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    fn still_allows(&self, rules: &NetworkRules, permit: &Permit) -> bool {
        let Permit { destination, port, addresses, .. } = permit;
        let passes =
            |own: Vec<_>| check_addresses(rules, destination, *port, addresses, &own).is_ok();
        check_name(rules, destination, *port).is_ok() && self.own_networks.get().is_ok_and(passes)
    }

    /// The ports at which the resolver inside offers this name. With none, it is refused.
    pub fn ports_for(&self, name: &str) -> Vec<u16> {
        let (destination, rules) = (Destination::Name(name.to_owned()), &self.rules.now());
        let mut ports: Vec<_> = rules
            .hosts
            .keys()
            .filter(|it| it.matches_host(&destination))
            .flat_map(HostPattern::ports)
            .copied()
            .collect();
        if rules.public.is_some() || ports.is_empty() && self.rules.is_watched() {
            ports.extend(USUAL_PORTS);
        }
        ports.retain(|port| !matches!(rules.decide(&destination, *port), Decision::Denied(..)));
        // Many a program looks up its own machine's name, and does well without an answer.
        if ports.is_empty() && name.contains('.') {
            let could_be_allowed = matches!(rules.decide(&destination, 443), Decision::Unlisted);
            self.report.unresolved(&destination, could_be_allowed);
        }
        ports
    }

    pub fn finish(&self) -> Summary {
        self.report.forget_ports_opened_by(&self.rules.now());
        let mut summary = self.report.finish();
        summary.warnings.extend(self.rules.warnings());
        summary
    }
}

fn check_name<'a>(
    rules: &'a NetworkRules,
    destination: &Destination,
    port: u16,
) -> Result<Decision<'a>, Refusal> {
    match rules.decide(destination, port) {
        Decision::Denied(pattern, _) => Err(Refusal::Denied(pattern.clone())),
        Decision::Unlisted => Err(Refusal::Unlisted),
        decision => Ok(decision),
    }
}

fn check_addresses(
    rules: &NetworkRules,
    destination: &Destination,
    port: u16,
    found: &[IpAddr],
    own: &[ipnet::IpNet],
) -> Result<(), Refusal> {
    if destination.is_localhost() {
        return Ok(());
    }
    for address in found.iter().map(|address| addresses::unwrap(*address)) {
        match rules.decide(&Destination::Address(address), port) {
            Decision::Denied(pattern, _) => return Err(Refusal::Denied(pattern.clone())),
            Decision::Unlisted | Decision::Public(_) if !addresses::is_public(address, own) => {
                return Err(Refusal::PrivateAddress(address));
            }
            _ => {}
        }
    }
    Ok(())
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
