//! The flags that make up a policy.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_policy::{
    Backend, Draft, Git, GitHub, HostPattern, Limit, Login, Network, Origin, Preset, Publication,
    Resource, Rule, Secret, Setting, Variable, agent,
};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};

#[derive(Args, Default)]
#[command(next_help_heading = "Policy")]
pub struct Flags {
    /// Make a path readable
    #[arg(short, value_name = "PATH", allow_hyphen_values = true)]
    read: Vec<PathBuf>,
    /// Make a path writable
    #[arg(short, value_name = "PATH", allow_hyphen_values = true)]
    write: Vec<PathBuf>,
    /// Hide a path or a pattern, even inside a grant
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    deny: Vec<PathBuf>,
    /// Keep a path or a pattern read-only, even inside a grant
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    deny_write: Vec<PathBuf>,
    /// Make a path writable, private to the project and kept between runs
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    private: Vec<PathBuf>,
    /// Pass or set one variable
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Lend a variable's value for one host, and keep it out of the sandbox
    #[arg(long, value_name = "NAME=HOST[:PORT]")]
    secret: Vec<String>,
    /// Lend your GitHub token to read one repository, and to push to branches such as agent/*
    #[arg(long, value_name = "OWNER/REPO[:BRANCH]")]
    github: Vec<GitHub>,
    /// Sign commits with your key, which stays outside
    #[arg(long)]
    sign: bool,
    /// Where the agent's own login is [default: outside]
    #[arg(long, value_name = "WHERE")]
    login: Option<Login>,
    /// Allow a host; *.x.org covers subdomains, and no port means 80 and 443
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostPattern>,
    /// Refuse a host, whatever allows it
    #[arg(long, value_name = "HOST[:PORT]")]
    deny_host: Vec<HostPattern>,
    /// Make one port of the host's loopback reachable
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    host_port: Vec<u16>,
    /// Make ports inside reachable on the host's loopback: 3000, 8080:3000 or 3000-3005
    #[arg(long, value_name = "[HOST:]N")]
    publish: Vec<Publication>,
    /// Make one of the host's Unix sockets reachable
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    socket: Vec<PathBuf>,
    /// On macOS, bind and connect to any port of this machine
    #[arg(long)]
    share_loopback: bool,
    /// On macOS, let programs verify certificates through the system, past the proxy
    #[arg(long)]
    system_trust: bool,
    /// Pass the graphics devices in
    #[arg(long)]
    gpu: bool,
    /// Limit how many processes and threads exist at once
    #[arg(long, value_name = "N", value_parser = |it: &str| Resource::Processes.parse(it))]
    max_processes: Vec<Limit>,
    /// Limit the memory, as in 4G
    #[arg(long, value_name = "SIZE", value_parser = |it: &str| Resource::Memory.parse(it))]
    max_memory: Vec<Limit>,
    /// End the run after this long, as in 30m
    #[arg(long, value_name = "DURATION", value_parser = |it: &str| Resource::Time.parse(it))]
    time_limit: Vec<Limit>,
    /// How much network there is [default: filtered]
    #[arg(long, value_name = "MODE")]
    net: Option<Network>,
    /// What git may do [default: read-only]
    #[arg(long, value_name = "MODE")]
    git: Option<Git>,
    /// Take a snapshot first, for diff and undo, as agents and shells do anyway
    #[arg(long)]
    snapshot: bool,
    /// Work on a copy-on-write view of the project, until apply; a name enters that draft again
    #[arg(long, value_name = "NAME", require_equals = true)]
    draft: Option<Option<Draft>>,
    #[command(flatten)]
    presets: Presets,
    /// Use an agent's plan
    #[arg(long = "as", value_name = "AGENT", value_parser = PossibleValuesParser::new(agent::names()))]
    pub agent: Option<String>,
    /// Leave the agent's permission prompts on
    #[arg(long)]
    prompts: bool,
    /// Add the rules of a config file
    #[arg(long, value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// What enforces the plan [default: the first that works here]
    #[arg(long, value_name = "NAME")]
    pub backend: Option<Backend>,
    /// Show the plan, and run nothing
    #[arg(long)]
    pub print: bool,
    /// Whether that is shown as JSON. Some commands have a `--json` of their own, so it is set apart.
    #[arg(skip)]
    pub json: bool,
    /// Print only errors and warnings
    #[arg(short)]
    quiet: bool,
}

