//! Gathering the policy: the user's config, the project's, saved grants, `--config` and the flags.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::config::Config;
use super::{Policy, Rule, Setting};
use crate::cli::Flags;
use crate::files::read_text;
use crate::host::Host;
use crate::message::some_of;
use crate::plan::{End, Route, trace_unbent};

pub const PROJECT_FILE: &str = ".blackwall.toml";

pub fn user_file(host: &Host) -> PathBuf {
    host.config_folder().join("blackwall/config.toml")
}

/// The project's own files with their text, and those of the folders above it, outermost first.
pub fn project_files(host: &Host) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    let folders = host.folder.ancestors().take_while(|above| !host.is_home_or_above(above));
    for folder in folders.collect::<Vec<_>>().into_iter().rev() {
        let (path, route) = (folder.join(PROJECT_FILE), Route::from(folder, PROJECT_FILE.as_ref()));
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

fn read(path: &Path, route: &Route) -> Result<String> {
    read_text(&route.real).with_context(|| format!("cannot read {}", path.display()))
}

impl Policy {
    pub fn load(flags: &Flags, host: &Host) -> Result<Self> {
        let mut policy = Self { backend: flags.backend, ..Self::default() };
        let user = user_file(host);
        let route = host.trace(&user);
        if route.end != End::Missing {
            let text = read(&user, &route)?;
            let config = Config::parse(&user, &text)?;
            if host.is_in_project(&route.real) {
                policy.add_untrusted(&user, config, host, &text);
            } else {
                policy.add_all(config);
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
            policy.add_untrusted(&path, config, host, &text);
        }
        policy.add_all(host.state.saved_grants(&host.folder)?);
        for path in &flags.config {
            let route = trace_unbent(host, path)
                .with_context(|| format!("cannot use --config {}", path.display()))?;
            let mut config = Config::parse(path, &read(path, &route)?)?;
            if host.is_in_project(&route.real) {
                policy.refuse_acceptances(path, &mut config);
            }
            policy.add_all(config);
            policy.files.push(path.clone());
        }

        let asked = flags.settings()?;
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
        policy.detect_presets(host);
        Ok(policy)
    }

    fn add_all(&mut self, config: Config) {
        config.rules.into_iter().for_each(|rule| self.add(rule));
        self.acceptances.extend(config.acceptances);
    }

    /// Adds a file that came with the project. It widens only if this very text was trusted.
    fn add_untrusted(&mut self, path: &Path, mut config: Config, host: &Host, text: &str) {
        self.refuse_acceptances(path, &mut config);
        if !host.state.is_trusted(path, text) {
            let widening: Vec<_> =
                config.rules.extract_if(.., |rule| !rule.value.tightens()).collect();
            if !widening.is_empty() {
                self.notes.push(format!(
                    "{} is not trusted as it stands, so these are left out: {}; `blackwall trust` lets them in",
                    host.short(path),
                    some_of(widening.iter().map(|rule| &rule.value))
                ));
            }
            self.left_out.extend(widening);
        }
        self.add_all(config);
    }

    fn refuse_acceptances(&mut self, path: &Path, config: &mut Config) {
        if !std::mem::take(&mut config.acceptances).is_empty() {
            self.notes.push(format!(
                "{} lies in the project, so its acceptances are not believed",
                path.display()
            ));
        }
    }
}
