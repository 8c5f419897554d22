//! The MCP servers and hooks that an agent will start, and the grants that they would need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_messages::some_of;
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::agent::settings;
use blackwall_policy::{Destination, Origin, Preset};
use serde_json::Value;

use super::{Access, Decision, Planner, Task};
use crate::Agent;

impl Planner<'_> {
    /// Lets in the scripts in the agent's own folder that the user's hooks name.
    pub(super) fn share_hook_scripts(&mut self, agent: &Agent, folder: &Path, origin: &Origin) {
        for path in
            hook_commands(agent).flat_map(|command| self.paths_in(command)).collect::<Vec<_>>()
        {
            let Ok(name) = path.strip_prefix(folder) else { continue };
            let is_script = name.iter().count() == 1
                && name.extension().is_some_and(|it| !it.to_string_lossy().starts_with("json"));
            if let Some(route) =
                self.users_own(&path).filter(|route| is_script && route.end == End::File)
            {
                self.plan.view.set(
                    agent.inside.join(name),
                    Access::Mapped { source: route.real, writable: false },
                    origin.clone(),
                );
            }
        }
    }

    pub(super) fn note_what_helpers_need(&mut self, task: &Task) {
        let (Some(agent), Task::Agent(_)) = (&self.plan.agent, task) else { return };
        let mut notes = Vec::new();
        let mut note = |who: String, needs: BTreeSet<String>| {
            notes.extend((!needs.is_empty()).then(|| format!("{who} needs {}", some_of(needs))));
        };
        let (memory, of_project) = (agent.users_memory(), self.project_servers(agent));
        let helpers = &agent.profile.helpers;
        let users = helpers.servers.iter().flat_map(|keys| {
            [&agent.settings, &memory].map(|file| settings::dig(file, keys, &self.plan.project))
        });
        for (whose, servers) in users.map(|it| ("your", it)).chain([("the project's", &of_project)])
        {
            for (name, server) in servers.as_object().into_iter().flatten() {
                if server["enabled"] != false {
                    note(format!("{whose} MCP server `{name}`"), self.needs_of(server));
                }
            }
        }
        note(
            "one of your hooks".to_owned(),
            hook_commands(agent).flat_map(|it| self.missing_paths(it)).collect(),
        );
        notes.into_iter().for_each(|note| self.note(note));
    }

    fn project_servers(&self, agent: &Agent) -> Value {
        let helpers = &agent.profile.helpers;
        let route = ResolvedPath::under(&self.plan.project, &helpers.project_file);
        let file = settings::load(&route.real, &helpers.project_file).unwrap_or_default();
        settings::dig(&file, &helpers.servers[0], &self.plan.project).clone()
    }

    /// The flags without which this server cannot work.
    fn needs_of(&self, server: &Value) -> BTreeSet<String> {
        let mut needs = BTreeSet::new();
        if let Some((destination, port)) = server["url"].as_str().and_then(Destination::of_url) {
            let rules = self.plan.network.as_ref();
            if rules
                .is_some_and(|rules| matches!(rules.decide(&destination, port), Decision::Unlisted))
            {
                needs.insert(blackwall_policy::flag_for(&destination, port));
            }
        }
        let program =
            server["command"].as_str().and_then(|it| Path::new(it).file_name()).unwrap_or_default();
        let presets = Preset::all()
            .iter()
            .filter(|preset| preset.launchers.iter().any(|it| program == it.as_str()));
        needs.extend(
            presets
                .filter(|preset| !self.policy.uses(preset))
                .map(|preset| format!("--{}", preset.name)),
        );
        let words = strings(&server["command"]).into_iter().chain(strings(&server["args"]));
        needs.extend(words.flat_map(|word| self.missing(&self.host.resolve(word.as_ref()), word)));

        let named = ["env_vars", "bearer_token_env_var", "env_http_headers"]
            .into_iter()
            .flat_map(|key| strings(&server[key]));
        let expanded = strings(server)
            .into_iter()
            .flat_map(|text| text.split("${").skip(1))
            .filter_map(|rest| rest.split(['}', ':']).next());
        let withheld = |name: &&str| {
            self.host.variable(name).is_some()
                && !self.plan.environment.contains_key(std::ffi::OsStr::new(name))
        };
        needs.extend(named.chain(expanded).filter(withheld).map(|name| format!("--env {name}")));
        needs
    }

    fn missing_paths(&self, command: &str) -> Vec<String> {
        self.paths_in(command)
            .iter()
            .filter_map(|path| self.missing(&self.host.resolve(path), &path.to_string_lossy()))
            .collect()
    }

    fn missing(&self, route: &ResolvedPath, word: &str) -> Option<String> {
        let absent = self.plan.view.governing(&route.real).is_none_or(|rule| {
            matches!(
                rule.value,
                Access::Empty | Access::Scratch | Access::Mapped { writable: true, .. }
            )
        });
        let denied = route.real.ancestors().any(|above| self.plan.denials.contains_key(above));
        let wanted = word.starts_with(['/', '~'])
            && route.exists()
            && !self.host.is_home_or_above(&route.real);
        (wanted && absent && !denied).then(|| format!("-r {}", self.host.short(&route.real)))
    }

    /// The words of a shell command that are absolute paths, or paths from the home.
    fn paths_in(&self, command: &str) -> Vec<PathBuf> {
        let path = |word: String| match ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|home| word.strip_prefix(home))
        {
            Some(rest) => self.host.home.real.join(rest),
            None => word.into(),
        };
        shlex::Shlex::new(command).map(path).filter(|path| path.is_absolute()).collect()
    }
}

fn hook_commands(agent: &Agent) -> impl Iterator<Item = &str> {
    agent.profile.helpers.hooks.iter().flat_map(|key| strings(&agent.settings[key]))
}

/// Every string in a value, however deep.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
