//! What an agent needs: its program, the user's settings for it, its variables and its hosts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::read_text;
use blackwall_paths::{End, ResolvedPath, check_named_path};
use blackwall_policy::agent::{Profile, arguments, settings};
use blackwall_policy::{Origin, Rule};
use serde_json::Value;

use super::toolchains::package_of;
use super::{Scope, find_program};
use crate::facts::{AgentFacts, Findings, Grant, SharedFile};
use crate::network::service_at;
use crate::{Access, Agent, Task};

pub fn discover(
    scope: &Scope,
    profile: &'static Profile,
    task: &Task,
    found: &mut Findings,
) -> Result<AgentFacts> {
    let (host, origin) = (scope.host, Origin::Profile(profile.title.clone()));
    let program = find_program(host, &profile.program).map(|it| it.resolved().clone());
    let package = program.iter().map(|program| ResolvedPath::of(package_of(&program.real)));
    let readable = profile.readable.iter().map(|path| host.home.below(path));
    let needed = package.chain(program.clone()).chain(readable);
    found.grants.extend(needed.filter_map(|path| scope.imply(path, origin.clone())));
    profile.pass.iter().for_each(|name| scope.pass_variable(name, origin.clone(), found));
    profile.set.iter().for_each(|(name, value)| found.set_variable(name, value, origin.clone()));

    let given = if let Task::Agent(arguments) = task { &arguments[..] } else { &[] };
    let folder = profile.host_folder(host);
    let mut settings = load_settings(scope, &folder.join(&profile.settings.file), found);
    profile.settings.apply_overrides(&mut settings, given);
    found.merge(services(scope, profile, &settings, &origin)?);

    let agent = with_users_files(scope, profile, program.map(|it| it.real), settings, found);
    let mut shared = shared_files(scope, profile, &folder, found);
    shared.extend(hook_scripts(scope, &agent, &folder, found));
    let linked = shared.iter().filter_map(|file| file.source.as_deref());
    let linked = linked.flat_map(|source| linked_parts(scope, source, &origin)).collect();

    let private_login = agent.private.join(&profile.login.file);
    let has_login = || agent.host_login.iter().chain([&private_login]).any(|it| it.exists());
    let signs_in = |word: &str| {
        given.iter().any(|it| it == word)
            || matches!(task, Task::Agent(_)) && given.is_empty() && !has_login()
    };
    let sign_in_port = profile.sign_in.as_ref().filter(|it| signs_in(&it.word)).map(|it| it.port);
    let named_settings = named_settings(scope, profile, given)?;
    Ok(AgentFacts { agent, origin, shared, linked, sign_in_port, named_settings })
}

fn with_users_files(
    scope: &Scope,
    profile: &'static Profile,
    program: Option<PathBuf>,
    settings: Value,
    found: &mut Findings,
) -> Agent {
    let (host, state, folder) = (scope.host, scope.writes.state(), profile.host_folder(scope.host));
    let mut users = |path: PathBuf| scope.users_file(&path, found).map(|path| path.real);
    let host_login = users(folder.join(&profile.login.file));
    // A Mac keeps the user's own login in the Keychain, so the sandboxes share one of theirs.
    let adopts_login =
        scope.policy.is_for_mac() && host_login.as_ref().is_some_and(|it| !it.exists());
    let memory_folder = host.path_in(&profile.folder_variable).unwrap_or(host.home.real.clone());
    Agent {
        profile,
        program,
        private: state.agent_folder(&host.folder, profile.name),
        // At its usual path, the paths in the user's settings still lead somewhere.
        inside: host.home.real.join(&profile.folder),
        host_login: if adopts_login { Some(state.common_login(profile.name)) } else { host_login },
        adopts_login,
        host_memory: profile.memory.as_ref().and_then(|it| users(memory_folder.join(&it.file))),
        host_history: users(folder.join(profile.history.folder_for(&host.folder))),
        settings,
    }
}

fn load_settings(scope: &Scope, path: &Path, found: &mut Findings) -> Value {
    let Some(file) = scope.users_settings(path, found) else { return Value::Null };
    let settings = file.read_text().map_err(Into::into).and_then(|it| settings::parse(path, &it));
    settings.unwrap_or_else(|error| {
        found.notes.push(format!(
            "cannot read {}, so no host that it names is allowed: {error:#}",
            path.display()
        ));
        Value::Null
    })
}

