//! Gathering the policy: the ceiling, the user's config, the project's, saved grants, `--config` and the flags.
//!
//! A source that is there but cannot be used stops the launch, since it may hold denials.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_messages::some_of;
use blackwall_paths::files::{is_stream, read_stream, read_text};
use blackwall_paths::{End, Host, ResolvedPath, TrustedPath, check_named_path};
use blackwall_policy::config::Config;
use blackwall_policy::{Backend, PROJECT_FILE, Policy, Rule, Setting};
use blackwall_store::{State, Writes, placeholder};

use super::ceiling::{denials_from_above, deployed_ceiling};
use super::detection::detect_presets;
use super::saved::{SavedPlace, saved_places};

/// What the command line adds to the files.
pub struct Arguments {
    pub backend: Option<Backend>,
    pub config: Vec<PathBuf>,
    pub settings: Vec<Rule<Setting>>,
    /// Whether the project's files count as trusted, for an audit of what they would grant.
    pub trusts_project: bool,
}

/// A config file that exists.
pub struct PolicyFile {
    /// The path by which it is found, and trusted.
    pub name: PathBuf,
    pub path: ResolvedPath,
}

pub fn user_file(host: &Host) -> PathBuf {
    host.config_folder().join("blackwall/config.toml")
}

pub fn user_config(host: &Host) -> Result<Option<PolicyFile>> {
    let name = user_file(host);
    PolicyFile::if_present(host.resolve(&name), name)
}

/// The project's own file, and those of the folders above it, outermost first.
pub fn project_files(host: &Host) -> Result<Vec<PolicyFile>> {
    let mut files = Vec::new();
    for folder in host.folder.ancestors().take_while(|above| !host.is_home_or_above(above)) {
        let (name, path) =
            (folder.join(PROJECT_FILE), ResolvedPath::under(folder, PROJECT_FILE.as_ref()));
        if path.end == End::Folder && path.links.is_empty() {
            check_placeholder(&name)?;
        } else if path.end != End::Missing && !placeholder::is_no_file(&name) || path.dangles() {
            files.extend(PolicyFile::if_present(path, name)?);
        }
    }
    files.reverse();
    Ok(files)
}

/// An empty folder in the place of the file is a running sandbox's placeholder, and holds no rule.
fn check_placeholder(name: &Path) -> Result<()> {
    let held = match name.read_dir().and_then(|mut entries| entries.next().transpose()) {
        Ok(Some(entry)) => entry.path(),
        Ok(None) => return Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        // Another user's launch has made it, and only that user can look in.
        Err(_)
            if name
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir() && it.uid() != rustix::process::getuid().as_raw()) =>
        {
            return Ok(());
        }
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", name.display())),
    };
    bail!(
        "{} is a folder, so the rules in {} would be ignored. That happens when a file is copied there \
         while a sandbox runs; move the file out, remove the folder, and give the file its name",
        name.display(),
        held.display()
    )
}

impl PolicyFile {
    fn if_present(path: ResolvedPath, name: PathBuf) -> Result<Option<Self>> {
        ensure!(
            !path.dangles(),
            "cannot read {}: a link leads to {}, which does not exist; mend or remove the link",
            name.display(),
            path.real.display()
        );
        Ok((path.end != End::Missing).then_some(Self { name, path }))
    }

    pub fn read_text(&self) -> Result<String> {
        self.explain(read_text(&self.path.real))
    }

    /// Whether its rules may widen a plan as it stands.
    pub fn trusted(&self, writes: &Writes) -> Option<TrustedPath> {
        TrustedPath::new(&self.name, self.path.clone(), writes).ok()
    }

    /// In a linked worktree, the main one's file and its place, if only that was trusted with this text.
    fn trusted_twin<'a>(
        &self,
        places: &'a [SavedPlace],
        writes: &Writes,
    ) -> Option<(PathBuf, &'a SavedPlace)> {
        let place = places
            .iter()
            .find(|it| it.folder != it.here && self.name.parent() == Some(&it.here))?;
        let twin = place.folder.join(PROJECT_FILE);
        let is_trusted = self.trusted(writes).is_none()
            && self.trusted(&writes.with_twin(&self.name, twin.clone())).is_some();
        is_trusted.then_some((twin, place))
    }

    fn explain(&self, text: std::io::Result<String>) -> Result<String> {
        ensure!(
            self.path.end != End::Blocked,
            "cannot read {}: the way to it ends at {}",
            self.name.display(),
            self.path.real.display()
        );
        text.with_context(|| format!("cannot read {}", self.name.display()))
    }
}

