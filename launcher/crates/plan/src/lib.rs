//! The policy, resolved against this host. Making a plan changes nothing.

mod agent;
mod briefing;
mod commits;
mod denials;
mod detection;
mod environment;
mod git;
mod git_config;
mod grants;
mod helpers;
mod mirrors;
mod network;
mod pattern;
mod presets;
mod print;
mod seals;
mod sources;
mod submodules;
#[cfg(test)]
mod tests;
mod toolchains;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use agent::Agent;
use anyhow::Result;
use blackwall_paths::{Host, ResolvedPath};
use blackwall_policy::agent::Profile;
use blackwall_policy::{Backend, DEFAULTS, Origin, Policy, Rule};
use blackwall_store::State;
pub use commits::OpenRepository;
pub use git::{has_repository, looks_bare, up_to_work_tree};
pub use git_config::is_harmless;
pub use network::{Decision, MADE_UP_ADDRESSES, NetworkRules, PROXY_PORT, proxy_variables};
pub use pattern::Pattern;
pub use seals::BUILD_FOLDERS;
pub use sources::*;
pub use submodules::read_index;
pub use view::{Access, OWN_FOLDER, View};

/// The origin of the empty folder that stands for the home.
pub const HOME: Origin = Origin::Default("your home");

/// What is to run.
pub enum Task {
    Command(Vec<OsString>),
    Shell,
    /// The policy's agent, with the user's arguments for it.
    Agent(Vec<OsString>),
}

#[derive(Default)]
pub struct Plan {
    pub project: PathBuf,
    /// `None` leaves the choice to the launch.
    pub backend: Option<Backend>,
    pub view: View,
    /// The real paths that were granted for writing, the project among them.
    pub writable_grants: BTreeSet<PathBuf>,
    /// The protected names that were found deeper in a writable grant.
    pub nested_seals: BTreeSet<PathBuf>,
    pub open_repositories: Vec<OpenRepository>,
    /// Each real path that is denied, whether or not anything would have shown it.
    pub denials: BTreeMap<PathBuf, Origin>,
    /// Whether the project holds nothing yet. Its placeholders are then left out of its listing.
    pub is_fresh: bool,
    /// Where this launch's private caches are stored. It is chosen as the launch starts.
    pub caches: PathBuf,
    /// What was learnt from large files, for the next launch.
    pub digests: Vec<blackwall_store::Digest>,
    pub environment: BTreeMap<OsString, Rule<OsString>>,
    /// `None` if there is no network at all.
    pub network: Option<NetworkRules>,
    pub command: Vec<OsString>,
    pub agent: Option<Agent>,
    /// What the user may want to know about this plan.
    pub notes: Vec<String>,
    /// What the user must know, however quiet the launch.
    pub warnings: Vec<String>,
}

struct Planner<'a> {
    host: &'a Host,
    state: State,
    policy: &'a Policy,
    plan: Plan,
    /// The real paths that the policy makes writable by name.
    named_writable: BTreeSet<PathBuf>,
    /// Folders whose links have been followed already.
    searched: BTreeSet<PathBuf>,
}

impl Plan {
    pub fn resolve(policy: &Policy, host: &Host, task: &Task) -> Result<Self> {
        let mut planner = Planner::new(policy, host);
        let profile = policy.agent.as_deref().map(Profile::named).transpose()?;

        // First all that opens, then all that closes, so that the second has the last word.
        planner.grant_system();
        planner.grant_project()?;
        planner.grant_requested()?;
        let repository = planner.grant_repository();
        planner.pass_environment();
        planner.carry_git_settings(repository.as_ref());
        planner.allow_requested_hosts();
        planner.add_scratch_cache();
        planner.apply_presets()?;
        // A private cache may have covered these.
        planner.grant_toolchains();
        planner.grant_command(task);
        if let Some(profile) = profile {
            planner.admit_agent(profile, task)?;
        }
        planner.route_through_proxy()?;
        planner.grant_sockets()?;
        planner.pass_requested_variables();

        planner.seal_project(repository.as_ref())?;
        planner.seal_home()?;
        planner.deny()?;
        planner.note_what_helpers_need(task);
        planner.note_commits(repository.as_ref(), task);
        planner.choose_command(task)?;
        planner.plan.view.settle();
        Ok(planner.plan)
    }

