//! The user's own agent profiles, which lie beside their config.

use anyhow::{Context, Result};
use blackwall_paths::{Host, TrustedPath};
use blackwall_policy::agent::{Profile, set_users_profiles};
use blackwall_store::Writes;

use super::agent::matching;

/// Makes them known. One that cannot be used is reported when a policy is loaded.
pub fn load_profiles(host: &Host) {
    let load = |path: &std::path::Path, name: &str| -> Result<Profile> {
        let resolved = host.resolve(path);
        let trusted = TrustedPath::new(&resolved.real.clone(), resolved, &Writes::of(host))
            .with_context(|| {
                format!("read it, and `blackwall trust {}` lets it in", host.quoted(path))
            })?;
        Profile::parse(name, &trusted.read_text()?)
    };
    let one = |path: std::path::PathBuf| {
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let profile = load(&path, &name);
        (name, profile.with_context(|| format!("cannot use the profile {}", path.display())))
    };
    let paths = matching(&host.config_folder(), "blackwall/agents/*.toml");
    set_users_profiles(paths.into_iter().map(one).collect());
}