/// The agent's hosts, and the service that the user has pointed it at, with its key.
fn services(
    scope: &Scope,
    profile: &Profile,
    settings: &Value,
    origin: &Origin,
) -> Result<Findings> {
    let (mut found, keys) = (Findings::default(), &profile.settings);
    for name in keys.strings(settings, &keys.key_variables) {
        scope.pass_variable(name, origin.clone(), &mut found);
    }
    if !scope.policy.has_network() {
        return Ok(found);
    }
    for host in &profile.hosts {
        found.hosts.push(Rule { value: host.parse()?, origin: origin.clone() });
    }
    let variables = keys.base_url_variables.iter();
    let variables = variables.filter_map(|name| scope.host.variable(name)?.to_str());
    for url in variables.chain(keys.strings(settings, &keys.base_urls)) {
        let origin = Origin::Profile(format!("{}'s base URL", profile.title));
        let value = service_at(url)
            .with_context(|| format!("{origin} is not like https://example.org; correct it"))?;
        found.hosts.push(Rule { value, origin });
    }
    Ok(found)
}

fn shared_files(
    scope: &Scope,
    profile: &Profile,
    folder: &Path,
    found: &mut Findings,
) -> Vec<SharedFile> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let by_ending = listed.filter_map(|entry| entry.file_name().into_string().ok());
    let by_ending = by_ending
        .filter(|name| profile.shared_ending.as_ref().is_some_and(|it| name.ends_with(it)));
    let share = |name: String| {
        let (name, end, blank) = match name.strip_suffix('/') {
            Some(bare) => (bare, End::Folder, Access::Empty),
            None if name.ends_with(".json") => (&*name, End::File, Access::File(b"{}\n".into())),
            None => (&*name, End::File, Access::File(Vec::new())),
        };
        let source = scope.users_file(&folder.join(name), found);
        let source = source.filter(|it| it.end == end && !scope.host.is_home_or_above(&it.real));
        SharedFile { name: name.into(), source: source.map(|it| it.real), blank }
    };
    profile.shared.iter().cloned().chain(by_ending).map(share).collect()
}

/// The scripts in the agent's own folder that the user's hooks name.
fn hook_scripts(
    scope: &Scope,
    agent: &Agent,
    folder: &Path,
    found: &mut Findings,
) -> Vec<SharedFile> {
    let script = |path: PathBuf| {
        let name = path.strip_prefix(folder).ok().filter(|name| name.iter().count() == 1)?;
        name.extension().filter(|it| !it.to_string_lossy().starts_with("json"))?;
        let source = scope.users_file(&path, found).filter(|it| it.end == End::File)?.real;
        Some(SharedFile {
            name: name.into(),
            source: Some(source),
            blank: Access::File(Vec::new()),
        })
    };
    agent.paths_in_hooks(&scope.host.home.real).into_iter().filter_map(script).collect()
}

/// A dotfile manager links each skill or command in by itself. A deeper link is a stranger's.
fn linked_parts(scope: &Scope, folder: &Path, origin: &Origin) -> Vec<Grant> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let grant = |link: PathBuf| {
        let mut grant = scope.imply(ResolvedPath::of(&link), origin.clone())?;
        // The link itself shows with its folder.
        grant.path.links.retain(|it| it.at != link);
        Some(grant)
    };
    links.filter_map(|link| grant(link.path())).collect()
}

fn named_settings(
    scope: &Scope,
    profile: &Profile,
    given: &[OsString],
) -> Result<BTreeMap<PathBuf, Value>> {
    let read = |path: &Path| {
        let resolved = scope.host.resolve(path);
        check_named_path(&resolved, &scope.writes)?;
        settings::parse(path, &read_text(&resolved.real)?)
    };
    let with_name = |path: PathBuf| {
        let settings = read(&path)
            .with_context(|| format!("cannot read the settings in {}", path.display()))?;
        Ok((path, settings))
    };
    arguments::files_named(profile, given).into_iter().map(with_name).collect()
}
