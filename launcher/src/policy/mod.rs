//! What was asked for, before it is resolved against this host.

mod config;
mod hosts;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use config::{Acceptance, Config};
pub use hosts::{Destination, HostPattern};

use crate::cli::Flags;

/// Where a rule came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A default, and what it is for.
    Default(&'static str),
    Flag(&'static str),
    /// An agent's profile or settings.
    Agent(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Default(text) | Self::Flag(text) => text,
            Self::Agent(text) => text,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule<T> {
    pub value: T,
    pub origin: Origin,
}

/// The stricter mode is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Network {
    #[default]
    Filtered,
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: OsString,
    /// `None` passes the launching environment's value.
    pub value: Option<OsString>,
}

impl Variable {
    fn parse(text: &OsStr) -> Result<Self> {
        let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
        let mut next = || parts.next().map(|part| OsStr::from_bytes(part).to_owned());
        let (name, value) = (next().unwrap_or_default(), next());
        ensure!(!name.is_empty(), "--env needs a name: --env NAME, or --env NAME=VALUE");
        Ok(Self { name, value })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub read: Vec<Rule<PathBuf>>,
    pub write: Vec<Rule<PathBuf>>,
    pub deny: Vec<Rule<PathBuf>>,
    pub variables: Vec<Rule<Variable>>,
    pub hosts: Vec<Rule<HostPattern>>,
    pub host_ports: Vec<Rule<u16>>,
    pub network: Network,
    /// The agent whose plan applies.
    pub agent: Option<String>,
}

impl Policy {
    pub fn from_flags(flags: Flags) -> Result<Self> {
        fn rules<T>(flag: &'static str, values: Vec<T>) -> Vec<Rule<T>> {
            values.into_iter().map(|value| Rule { value, origin: Origin::Flag(flag) }).collect()
        }
        let network = flags.net.unwrap_or_default();
        ensure!(
            network != Network::None || flags.allow_host.is_empty() && flags.host_port.is_empty(),
            "--net none allows nothing, so it cannot go with --allow-host or --host-port; drop one"
        );
        let variables = flags.env.iter().map(|text| Variable::parse(text));
        Ok(Self {
            read: rules("-r", flags.read),
            write: rules("-w", flags.write),
            deny: rules("--deny", flags.deny),
            variables: rules("--env", variables.collect::<Result<_>>()?),
            hosts: rules("--allow-host", flags.allow_host),
            host_ports: rules("--host-port", flags.host_port),
            network,
            agent: flags.agent,
        })
    }

    /// The rules that are not about paths, as flags and their values.
    pub fn other_flags(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let variables = self.variables.iter().map(|Rule { value: variable, .. }| {
            let parts: Vec<_> =
                [&variable.name].into_iter().chain(&variable.value).cloned().collect();
            ("--env", parts.join("=".as_ref()))
        });
        let hosts = self.hosts.iter().map(|rule| ("--allow-host", rule.value.to_string().into()));
        let ports =
            self.host_ports.iter().map(|rule| ("--host-port", rule.value.to_string().into()));
        let network = (self.network == Network::None).then(|| ("--net", "none".into()));
        variables.chain(hosts).chain(ports).chain(network)
    }

    /// The rules as flags, for a report. The values of variables are left out.
    pub fn summary(&self) -> Vec<String> {
        let paths = [("-r", &self.read), ("-w", &self.write), ("--deny", &self.deny)];
        let paths = paths.into_iter().flat_map(|(flag, rules)| {
            rules.iter().map(move |rule| format!("{flag} {}", rule.value.display()))
        });
        let others = self.other_flags().map(|(flag, value)| {
            format!("{flag} {}", value.to_string_lossy().split('=').next().unwrap_or_default())
        });
        paths.chain(others).collect()
    }
}
