//! Limits on what a sandbox may use up.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const MEBIBYTE: u64 = 1 << 20;
/// Below this, not even a shell starts.
const LEAST_MEMORY: u64 = 16 * MEBIBYTE;
/// The kernel has no more process ids than this.
const MOST_PROCESSES: u64 = 4_000_000;
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Processes,
    Memory,
    Time,
}

/// The amount is in processes, bytes or milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub resource: Resource,
    pub amount: u64,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Processes, Self::Memory, Self::Time];

    pub fn key(self) -> &'static str {
        match self {
            Self::Processes => "max-processes",
            Self::Memory => "max-memory",
            Self::Time => "time-limit",
        }
    }

    pub fn parse(self, text: &str) -> Result<Limit> {
        let amount = match self {
            Self::Processes => {
                let count = text.parse().ok().filter(|it| (1..=MOST_PROCESSES).contains(it));
                count.with_context(|| format!("write a number from 1 to {MOST_PROCESSES}"))?
            }
            Self::Memory => {
                let size = parse_size::Config::new().with_binary().parse_size(text).ok();
                let size = size.filter(|it| (LEAST_MEMORY..=i64::MAX as u64).contains(it));
                size.context("write a size of at least 16M, as in 512M or 4G")?
            }
            Self::Time => {
                let seconds = text.parse().map(Duration::from_secs);
                let time = seconds.or_else(|_| humantime::parse_duration(text)).unwrap_or_default();
                ensure!(
                    time.as_millis() > 0 && time <= LONGEST,
                    "write a duration of up to a year, as in 90s, 30m or 2h"
                );
                time.as_millis().try_into()?
            }
        };
        Ok(Limit { resource: self, amount })
    }
}

/// The amount, as a flag takes it.
impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.resource, self.amount) {
            (Resource::Memory, bytes) if bytes % (1 << 30) == 0 => write!(out, "{}G", bytes >> 30),
            (Resource::Memory, bytes) if bytes % MEBIBYTE == 0 => write!(out, "{}M", bytes >> 20),
            (Resource::Time, time) => {
                let words = humantime::format_duration(Duration::from_millis(time)).to_string();
                out.write_str(&words.replace(' ', ""))
            }
            (_, amount) => write!(out, "{amount}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Resource::{Memory, Processes, Time};

    #[test]
    fn a_limit_reads_back_as_it_prints() {
        for (resource, text, amount) in [
            (Processes, "64", 64),
            (Memory, "1.5g", 3 << 29),
            (Memory, "512 MiB", 512 << 20),
            (Memory, "20000001", 20_000_001),
            (Time, "90", 90_000),
            (Time, "1h 30m", 5_400_000),
            (Time, "250ms", 250),
        ] {
            let limit = resource.parse(text).unwrap();
            assert_eq!(limit.amount, amount, "{text}");
            assert_eq!(resource.parse(&limit.to_string()).unwrap(), limit);
        }
    }

    #[test]
    fn a_limit_that_nothing_could_meet_is_refused() {
        let bad = [(Processes, "0"), (Processes, "-1"), (Memory, "512"), (Memory, "lots")];
        for (resource, text) in bad.into_iter().chain([(Time, "0"), (Time, "soon"), (Time, "9y")]) {
            assert!(resource.parse(text).is_err(), "{text}");
        }
    }
}
