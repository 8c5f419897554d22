//! An agent's profile, as the files in `profiles/agents` spell it. docs/agent-profiles.md explains each key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use blackwall_paths::Host;
use serde::Deserialize;
use serde_json::Value;

use super::credentials::{Key, OAuth, StaysInside};
use super::{Condition, Kept};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    /// The file's content, if it is one of the user's own.
    #[serde(skip)]
    pub source: Option<Value>,
    #[serde(skip)]
    pub(super) cache_names: OnceLock<Vec<String>>,
    pub version: Option<u32>,
    pub title: String,
    pub program: String,
    pub install: Option<String>,
    #[serde(default)]
    pub beside_program: Vec<PathBuf>,
    #[serde(default)]
    pub hosts: Vec<String>,
    #[serde(default)]
    pub unneeded_hosts: Vec<String>,

    pub folder: Folder,
    /// By the name under which each is kept in the first.
    #[serde(default)]
    pub other_folders: BTreeMap<String, Folder>,
    #[serde(default)]
    pub shared: Vec<String>,
    #[serde(default)]
    pub caches: Vec<String>,
    #[serde(default)]
    pub home_caches: Vec<String>,
    #[serde(default)]
    pub readable: Vec<String>,
    #[serde(default)]
    pub also_sealed: Vec<String>,
    #[serde(default)]
    pub project_settings: Vec<String>,
    /// With its text, each file that it adds to a folder of settings, and cannot start without.
    #[serde(default)]
    pub starter_files: BTreeMap<String, String>,

    #[serde(default)]
    pub variables: Variables,
    #[serde(default)]
    pub permissions: Permissions,
    #[serde(default)]
    pub own_sandbox: OwnSandbox,
    #[serde(default)]
    pub arguments: Arguments,
    #[serde(default)]
    pub settings: Settings,
    #[serde(default)]
    pub context: Context,
    pub login: Option<Login>,
    #[serde(default, rename = "key")]
    pub keys: Vec<Key>,
    #[serde(default)]
    pub stays_inside: Vec<StaysInside>,
    pub dialogs: Option<Dialogs>,
    #[serde(default)]
    pub history: History,
    #[serde(default, rename = "service")]
    pub services: Vec<Service>,
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
}

