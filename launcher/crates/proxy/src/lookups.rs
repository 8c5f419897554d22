//! Looking names up. An answer is kept for a moment, and checked anew for each connection.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const KEPT_FOR: Duration = Duration::from_secs(2);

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