    /// A copy of as much as a back end reads.
    pub fn for_back_end(&self) -> Self {
        Self {
            project: self.project.clone(),
            backend: self.backend,
            view: self.view.clone(),
            writable_grants: self.writable_grants.clone(),
            denials: self.denials.clone(),
            is_fresh: self.is_fresh,
            caches: self.caches.clone(),
            environment: self.environment.clone(),
            network: self.network.clone(),
            command: self.command.clone(),
            ..Self::default()
        }
    }

    pub fn is_for_mac(&self) -> bool {
        self.backend == Some(Backend::Seatbelt)
    }
}

impl<'a> Planner<'a> {
    fn new(policy: &'a Policy, host: &'a Host) -> Self {
        let routes = policy.write.iter().map(|rule| host.resolve(&rule.value));
        let named_writable: BTreeSet<_> = routes
            .filter(|route| route.exists() || blackwall_policy::DEFAULTS.is_absent_seal(&route))
            .map(|route| route.real)
            .collect();
        let writable_grants = named_writable.iter().chain([&host.folder]).cloned().collect();
        let (project, notes) = (host.folder.clone(), policy.notes.clone());
        let backend = policy.backend.or(policy.is_for_mac().then_some(Backend::Seatbelt));
        let plan = Plan { project, backend, writable_grants, notes, ..Plan::default() };
        Self {
            host,
            state: State::of(host),
            policy,
            plan,
            named_writable,
            searched: BTreeSet::new(),
        }
    }

    fn system(&self) -> &'static blackwall_policy::System {
        if self.policy.is_for_mac() { &DEFAULTS.macos } else { &DEFAULTS.linux }
    }

    fn note(&mut self, note: String) {
        if !self.plan.notes.contains(&note) {
            self.plan.notes.push(note);
        }
    }

    /// Whether this launch, or an earlier one, lets a sandbox write anything in `folder`.
    fn is_sandbox_ground(&self, folder: &Path) -> bool {
        let project = folder == self.plan.project && !self.host.is_home_or_above(folder);
        project || self.named_writable.contains(folder) || self.state.was_writable(folder)
    }

    /// Refuses a route that a sandbox may have bent: one with a link that leads out of its ground.
    fn check_links(&self, route: &ResolvedPath) -> Result<()> {
        for link in &route.links {
            let mut left =
                link.at.ancestors().skip(1).filter(|above| !route.real.starts_with(above));
            anyhow::ensure!(
                !left.any(|above| self.is_sandbox_ground(above)),
                "{} is a link that a sandbox could have made; if you mean {}, name that",
                link.at.display(),
                route.real.display()
            );
        }
        Ok(())
    }

    /// Puts an entry at the end of `route`, and the links that lead there.
    fn show(&mut self, route: &ResolvedPath, access: Access, origin: Origin) {
        self.show_links(route, &origin);
        self.plan.view.set(&route.real, access, origin);
    }

    fn show_links(&mut self, route: &ResolvedPath, origin: &Origin) {
        for link in &route.links {
            if self.plan.view.at(&link.at).is_none() && !link.at.starts_with("/proc") {
                self.plan.view.set(&link.at, Access::Link(link.target.clone()), origin.clone());
            }
        }
    }

    /// Makes readable something that the user did not name, if it exists and that is safe.
    fn offer(&mut self, route: &ResolvedPath, origin: Origin) {
        let own = |rule: &Rule<Access>| !rule.value.shows_host();
        let too_wide = self.host.is_home_or_above(&route.real)
            || self.plan.view.at(&route.real).is_some_and(own);
        if !route.exists() || too_wide {
            return;
        }
        if self.plan.view.shows(&route.real) {
            return self.show_links(route, &origin);
        }
        match self.check_links(route) {
            Ok(()) => self.show(route, Access::Read, origin),
            Err(error) => self.note(format!("{error} with -r")),
        }
    }
}

/// Follows a path that Blackwall itself is to use, and refuses one that a sandbox may have bent.
pub fn trace_unbent(host: &Host, path: &Path) -> Result<ResolvedPath> {
    let route = host.resolve(path);
    Planner::new(&Policy::default(), host).check_links(&route)?;
    Ok(route)
}

/// The real path of a program on `PATH`, outside `writable` and all that a sandbox has written.
pub fn find_program(host: &Host, writable: &BTreeSet<PathBuf>, name: &str) -> Option<PathBuf> {
    let policy = Policy::default();
    let planner = Planner { named_writable: writable.clone(), ..Planner::new(&policy, host) };
    planner.find_program(name).map(|route| route.real)
}
