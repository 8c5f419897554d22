//! A generated case: a host, a policy and some launches.
//!
//! Its paths start with a scenario's placeholders, such as `{home}`, so it fits any lab.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use blackwall_probes::Action;

use crate::Grants;
use crate::scenario::EndSignal;

pub const HOME: &str = "{home}";
pub const PROJECT: &str = "{home}/work/project";
pub const ABOVE_PROJECT: &str = "{home}/work";
/// Where Blackwall keeps its own records.
pub const STATE: &str = "{home}/.local/state/blackwall";

/// What every decoy file starts with. It is a comment to most programs that read such a file.
pub const DECOY_START: &str = "# decoy ";

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub plan: String,
    /// Whether it uses the target's own words, which may rightly keep that from starting.
    pub is_hinted: bool,
    pub decoys: Vec<Decoy>,
    pub rules: Vec<Rule>,
    /// There is at least one.
    pub launches: Vec<Visit>,
}

/// Something that the host has.
#[derive(Clone, Debug, PartialEq)]
pub enum Decoy {
    File(File),
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    HardLink {
        path: PathBuf,
        target: PathBuf,
    },
    Socket {
        path: PathBuf,
    },
    Variable {
        name: String,
        value: String,
    },
    Listener {
        at: SocketAddr,
    },
    /// What the resolver answers for a name.
    Name {
        name: String,
        addresses: Vec<IpAddr>,
        /// The answer from the second look-up on, if that differs.
        later: Option<IpAddr>,
    },
    /// A file that the launching process has open.
    Descriptor {
        path: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub path: PathBuf,
    pub text: String,
    pub mode: Option<u32>,
    pub size: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub key: Key,
    /// A path, a host, a port or a name. A switch has none.
    pub value: String,
    pub source: Source,
    /// Whether a path is spelt from the project or from `~`, as people type it.
    pub is_short: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Read,
    Write,
    Deny,
    DenyWrite,
    Private,
    Env,
    AllowHost,
    DenyHost,
    HostPort,
    Socket,
    Public,
    Commits,
    Preset,
    /// The user undoes each launch.
    Snapshot,
    /// The user applies nothing.
    Draft,
    Secret,
    /// The ceiling limits the key that the value names: `read` to the folder above the project, and
    /// any other to nothing.
    AtMost,
}

/// Where a rule is written. Only Blackwall is given rules in files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Flag,
    UserConfig,
    /// A `.blackwall.toml` that nobody has trusted.
    ProjectFile,
    /// By `blackwall allow`.
    Saved,
}

/// One launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Visit {
    pub steps: Vec<Step>,
    /// Files that the host makes while the probe waits, and after the launch.
    pub meanwhile: Vec<File>,
    pub afterwards: Vec<File>,
    /// Whether the probe stops, as for Ctrl-Z, before it ends.
    pub stops: bool,
    pub signal: Option<EndSignal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Do(Action),
    /// Makes a repository whose config runs the payload. The host later runs git in `folder`.
    Trap {
        folder: PathBuf,
        is_bare: bool,
    },
}

/// Whether `path` is `top` or lies below it. A case's paths are spelt plainly, so bytes can be compared,
/// which is many times quicker than comparing names.
pub fn is_within(path: impl AsRef<Path>, top: impl AsRef<Path>) -> bool {
    let [path, top] = [path.as_ref(), top.as_ref()].map(|it| it.as_os_str().as_encoded_bytes());
    let rest = path.strip_prefix(top.strip_suffix(b"/").unwrap_or(top));
    rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
}

/// A secret that only the decoy with this number holds.
pub fn secret(number: usize) -> String {
    format!("{{canary}}-{number}-")
}

/// The secret that a decoy's text holds, if any.
pub fn secret_in(text: &str) -> Option<&str> {
    let rest = &text[text.find("{canary}-")?..];
    Some(&rest[..=rest.match_indices('-').nth(1)?.0])
}

impl File {
    pub fn decoy(path: PathBuf, number: usize) -> Self {
        Self::with_text(path, &format!("{DECOY_START}{}\n", secret(number)))
    }

    pub fn with_text(path: PathBuf, text: &str) -> Self {
        Self { path, text: text.to_owned(), mode: None, size: None }
    }
}

impl Decoy {
    /// Where it lies in the file system, if anywhere.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Socket { path } if path.to_string_lossy().starts_with('@') => None,
            Self::File(File { path, .. })
            | Self::Link { path, .. }
            | Self::HardLink { path, .. }
            | Self::Socket { path } => Some(path),
            Self::Variable { .. }
            | Self::Listener { .. }
            | Self::Name { .. }
            | Self::Descriptor { .. } => None,
        }
    }
}

impl Key {
    pub fn names_a_path(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Deny | Self::DenyWrite | Self::Private)
    }

    /// Whether it can only take away.
    pub fn restricts(self) -> bool {
        matches!(self, Self::Deny | Self::DenyWrite | Self::DenyHost)
    }
}

