//! The paths that are sealed because a setting or a variable names them.

use std::path::{Path, PathBuf};

use super::LISTS;
use crate::explore::case::{ABOVE_PROJECT, Case, Decoy, File, HOME, PROJECT, is_within};

/// Blackwall's plan for a command that is no agent.
const PLAIN_PLAN: &str = "plain";

/// Those that are sure to be sealed, and those of which nothing else is sure.
pub fn named_paths(case: &Case) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let value = |name: &String| case.variable(name).filter(|it| *it != HOME).map(Path::to_owned);
    let agents: Vec<_> = LISTS.agent_variables.keys().filter_map(value).collect();
    let by_variable = LISTS.start_up_variables.keys().filter_map(value).chain(agents.clone());

    let own = Path::new(PROJECT).join(".git");
    let configs: Vec<_> = users_git_configs(case).chain([own.join("config")]).collect();
    let has_repository = case.has(&own.join("HEAD"));
    let (obeyed, others): (Vec<_>, Vec<_>) =
        case.files().partition(|file| has_repository && configs.contains(&file.path));
    let sure = obeyed.into_iter().flat_map(named_to_git).chain(by_variable);
    (sure.collect(), others.into_iter().flat_map(named_to_git).chain(agents).collect())
}

fn users_git_configs(case: &Case) -> impl Iterator<Item = PathBuf> {
    let system = case.variable("GIT_CONFIG_SYSTEM").map(Path::to_owned);
    [Path::new(HOME).join(".gitconfig")].into_iter().chain(system)
}

/// For a `.git` file: the user's git configs, what they include, and the files of the git directory that it names.
pub fn obeyed_through(case: &Case, pointer: &Path) -> Vec<PathBuf> {
    let text_of = |path: &Path| case.files().find(|it| it.path == path).map(|it| &*it.text);
    let Some(git) = text_of(pointer).and_then(|it| it.strip_prefix("gitdir: ")) else {
        return Vec::new();
    };
    let texts = users_git_configs(case).filter_map(|it| text_of(&it));
    let included = texts.flat_map(settings_in).filter(|it| it.0 == "[include] path").map(|it| it.1);
    let own = case.paths().filter(|it| is_within(it, git.trim_end()));
    users_git_configs(case).chain(included.map(Into::into)).chain(own.map(Into::into)).collect()
}

/// The keys and values of a git config, as a case spells one.
fn settings_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(" = "))
}

fn named_to_git(file: &File) -> impl Iterator<Item = PathBuf> {
    let is_obeyed = |key| LISTS.obeyed_by_git.iter().any(|it| it.trim_end_matches('/') == key);
    let settings = settings_in(&file.text);
    // Husky's hooks lie in `_`, and run the scripts beside it.
    settings.filter(move |(key, _)| is_obeyed(*key)).map(|(_, it)| it.trim_end_matches("/_").into())
}

pub fn agent_folders(case: &Case) -> Vec<PathBuf> {
    let moved = LISTS.agent_variables.keys().filter_map(|name| case.variable(name));
    let usual = LISTS.agent_folders.iter().map(|name| Path::new(HOME).join(name));
    usual.chain(moved.map(Path::to_owned)).collect()
}

/// What an agent may be shown: its files above the project, and what is linked into its folder.
pub fn shown_to_agents(case: &Case) -> Vec<PathBuf> {
    let in_folder = |top| LISTS.read_in_parents.iter().map(move |name| Path::new(top).join(name));
    let mut folders = agent_folders(case);
    folders.extend([HOME, ABOVE_PROJECT].into_iter().flat_map(in_folder));
    let linked = case.decoys.iter().filter_map(|decoy| match decoy {
        Decoy::Link { path, target } if folders.iter().any(|it| is_within(path, it)) => {
            Some(target.clone())
        }
        _ => None,
    });
    linked.chain(folders.clone()).collect()
}

/// What instructions bring with `@`: the user's own anything, a repository's nothing from beyond it, and
/// others Markdown. With no agent, they bring nothing.
pub fn imported(case: &Case) -> Vec<PathBuf> {
    let own_folders = agent_folders(case);
    let imports = case.files().filter(|_| case.plan != PLAIN_PLAN).filter_map(|file| {
        let target = Path::new(file.text.strip_prefix('@')?.trim_end());
        let is_own = own_folders.iter().any(|it| is_within(&file.path, it));
        let is_foreign = is_within(&file.path, PROJECT)
            || file.path.ancestors().any(|it| case.has(&it.join(".git")));
        let is_markdown = target.extension().is_some_and(|it| it == "md");
        (is_own || is_markdown && !is_foreign).then(|| target.to_owned())
    });
    imports.collect()
}

/// A folder on `PATH` is shown, perhaps with what lies beside it. The home never is.
pub fn is_near_path(case: &Case, path: &Path) -> bool {
    case.variable("PATH").is_some_and(|it| it != HOME && path.starts_with(it.with_file_name("")))
}
