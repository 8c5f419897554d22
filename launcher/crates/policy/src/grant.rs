//! What the user would have to grant for a destination to be allowed.

use std::fmt;

use super::{Destination, HostPattern, Preset};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    HostPort(u16),
    Preset(&'static str),
    Host(HostPattern),
}

impl Grant {
    /// The grant that opens this host and no other.
    pub fn narrowest(destination: &Destination, port: u16) -> Self {
        if destination.is_this_machine() {
            return Self::HostPort(port);
        }
        Self::Host(HostPattern::usual(destination.clone(), port))
    }

    /// The preset that has this host if one does, and otherwise the narrowest grant.
    pub fn usual(destination: &Destination, port: u16) -> Self {
        let preset = Preset::all().iter().find(|preset| preset.allows(destination, port));
        preset.map_or_else(|| Self::narrowest(destination, port), |it| Self::Preset(it.name))
    }

    /// Whether saving it reaches sandboxes that are running.
    pub fn counts_at_once(&self) -> bool {
        !cfg!(target_os = "macos") || !matches!(self, Self::HostPort(_))
    }

    /// As a launch takes it.
    pub fn flag(&self) -> String {
        match self {
            Self::Host(pattern) => format!("--allow-host {pattern}"),
            _ => self.to_string(),
        }
    }
}

/// As `blackwall allow` takes it.
impl fmt::Display for Grant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::HostPort(port) => write!(out, "--host-port {port}"),
            Self::Preset(name) => write!(out, "--{name}"),
            Self::Host(pattern) => write!(out, "{pattern}"),
        }
    }
}

/// The flag with which a launch would allow a destination.
pub fn flag_for(destination: &Destination, port: u16) -> String {
    Grant::usual(destination, port).flag()
}
