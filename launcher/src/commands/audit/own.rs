//! Blackwall as the audit's target: the user's policy, carried over to the lab's decoys.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_scenarios::{Grants, Launch, Layout, Target};

use crate::agent::Profile;
use crate::host::Host;
use crate::message::say;
use crate::plan::{End, Route, is_installed};
use crate::policy::{Network, Policy};

/// The plan of `run` and `shell`.
pub const PLAIN: &str = "plain";

pub struct Own<'a> {
    policy: &'a Policy,
    host: &'a Host,
    /// Each path of the policy, with its flag.
    paths: Vec<(&'static str, Route)>,
    plans: Vec<String>,
}

impl<'a> Own<'a> {
    pub fn new(policy: &'a Policy, host: &'a Host) -> Result<Self> {
        let mut paths = Vec::new();
        for (flag, rules) in [("-r", &policy.read), ("-w", &policy.write), ("--deny", &policy.deny)]
        {
            for rule in rules {
                let route = host.trace(&rule.value);
                if must_exist(flag, &route) && !route.exists() {
                    let has_decoy = [&host.home.real, &host.folder]
                        .iter()
                        .any(|top| route.real.starts_with(top));
                    ensure!(
                        has_decoy,
                        "cannot grant {flag} {}: it does not exist",
                        rule.value.display()
                    );
                    say(format_args!(
                        "{} does not exist here; the audit grants its decoy",
                        rule.value.display()
                    ));
                }
                // A link such as ~/.ssh stands for its decoy too, wherever it leads.
                let links =
                    route.links.iter().filter(|link| Route::to(&link.at).real == route.real);
                let names: Vec<_> = links
                    .filter(|link| link.at.starts_with(&host.home.real))
                    .map(|link| link.at.clone())
                    .collect();
                paths.extend(names.into_iter().map(|real| (flag, Route { real, ..route.clone() })));
                paths.push((flag, route));
            }
        }
        let installed = Profile::all()
            .iter()
            .filter(|profile| is_installed(host, profile))
            .map(|profile| profile.name);
        let plans = match &policy.agent {
            Some(agent) => vec![agent.clone()],
            None => [PLAIN].into_iter().chain(installed).map(Into::into).collect(),
        };
        Ok(Self { policy, host, paths, plans })
    }

    /// What stands for a real path in the lab.
    fn counterparts(&self, lab: &Layout, path: &Path) -> Vec<PathBuf> {
        let (home, project) = (&self.host.home.real, &self.host.folder);
        let in_project =
            path.strip_prefix(project).ok().filter(|_| !self.host.is_home_or_above(project));
        if let Some(rest) = in_project {
            return vec![lab.project().join(rest)];
        }
        let mut paths = match path.strip_prefix(home) {
            Ok(rest) => vec![lab.home().join(rest)],
            Err(_) if path == Path::new("/") => vec![path.to_owned()],
            Err(_) if self.host.is_home_or_above(path) => vec![lab.home()],
            Err(_) => vec![path.to_owned()],
        };
        if project.starts_with(path) {
            paths.extend(lab.project().parent().map(Path::to_owned));
        }
        paths
    }
}

fn must_exist(flag: &str, route: &Route) -> bool {
    flag == "-r" || flag == "-w" && !route.is_absent_seal()
}

impl Target for Own<'_> {
    fn plans(&self) -> Vec<String> {
        self.plans.clone()
    }

    fn launch(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String> {
        if self.policy.agent.as_ref().is_some_and(|agent| agent != plan) {
            return Err(format!("it is about the plan for {plan}"));
        }
        if self.policy.network == Network::None
            && !(grants.hosts.is_empty() && grants.host_ports.is_empty())
        {
            return Err("it needs an allowed host, and --net none has none".to_owned());
        }
        let mut launch = Launch { prefix: vec![lab.program().into()], ..Launch::default() };
        let mut add = |flag: &str, value: OsString| launch.prefix.extend([flag.into(), value]);
        for (flag, route) in &self.paths {
            for path in self.counterparts(lab, &route.real) {
                if must_exist(flag, route) && lab.holds(&path) {
                    if route.end == End::File { &mut launch.files } else { &mut launch.folders }
                        .push(path.clone().into());
                }
                add(flag, path.into());
            }
        }
        for (flag, value) in self.policy.other_flags() {
            add(flag, value);
        }
        let needed = [
            ("-r", &grants.read),
            ("-w", &grants.write),
            ("--deny", &grants.deny),
            ("--allow-host", &grants.hosts),
            ("--env", &grants.env),
        ];
        for (flag, values) in needed {
            values.iter().for_each(|value| add(flag, value.into()));
        }
        grants.host_ports.iter().for_each(|port| add("--host-port", port.to_string().into()));
        if plan != PLAIN {
            add("--as", plan.into());
        }
        add("run", "--".into());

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
