//! The built-in lists of `profiles/defaults.toml`, which explains each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::agent::Profile;

const SOURCE: &str = include_str!(concat!(env!("OUT_DIR"), "/defaults.json"));

pub static DEFAULTS: LazyLock<Defaults> =
    LazyLock::new(|| serde_json::from_str(SOURCE).expect("the defaults are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    pub linux: System,
    pub macos: System,
    pub system_secrets: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub path_variables: Vec<String>,
    pub beside_bin: Vec<PathBuf>,
    pub git_settings: Vec<String>,
    pub git_path_settings: Vec<String>,
    pub git_settings_left_out: Vec<String>,
    pub denied_files: Vec<String>,
    pub gpu_devices: Vec<String>,
    pub project_seals: Vec<String>,
    pub sealed_if_present: Vec<String>,
    pub system_roots: Vec<PathBuf>,
    pub roots_variables: Vec<String>,
    pub extra_roots_variables: Vec<String>,
    pub token_prefixes: Vec<String>,
    pub sealed_files: Vec<String>,
    pub never_held: Vec<String>,
    pub left_out_of_copies: Vec<String>,
    pub run_later: Vec<String>,
    pub rebuilt: BTreeMap<String, Vec<String>>,
    pub git_seals: Vec<PathBuf>,
    pub harmless_git_settings: Vec<String>,
    ways_out: Vec<String>,
    pub git_commands: Vec<String>,
    pub start_up_variables: Vec<String>,
    pub home_seals: Vec<String>,
    pub config_seals: Vec<String>,
    pub prefixes: BTreeMap<PathBuf, Vec<PathBuf>>,
    pub shims: BTreeMap<PathBuf, crate::Preset>,
    pub toolchains: BTreeMap<PathBuf, Vec<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct System {
    pub readable: Vec<PathBuf>,
    pub scratch: Vec<PathBuf>,
    pub scratch_in_home: Vec<PathBuf>,
    pub private_in_home: Vec<PathBuf>,
    pub home_seals: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub switches: BTreeMap<String, String>,
    pub closed: Vec<PathBuf>,
    pub left_open: Vec<PathBuf>,
    pub developer_links: Vec<PathBuf>,
}

impl Defaults {
    pub fn is_way_out(&self, socket: &Path) -> bool {
        self.ways_out.iter().any(|part| socket.to_string_lossy().contains(part))
    }

    /// Whether this is a protected name that does not exist. `-w` may name one.
    pub fn is_absent_seal(&self, path: &blackwall_paths::ResolvedPath) -> bool {
        path.end == blackwall_paths::End::Missing
            && (path.real.file_name().is_some_and(|name| self.protects(name))
                || Profile::all()
                    .flat_map(|it| &it.project_settings)
                    .any(|it| path.real.ends_with(it)))
    }

    /// Whether a grant of this path would lift a seal, or open the system. The home is spelt `~`.
    pub fn runs_later(&self, path: &Path) -> bool {
        let below = |base: &str, names: &[String]| {
            names.iter().any(|name| path.starts_with(Path::new(base).join(name)))
        };
        let is_agents = |profile: &Profile| {
            below("~", &profile.also_sealed)
                || below("~", &profile.home_caches)
                || profile.folders().any(|(_, it)| path.starts_with(Path::new("~").join(&it.path)))
                || path
                    .ancestors()
                    .any(|it| profile.project_settings.iter().any(|name| it.ends_with(name)))
        };
        let mut system = self.linux.readable.iter();
        system.any(|it| path.starts_with(it) && (path == it || !it.ends_with("opt")))
            || below("~", &self.home_seals)
            || below("~/.config", &self.config_seals)
            || Profile::all().any(is_agents)
            || path.iter().any(|name| self.protects(name))
    }

    /// The same for an absolute path.
    pub fn runs_later_on(&self, host: &blackwall_paths::Host, path: &Path) -> bool {
        let in_project = path.strip_prefix(&host.folder).map(Path::to_owned);
        let in_home = path.strip_prefix(&host.home.real).map(|rest| Path::new("~").join(rest));
        self.runs_later(&in_project.or(in_home).unwrap_or_else(|_| path.to_owned()))
    }

    pub fn protects(&self, name: &std::ffi::OsStr) -> bool {
        self.project_seals.iter().chain(&self.sealed_if_present).any(|seal| name == seal.as_str())
    }
}
