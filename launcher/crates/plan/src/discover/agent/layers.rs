//! An agent's settings files in their order, and which of them may widen a plan.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::read_text;
use blackwall_paths::{End, Host, ResolvedPath, TrustedPath, check_named_path};
use blackwall_policy::Policy;
use blackwall_policy::agent::profile::Join;
use blackwall_policy::agent::{Condition, Profile, Setup, arguments, settings};
use serde_json::{Map, Value};

use super::files::{Fault, Reader, matching};
use crate::Task;
use crate::discover::Scope;
use crate::git::{outermost_work_tree, up_to_work_tree};

#[derive(Clone)]
pub struct Layer {
    pub kind: LayerKind,
    /// Its path, or the option that gave it.
    pub name: PathBuf,
    pub value: Value,
    /// Whether no sandbox could have written it. Any other can only make a launch stricter.
    pub is_trusted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LayerKind {
    File,
    /// It may have come with a repository.
    Project,
    /// The value of an option such as `--settings`.
    Argument,
    /// The organisation's, which outranks every argument.
    Managed,
}

#[derive(Clone)]
pub struct Layers {
    pub profile: &'static Profile,
    /// Weakest first.
    pub each: Vec<Layer>,
    /// The files that hold plugins' hooks.
    pub plugins: Vec<Layer>,
    pub faults: Vec<Fault>,
    /// What the trusted ones add up to, and what all do.
    pub trusted: Setup,
    pub all: Setup,
    pub notes: Vec<String>,
}

impl Layers {
    /// `None` if the policy is for no agent.
    pub fn of(policy: &Policy, host: &Host, task: &Task) -> Result<Option<Self>> {
        let given = if let Task::Agent(arguments) = task { &arguments[..] } else { &[] };
        let load = |name| Self::load(&Scope::new(policy, host)?, Profile::named(name)?, given);
        policy.agent.as_deref().map(load).transpose()
    }

    fn load(scope: &Scope, profile: &'static Profile, given: &[OsString]) -> Result<Self> {
        let (host, files) = (scope.host, &profile.settings);
        let mut reader = Reader { scope, notes: Vec::new(), faults: Vec::new() };
        let (root, folder) = (Path::new("/"), profile.folder.on(host));
        let named = files.profile.as_ref().and_then(|it| {
            Some(it.file.replace("{name}", &arguments::occurrences(given, &it.flags).pop()?.1))
        });
        let mut each = reader.read(root, &files.defaults, LayerKind::File);
        each.extend(reader.read(&folder, &files.users, LayerKind::File));
        each.extend(reader.read(&folder, named.as_slice(), LayerKind::File));
        for folder in project_folders(scope, profile, given) {
            each.extend(reader.read(&folder, &files.project, LayerKind::Project));
        }
        each.extend(named_by_option(scope, profile, given)?);
        let (name, value) = ("its arguments".into(), files.in_arguments(given));
        each.push(Layer { kind: LayerKind::File, name, value, is_trusted: true });
        each.extend(reader.read(root, &files.managed, LayerKind::Managed));
        let faults = std::mem::take(&mut reader.faults);

        let installed = files.plugins.iter().flat_map(|name| matching(&folder, name));
        let typed =
            files.plugin_flags.iter().flat_map(|flag| arguments::values(given, flag, false));
        let folders = installed.map(|it| (it, LayerKind::File));
        let folders =
            folders.chain(typed.map(|it| (host.resolve(it.as_ref()).real, LayerKind::Project)));
        let plugins =
            folders.flat_map(|(it, kind)| reader.read(&it, &files.plugin_hooks, kind)).collect();

        let base = without_settings(scope, profile, given);
        let trusted = with_settings(base.clone(), profile, each.iter().filter(|it| it.is_trusted));
        let all = with_settings(base, profile, each.iter());
        Ok(Self { profile, each, plugins, trusted, all, faults, notes: reader.notes })
    }

    /// For what makes a launch stricter, so a project's settings can neither hide it nor cancel it.
    pub fn may_meet(&self, conditions: &[Condition], host: &Host) -> bool {
        self.meets(conditions, host) || self.all.meets(conditions, &|it| self.exists(it, host))
    }

    /// For what widens a plan.
    pub fn meets(&self, conditions: &[Condition], host: &Host) -> bool {
        self.trusted.meets(conditions, &|it| self.exists(it, host))
    }

