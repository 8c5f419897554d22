//! Ports inside, and the ports of the host's loopback at which they appear.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

/// Each port takes two sockets.
const RANGE_LIMIT: usize = 1000;

/// Both ranges are equally long.
#[derive(Clone, Debug, PartialEq)]
pub struct Publication {
    on_host: RangeInclusive<u16>,
    inside: RangeInclusive<u16>,
}

impl Publication {
    /// Each port of the host's, with the one inside that it leads to.
    pub fn pairs(&self) -> impl Iterator<Item = (u16, u16)> + use<> {
        self.on_host.clone().zip(self.inside.clone())
    }
}

impl FromStr for Publication {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            let range = first.parse::<u16>().ok()?..=last.parse().ok()?;
            (*range.start() > 0 && !range.is_empty()).then_some(range)
        };
        let (on_host, inside) = text.split_once(':').unwrap_or((text, text));
        let (on_host, inside) = range(on_host).zip(range(inside)).context(
            "a port is from 1 to 65535; write 3000, 8080:3000 with the host's first, or 3000-3005",
        )?;
        ensure!(on_host.len() == inside.len(), "the two ranges must be equally long");
        ensure!(inside.len() <= RANGE_LIMIT, "a range holds at most {RANGE_LIMIT} ports");
        Ok(Self { on_host, inside })
    }
}

impl fmt::Display for Publication {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let spell = |range: &RangeInclusive<u16>| match range.len() {
            1 => range.start().to_string(),
            _ => format!("{}-{}", range.start(), range.end()),
        };
        match self.on_host == self.inside {
            true => out.write_str(&spell(&self.inside)),
            false => write!(out, "{}:{}", spell(&self.on_host), spell(&self.inside)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_names_its_pairs_and_prints_as_it_was_written() {
        for (text, pairs) in [
            ("3000", &[(3000, 3000)][..]),
            ("8080:3000", &[(8080, 3000)]),
            ("65534-65535:1-2", &[(65534, 1), (65535, 2)]),
        ] {
            let ports: Publication = text.parse().unwrap();
            assert_eq!((&*Vec::from_iter(ports.pairs()), &*ports.to_string()), (pairs, text));
        }
        for text in ["", "0", "5-4", "1-2:3", "1:2:3", "1-2000", "70000", "0.0.0.0:80"] {
            assert!(text.parse::<Publication>().is_err(), "{text}");
        }
    }
}