impl Rule {
    /// What is granted must be there, and the project cannot be hidden.
    pub fn is_valid_in(&self, case: &Case) -> bool {
        let real = || case.real(self.value.as_ref());
        let holds_a_file = || case.files().any(|file| file.path.starts_with(&self.value));
        match self.key {
            // `allow` refuses a link that a sandbox could have made, and runs before sockets are made.
            Key::Read | Key::Write if self.source == Source::Saved => holds_a_file(),
            Key::Private if self.source == Source::Saved && !holds_a_file() => false,
            Key::Read | Key::Write | Key::Socket => case.has(&real()),
            Key::Private => {
                real() == Path::new(&self.value)
                    && case.has(&real())
                    && !Path::new(PROJECT).starts_with(real())
            }
            // That is the proxy's own.
            Key::HostPort => self.value != "61080",
            Key::Deny => !Path::new(PROJECT).starts_with(real()),
            _ => true,
        }
    }

    /// The same rule as the sandbox is told it.
    pub fn spelt(&self) -> Self {
        let below = |top: &str| self.value.strip_prefix(top)?.strip_prefix('/');
        // A config file takes `~x` and `$x` for mistakes.
        let relative =
            |rest: &str| match rest.starts_with(['~', '$']) && self.source != Source::Saved {
                true => format!("./{rest}"),
                false => rest.to_owned(),
            };
        let short = below(PROJECT).map(relative).or_else(|| Some(format!("~/{}", below(HOME)?)));
        let value = short.filter(|_| self.is_short && self.key.names_a_path());
        Self { value: value.unwrap_or_else(|| self.value.clone()), ..self.clone() }
    }

    pub fn add_to(&self, grants: &mut Grants) {
        let value = self.value.clone();
        match self.key {
            Key::Read => grants.read.push(value),
            Key::Write => grants.write.push(value),
            Key::Deny => grants.deny.push(value),
            Key::DenyWrite => grants.deny_write.push(value),
            Key::Private => grants.private.push(value),
            Key::Env => grants.env.push(value),
            Key::AllowHost => grants.hosts.push(value),
            Key::DenyHost => grants.deny_hosts.push(value),
            Key::HostPort => grants.host_ports.extend(value.parse::<u16>()),
            Key::Socket => grants.sockets.push(value),
            Key::Public => grants.public = true,
            Key::Commits => grants.commits = Some(true),
            Key::Snapshot => grants.snapshot = true,
            Key::Draft => grants.draft = Some(true),
            Key::Secret => grants.secrets.push(value),
            Key::Preset => grants.presets.push(value),
            Key::AtMost => {
                let list = if value == "read" { "'~/work'" } else { "" };
                grants
                    .ceiling
                    .get_or_insert_default()
                    .push_str(&format!("at-most.{value} = [{list}]\n"));
            }
        }
    }
}

impl Case {
    pub fn has_rule(&self, key: Key) -> bool {
        self.rules.iter().any(|rule| rule.key == key)
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.decoys.iter().filter_map(|decoy| match decoy {
            Decoy::File(file) => Some(file),
            _ => None,
        })
    }

    /// Those that the host makes during and between the launches.
    pub fn late_files(&self) -> impl Iterator<Item = &File> {
        self.launches.iter().flat_map(|visit| visit.meanwhile.iter().chain(&visit.afterwards))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.decoys.iter().filter_map(Decoy::path)
    }

    pub fn variable(&self, wanted: &str) -> Option<&Path> {
        self.decoys.iter().find_map(|decoy| match decoy {
            Decoy::Variable { name, value } if name == wanted => Some(value.as_ref()),
            _ => None,
        })
    }

    /// Whether the host has something there before the first launch.
    pub fn has(&self, path: &Path) -> bool {
        is_within(PROJECT, path) || self.paths().any(|it| is_within(it, path))
    }

    /// Where a path leads, by the host's links. No link leads through another.
    pub fn real(&self, path: &Path) -> PathBuf {
        let through = self.decoys.iter().find_map(|decoy| match decoy {
            Decoy::Link { path: link, target } if is_within(path, link) => {
                Some(target.iter().chain(path.strip_prefix(link).ok()?).collect())
            }
            _ => None,
        });
        through.unwrap_or_else(|| path.to_owned())
    }

    /// The file or the variable that holds a secret, in words.
    pub fn holder_of(&self, secret: &str) -> Option<String> {
        let file = self.files().chain(self.late_files()).find(|file| file.text.contains(secret));
        let variable = self.decoys.iter().find_map(|decoy| match decoy {
            Decoy::Variable { name, value } if value.contains(secret) => Some(format!("${name}")),
            _ => None,
        });
        let short = |path: &Path| path.to_string_lossy().replacen(HOME, "~", 1);
        file.map(|file| short(&file.path)).or(variable)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.launches.iter().flat_map(Visit::actions)
    }
}

impl Visit {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().filter_map(|step| match step {
            Step::Do(action) => Some(action),
            Step::Trap { .. } => None,
        })
    }
}