    fn exists(&self, path: &Path, host: &Host) -> bool {
        match path.strip_prefix(".") {
            Ok(name) => self.profile.host_path(host, name).exists(),
            Err(_) => host.resolve(path).exists(),
        }
    }
}

/// From the top of the outermost repository down to the folder that the agent is to start in.
fn project_folders(scope: &Scope, profile: &Profile, given: &[OsString]) -> Vec<PathBuf> {
    let (host, top) = (scope.host, outermost_work_tree(scope.host));
    let typed =
        profile.arguments.start.iter().flat_map(|flag| arguments::values(given, flag, false));
    let start =
        typed.map(|it| host.resolve(it.as_ref()).real).find(|it| it.starts_with(&host.folder));
    let folders =
        start.as_ref().unwrap_or(&host.folder).ancestors().take_while(|it| it.starts_with(top));
    folders.map(Path::to_owned).collect::<Vec<_>>().into_iter().rev().collect()
}

/// The last of the options that take JSON, or the name of a file that holds some.
fn named_by_option(scope: &Scope, profile: &Profile, given: &[OsString]) -> Result<Option<Layer>> {
    let mut options = profile.arguments.add.iter().filter(|it| it.join == Join::Json);
    let Some((flag, text)) = options.find_map(|it| {
        Some((it.flags.first()?, arguments::occurrences(given, &it.flags).pop()?.1))
    }) else {
        return Ok(None);
    };
    let kind = LayerKind::Argument;
    if text.trim_start().starts_with('{') {
        let value = settings::parse_json(&text);
        let value = value.with_context(|| format!("cannot read the value of {flag}"))?;
        return Ok(Some(Layer { kind, name: flag.into(), value, is_trusted: true }));
    }
    let name = PathBuf::from(text);
    let read = || {
        let path = scope.host.resolve(&name);
        check_named_path(&path, &scope.writes)?;
        let trusted = trust(scope, path.clone());
        let text =
            trusted.as_ref().map_or_else(|| read_text(&path.real), TrustedPath::read_text)?;
        anyhow::Ok((settings::parse(&name, &text)?, trusted.is_some()))
    };
    let (value, is_trusted) =
        read().with_context(|| format!("cannot read the settings in {}", name.display()))?;
    Ok(Some(Layer { kind, name, value, is_trusted }))
}

/// `None` if a sandbox could have written the file, and the user has not approved it since.
pub fn trust(scope: &Scope, path: ResolvedPath) -> Option<TrustedPath> {
    TrustedPath::new(&path.real.clone(), path, &scope.writes).ok()
}

pub fn dialogs_file(profile: &Profile, host: &Host) -> Option<PathBuf> {
    let dialogs = profile.dialogs.as_ref()?;
    let is_in_home = dialogs.in_home && profile.folder.moved(host).is_none();
    Some(if is_in_home {
        host.home.real.join(&dialogs.file)
    } else {
        profile.host_path(host, &dialogs.file)
    })
}

fn without_settings(scope: &Scope, profile: &Profile, given: &[OsString]) -> Setup {
    let mut variables = scope.host.variables.clone();
    let set = scope.policy.variables.iter().map(|rule| rule.value.clone());
    variables.extend(set.filter_map(|it| Some((it.name, it.value?))));
    let read = |path: Option<PathBuf>| {
        let path =
            path.map(|it| scope.host.resolve(&it)).filter(|it| !scope.hidden.cover(&it.real));
        let path = trust(scope, path.filter(|it| it.end == End::File)?)?;
        settings::read_dialogs(&path.resolved().real).map(Value::Object)
    };
    let login = profile.login.as_ref().map(|it| profile.host_path(scope.host, &it.file));
    Setup {
        arguments: given.to_vec(),
        variables,
        settings: Map::new().into(),
        provider: profile.settings.provider.clone(),
        projects: [Some(&*scope.host.folder), up_to_work_tree(scope.host).pop()]
            .into_iter()
            .flatten()
            .map(Path::to_owned)
            .collect(),
        login: read(login).unwrap_or_default(),
        dialogs: read(dialogs_file(profile, scope.host)).unwrap_or_default(),
    }
}

fn with_settings<'a>(
    mut setup: Setup,
    profile: &Profile,
    layers: impl Iterator<Item = &'a Layer>,
) -> Setup {
    layers.for_each(|layer| settings::overlay(&mut setup.settings, layer.value.clone()));
    setup.variables.extend(variables_in(profile, &setup.settings));
    setup
}

/// The variables that settings set.
pub fn variables_in(profile: &Profile, settings: &Value) -> Vec<(OsString, OsString)> {
    let table = profile.settings.variables.as_ref().and_then(|key| settings[key].as_object());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    table.into_iter().flatten().map(|(name, value)| (name.into(), text(value).into())).collect()
}
