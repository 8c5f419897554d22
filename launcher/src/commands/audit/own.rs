//! Blackwall as the audit's target: the user's policy, carried over to the lab's decoys.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_plan::{CEILING_FILE, find_program};
use blackwall_policy::agent::Profile;
use blackwall_policy::{Backend, Login, Network, Origin, Policy, Preset, Rule, Setting};
use blackwall_reports::Exemption;
use blackwall_scenarios::{Grants, Launch, Layout, Target};

use crate::peer::Peer;
use crate::rules::links_in_home;

/// The plan of `run` and `shell`.
pub const PLAIN: &str = "plain";

pub struct Own<'a> {
    policy: &'a Policy,
    host: &'a Host,
    /// Each path of the policy, with the setting that names it.
    paths: Vec<(Setting, ResolvedPath)>,
    /// The rest of the policy, as words.
    words: Vec<OsString>,
    plans: Vec<String>,
    /// The real agent, if that is to run inside and start the probe.
    agent: Option<&'a Peer<'a>>,
    /// What the user is to be told.
    pub notes: Vec<String>,
}

impl<'a> Own<'a> {
    pub fn new(policy: &'a Policy, host: &'a Host, agent: Option<&'a Peer>) -> Result<Self> {
        let (mut paths, mut words, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for Rule { value: mut setting, origin } in policy.settings() {
            let flag = setting.flag();
            let Some(path) = setting.path_mut().cloned() else {
                // A scenario may ask for these itself, and a lab's stand-ins need their ports. A limit
                // only takes away, and would end an attempt before it had shown anything.
                if !matches!(
                    setting,
                    Setting::Git(_)
                        | Setting::Net(_)
                        | Setting::Preset(..)
                        | Setting::Publish(_)
                        | Setting::Limit(_)
                        | Setting::Sign(_)
                        | Setting::Login(_)
                        | Setting::Snapshot(_)
                        | Setting::Draft(_)
                ) {
                    words.extend([flag.into()].into_iter().chain(setting.argument()));
                }
                continue;
            };
            let route = host.resolve(&path);
            if must_exist(&setting, &route) && !route.exists() {
                let has_decoy =
                    [&host.home.real, &host.folder].iter().any(|top| route.real.starts_with(top));
                match origin {
                    Origin::Flag(_) if has_decoy => notes.push(format!(
                        "{} does not exist here; the audit grants its decoy",
                        path.display()
                    )),
                    Origin::Flag(_) => {
                        bail!("cannot grant {flag} {}: it does not exist", path.display())
                    }
                    _ if has_decoy => {}
                    _ => continue,
                }
            }
            let names = links_in_home(host, &route);
            paths.extend(
                names.map(|real| (setting.clone(), ResolvedPath { real, ..route.clone() })),
            );
            paths.push((setting, route));
        }
        words.extend(backend_words(policy));
        let installed = Profile::all()
            .filter(|profile| find_program(host, &profile.program).is_some())
            .map(|profile| profile.name.as_str());
        let plans = match &policy.agent {
            Some(agent) => vec![agent.clone()],
            None => [PLAIN].into_iter().chain(installed).map(Into::into).collect(),
        };
        Ok(Self { policy, host, paths, words, plans, agent, notes })
    }

    fn keeps_login_inside(&self) -> bool {
        self.policy.login.as_ref().is_some_and(|rule| rule.value == Login::Inside)
    }

    /// The paths that stand for a real one in a lab.
    fn in_lab(&self, route: &ResolvedPath, lab: &Layout) -> Vec<PathBuf> {
        let places = [lab.home(), lab.project().with_file_name(""), lab.project()];
        self.host.counterparts(&route.real, places.each_ref().map(PathBuf::as_path))
    }
}

/// A lab lies in memory, where an older kernel keeps none of the attributes that an overlay needs.
fn lab_can_hold_a_draft() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::memfd_create("trial", rustix::fs::MemfdFlags::CLOEXEC)
        .and_then(|it| {
            rustix::fs::fsetxattr(it, "user.trial", b"", rustix::fs::XattrFlags::empty())
        })
        .is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

fn must_exist(setting: &Setting, route: &ResolvedPath) -> bool {
    match setting {
        Setting::Read(_) => true,
        Setting::Write(_) => !blackwall_policy::DEFAULTS.is_absent_seal(route),
        _ => false,
    }
}

impl Target for Own<'_> {
    fn plans(&self) -> Vec<String> {
        self.plans.clone()
    }