/// A folder in the home. A variable may name it, or the folder that holds `below`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    pub path: PathBuf,
    pub variable: Option<String>,
    #[serde(default)]
    pub below: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variables {
    pub pass: Vec<String>,
    pub withhold: Vec<String>,
    pub paths: Vec<String>,
    pub set: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    pub skip: Vec<String>,
    pub skipped_by: Vec<String>,
    pub chosen: Vec<Condition>,
    pub unprompted: Vec<Condition>,
    pub trust_variables: BTreeMap<String, String>,
    pub distrusted: Vec<Condition>,
    pub refused_to_root_without: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OwnSandbox {
    pub when: Vec<Condition>,
    pub off: Value,
    pub import: bool,
    pub flags: Vec<String>,
    pub off_switches: Vec<String>,
    pub read_only: Vec<Condition>,
    pub offline: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Arguments {
    pub switches: Vec<String>,
    pub add: Vec<AgentOption>,
    pub plain_commands: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub output: Vec<String>,
    pub start: Vec<String>,
    pub take_several: Vec<String>,
    pub worktree: Option<Worktree>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentOption {
    #[serde(default)]
    pub when: Vec<Condition>,
    #[serde(default)]
    pub trusts_project: bool,
    pub flags: Vec<String>,
    pub join: Join,
    /// It may hold one of `{briefing}`, `{quoted briefing}` and `{quoted project}`.
    pub value: String,
}

/// What to do when the user gives the option too.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    /// Lay our keys over the user's.
    Json,
    /// Put our text after the user's.
    Text,
    /// Give it once more, after the user's.
    Repeat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Worktree {
    pub flags: Vec<String>,
    pub folder: PathBuf,
    #[serde(default)]
    pub takes_name: bool,
}

/// The agent's settings files, weakest first, and where things are in them, as JSON pointers.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub defaults: Vec<String>,
    pub users: Vec<String>,
    pub profile: Option<NamedProfile>,
    pub project: Vec<String>,
    pub managed: Vec<String>,
    pub override_flags: Vec<String>,
    pub flags: BTreeMap<String, String>,
    pub saved: BTreeMap<String, Kept>,

    pub variables: Option<String>,
    pub instructions: Option<String>,
    pub provider: Option<String>,
    pub commands: Vec<String>,
    pub guards: Vec<String>,
    pub guards_are_approved_by_path: bool,
    pub plugins: Vec<String>,
    pub plugin_flags: Vec<String>,
    pub plugin_hooks: Vec<String>,
    pub paths: Vec<String>,
    pub work_folders: Vec<String>,
    pub servers: Vec<Vec<String>>,
    pub project_servers: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedProfile {
    pub flags: Vec<String>,
    pub file: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    pub in_parents: Vec<String>,
    pub importing: Vec<String>,
    pub memory: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub file: PathBuf,
    /// The only values that go back to the user's own file.
    pub tokens: Vec<String>,
    /// Nothing goes back once this differs, as after signing in to another account inside.
    pub account: Option<String>,
    pub sign_in: Option<SignIn>,
    /// Without this, the login cannot stay outside.
    pub oauth: Option<OAuth>,
}

/// The port at which the agent waits for the browser, when it is given `word` or has no login.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub word: String,
    /// 0 if it takes any that is free.
    pub port: u16,
}

/// The JSON file in which an agent remembers the answers to its dialogs, for every project.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialogs {
    pub file: PathBuf,
    #[serde(default)]
    pub in_home: bool,
    #[serde(default)]
    pub seed: Vec<String>,
    #[serde(default)]
    pub follow: Vec<Vec<String>>,
    pub trust: Option<Vec<String>>,
    pub name: Option<Vec<String>>,
    /// The key under which it lists the ends of the API keys that the user has approved.
    pub approved_keys: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub folder: Option<String>,
    pub held_in: Option<String>,
    pub id: Option<String>,
    pub resume: Option<String>,
}

/// A server that the user has pointed the agent at.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    pub title: String,
    pub when: Vec<Condition>,
    pub pass: Vec<String>,
    pub urls: Vec<String>,
    pub open_telemetry: bool,
    pub needs: Vec<Condition>,
    pub advice: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LeftOut {
    pub when: Vec<Condition>,
    pub say: String,
    #[serde(default)]
    pub stops: bool,
}

impl Folder {
    pub fn usual(&self, host: &Host) -> PathBuf {
        host.home.real.join(&self.path)
    }

    /// Where a variable has moved it, if one has.
    pub fn moved(&self, host: &Host) -> Option<PathBuf> {
        Some(host.path_in(self.variable.as_ref()?)?.iter().chain(&self.below).collect())
    }

    pub fn on(&self, host: &Host) -> PathBuf {
        self.moved(host).unwrap_or_else(|| self.usual(host))
    }
}

impl Profile {
    /// Where one of its files may hold a key. `prefix` is `login:` or `dialogs:`.
    pub fn key_pointers(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.keys.iter().flat_map(|it| &it.from).filter_map(move |it| it.strip_prefix(prefix))
    }

    /// Each folder, with its place in the private one. The first has an empty path.
    pub fn folders(&self) -> impl Iterator<Item = (&Path, &Folder)> {
        let others = self.other_folders.iter().map(|(name, folder)| (name.as_ref(), folder));
        [(Path::new(""), &self.folder)].into_iter().chain(others)
    }

    /// The user's own file for a path in the private folder.
    pub fn host_path(&self, host: &Host, name: impl AsRef<Path>) -> PathBuf {
        let in_folder = |(place, folder): (&Path, &Folder)| {
            Some(folder.on(host).join(name.as_ref().strip_prefix(place).ok()?))
        };
        self.folders().filter_map(in_folder).last().unwrap_or_default()
    }

    /// The names under which its `caches`, and then its `home_caches`, are stored.
    pub fn cache_names(&self) -> &[String] {
        let name = |path: &String| format!("agent-{}-{}", self.name, path.replace('/', "-"));
        self.cache_names
            .get_or_init(|| self.caches.iter().chain(&self.home_caches).map(name).collect())
    }

    /// The name of its private folder. A user's choice of name must not meet Blackwall's own.
    pub fn state_name(&self) -> String {
        format!("{}{}", if self.source.is_some() { "agent-" } else { "" }, self.name)
    }
}
