//! What was asked for, before it is resolved against this host.

mod acceptance;
pub mod agent;
mod ceiling;
pub mod config;
mod defaults;
mod difference;
mod draft;
mod grant;
mod hosts;
pub mod import;
mod limit;
mod origin;
pub mod preset;
mod publication;
mod secret;
mod setting;
mod width;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use acceptance::Acceptance;
use anyhow::{Result, bail};
use blackwall_paths::Host;
pub use ceiling::{Bound, Ceiling, Excess};
pub use defaults::{DEFAULTS, System};
pub use difference::Difference;
pub use draft::{Draft, check_draft_name};
pub use grant::{Grant, flag_for};
pub use hosts::{Destination, HostPattern};
pub use limit::{Limit, Resource};
pub use origin::{Origin, Reason};
pub use preset::Preset;
pub use publication::Publication;
pub use secret::{GitHub, Login, Secret};
pub use setting::{Backend, Git, Network, Setting, Variable};

/// The name and the JSON of each recipe for auditing another sandbox, gathered by the build script.
pub const RECIPE_SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

/// The name of a project's config file.
pub const PROJECT_FILE: &str = ".blackwall.toml";

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Rule<T> {
    pub value: T,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub struct Policy {
    pub read: Vec<Rule<PathBuf>>,
    pub write: Vec<Rule<PathBuf>>,
    pub deny: Vec<Rule<PathBuf>>,
    pub deny_write: Vec<Rule<PathBuf>>,
    pub private: Vec<Rule<PathBuf>>,
    pub variables: Vec<Rule<Variable>>,
    pub secrets: Vec<Rule<Secret>>,
    pub github: Vec<Rule<GitHub>>,
    pub sign: Option<Rule<bool>>,
    pub login: Option<Rule<Login>>,
    pub hosts: Vec<Rule<HostPattern>>,
    pub denied_hosts: Vec<Rule<HostPattern>>,
    pub host_ports: Vec<Rule<u16>>,
    pub published: Vec<Rule<Publication>>,
    pub sockets: Vec<Rule<PathBuf>>,
    pub share_loopback: Option<Rule<bool>>,
    pub system_trust: Option<Rule<bool>>,
    pub gpu: Option<Rule<bool>>,
    pub limits: BTreeMap<Resource, Rule<Limit>>,
    /// `None` if nothing has said.
    pub backend: Option<Backend>,
    pub network: Option<Rule<Network>>,
    pub git: Option<Rule<Git>>,
    pub snapshot: Option<Rule<bool>>,
    /// It is never [`Draft::Off`].
    pub draft: Option<Rule<Draft>>,
    pub presets: BTreeMap<&'static str, Rule<bool>>,
    /// The agent whose plan applies.
    pub agent: Option<String>,
    /// The same as a file gives it, even if a flag names another.
    pub configured_agent: Option<String>,
    /// Whether an agent's permission prompts stay on.
    pub prompts: bool,
    /// Whether a preset that was merely detected brings no host.
    pub is_offline: bool,
    pub quiet: bool,
    pub acceptances: Vec<Acceptance>,
    pub ceiling: Option<Arc<Ceiling>>,

    /// The files of `--config`, which no sandbox may change.
    pub files: Vec<PathBuf>,
    /// The files of the saved grants that count here. Their rules can be revoked during a run.
    pub saved_files: Vec<PathBuf>,
    /// At a project's first launch, the presets that were detected, to be remembered.
    pub first_launch: Option<Vec<&'static str>>,
    /// Presets whose marker a sandbox may have made, each with that file.
    pub suggested_presets: Vec<(&'static str, PathBuf)>,
    /// Rules that an untrusted file asked for in vain.
    pub left_out: Vec<Rule<Setting>>,
    /// What the user is told of those.
    pub trust_notes: Vec<String>,
    /// Stored rules that the ceiling has kept out.
    pub excess: Vec<Excess>,
    pub notes: Vec<String>,
}

impl Policy {
    /// A policy that holds only what the ceiling adds to every launch.
    pub fn under(ceiling: Option<Ceiling>) -> Self {
        let mut policy = Self::default();
        if let Some(ceiling) = ceiling {
            ceiling.imposed_rules().for_each(|rule| policy.add(rule.clone()));
            policy.acceptances.clone_from(&ceiling.always.acceptances);
            policy.ceiling = Some(Arc::new(ceiling));
        }
        policy
    }

    /// Adds a rule that is within the ceiling. Beyond it, a flag is an error, and any other is left out.
    pub fn admit(&mut self, rule: Rule<Setting>, host: &Host) -> Result<()> {
        let refusal =
            self.ceiling.as_ref().and_then(|it| Some((it, it.refusal(&rule.value, host)?)));
        match (refusal, &rule.origin) {
            (None, _) => self.add(rule),
            (Some((ceiling, bound)), Origin::Flag(flag)) => {
                let what = rule.value.to_string().replacen(&rule.value.flag(), flag, 1);
                bail!("{}", ceiling.explain(what, bound))
            }
            (Some((_, bound)), _) => self.excess.push(Excess {
                what: rule.value.to_string(),
                origin: rule.origin,
                bound,
            }),
        }
        Ok(())
    }

    pub fn admit_acceptances(&mut self, acceptances: Vec<Acceptance>, file: &std::path::Path) {
        for acceptance in acceptances {
            match self.ceiling.as_ref().and_then(|it| it.refusal_to_accept(&acceptance.id)) {
                None => self.acceptances.push(acceptance),
                Some(bound) => self.excess.push(Excess {
                    what: format!("the acceptance of {}", acceptance.id),
                    origin: Origin::Profile(file.display().to_string()),
                    bound,
                }),
            }
        }
    }

    /// Lists grow, the lowest limit stands, and of any other setting the last.
    pub fn add(&mut self, Rule { value, origin }: Rule<Setting>) {
        match value {
            Setting::Read(value) => self.read.push(Rule { value, origin }),
            Setting::Write(value) => self.write.push(Rule { value, origin }),
            Setting::Deny(value) => self.deny.push(Rule { value, origin }),
            Setting::DenyWrite(value) => self.deny_write.push(Rule { value, origin }),
            Setting::Private(value) => self.private.push(Rule { value, origin }),
            Setting::Gpu(value) => self.gpu = Some(Rule { value, origin }),
            Setting::Limit(value) => {
                match self.limits.get(&value.resource).filter(|it| it.value.amount < value.amount) {
                    None => drop(self.limits.insert(value.resource, Rule { value, origin })),
                    Some(lower) if matches!(origin, Origin::Flag(_)) => self.notes.push(format!(
                        "--{} stays at {} ({}), since the lowest limit counts",
                        value.resource.key(),
                        lower.value,
                        lower.origin
                    )),
                    Some(_) => {}
                }
            }
            Setting::Env(value) => self.variables.push(Rule { value, origin }),
            Setting::Secret(value) => self.secrets.push(Rule { value, origin }),
            Setting::GitHub(value) => self.github.push(Rule { value, origin }),
            Setting::Sign(value) => self.sign = value.then_some(Rule { value, origin }),
            Setting::Login(value) => self.login = Some(Rule { value, origin }),
            Setting::AllowHost(value) => self.hosts.push(Rule { value, origin }),
            Setting::DenyHost(value) => self.denied_hosts.push(Rule { value, origin }),
            Setting::HostPort(value) => self.host_ports.push(Rule { value, origin }),
            Setting::Publish(value) => self.published.push(Rule { value, origin }),
            Setting::Socket(value) => self.sockets.push(Rule { value, origin }),
            Setting::SystemTrust(value) => self.system_trust = Some(Rule { value, origin }),
            Setting::ShareLoopback(value) => self.share_loopback = Some(Rule { value, origin }),
            Setting::Net(value) => self.network = Some(Rule { value, origin }),
            Setting::Git(value) => self.git = Some(Rule { value, origin }),
            Setting::Preset(name, value) => drop(self.presets.insert(name, Rule { value, origin })),
            Setting::Snapshot(value) => self.snapshot = Some(Rule { value, origin }),
            Setting::Draft(value) => {
                self.draft = (value != Draft::Off).then_some(Rule { value, origin })
            }
            Setting::As(agent) => {
                if !matches!(origin, Origin::Flag(_)) {
                    self.configured_agent = Some(agent.clone());
                }
                self.agent = Some(agent);
            }
            Setting::Prompts(prompts) => self.prompts = prompts,
            Setting::Quiet(quiet) => self.quiet = quiet,
        }
    }

    pub fn has_network(&self) -> bool {
        self.network.as_ref().is_none_or(|rule| rule.value != Network::None)
    }

    pub fn is_for_mac(&self) -> bool {
        self.backend.unwrap_or(Backend::USUAL) == Backend::Seatbelt
    }

    pub fn may_commit(&self) -> bool {
        self.git.as_ref().is_some_and(|rule| rule.value == Git::Commit)
    }

    /// Whether a rule says so, and not only the default.
    pub fn keeps_git_read_only(&self) -> bool {
        self.git.as_ref().is_some_and(|rule| rule.value == Git::ReadOnly)
    }

    /// Whether git can commit inside, if only to a draft.
    pub fn lets_git_write(&self) -> bool {
        self.may_commit() || self.draft.is_some() && !self.keeps_git_read_only()
    }

    pub fn uses(&self, preset: &Preset) -> bool {
        self.presets.get(preset.name).is_some_and(|rule| rule.value)
    }

    /// The rules in effect that shape a plan, as flags could say them.
    pub fn settings(&self) -> Vec<Rule<Setting>> {
        fn each<'a, T: Clone + 'a>(
            rules: impl IntoIterator<Item = &'a Rule<T>>,
            setting: fn(T) -> Setting,
        ) -> Vec<Rule<Setting>> {
            let one = |rule: &Rule<T>| Rule {
                value: setting(rule.value.clone()),
                origin: rule.origin.clone(),
            };
            rules.into_iter().map(one).collect()
        }
        let presets = self.presets.iter().filter(|(_, rule)| rule.value);
        let presets = presets.map(|(name, rule)| Rule {
            value: Setting::Preset(name, true),
            origin: rule.origin.clone(),
        });
        [
            each(&self.read, Setting::Read),
            each(&self.write, Setting::Write),
            each(&self.deny, Setting::Deny),
            each(&self.deny_write, Setting::DenyWrite),
            each(&self.private, Setting::Private),
            each(&self.variables, Setting::Env),
            each(&self.secrets, Setting::Secret),
            each(&self.github, Setting::GitHub),
            each(&self.sign, Setting::Sign),
            each(&self.login, Setting::Login),
            each(self.hosts.iter().filter(|_| self.has_network()), Setting::AllowHost),
            each(&self.denied_hosts, Setting::DenyHost),
            each(self.host_ports.iter().filter(|_| self.has_network()), Setting::HostPort),
            each(self.published.iter().filter(|_| self.has_network()), Setting::Publish),
            each(&self.sockets, Setting::Socket),
            each(self.share_loopback.iter().filter(|rule| rule.value), Setting::ShareLoopback),
            each(self.system_trust.iter().filter(|rule| rule.value), Setting::SystemTrust),
            each(self.gpu.iter().filter(|rule| rule.value), Setting::Gpu),
            each(self.limits.values(), Setting::Limit),
            each(&self.network, Setting::Net),
            each(&self.git, Setting::Git),
            each(self.snapshot.iter().filter(|rule| rule.value), Setting::Snapshot),
            each(&self.draft, Setting::Draft),
            presets.collect(),
        ]
        .concat()
    }
}