pub fn load_policy(arguments: Arguments, host: &Host) -> Result<Policy> {
    blackwall_policy::agent::check_users_profiles()?;
    let writes = Writes::of(host);
    let places = saved_places(host, writes.state());
    let mut policy =
        Policy { backend: arguments.backend, ..Policy::under(deployed_ceiling(host)?) };
    if let Some(ceiling) = policy.ceiling.clone() {
        denials_from_above(&ceiling, &places, host).into_iter().for_each(|it| policy.add(it));
    }
    if let Some(file) = user_config(host)? {
        add_file(&mut policy, &file, None, host, &writes)?;
    }
    for file in project_files(host)? {
        let base = file.name.parent().filter(|folder| *folder != host.folder);
        let here = base.map(|it| SavedPlace { folder: it.to_owned(), here: it.to_owned() });
        match file.trusted_twin(&places, &writes) {
            Some((twin, place)) => add_file(
                &mut policy,
                &file,
                Some(place),
                host,
                &writes.with_twin(&file.name, twin),
            )?,
            None if arguments.trusts_project => {
                add_file(&mut policy, &file, here.as_ref(), host, &writes.approving(&file.name))?
            }
            None => add_file(&mut policy, &file, here.as_ref(), host, &writes)?,
        }
    }
    for rule in denials_from_around(&places, host, &writes)? {
        policy.add(rule);
    }
    for place in &places {
        let file = writes.state().grants_file(&place.folder);
        for rule in State::read_grants(&file)?.rules {
            let rules = if place.folder == host.folder { vec![rule] } else { place.carry(rule) };
            rules.into_iter().try_for_each(|rule| policy.admit(rule, host))?;
        }
        policy.saved_files.push(file);
    }
    for name in arguments.config {
        if is_stream(&name) {
            let text =
                read_stream(&name).with_context(|| format!("cannot read {}", name.display()))?;
            let Config { rules, acceptances } = Config::parse(&name, &text)?;
            rules.into_iter().try_for_each(|rule| policy.admit(rule, host))?;
            policy.admit_acceptances(acceptances, &name);
            continue;
        }
        let file = PolicyFile { path: host.resolve(&name), name };
        check_named_path(&file.path, &writes)
            .with_context(|| format!("cannot use --config {}", file.name.display()))?;
        add_file(&mut policy, &file, None, host, &writes.approving(&file.name))?;
        policy.files.push(file.name);
    }

    let wants_network = arguments.settings.iter().any(|rule| {
        matches!(rule.value, Setting::AllowHost(_) | Setting::HostPort(_) | Setting::Publish(_))
    });
    arguments.settings.into_iter().try_for_each(|rule| policy.admit(rule, host))?;
    if let Some(Rule { origin, .. }) = policy.network.as_ref().filter(|_| wants_network) {
        ensure!(
            policy.has_network(),
            "--net none ({origin}) allows nothing, so it cannot go with --allow-host, --host-port or --publish; drop one"
        );
    }
    detect_presets(&mut policy, host, &writes)?;
    Ok(policy)
}

/// The denials that were saved for the repositories around this one, as around a submodule. In a linked
/// worktree, also those of a file that only the main one has.
fn denials_from_around(
    places: &[SavedPlace],
    host: &Host,
    writes: &Writes,
) -> Result<Vec<Rule<Setting>>> {
    let mut all = Vec::new();
    let mut take = |place: &SavedPlace, rules: Vec<Rule<Setting>>| {
        all.extend(
            rules.into_iter().filter(|it| it.value.tightens()).flat_map(|it| place.carry(it)),
        )
    };
    let top = places.first().map_or(&host.folder, |it| &it.here);
    let outermost = crate::git::outermost_work_tree(host);
    for folder in top.ancestors().skip(1).take_while(|it| it.starts_with(outermost)) {
        let place = SavedPlace { folder: folder.to_owned(), here: folder.to_owned() };
        take(&place, writes.state().saved_grants(folder)?.rules);
    }
    let is_there = |name: &Path| name.is_file() && !placeholder::is_no_file(name);
    for place in
        places.iter().filter(|it| it.folder != it.here && !is_there(&it.here.join(PROJECT_FILE)))
    {
        let name = place.folder.join(PROJECT_FILE);
        if is_there(&name) {
            let file = PolicyFile { path: host.resolve(&name), name };
            take(place, Config::parse(&file.name, &file.read_text()?)?.rules);
        }
    }
    Ok(all)
}

/// Adds a file's rules, whose relative paths start at `base`. If it is not trusted, it can only tighten.
fn add_file(
    policy: &mut Policy,
    file: &PolicyFile,
    base: Option<&SavedPlace>,
    host: &Host,
    writes: &Writes,
) -> Result<()> {
    let trusted = file.trusted(writes);
    let text =
        trusted.as_ref().map_or_else(|| file.read_text(), |it| file.explain(it.read_text()))?;
    let Config { mut rules, acceptances } = Config::parse(&file.name, &text)?;
    if let Some(base) = base {
        rules = rules.into_iter().flat_map(|rule| base.carry(rule)).collect();
    }
    let is_projects = host.is_in_project(&file.path.real) || file.name.ends_with(PROJECT_FILE);
    if trusted.is_some() && !is_projects {
        policy.admit_acceptances(acceptances, &file.name);
    } else if !acceptances.is_empty() {
        let why = if is_projects { "lies in the project" } else { "is not trusted as it stands" };
        policy
            .notes
            .push(format!("{} {why}, so its acceptances are not believed", file.name.display()));
    }
    if trusted.is_none() {
        let widening: Vec<_> = rules.extract_if(.., |rule| !rule.value.tightens()).collect();
        if !widening.is_empty() {
            policy.trust_notes.push(format!(
                "{} is not trusted as it stands, so these are left out: {}; `blackwall trust` lets them in",
                host.short(&file.name),
                some_of(widening.iter().map(|rule| &rule.value))
            ));
        }
        policy.left_out.extend(widening);
    }
    rules.into_iter().try_for_each(|rule| policy.admit(rule, host))
}
