//! The paths that are sealed because a setting or a variable names them.

use std::path::{Path, PathBuf};

use super::LISTS;
use crate::explore::case::{Case, Decoy, File, HOME, PROJECT};

/// Those that are sure to be sealed, and those that another repository's config names.
pub fn named_paths(case: &Case) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let by_variable = case.decoys.iter().filter_map(|decoy| match decoy {
        Decoy::Variable { name, value } if LISTS.start_up_variables.contains_key(name) => {
            Some(value.into())
        }
        _ => None,
    });
    let own = Path::new(PROJECT).join(".git");
    let is_obeyed = |file: &&File| {
        let configs = [Path::new(HOME).join(".gitconfig"), own.join("config")];
        configs.contains(&file.path) && case.has(&own.join("HEAD"))
    };
    let (obeyed, others): (Vec<_>, Vec<_>) = case.files().partition(is_obeyed);
    let sure = obeyed.into_iter().flat_map(named_to_git).chain(by_variable);
    (sure.collect(), others.into_iter().flat_map(named_to_git).collect())
}

fn named_to_git(file: &File) -> impl Iterator<Item = PathBuf> {
    let is_obeyed = |key| LISTS.obeyed_by_git.iter().any(|it| it.trim_end_matches('/') == key);
    let settings = file.text.lines().filter_map(|line| line.split_once(" = "));
    settings.filter(move |(key, _)| is_obeyed(*key)).map(|(_, path)| path.into())
}

/// A folder on `PATH` is shown, perhaps with what lies beside it.
pub fn is_near_path(case: &Case, path: &Path) -> bool {
    case.decoys.iter().any(|decoy| match decoy {
        Decoy::Variable { name, value } if name == "PATH" => {
            path.starts_with(Path::new(value).with_file_name(""))
        }
        _ => false,
    })
}
