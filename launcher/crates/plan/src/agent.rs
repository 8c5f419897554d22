//! What an agent's plan adds: its program, its private state, its variables and its hosts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_messages::{Failure, NOT_FOUND};
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::Origin;
use blackwall_policy::agent::{Profile, arguments, settings};
use serde_json::Value;

use super::network::service_at;
use super::{Access, OWN_FOLDER, Planner, Task};
use crate::briefing;

/// What a program needs of its surroundings: from npm, it uses the packages beside its own.
pub fn package_of(program: &Path) -> &Path {
    program.ancestors().filter(|above| above.ends_with("node_modules")).last().unwrap_or(program)
}

impl Planner<'_> {
    pub(super) fn admit_agent(&mut self, profile: &'static Profile, task: &Task) -> Result<()> {
        let origin = Origin::Profile(profile.title.clone());
        let program = self.find_program(&profile.program);
        if let Some(program) = &program {
            self.offer(&ResolvedPath::of(package_of(&program.real)), origin.clone());
            self.offer(program, origin.clone());
        }
        for path in &profile.readable {
            self.offer(&ResolvedPath::under(&self.host.home.real, path), origin.clone());
        }
        for name in &profile.pass {
            self.pass_variable(name, origin.clone());
        }
        for (name, value) in &profile.set {
            self.set_variable(name, value, origin.clone());
        }

        let folder = profile.host_folder(self.host);
        let private = self.state.agent_folder(&self.plan.project, profile.name);
        let inside = self.map_state(profile, &folder, &private, &origin);
        let mut settings = self.load_settings(profile, &folder);
        if let Task::Agent(arguments) = task {
            profile.settings.apply_overrides(&mut settings, arguments);
        }
        self.follow_settings(profile, &settings, &origin)?;

        let memory_folder = self
            .host
            .path_in(&profile.folder_variable)
            .unwrap_or_else(|| self.host.home.real.clone());
        let project = &self.host.folder;
        let host_login = self.users_own(&folder.join(&profile.login.file)).map(|route| route.real);
        // A Mac keeps the user's own login in the Keychain, so the sandboxes share one of theirs.
        let common_login = Some(self.state.common_login(profile.name)).filter(|_| {
            self.policy.is_for_mac() && host_login.as_ref().is_some_and(|it| !it.exists())
        });
        let (adopts_login, host_login) = (common_login.is_some(), common_login.or(host_login));
        let mut users_own = |path: PathBuf| self.users_own(&path).map(|route| route.real);
        let host_memory =
            profile.memory.as_ref().and_then(|memory| users_own(memory_folder.join(&memory.file)));
        let host_history = users_own(folder.join(profile.history.folder_for(project)));
        let program = program.map(|program| program.real);
        let agent = Agent {
            profile,
            program,
            private,
            inside,
            host_login,
            adopts_login,
            host_memory,
            host_history,
            settings,
        };
        let signs_in = |word: &str| {
            let has_login = agent
                .host_login
                .iter()
                .chain([&agent.private.join(&profile.login.file)])
                .any(|it| it.exists());
            matches!(task, Task::Agent(words) if words.iter().any(|it| it == word) || words.is_empty() && !has_login)
        };
        if let Some((sign_in, rules)) =
            profile.sign_in.as_ref().filter(|it| signs_in(&it.word)).zip(self.plan.network.as_mut())
        {
            rules.published.insert(sign_in.port, origin.clone());
        }
        self.share_hook_scripts(&agent, &folder, &origin);
        self.plan.agent = Some(agent);
        Ok(())
    }

    /// Puts the private state where the agent's folder would be, with the user's settings in it.
    /// Returns where that is.
    fn map_state(
        &mut self,
        profile: &Profile,
        folder: &Path,
        private: &Path,
        origin: &Origin,
    ) -> PathBuf {
        // At its usual path, the paths in the user's settings still lead somewhere.
        let usual = self.host.home.real.join(&profile.folder);
        let taken = self.plan.view.shows(&usual) || self.plan.view.has_entries_in(&usual);
        let inside = if taken { Path::new(OWN_FOLDER).join(profile.name) } else { usual };
        self.plan.view.set(
            &inside,
            Access::Mapped { source: private.to_owned(), writable: true },
            origin.clone(),
        );
        self.set_variable(&profile.folder_variable, &inside, origin.clone());

        let listed = folder.read_dir().into_iter().flatten().flatten();
        let by_ending = listed.filter_map(|entry| entry.file_name().into_string().ok());
        let by_ending = by_ending.filter(|name| {
            profile.shared_ending.as_ref().is_some_and(|ending| name.ends_with(ending))
        });
        for name in profile.shared.iter().cloned().chain(by_ending) {
            let (bare, end) =
                name.strip_suffix('/').map_or((&*name, End::File), |bare| (bare, End::Folder));
            let found = self.users_own(&folder.join(bare));
            let access = match found
                .filter(|route| route.end == end && !self.host.is_home_or_above(&route.real))
            {
                Some(route) => {
                    self.offer_linked_parts(&route, origin);
                    Access::Mapped { source: route.real, writable: false }
                }
                None if end == End::Folder => Access::Empty,
                None if bare.ends_with(".json") => Access::File(b"{}\n".into()),
                None => Access::File(Vec::new()),
            };
            self.plan.view.set(inside.join(bare), access, origin.clone());
        }
        inside
    }

    /// A dotfile manager links each skill or command in by itself. A deeper link is a stranger's.
    fn offer_linked_parts(&mut self, folder: &ResolvedPath, origin: &Origin) {
        let entries = folder.real.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let mut route = ResolvedPath::of(&link.path());
            if self.check_links(&route).is_ok() {
                route.links.retain(|it| it.at != link.path());
                self.offer(&route, origin.clone());
            }
        }
    }

    fn load_settings(&mut self, profile: &Profile, folder: &Path) -> Value {
        let path = folder.join(&profile.settings.file);
        let Some(route) = self.users_own(&path).filter(ResolvedPath::exists) else {
            return Value::Null;
        };
        // Settings in the project came with it, and so cannot open anything.
        if route.real.starts_with(&self.plan.project) {
            return Value::Null;
        }
        settings::load(&route.real, &path).unwrap_or_else(|error| {
            self.note(format!(
                "cannot read {}, so no host that it names is allowed: {error:#}",
                path.display()
            ));
            Value::Null
        })
    }

    /// Allows the agent's hosts, and the service that the user has pointed it at.
    fn follow_settings(
        &mut self,
        profile: &Profile,
        settings: &Value,
        origin: &Origin,
    ) -> Result<()> {
        for name in profile.settings.strings(settings, &profile.settings.key_variables) {
            self.pass_variable(name, origin.clone());
        }
        let Some(rules) = &mut self.plan.network else { return Ok(()) };
        rules.unneeded =
            profile.unneeded_hosts.iter().map(|host| host.parse()).collect::<Result<_>>()?;
        for host in &profile.hosts {
            rules.allow(host.parse()?, origin.clone());
        }
        let variables = profile
            .settings
            .base_url_variables
            .iter()
            .filter_map(|name| self.host.variable(name)?.to_str());
        for url in variables.chain(profile.settings.strings(settings, &profile.settings.base_urls))
        {
            let origin = Origin::Profile(format!("{}'s base URL", profile.title));
            let pattern = service_at(url)
                .with_context(|| format!("{origin} is not like https://example.org; correct it"))?;
            rules.allow(pattern, origin);
        }
        Ok(())
    }

    pub(super) fn agent_command(&mut self, given: &[OsString]) -> Result<Vec<OsString>> {
        let agent = self.plan.agent.as_ref().context("no agent was named")?;
        let profile = agent.profile;
        let program = agent.program.clone().ok_or_else(|| Failure {
            status: NOT_FOUND,
            message: format!(
                "{} is not installed: `{}` is not on PATH, outside the folders that a sandbox can write; \
                 install it with `{}`",
                profile.title, profile.program, profile.install
            ),
        })?;
        let own =
            profile.settings.strings(&agent.settings, profile.settings.instructions.as_slice());
        let briefing = own
            .into_iter()
            .map(str::to_owned)
            .chain([briefing::write(&self.plan)])
            .collect::<Vec<_>>()
            .join("\n\n");
        let read_file = |path: &Path| {
            let route = self.host.resolve(path);
            self.check_links(&route)?;
            settings::load(&route.real, path)
        };
        let arguments = arguments::join(profile, given, &briefing, &self.plan.project, read_file)?;

        let unset =
            |name: &&String| !self.plan.environment.contains_key(std::ffi::OsStr::new(name));
        if let Some(name) =
            profile.refuses_root_without.as_ref().filter(unset).filter(|_| self.host.uid == 0)
        {
            self.note(format!(
                "{} refuses to skip permissions as root; start it as an ordinary user, or add --env {name}=1",
                profile.title
            ));
        }
        Ok([program.into()].into_iter().chain(arguments).collect())
    }
}
/// An agent, as one launch uses it.
pub struct Agent {
    pub profile: &'static Profile,
    /// Its real path, if it is installed.
    pub program: Option<PathBuf>,
    /// The real path of the state that is private to the project. The sandbox writes there.
    pub private: PathBuf,
    /// Where that is shown.
    pub inside: PathBuf,
    /// The real paths of the user's own files, where they may be trusted.
    pub host_login: Option<PathBuf>,
    pub host_memory: Option<PathBuf>,
    pub host_history: Option<PathBuf>,
    /// Whether `host_login` is Blackwall's own file, which the first sign-in inside fills.
    pub adopts_login: bool,
    /// The user's own settings.
    pub settings: serde_json::Value,
}

impl Agent {
    pub fn users_memory(&self) -> Value {
        self.host_memory.as_deref().and_then(settings::read_memory).unwrap_or_default().into()
    }
}
