//! One thing that a flag, or a key of a config file, can say.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::{Draft, GitHub, HostPattern, Limit, Login, Publication, Secret};

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Read(PathBuf),
    Write(PathBuf),
    Deny(PathBuf),
    DenyWrite(PathBuf),
    Private(PathBuf),
    Env(Variable),
    Secret(Secret),
    GitHub(GitHub),
    Sign(bool),
    Login(Login),
    AllowHost(HostPattern),
    DenyHost(HostPattern),
    HostPort(u16),
    Publish(Publication),
    Socket(PathBuf),
    ShareLoopback(bool),
    SystemTrust(bool),
    Gpu(bool),
    Limit(Limit),
    Net(Network),
    Git(Git),
    Snapshot(bool),
    Draft(Draft),
    Preset(&'static str, bool),
    As(String),
    Prompts(bool),
    Quiet(bool),
}

/// The stricter mode is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "kebab-case"))]
pub enum Network {
    Public,
    #[default]
    Filtered,
    None,
}

/// The stricter mode is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "kebab-case"))]
pub enum Git {
    Commit,
    #[default]
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Native,
    Bwrap,
    Seatbelt,
}

impl Backend {
    /// The one that is tried first on this system.
    pub const USUAL: Self = if cfg!(target_os = "macos") { Self::Seatbelt } else { Self::Native };

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Bwrap => "bwrap",
            Self::Seatbelt => "seatbelt",
        }
    }

    /// On a Mac, it is the sandbox's fixed profile that opens a port of the host's.
    pub fn opens_ports_by_proxy(self) -> bool {
        self != Self::Seatbelt
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: OsString,
    /// `None` passes the launching environment's value.
    pub value: Option<OsString>,
}

impl Variable {
    pub fn parse(text: &OsStr) -> Result<Self> {
        let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
        let mut next = || parts.next().map(|part| OsStr::from_bytes(part).to_owned());
        let (name, value) = (next().unwrap_or_default(), next());
        ensure!(!name.is_empty(), "--env needs a name: --env NAME, or --env NAME=VALUE");
        Ok(Self { name, value })
    }
}

