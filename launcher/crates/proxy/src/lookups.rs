//! Looking names up. An answer is kept for a moment, and checked anew for each connection.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use blackwall_policy::Destination;

const KEPT_FOR: Duration = Duration::from_secs(2);

/// The addresses that /etc/hosts gives a name. No query leaves this machine.
pub fn in_hosts_file(destination: &Destination) -> Vec<IpAddr> {
    let Destination::Name(name) = destination else { return Vec::new() };
    let text = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        words.next()?.parse().ok().filter(|_| words.any(|it| it.eq_ignore_ascii_case(name)))
    };
    text.lines().filter_map(address).collect()
}

#[derive(Default)]
pub struct Lookups(Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>);

impl Lookups {
    pub async fn of(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let known = || self.0.lock().expect("no holder panics");
        if let Some((_, found)) = known().get(name).filter(|(since, _)| since.elapsed() < KEPT_FOR)
        {
            return Ok(found.clone());
        }
        let found: Vec<_> =
            tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect();
        let mut known = known();
        known.retain(|_, (since, _)| since.elapsed() < KEPT_FOR);
        known.insert(name.to_owned(), (Instant::now(), found.clone()));
        Ok(found)
    }
}
