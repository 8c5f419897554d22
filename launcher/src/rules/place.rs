//! Where the path of a rule lies in a lab.

use std::path::{Component, Path, PathBuf};

use blackwall_paths::{End, Host, Pattern, trimmed};
use glob::MatchOptions;

const HOME: &str = "{home}";
const PARENT: &str = "{home}/work";
const PROJECT: &str = "{home}/work/project";

#[derive(Clone)]
pub struct Place {
    /// Each path that the rule names in a lab. It starts with a placeholder where the lab has a
    /// folder of its own for it, and is otherwise the real path.
    pub paths: Vec<PathBuf>,
    /// What the real machine has there.
    pub end: End,
    /// Empty unless the rule has a wildcard.
    globs: Vec<glob::Pattern>,
}

impl Place {
    /// The project, spelt so that it is seen to lie in the home.
    pub fn project() -> &'static Path {
        PROJECT.as_ref()
    }

    /// The place of a rule that goes by these real paths. `is_wild` says whether it may be a pattern.
    pub fn of_real(host: &Host, names: &[PathBuf], end: End, is_wild: bool) -> Self {
        let in_lab = |name: &PathBuf| match name.to_str() {
            Some("/") => vec![HOME.into()],
            _ => host.counterparts(name, [HOME, PARENT, PROJECT].map(Path::new)),
        };
        let temporary = Path::new("/tmp").canonicalize().unwrap_or_default();
        let is_temporary = |path: &Path| path == "/tmp" || path == temporary;
        let paths = names.iter().flat_map(in_lab);
        let paths = paths.map(|path| if is_temporary(&path) { "{tmp}".into() } else { path });
        Self::new(paths.collect(), end, is_wild)
    }

    /// The place of a rule that a sandbox will itself look up from the lab's project.
    pub fn from_project(relative: &Path, end: End) -> Self {
        let mut path = PathBuf::from(PROJECT);
        for part in relative.components() {
            match part {
                Component::ParentDir => drop(path.pop()),
                _ => path.push(part),
            }
        }
        Self::new(vec![path], end, true)
    }

    fn new(paths: Vec<PathBuf>, end: End, is_wild: bool) -> Self {
        let spell =
            |path: &PathBuf| if is_wild { trimmed(path) } else { path }.components().collect();
        let paths: Vec<PathBuf> = paths.iter().map(spell).collect();
        let patterns = paths.iter().filter(|path| is_wild && Pattern::is_one(path));
        Self { globs: patterns.filter_map(|path| glob_of(path)).collect(), paths, end }
    }

    pub fn is_pattern(&self) -> bool {
        !self.globs.is_empty()
    }

    /// The first of its paths at which a lab can put a decoy.
    pub fn in_lab(&self) -> Option<&Path> {
        let tops = [HOME, "{tmp}", "/run"];
        self.paths
            .iter()
            .map(PathBuf::as_path)
            .find(|it| tops.iter().any(|top| it.starts_with(top)))
    }

    /// Whether it names this very path of a lab.
    pub fn names(&self, path: &Path) -> bool {
        let by_name = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.paths.iter().any(|own| own.as_os_str() == path.as_os_str())
            || self.globs.iter().any(|glob| glob.matches_path_with(path, by_name))
    }

    /// Whether it names this path of a lab, or a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.names(above))
    }
}

/// Brackets are special only in a name that has a wildcard.
fn glob_of(path: &Path) -> Option<glob::Pattern> {
    let spell = |name: &str| match name.contains(['*', '?']) {
        true => name.to_owned(),
        false => glob::Pattern::escape(name),
    };
    glob::Pattern::new(&path.to_str()?.split('/').map(spell).collect::<Vec<_>>().join("/")).ok()
}