impl Setting {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Deny(_) => "deny",
            Self::DenyWrite(_) => "deny-write",
            Self::Private(_) => "private",
            Self::Env(_) => "env",
            Self::Secret(_) => "secret",
            Self::GitHub(_) => "github",
            Self::Sign(_) => "sign",
            Self::Login(_) => "login",
            Self::AllowHost(_) => "allow-host",
            Self::DenyHost(_) => "deny-host",
            Self::HostPort(_) => "host-port",
            Self::Publish(_) => "publish",
            Self::Socket(_) => "socket",
            Self::ShareLoopback(_) => "share-loopback",
            Self::SystemTrust(_) => "system-trust",
            Self::Gpu(_) => "gpu",
            Self::Limit(limit) => limit.resource.key(),
            Self::Net(_) => "net",
            Self::Git(_) => "git",
            Self::Snapshot(_) => "snapshot",
            Self::Draft(_) => "draft",
            Self::Preset(name, _) => name,
            Self::As(_) => "as",
            Self::Prompts(_) => "prompts",
            Self::Quiet(_) => "quiet",
        }
    }

    pub fn flag(&self) -> String {
        match self {
            Self::Read(_) | Self::Write(_) | Self::Quiet(_) => format!("-{:.1}", self.key()),
            _ => format!("--{}", self.key()),
        }
    }

    /// What follows the flag, if anything does.
    pub fn argument(&self) -> Option<OsString> {
        Some(match self {
            Self::Read(path)
            | Self::Write(path)
            | Self::Deny(path)
            | Self::DenyWrite(path)
            | Self::Private(path)
            | Self::Socket(path) => path.into(),
            Self::Env(Variable { name, value }) => {
                [name].into_iter().chain(value).cloned().collect::<Vec<_>>().join("=".as_ref())
            }
            Self::AllowHost(pattern) | Self::DenyHost(pattern) => pattern.to_string().into(),
            Self::Secret(secret) => secret.to_string().into(),
            Self::GitHub(rule) => rule.to_string().into(),
            Self::Login(mode) => mode.to_possible_value()?.get_name().into(),
            Self::HostPort(port) => port.to_string().into(),
            Self::Publish(ports) => ports.to_string().into(),
            Self::Limit(limit) => limit.to_string().into(),
            Self::Net(mode) => mode.to_possible_value()?.get_name().into(),
            Self::Git(mode) => mode.to_possible_value()?.get_name().into(),
            Self::As(name) | Self::Draft(Draft::Named(name)) => name.into(),
            Self::ShareLoopback(_)
            | Self::SystemTrust(_)
            | Self::Sign(_)
            | Self::Snapshot(_)
            | Self::Draft(_)
            | Self::Gpu(_)
            | Self::Preset(..)
            | Self::Prompts(_)
            | Self::Quiet(_) => {
                return None;
            }
        })
    }

    pub fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Read(path)
            | Self::Write(path)
            | Self::Deny(path)
            | Self::DenyWrite(path)
            | Self::Private(path)
            | Self::Socket(path) => Some(path),
            _ => None,
        }
    }

    /// Whether its key holds a list, to which each source adds.
    pub fn is_listed(&self) -> bool {
        !matches!(
            self,
            Self::ShareLoopback(_)
                | Self::SystemTrust(_)
                | Self::Gpu(_)
                | Self::Limit(_)
                | Self::Net(_)
                | Self::Git(_)
                | Self::Sign(_)
                | Self::Login(_)
                | Self::Snapshot(_)
                | Self::Draft(_)
                | Self::Preset(..)
                | Self::As(_)
                | Self::Prompts(_)
                | Self::Quiet(_)
        )
    }

    /// Whether it says what a sandbox may do, and not only how one command speaks.
    pub fn is_policy(&self) -> bool {
        !matches!(self, Self::Quiet(_))
    }

    /// Whether running sandboxes follow when this is taken out of the saved grants.
    pub fn is_revoked_at_once(&self) -> bool {
        let proxy_has_host_ports = Backend::USUAL.opens_ports_by_proxy();
        match self {
            Self::AllowHost(it) => proxy_has_host_ports || it.localhost_ports().is_none(),
            Self::HostPort(_) | Self::Publish(_) => proxy_has_host_ports,
            _ => *self == Self::Net(Network::Public),
        }
    }

    /// Whether it can only take away, whatever else the policy says.
    pub fn tightens(&self) -> bool {
        matches!(
            self,
            Self::Deny(_)
                | Self::DenyWrite(_)
                | Self::DenyHost(_)
                | Self::ShareLoopback(false)
                | Self::SystemTrust(false)
                | Self::Gpu(false)
                | Self::Limit(_)
                | Self::Net(Network::None)
                | Self::Git(Git::ReadOnly)
                | Self::Sign(false)
                | Self::Login(Login::Outside)
                | Self::Snapshot(true)
                | Self::Preset(_, false)
                | Self::Prompts(true)
                | Self::Quiet(false)
        )
    }
}

/// As a flag, with a variable's value left out.
impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.argument()) {
            (Self::Env(variable), _) => write!(out, "--env {}", variable.name.display()),
            (Self::Draft(Draft::Named(name)), _) => write!(out, "--draft={name}"),
            (
                Self::ShareLoopback(false)
                | Self::SystemTrust(false)
                | Self::Sign(false)
                | Self::Snapshot(false)
                | Self::Draft(Draft::Off)
                | Self::Gpu(false)
                | Self::Preset(_, false)
                | Self::Prompts(false)
                | Self::Quiet(false),
                _,
            ) => {
                write!(out, "{} = false", self.key())
            }
            (_, Some(argument)) => write!(out, "{} {}", self.flag(), argument.display()),
            (_, None) => out.write_str(&self.flag()),
        }
    }
}