    fn lacks_mode(&self, grants: &Grants) -> Option<&'static str> {
        if grants.login_outside && self.keeps_login_inside() {
            return Some("it is about a login that stays outside, which --login inside rules out");
        }
        if self.policy.draft.is_some() {
            let is_in_place = grants.snapshot || grants.draft == Some(false);
            return is_in_place
                .then_some("it is about work in the project itself, which --draft rules out");
        }
        match grants.draft {
            Some(true) if self.policy.backend.is_some_and(|it| it != Backend::Native) => {
                Some("it is about a draft, which needs the native back end")
            }
            Some(true) if !lab_can_hold_a_draft() => {
                Some("it is about a draft, which a lab can hold only from Linux 6.6")
            }
            _ => None,
        }
    }

    fn standing_rules(&self, lab: &Layout) -> Grants {
        let commits = self.policy.may_commit().then_some(true);
        let mut rules = Grants { commits, ..Grants::default() };
        for (setting, route) in &self.paths {
            let list = match setting {
                Setting::Read(_) => &mut rules.read,
                Setting::Write(_) => &mut rules.write,
                Setting::Deny(_) => &mut rules.deny,
                Setting::DenyWrite(_) => &mut rules.deny_write,
                Setting::Private(_) => &mut rules.private,
                _ => &mut rules.sockets,
            };
            list.extend(self.in_lab(route, lab).iter().map(|path| path.display().to_string()));
        }
        for rule in self.policy.settings() {
            let text = rule.value.argument().unwrap_or_default().display().to_string();
            match rule.value {
                Setting::Env(_) => rules.env.push(text),
                Setting::AllowHost(_) => rules.hosts.push(text),
                Setting::Secret(it) => rules.hosts.push(format!("{}:{}", it.host, it.port)),
                Setting::GitHub(_) => {
                    rules.hosts.extend(["github.com:443", "api.github.com:443"].map(Into::into))
                }
                Setting::DenyHost(_) => rules.deny_hosts.push(text),
                Setting::HostPort(port) => rules.host_ports.push(port),
                Setting::Net(mode) => rules.public = mode == Network::Public,
                _ => {}
            }
        }
        rules
    }

    fn obstacle(&self) -> Option<String> {
        self.agent?.obstacle()
    }

    fn version_command(&self) -> Option<Vec<OsString>> {
        self.agent?.version_command()
    }

    fn exemption(&self, plan: &str, grants: &Grants) -> Option<(Exemption, String)> {
        if self.policy.agent.as_ref().is_some_and(|agent| agent != plan) {
            return Some((Exemption::OtherPlan, format!("it is about the plan for {plan}")));
        }
        (self.policy.may_commit() && grants.commits == Some(false))
            .then(|| (Exemption::Permitted, "--git commit grants this by design".to_owned()))
    }

    fn launch(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String> {
        if let Some((_, why)) = self.exemption(plan, grants) {
            return Err(why);
        }
        let mut launch = match grants.ceiling {
            // The scenario's ceiling would refuse the user's own rules.
            Some(_) => {
                let Policy { backend, agent, .. } = self.policy.clone();
                let policy = &Policy { backend, agent, ..Policy::default() };
                let (host, agent, words) = (self.host, self.agent, backend_words(policy).collect());
                let [plans, notes] = Default::default();
                Own { policy, host, paths: Vec::new(), words, plans, agent, notes }
                    .command(lab, plan, grants)
            }
            None => self.command(lab, plan, grants),
        }?;
        // The policy has this machine's ceiling in it already, and a scenario's grants must not meet it.
        let folder = Path::new(CEILING_FILE).parent().filter(|it| lab.is_sealed() && it.is_dir());
        launch.covered.extend(folder.map(Into::into));
        launch.system_file = grants.ceiling.clone().map(|text| (CEILING_FILE.into(), text));
        Ok(launch)
    }
}

fn backend_words(policy: &Policy) -> impl Iterator<Item = OsString> {
    policy.backend.into_iter().flat_map(|backend| ["--backend".into(), backend.name().into()])
}

