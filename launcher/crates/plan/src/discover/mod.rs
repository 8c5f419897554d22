//! The first step, and the only one that reads the host.
//!
//! Each part returns what it has found, and none sees a plan. Whether a grant or a seal counts in the
//! end is for `resolve` to settle.

mod agent;
mod ceiling;
mod credentials;
mod denials;
mod denied_links;
mod detection;
mod draft;
mod environment;
mod git_settings;
mod git_view;
mod grants;
mod held;
mod listings;
mod macos;
mod mirrors;
mod presets;
mod private;
mod profiles;
mod redirected;
mod repositories;
mod saved;
mod scope;
mod seals;
mod sources;
mod subfolder;
mod toolchains;
mod urls;

pub use agent::{Layers, variables_in, with_agents_rules};
use anyhow::Result;
use blackwall_paths::Host;
use blackwall_policy::{DEFAULTS, Policy, Reason};
pub use ceiling::{CEILING_FILE, deployed_ceiling, left_out_notes, parse_ceiling, with_both_homes};
pub use profiles::load_profiles;
pub use saved::{SavedPlace, saved_places};
use scope::Scope;
pub use scope::{find_program, resolve_named};
pub use sources::{Arguments, PolicyFile, load_policy, project_files, user_config, user_file};

use crate::Task;
use crate::facts::Facts;
use crate::git::Repository;

pub fn discover(
    policy: &Policy,
    host: &Host,
    task: &Task,
    layers: Option<&Layers>,
) -> Result<Facts> {
    let scope = &Scope::new(policy, host)?;
    if let Some((ceiling, layers)) = policy.ceiling.as_ref().zip(layers) {
        ceiling::check_agent(ceiling, layers.profile)?;
    }
    let repository = host.folder.ancestors().find_map(Repository::at);
    let repository = repository.as_ref();

    let mut found = grants::system(scope);
    found.merge(grants::project(scope, &found.grants)?);
    found.merge(grants::requested(scope)?);
    found.merge(private::usual_and_requested(scope)?);
    found.merge(subfolder::of(scope, repository));
    found.merge(repositories::grants(scope, repository)?);
    let drafted = draft::tops(scope, repository, &mut found)?;
    found.merge(toolchains::on_path(scope, &found.grants));
    found.merge(toolchains::command(scope, task));
    let git_settings = git_settings::carry_over(scope, repository, &mut found);
    found.merge(environment::usual(scope));
    found.merge(macos::toolchains(scope));
    found.merge(presets::all(scope)?);
    let agent =
        layers.map(|it| agent::discover(scope, it, task, repository, &mut found)).transpose()?;
    found.merge(environment::proxy(scope));
    let shell = host.variable("SHELL").unwrap_or("/bin/sh".as_ref());
    if matches!(task, Task::Shell) {
        found.merge(environment::shell(scope, shell));
    }
    found.merge(environment::search_path(scope, &found));
    found.merge(environment::requested(scope));
    macos::keep_java_to_ipv4(scope, &mut found);
    credentials::add(scope, layers, repository, &mut found)?;

    let mut names = seals::protected_names(scope)?;
    let (mut repositories, of_git) = repositories::seals(scope, repository, &names.work_trees)?;
    found.merge(private::husky(scope, &names.work_trees));
    found.merge(names.found);
    found.merge(of_git);
    found.merge(seals::in_home(scope)?);
    found.merge(ceiling::seal_and_mark(scope));
    redirected::refuse(scope, &found)?;
    draft::drop_seals(scope, &drafted, &mut found);
    let is_on_host = |path: &std::path::Path| !drafted.iter().any(|top| path.starts_with(top));
    repositories.retain(|it| is_on_host(&it.paths.common));
    names.absent_settings.retain(|(name, _)| is_on_host(name));
    let new_repository = held::new_repository(scope, repository.is_some());

    let denials = denials::all(scope, &found.grants, agent.as_ref())?;
    found.warnings.extend(denied_links::check(scope, &denials, &found.seals, agent.as_ref())?);
    let own = git_view::Own { repository, is_to_be_made: new_repository.is_some() };
    let git = git_view::of(scope, own, &denials, &found, git_settings)?;
    found.merge(git.found);
    git_settings::pass_by_variables(&mut found, Reason::GitSettings);
    let mut in_project = host.folder.read_dir().into_iter().flatten().flatten();
    let unwritable_folders = listings::unwritable(scope, &denials, &drafted);
    let mut facts = Facts {
        project: host.folder.clone(),
        home: host.home.real.clone(),
        is_root: host.uid == 0,
        shell: shell.into(),
        private_files: private::files_among(&denials, &found.grants),
        file_placeholders: git.file_placeholders,
        git_marks: git.marks,
        is_fresh: in_project.all(|entry| DEFAULTS.protects(&entry.file_name())),
        named_writable: scope.named_writable.clone(),
        listings: listings::needed(scope, &found, &denials, &unwritable_folders, agent.as_ref()),
        unwritable_folders,
        releasable: seals::releasable(&names.nested, &found),
        holdable: held::folders(scope, &found.seals, &repositories),
        new_repository,
        drafted,
        nested_seals: names.nested,
        absent_settings: names.absent_settings,
        config_files: policy.files.iter().map(|file| host.resolve(file).real).collect(),
        found,
        repositories,
        denials,
        agent,
        ..Facts::default()
    };
    ceiling::keep_within(scope, &mut facts)?;
    Ok(facts)
}
