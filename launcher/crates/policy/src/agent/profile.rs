//! An agent's profile, as the files in `profiles/agents` spell it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use blackwall_paths::Host;
use serde::Deserialize;

/// Each file's name and content, gathered by the build script.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let parse = |(name, text): &(&'static str, &str)| Profile {
        name,
        ..serde_json::from_str(text).expect("the profiles are valid")
    };
    SOURCES.iter().map(parse).collect()
});

pub fn names() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().map(|(name, _)| *name)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: &'static str,
    pub title: String,
    pub program: String,
    /// The command that installs it.
    pub install: String,
    pub hosts: Vec<String>,
    /// Hosts that it tries at each start, and does well without.
    pub unneeded_hosts: Vec<String>,
    /// The variable without which it will not skip permissions as root.
    pub refuses_root_without: Option<String>,

    /// Its folder in the home, and the variable that moves that.
    pub folder: PathBuf,
    pub folder_variable: String,
    /// What it reads there that the user wrote. A final slash marks a folder.
    pub shared: Vec<String>,
    /// The ending of further such files.
    pub shared_ending: Option<String>,
    /// What else of the home it reads.
    #[serde(default)]
    pub readable: Vec<PathBuf>,
    /// What else of the home makes it run a program.
    #[serde(default)]
    pub also_sealed: Vec<String>,

    pub pass: Vec<String>,
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    pub switches: Vec<String>,
    #[serde(rename = "option")]
    pub options: Vec<AgentOption>,

    pub settings: Settings,
    pub login: Login,
    pub memory: Option<Memory>,
    pub history: History,
    pub helpers: Helpers,
    pub sign_in: Option<SignIn>,
}

/// The port at which the agent waits for the browser, when it is given `word` or has no login.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub word: String,
    pub port: u16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// Below the agent's folder. `{project}` is its path, with a dash for all but letters and digits.
    folder: String,
    /// In the lines of a conversation, the pointer to the folder in which it was held.
    pub held_in: String,
}

impl History {
    pub fn folder_for(&self, project: &Path) -> PathBuf {
        let dashed = |unit: u16| {
            u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
        };
        self.folder
            .replace(
                "{project}",
                &project.to_string_lossy().encode_utf16().map(dashed).collect::<String>(),
            )
            .into()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helpers {
    /// The ways to MCP servers in the user's settings or memory. The first holds for `project_file` too.
    pub servers: Vec<Vec<String>>,
    pub project_file: PathBuf,
    /// Keys of the user's settings that hold commands.
    pub hooks: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentOption {
    /// Its spellings.
    pub flags: Vec<String>,
    pub join: Join,
    /// It may hold one of `{briefing}`, `{quoted briefing}` and `{quoted project}`.
    pub value: String,
}

/// What to do when the user gives the option too.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    /// Lay our keys over the user's.
    Json,
    /// Put our text after the user's.
    Text,
    /// Give it once more, after the user's.
    Repeat,
}

/// Where things are in the user's settings, as JSON pointers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// JSON, or TOML if its name says so.
    pub file: PathBuf,
    /// Options that take `key=value`, in TOML.
    #[serde(default)]
    pub override_flags: Vec<String>,
    /// Instructions that the briefing would otherwise replace.
    pub instructions: Option<String>,
    /// The name that stands for `{provider}` in the pointers below.
    pub provider: Option<String>,
    pub base_url_variables: Vec<String>,
    pub base_urls: Vec<String>,
    /// Names of variables that hold the key to the model's service.
    #[serde(default)]
    pub key_variables: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub file: PathBuf,
    /// The only values that go back to the user's own file.
    pub tokens: Vec<String>,
    /// Nothing goes back once this differs, as after signing in to another account inside.
    pub account: Option<String>,
}

/// The JSON file in which an agent remembers its dialogs. It lies in the home, or in the agent's
/// folder when the variable moves that.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    pub file: PathBuf,
    /// Keys copied from the user's own file once, along with every flag and number.
    pub seed: Vec<String>,
    /// Keys copied at each launch.
    pub follow: Vec<String>,
    /// The way to the flag that says that the project is trusted.
    pub trust: Vec<String>,
}

impl Profile {
    pub fn all() -> &'static [Self] {
        &PROFILES
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        Self::all()
            .iter()
            .find(|profile| profile.name == name)
            .with_context(|| format!("no agent is called {name}"))
    }

    pub fn host_folder(&self, host: &Host) -> PathBuf {
        host.path_in(&self.folder_variable).unwrap_or_else(|| host.home.real.join(&self.folder))
    }
}
