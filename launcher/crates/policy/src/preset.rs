//! A toolchain's preset, as the files in `profiles/presets` define it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use blackwall_paths::Host;
use serde::Deserialize;

use super::{Destination, HostPattern};

/// Each file's name and content, gathered by the build script.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let parse = |(name, text): &(&'static str, &str)| Preset {
        name,
        ..serde_json::from_str(text).expect("the presets are valid")
    };
    SOURCES.iter().map(parse).collect()
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    #[serde(skip)]
    pub name: &'static str,
    pub title: String,
    /// Files that mark a project as one of this kind. One may start with `*`.
    pub markers: Vec<String>,
    /// Programs that download what they run.
    pub launchers: Vec<String>,
    pub hosts: Vec<String>,
    /// The last name of each may be a pattern.
    pub readable: Vec<Place>,
    pub pass: Vec<String>,
    /// Passed without their passwords. The hosts that they name are allowed.
    pub mirror_variables: Vec<String>,
    /// A value that starts with `~/` is a path in the home.
    pub set: BTreeMap<String, String>,
    /// Folders of the home that are added to the end of `PATH`.
    pub path: Vec<PathBuf>,
    /// Settings of the user's that stay outside, of which they are told.
    pub left_out: Vec<Place>,
    /// By the name under which each is stored.
    pub caches: BTreeMap<String, Cache>,
    /// Files that exist only inside.
    pub made: Vec<Made>,
    pub settings: Vec<Settings>,
    /// Whether the tokens for its mirrors are brokered. Otherwise they are left out.
    pub brokers_tokens: bool,
}

/// Where something may be. The first path counts that starts with no variable, or with one that is set.
/// One that is marked `macos:` or `linux:` counts only there.
#[derive(Deserialize)]
pub struct Place(Vec<String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Made {
    pub at: Place,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub at: Place,
    /// Where the tool looks inside, if not at the host's path.
    pub inside: Option<Place>,
    /// The variable that tells the tool where it is.
    pub variable: Option<String>,
    /// Whether it starts with what the host's holds.
    #[serde(default)]
    pub warm: bool,
}

/// One of the user's files, of which a part carries over. Keys are globs, with dots between levels.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub from: Place,
    pub to: Option<Place>,
    pub format: Format,
    /// Keys that name a registry.
    pub mirrors: Vec<String>,
    #[serde(default)]
    pub keep: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Toml,
    Ini,
    /// As Python reads INI: an indented line goes on with the value above it.
    Pip,
    Properties,
    Yaml,
    Xml,
}

impl Preset {
    /// Those whose launcher, such as `npx`, starts this MCP server.
    pub fn launching(server: &serde_json::Value) -> impl Iterator<Item = &'static Self> {
        let words = crate::agent::settings::strings_in(&server["command"]);
        let program = words.first().and_then(|it| Path::new(*it).file_name()).unwrap_or_default();
        Self::all()
            .iter()
            .filter(move |it| it.launchers.iter().any(|name| program == name.as_str()))
    }

    pub fn is_marked_by(&self, name: &OsStr) -> bool {
        self.markers.iter().any(|marker| match marker.strip_prefix('*') {
            Some(ending) => name.as_encoded_bytes().ends_with(ending.as_bytes()),
            None => name == marker.as_str(),
        })
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        SOURCES.iter().map(|(name, _)| *name)
    }

    pub fn all() -> &'static [Self] {
        &PRESETS
    }

    pub(super) fn allows(&self, destination: &Destination, port: u16) -> bool {
        let mut patterns = self.hosts.iter().flat_map(|host| host.parse::<HostPattern>());
        patterns.any(|pattern| pattern.matches(destination, port))
    }
}

impl Place {
    pub fn on(&self, host: &Host, is_mac: bool) -> Option<PathBuf> {
        let ours = if is_mac { "macos:" } else { "linux:" };
        let paths = self.0.iter().map(|path| path.strip_prefix(ours).unwrap_or(path));
        paths.filter(|path| !path.contains(':')).find_map(|path| match path.strip_prefix('$') {
            None => Some(path.into()),
            Some(rest) => {
                let (name, below) = rest.split_once('/').unwrap_or((rest, ""));
                Some(host.path_in(name)?.iter().chain(Path::new(below)).collect())
            }
        })
    }
}
