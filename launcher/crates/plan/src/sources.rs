//! Gathering the policy: the user's config, the project's, saved grants, `--config` and the flags.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_messages::some_of;
use blackwall_paths::files::read_text;
use blackwall_paths::{End, Host, ResolvedPath};
use blackwall_policy::config::Config;
use blackwall_policy::{Policy, Rule, Setting};

use crate::trace_unbent;

pub const PROJECT_FILE: &str = ".blackwall.toml";

pub fn user_file(host: &Host) -> PathBuf {
    host.config_folder().join("blackwall/config.toml")
}

/// The project's own files with their text, and those of the folders above it, outermost first.
pub fn project_files(host: &Host) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    let folders = host.folder.ancestors().take_while(|above| !host.is_home_or_above(above));
    for folder in folders.collect::<Vec<_>>().into_iter().rev() {
        let (path, route) =
            (folder.join(PROJECT_FILE), ResolvedPath::under(folder, PROJECT_FILE.as_ref()));
        // A folder is another sandbox's placeholder.
        let is_file = !matches!(route.end, End::Missing | End::Folder);
        let is_own =
            || path.symlink_metadata().is_ok_and(|found| [0, host.uid].contains(&found.uid()));
        if is_file && (folder == host.folder || is_own()) {
            files.push((path.clone(), read(&path, &route)?));
        }
    }
    Ok(files)
}

fn read(path: &Path, route: &ResolvedPath) -> Result<String> {
    read_text(&route.real).with_context(|| format!("cannot read {}", path.display()))
}

/// What the command line adds to the files.
pub struct Arguments {
    pub backend: Option<blackwall_policy::Backend>,
    pub config: Vec<PathBuf>,
    pub settings: Vec<Rule<Setting>>,
}

pub fn load_policy(flags: Arguments, host: &Host) -> Result<Policy> {
    let mut policy = Policy { backend: flags.backend, ..Policy::default() };
    let user = user_file(host);
    let route = host.resolve(&user);
    if route.end != End::Missing {
        let text = read(&user, &route)?;
        let config = Config::parse(&user, &text)?;
        if host.is_in_project(&route.real) {
            add_untrusted(&mut policy, &user, config, host, &text);
        } else {
            add_all(&mut policy, config);
        }
    }
    for (path, text) in project_files(host)? {
        let mut config = Config::parse(&path, &text)?;
        let folder = path.parent().filter(|folder| *folder != host.folder);
        for named in config.rules.iter_mut().filter_map(|rule| rule.value.path_mut()) {
            if let Some(folder) = folder.filter(|_| !named.starts_with("~")) {
                *named = folder.join(&named);
            }
        }
        add_untrusted(&mut policy, &path, config, host, &text);
    }
    add_all(&mut policy, blackwall_store::State::of(host).saved_grants(&host.folder)?);
    for path in &flags.config {
        let route = trace_unbent(host, path)
            .with_context(|| format!("cannot use --config {}", path.display()))?;
        let mut config = Config::parse(path, &read(path, &route)?)?;
        if host.is_in_project(&route.real) {
            refuse_acceptances(&mut policy, path, &mut config);
        }
        add_all(&mut policy, config);
        policy.files.push(path.clone());
    }

    let asked = flags.settings;
    let wants_network = asked.iter().any(|rule| {
        matches!(rule.value, Setting::AllowHost(_) | Setting::HostPort(_) | Setting::Publish(_))
    });
    asked.into_iter().for_each(|rule| policy.add(rule));
    if let Some(Rule { origin, .. }) = policy.network.as_ref().filter(|_| wants_network) {
        ensure!(
            policy.has_network(),
            "--net none ({origin}) allows nothing, so it cannot go with --allow-host, --host-port or --publish; drop one"
        );
    }
    crate::detection::detect_presets(&mut policy, host);
    Ok(policy)
}

fn add_all(policy: &mut Policy, config: Config) {
    config.rules.into_iter().for_each(|rule| policy.add(rule));
    policy.acceptances.extend(config.acceptances);
}

/// Adds a file that came with the project. It widens only if this very text was trusted.
fn add_untrusted(policy: &mut Policy, path: &Path, mut config: Config, host: &Host, text: &str) {
    refuse_acceptances(policy, path, &mut config);
    if !blackwall_store::State::of(host).is_trusted(path, text) {
        let widening: Vec<_> = config.rules.extract_if(.., |rule| !rule.value.tightens()).collect();
        if !widening.is_empty() {
            policy.notes.push(format!(
                    "{} is not trusted as it stands, so these are left out: {}; `blackwall trust` lets them in",
                    host.short(path),
                    some_of(widening.iter().map(|rule| &rule.value))
                ));
        }
        policy.left_out.extend(widening);
    }
    add_all(policy, config);
}

fn refuse_acceptances(policy: &mut Policy, path: &Path, config: &mut Config) {
    if !std::mem::take(&mut config.acceptances).is_empty() {
        policy.notes.push(format!(
            "{} lies in the project, so its acceptances are not believed",
            path.display()
        ));
    }
}
