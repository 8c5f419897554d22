//! Hints about a finished plan: the grants that MCP servers and hooks would need, and how to commit.

use std::collections::BTreeSet;
use std::path::Path;

use blackwall_messages::some_of;
use blackwall_paths::files::read_text;
use blackwall_paths::{Host, ResolvedPath};
use blackwall_policy::agent::settings::{self, strings_in};
use blackwall_policy::{Destination, Policy, Preset};
use serde_json::Value;

use crate::git::has_repository;
use crate::{Access, Agent, Decision, Plan, Task};

pub fn hints(policy: &Policy, host: &Host, task: &Task, plan: &Plan) -> Vec<String> {
    let hints = Hints { policy, host, plan };
    let agent = plan.agent.as_ref().filter(|_| matches!(task, Task::Agent(_)));
    let needs = agent.into_iter().flat_map(|agent| hints.needs_of_helpers(agent));
    needs.chain(hints.about_commits(task).map(str::to_owned)).collect()
}

struct Hints<'a> {
    policy: &'a Policy,
    host: &'a Host,
    plan: &'a Plan,
}

impl Hints<'_> {
    fn needs_of_helpers(&self, agent: &Agent) -> Vec<String> {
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
        let paths = agent.paths_in_hooks(&self.host.home.real);
        note(
            "one of your hooks".to_owned(),
            paths.iter().filter_map(|it| self.missing(it)).collect(),
        );
        notes
    }

    fn project_servers(&self, agent: &Agent) -> Value {
        let helpers = &agent.profile.helpers;
        let path = ResolvedPath::under(&self.plan.project, &helpers.project_file);
        let text = read_text(&path.real).unwrap_or_default();
        let file = settings::parse(&helpers.project_file, &text).unwrap_or_default();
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
        let words = strings_in(&server["command"]).into_iter().chain(strings_in(&server["args"]));
        needs.extend(words.flat_map(|word| self.missing(word.as_ref())));

        let named = ["env_vars", "bearer_token_env_var", "env_http_headers"]
            .into_iter()
            .flat_map(|key| strings_in(&server[key]));
        let expanded = strings_in(server)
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

    /// The flag that would show a path, if it exists and the sandbox lacks it.
    fn missing(&self, word: &Path) -> Option<String> {
        let path = self.host.resolve(word);
        let absent = self.plan.view.governing(&path.real).is_none_or(|rule| {
            matches!(
                rule.value,
                Access::Empty | Access::Scratch | Access::Mapped { writable: true, .. }
            )
        });
        let denied = path.real.ancestors().any(|above| self.plan.denials.contains_key(above));
        let wanted = (word.is_absolute() || word.starts_with("~"))
            && path.exists()
            && !self.host.is_home_or_above(&path.real);
        (wanted && absent && !denied).then(|| format!("-r {}", self.host.short(&path.real)))
    }

    fn about_commits(&self, task: &Task) -> Option<&'static str> {
        let (policy, is_first) = (self.policy, self.policy.first_launch.is_some());
        // A plain command seldom wants a repository, and its stderr is its own.
        let wants_repository = policy.may_commit()
            || match task {
                Task::Command(words) => words.iter().any(|word| {
                    word.to_string_lossy().split(' ').any(|it| it == "init" || it == "clone")
                }),
                _ => is_first && self.plan.is_fresh,
            };
        if self.plan.view.is_writable(&self.plan.project.join(".git"))
            || !wants_repository && !is_first
        {
            return None;
        }
        match self.plan.project.ancestors().any(has_repository) {
            false => wants_repository.then_some(
                "there is no repository here, and none can be made inside; run `git init` outside",
            ),
            true => (policy.git.is_none() && is_first).then_some(
                "commits are off; `blackwall allow --git commit` turns them on for this project",
            ),
        }
    }
}
