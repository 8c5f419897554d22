//! What an agent needs: its program, and all that the user has set up for it.

mod command;
mod context;
mod dot_env;
mod files;
mod folder;
mod hooks;
mod keys;
mod layers;
mod permissions;
mod rules;
mod scripts;
mod services;

use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::{ResolvedPath, check_implied_path};
use blackwall_policy::Origin;
use blackwall_policy::agent::Profile;
pub use files::matching;
use layers::LayerKind;
pub use layers::{Layers, dialogs_file, variables_in};
pub use rules::added_to as with_agents_rules;

use super::Scope;
use super::presets::warm_source;
use super::toolchains::package_of;
use crate::facts::{AgentFacts, Findings, GrantKind, Need, Wanted};
use crate::git::Repository;
use crate::{Agent, Task};

/// What the user's set-up reaches for, beyond what the profile lists.
#[derive(Default)]
struct Needed {
    /// These are granted for reading, and these passed in. Only trusted files name them.
    paths: Vec<PathBuf>,
    variables: Vec<String>,
    /// These are looked for in the finished plan.
    needs: Vec<Need>,
}

pub fn discover(
    scope: &Scope,
    layers: &Layers,
    task: &Task,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> Result<AgentFacts> {
    let (profile, mut needed) = (layers.profile, Needed::default());
    let origin = Origin::Profile(profile.title.clone());
    found.notes.extend(layers.notes.iter().cloned());
    let mut agent = folder::agent(scope, layers, repository, found);
    agent.proxy_variables = variables_in(profile, &layers.trusted.settings);
    agent.proxy_variables.retain(|(name, _)| command::is_about_proxy(name));
    found.merge(installation(scope, &agent, &origin));
    found.merge(services::all(scope, layers, &origin, &mut needed)?);
    found.merge(command::managed_copies(scope, layers)?);

    context::find(scope, profile, &mut needed);
    hooks::find(scope, layers, &mut needed);
    named_paths(scope, layers, &mut needed);
    let is_passed = |name: &String| found.variables.iter().any(|it| it.0 == **name);
    for name in needed.variables.iter().filter(|it| !is_passed(it)).collect::<Vec<_>>() {
        scope.pass_variable(name, origin.clone(), found);
    }
    let mut shared = folder::shared(scope, profile, &needed.paths, found);
    let dot_env = dot_env::DotEnv::take(scope, &mut shared, found)?;
    agent.proxy_variables.extend(dot_env.proxies());
    keys::keep_outside(scope, layers, &agent, &dot_env, &mut shared, found)?;
    let in_parts = profile.shared.iter().filter_map(|name| name.strip_suffix("/*"));
    let in_parts = in_parts.map(|name| scope.host.resolve(&profile.host_path(scope.host, name)));
    let in_parts = in_parts.filter(|it| check_implied_path(it, &scope.writes).is_ok());
    let sources =
        shared.iter().filter_map(|it| it.source.clone()).chain(in_parts.map(|it| it.real));
    let mut linked: Vec<_> =
        sources.flat_map(|it| folder::linked_parts(scope, &it, &origin)).collect();
    let own = scope.host.resolve(&profile.folder.on(scope.host)).real;
    let paths = needed
        .paths
        .iter()
        .map(|it| scope.host.resolve(it))
        .filter(|it| !own.starts_with(&it.real));
    let named = Origin::Profile(format!("your set-up for {}", profile.title));
    linked.extend(paths.filter_map(|path| scope.imply(path, named.clone())));

    Ok(AgentFacts {
        places: folder::places(scope, profile),
        caches: folder::caches(scope, profile, found),
        sign_in_port: sign_in_port(&agent, task),
        command: matches!(task, Task::Agent(_))
            .then(|| command::facts(scope, layers))
            .transpose()?,
        needs: needed.needs,
        agent,
        origin,
        shared,
        linked,
    })
}

/// The program, and what else of the home it reads or caches.
fn installation(scope: &Scope, agent: &Agent, origin: &Origin) -> Findings {
    let (mut found, host, profile) = (Findings::default(), scope.host, agent.profile);
    let mut paths: Vec<_> =
        profile.readable.iter().map(|path| host.home.below(path.as_ref())).collect();
    if let Some(program) = agent.program.as_deref().map(ResolvedPath::of) {
        paths.extend(parts_of_program(profile, &program));
        paths.push(program);
    }
    let linked: Vec<_> =
        paths.iter().filter(|it| it.real.ends_with("skills")).map(|it| it.real.clone()).collect();
    found.grants.extend(linked.iter().flat_map(|it| folder::linked_parts(scope, it, origin)));
    found.grants.extend(paths.into_iter().filter_map(|path| scope.imply(path, origin.clone())));

    let names = profile.cache_names().iter().skip(profile.caches.len());
    for (path, name) in profile.home_caches.iter().map(|it| host.home.below(it.as_ref())).zip(names)
    {
        if check_implied_path(&path, &scope.writes).is_ok() && !host.is_home_or_above(&path.real) {
            let warm = warm_source(scope, &path.real, &mut found);
            found.grant(path, GrantKind::Cache { name, warm }, origin.clone());
        }
    }
    found
}

/// Its package, and the helpers that lie near it.
pub fn parts_of_program(profile: &Profile, program: &ResolvedPath) -> Vec<ResolvedPath> {
    let bin = program.real.parent().unwrap_or(&program.real);
    let beside = profile.beside_program.iter().map(|name| ResolvedPath::under(bin, name));
    beside
        .filter(ResolvedPath::exists)
        .chain([ResolvedPath::of(package_of(&program.real))])
        .collect()
}

/// The files that settings name for the agent to read, and the further folders that it is to work in.
fn named_paths(scope: &Scope, layers: &Layers, needed: &mut Needed) {
    let keys = &layers.profile.settings;
    for layer in &layers.each {
        // In a worktree, the agent reads those of the main work tree too.
        if layer.kind == LayerKind::Project && scope.host.resolve(&layer.name).links.is_empty() {
            needed.paths.push(layer.name.clone());
        }
        let need = |what| Need { who: scope.host.short(&layer.name), what, is_vital: false };
        for name in layers.all.strings(&layer.value, &keys.paths).into_iter().map(Path::new) {
            let path = if name.starts_with("~") {
                name.to_owned()
            } else {
                layer.name.with_file_name(name)
            };
            needed.paths.extend(layer.is_trusted.then(|| path.clone()));
            needed.needs.push(need(Wanted::Reading(path)));
        }
        let folders = layers.all.strings(&layer.value, &keys.work_folders);
        needed.needs.extend(folders.into_iter().map(|it| need(Wanted::Writing(it.into()))));
    }
}

fn sign_in_port(agent: &Agent, task: &Task) -> Option<u16> {
    let (Task::Agent(given), Some(login)) = (task, &agent.profile.login) else { return None };
    let private = agent.private.join(&login.file);
    let has_login = || agent.host_login.iter().chain([&private]).any(|it| it.exists());
    let sign_in = login.sign_in.as_ref()?;
    (given.iter().any(|it| it == &*sign_in.word) || given.is_empty() && !has_login())
        .then_some(sign_in.port)
}