impl Flags {
    /// Adds the flags that came after the subcommand. Of two modes, the stricter stands.
    pub fn and(mut self, later: Self) -> Self {
        self.read.extend(later.read);
        self.write.extend(later.write);
        self.deny.extend(later.deny);
        self.deny_write.extend(later.deny_write);
        self.private.extend(later.private);
        self.max_processes.extend(later.max_processes);
        self.max_memory.extend(later.max_memory);
        self.time_limit.extend(later.time_limit);
        self.gpu |= later.gpu;
        self.snapshot |= later.snapshot;
        self.draft = later.draft.or(self.draft);
        self.json |= later.json;
        self.env.extend(later.env);
        self.secret.extend(later.secret);
        self.github.extend(later.github);
        self.sign |= later.sign;
        self.login = self.login.max(later.login);
        self.allow_host.extend(later.allow_host);
        self.deny_host.extend(later.deny_host);
        self.host_port.extend(later.host_port);
        self.publish.extend(later.publish);
        self.socket.extend(later.socket);
        self.presets.0.extend(later.presets.0);
        self.config.extend(later.config);
        self.net = self.net.max(later.net);
        self.git = self.git.max(later.git);
        self.agent = later.agent.or(self.agent);
        self.backend = later.backend.or(self.backend);
        self.share_loopback |= later.share_loopback;
        self.system_trust |= later.system_trust;
        self.prompts |= later.prompts;
        self.print |= later.print;
        self.quiet |= later.quiet;
        self
    }

    /// The policy that these flags and the config files make up.
    pub fn load_policy(&self, host: &blackwall_paths::Host) -> Result<blackwall_policy::Policy> {
        blackwall_plan::load_policy(self.arguments()?, host)
    }

    pub fn arguments(&self) -> Result<blackwall_plan::Arguments> {
        let (backend, config, settings) = (self.backend, self.config.clone(), self.settings()?);
        Ok(blackwall_plan::Arguments { backend, config, settings, trusts_project: false })
    }

    pub fn settings(&self) -> Result<Vec<Rule<Setting>>> {
        fn each<'a, T: Clone + 'a>(
            values: impl IntoIterator<Item = &'a T>,
            setting: fn(T) -> Setting,
        ) -> Vec<Setting> {
            values.into_iter().cloned().map(setting).collect()
        }
        let variables: Vec<_> =
            self.env.iter().map(|text| Variable::parse(text)).collect::<Result<_>>()?;
        let secrets: Vec<Secret> = self
            .secret
            .iter()
            .map(|it| it.parse().context("bad --secret"))
            .collect::<Result<_>>()?;
        let settings = [
            each(&self.read, Setting::Read),
            each(&self.write, Setting::Write),
            each(&self.deny, Setting::Deny),
            each(&self.deny_write, Setting::DenyWrite),
            each(&self.private, Setting::Private),
            each(self.gpu.then_some(&true), Setting::Gpu),
            each(
                self.max_processes.iter().chain(&self.max_memory).chain(&self.time_limit),
                Setting::Limit,
            ),
            each(&variables, Setting::Env),
            each(&secrets, Setting::Secret),
            each(&self.github, Setting::GitHub),
            each(self.sign.then_some(&true), Setting::Sign),
            each(&self.login, Setting::Login),
            each(&self.allow_host, Setting::AllowHost),
            each(&self.deny_host, Setting::DenyHost),
            each(&self.host_port, Setting::HostPort),
            each(&self.publish, Setting::Publish),
            each(&self.socket, Setting::Socket),
            each(self.share_loopback.then_some(&true), Setting::ShareLoopback),
            each(self.system_trust.then_some(&true), Setting::SystemTrust),
            each(&self.net, Setting::Net),
            each(&self.git, Setting::Git),
            each(self.snapshot.then_some(&true), Setting::Snapshot),
            each(&self.draft, |named| Setting::Draft(named.unwrap_or(Draft::New))),
            each(&self.presets.0, |name| Setting::Preset(name, true)),
            each(&self.agent, Setting::As),
            each(self.prompts.then_some(&true), Setting::Prompts),
            each(self.quiet.then_some(&true), Setting::Quiet),
        ];
        let rule = |value: Setting| Rule { origin: Origin::Flag(value.flag()), value };
        Ok(settings.into_iter().flatten().map(rule).collect())
    }

    /// Whether none was given that shapes a plan.
    pub fn is_empty(&self) -> bool {
        self.config.is_empty()
            && self.backend.is_none()
            && self.settings().is_ok_and(|all| !all.iter().any(|rule| rule.value.is_policy()))
    }
}

/// A flag for each file in `profiles/presets`.
#[derive(Default)]
struct Presets(Vec<&'static str>);

impl Args for Presets {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Preset::all().iter().map(|Preset { name, title, .. }| {
            let help = format!("{title}'s toolchain, its registries and a private cache");
            Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Presets {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        Ok(Self(Preset::names().filter(|name| matches.get_flag(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|presets| *self = presets)
    }
}
