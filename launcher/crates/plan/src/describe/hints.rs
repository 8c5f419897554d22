//! Hints about a finished plan: the grants that MCP servers would need, and how to commit.

use std::collections::BTreeSet;

use blackwall_messages::some_of;
use blackwall_paths::files::read_text;
use blackwall_paths::{Host, ResolvedPath};
use blackwall_policy::agent::settings::{self, strings_in};
use blackwall_policy::{Policy, Preset, Reason};
use serde_json::Value;

use crate::facts::Wanted;
use crate::git::has_repository;
use crate::needs::Needs;
use crate::{Agent, Plan, Task};

pub fn hints(policy: &Policy, host: &Host, task: &Task, plan: &Plan) -> Vec<String> {
    let hints = Hints { policy, host, plan };
    let agent = plan.agent.as_ref().filter(|_| matches!(task, Task::Agent(_)));
    let needs = agent.into_iter().flat_map(|agent| hints.needs_of_servers(agent));
    needs.chain(hints.about_commits(task).map(str::to_owned)).collect()
}

struct Hints<'a> {
    policy: &'a Policy,
    host: &'a Host,
    plan: &'a Plan,
}

impl Hints<'_> {
    fn needs_of_servers(&self, agent: &Agent) -> Vec<String> {
        let (dialogs, of_project) = (agent.users_dialogs(), self.project_servers(agent));
        let users = agent.profile.settings.servers.iter().flat_map(|keys| {
            [&agent.settings, &dialogs].map(|file| settings::dig(file, keys, &self.plan.project))
        });
        let tables =
            users.map(|it| ("your", it)).chain(of_project.iter().map(|it| ("the project's", it)));
        let mut notes = Vec::new();
        for (whose, servers) in tables {
            for (name, server) in servers.as_object().into_iter().flatten() {
                let needs = self.needs_of(server);
                if server["enabled"] != false && !needs.is_empty() {
                    notes.push(format!("{whose} MCP server `{name}` needs {}", some_of(needs)));
                }
            }
        }
        notes
    }

    fn project_servers(&self, agent: &Agent) -> Option<Value> {
        let (keys, project) = (&agent.profile.settings, &self.plan.project);
        let name = keys.project_servers.as_ref()?;
        let text = read_text(&ResolvedPath::under(project, name).real).ok()?;
        Some(
            settings::dig(&settings::parse(name, &text).ok()?, keys.servers.first()?, project)
                .clone(),
        )
    }

    /// The flags without which this server cannot work.
    fn needs_of(&self, server: &Value) -> BTreeSet<String> {
        let strings = |keys: &'static [&str]| keys.iter().flat_map(|key| strings_in(&server[*key]));
        let urls = strings(&["url", "httpUrl"]).map(|it| Wanted::Url(it.into()));
        let paths = strings(&["command", "args"]).filter(|it| it.starts_with(['/', '~']));
        let texts = strings_in(server).into_iter();
        let expanded =
            texts.flat_map(|text| text.split("${").skip(1).chain(text.split("{env:").skip(1)));
        let variables = strings(&["env_vars", "bearer_token_env_var", "env_http_headers"])
            .chain(expanded.filter_map(|rest| rest.split(['}', ':']).next()));
        let wanted = urls
            .chain(paths.map(|it| Wanted::Reading(it.into())))
            .chain(variables.map(|it| Wanted::Variable(it.into())));
        let needs = Needs { host: self.host, plan: self.plan };
        let presets = Preset::launching(server).filter(|preset| !self.policy.uses(preset));
        let presets = presets.map(|preset| format!("--{}", preset.name));
        wanted.filter_map(|it| needs.flag_for(&it)).chain(presets).collect()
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
        let git = self.plan.project.join(".git");
        if self.plan.view.is_writable(&git)
            || self.plan.view.at(&git).is_some_and(|it| it.origin == Reason::NewRepository.into())
            || !wants_repository && !is_first
        {
            return None;
        }
        match self.plan.project.ancestors().any(has_repository) {
            false => wants_repository.then_some(
                "there is no repository here, and none can be made inside; run `git init` outside",
            ),
            true => (policy.git.is_none() && is_first).then_some(
                "commits are off; `blackwall allow --git commit` turns them on for this project, and --draft for a copy of it",
            ),
        }
    }
}
