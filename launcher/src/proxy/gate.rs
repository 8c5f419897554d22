//! The one place where a connection is decided on and made.
//!
//! A name is matched before it is looked up, and looked up once. Every address is checked, and
//! only a checked address is dialled.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::addresses;
use crate::plan::{Decision, NetworkRules};
use crate::policy::{Destination, HostPattern};

/// How long one address may stay silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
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

pub struct Gate {
    rules: NetworkRules,
    /// The flags that would have allowed what was refused.
    wanted: Mutex<BTreeSet<String>>,
}

impl Gate {
    pub fn new(rules: NetworkRules) -> Self {
        Self { rules, wanted: Mutex::default() }
    }

    pub async fn open(&self, destination: &Destination, port: u16) -> Result<TcpStream, Denial> {
        let stream = dial(self.check(destination, port).await?, port).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn check(&self, destination: &Destination, port: u16) -> Result<Vec<IpAddr>, Denial> {
        match self.rules.decide(destination, port) {
            Decision::Denied(pattern, _) => return Err(denied(destination, pattern)),
            Decision::HostPort(_) => {
                return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
            }
            Decision::Unlisted => {
                return Err(self.refuse(
                    destination,
                    port,
                    format!("{destination}:{port} is not an allowed host"),
                ));
            }
            Decision::Allowed(..) => {}
        }
        let found: Vec<_> = match destination {
            Destination::Address(address) => vec![*address],
            Destination::Name(name) => tokio::net::lookup_host((name.as_str(), port))
                .await?
                .map(|found| found.ip())
                .collect(),
        };
        let own = addresses::own_networks()?;
        for address in found.iter().map(|address| addresses::unwrap(*address)) {
            let literal = Destination::Address(address);
            match self.rules.decide(&literal, port) {
                Decision::Denied(pattern, _) => return Err(denied(destination, pattern)),
                Decision::Unlisted if !addresses::is_public(address, &own) => {
                    let why = format!(
                        "{destination} is at {address}, which is this machine or its private network"
                    );
                    return Err(self.refuse(&literal, port, why));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn refuse(&self, needed: &Destination, port: u16, why: String) -> Denial {
        let flag = HostPattern::flag_for(needed, port);
        let words = format!(
            "Blackwall refused this: {why}. The user can allow it by starting blackwall with {flag}"
        );
        let mut wanted = self.wanted.lock().expect("no holder panics");
        let expected = self.rules.unneeded.iter().any(|pattern| pattern.matches(needed, port));
        if wanted.len() < REFUSALS_KEPT && !expected {
            wanted.insert(flag);
        }
        Denial::Refused(words)
    }

    pub fn summary(&self) -> Option<String> {
        let wanted = self.wanted.lock().expect("no holder panics");
        let flags: Vec<_> = wanted.iter().map(String::as_str).collect();
        (!flags.is_empty()).then(|| {
            format!("connections were refused; if you trust them, add {}", flags.join(" "))
        })
    }
}

fn denied(destination: &Destination, pattern: &HostPattern) -> Denial {
    Denial::Refused(format!(
        "Blackwall refused this: {destination} falls under --deny-host {pattern}"
    ))
}

/// Connects to the first of `addresses` that answers, so that a dead one causes no long stall.
async fn dial(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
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