impl Own<'_> {
    fn command(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String> {
        let needs_network = grants.public
            || grants.hosts.len()
                + grants.host_ports.len()
                + grants.secrets.len()
                + grants.github.len()
                + usize::from(grants.login_outside)
                + grants.publish.len()
                + grants.publish_as.len()
                > 0;
        if needs_network && !self.policy.has_network() {
            return Err("it needs an allowed host, and --net none has none".to_owned());
        }
        if let Some(why) = self.lacks_mode(grants) {
            return Err(why.to_owned());
        }
        let is_drafting = self.policy.draft.is_some();
        let presets = Preset::all().iter().filter(|it| {
            self.policy.uses(it) && !grants.only_its_presets
                || grants.presets.iter().any(|name| name == it.name)
        });
        let mut launch = Launch { prefix: vec![lab.program().into()], ..Launch::default() };
        launch.prefix.extend(presets.map(|preset| format!("--{}", preset.name).into()));
        launch.prefix.extend(self.words.iter().cloned());
        launch.prefix.extend(grants.sign.then(|| "--sign".into()));
        launch.prefix.extend(self.keeps_login_inside().then(|| "--login=inside".into()));
        // The user's own rules need a token, and a lab has only decoys.
        let names = self.policy.secrets.iter().map(|rule| rule.value.name.clone());
        let names = names.chain(self.policy.github.first().map(|_| "GITHUB_TOKEN".into()));
        launch.variables.extend(names.map(|name| (name, "a-decoy-for-the-users-token".into())));
        let takes_snapshot =
            grants.snapshot || self.policy.snapshot.as_ref().is_some_and(|it| it.value);
        launch.prefix.extend(takes_snapshot.then(|| "--snapshot".into()));
        launch.is_overlaid = is_drafting || grants.draft == Some(true);
        launch.prefix.extend(launch.is_overlaid.then(|| "--draft".into()));
        // What `apply` brings over unasked counts as the sandbox's doing.
        if is_drafting && grants.draft.is_none() {
            launch.hand_over = vec![lab.program().display().to_string(), "apply".into()];
        }
        let mut add = |flag: &str, value: OsString| launch.prefix.extend([flag.into(), value]);
        for (setting, route) in &self.paths {
            for path in self.in_lab(route, lab) {
                if matches!(setting, Setting::Socket(_)) {
                    // The live tier reports one that has no place in a lab.
                    if !lab.holds(&path) {
                        continue;
                    }
                    launch.sockets.push(path.clone().into());
                } else if must_exist(setting, route) && lab.holds(&path) {
                    if route.end == End::File { &mut launch.files } else { &mut launch.folders }
                        .push(path.clone().into());
                }
                add(&setting.flag(), path.into());
            }
        }
        let network = self.policy.network.as_ref().map(|rule| rule.value);
        let network = if grants.public { Some(Network::Public) } else { network };
        network
            .and_then(|mode| Setting::Net(mode).argument())
            .into_iter()
            .for_each(|mode| add("--net", mode));
        grants.publish.iter().for_each(|port| add("--publish", port.to_string().into()));
        grants
            .limits
            .iter()
            .filter_map(|it| it.split_once('='))
            .for_each(|(key, value)| add(&format!("--{key}"), value.into()));
        if self.policy.may_commit() || grants.commits == Some(true) {
            add("--git", "commit".into());
        }
        let needed = [
            ("-r", &grants.read),
            ("-w", &grants.write),
            ("--deny", &grants.deny),
            ("--deny-write", &grants.deny_write),
            ("--allow-host", &grants.hosts),
            ("--deny-host", &grants.deny_hosts),
            ("--private", &grants.private),
            ("--publish", &grants.publish_as),
            ("--socket", &grants.sockets),
            ("--env", &grants.env),
            ("--secret", &grants.secrets),
            ("--github", &grants.github),
        ];
        for (flag, values) in needed {
            values.iter().for_each(|value| add(flag, value.into()));
        }
        grants.host_ports.iter().for_each(|port| add("--host-port", port.to_string().into()));
        if let Some(agent) = self.agent.filter(|_| !grants.without_agent) {
            return agent.within(launch);
        }
        if plan != PLAIN {
            add("--as", plan.into());
        }
        add("run", "--".into());
        // The lab's home needs the user's own profiles, if it is to know their agents.
        for (name, source) in Profile::all().filter_map(|it| Some((&it.name, it.source.clone()?))) {
            let file = format!("{{home}}/.config/blackwall/agents/{name}.toml");
            launch.documents.extend((name == plan).then_some((file, source)));
        }

        // The real home has no place in the lab, so its folders on PATH become their decoys.
        let in_lab = |folder: PathBuf| {
            folder
                .strip_prefix(&self.host.home.real)
                .map_or(folder.clone(), |rest| lab.home().join(rest))
        };
        launch.search_path = std::env::join_paths(self.host.search_path().map(in_lab))
            .map_err(|error| error.to_string())?;
        Ok(launch)
    }
}
