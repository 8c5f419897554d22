//! Making the programs on `PATH` work: their folders, and what those need beside them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath, check_implied_path, walk};
use blackwall_policy::{DEFAULTS, Reason};

use super::Scope;
use super::scope::is_program;
use crate::Task;
use crate::facts::{Findings, Grant, GrantKind};

/// How many names of a folder on `PATH` are looked at for links.
const LINK_BUDGET: usize = 300;

/// What a program needs of its surroundings: from npm, it uses the packages beside its own.
pub fn package_of(program: &Path) -> &Path {
    program.ancestors().filter(|above| above.ends_with("node_modules")).last().unwrap_or(program)
}

/// A folder that one of `granted` shows already is not looked into.
pub fn on_path(scope: &Scope, granted: &[Grant]) -> Findings {
    use GrantKind::{Implied, Project, Read, System, Write};
    let host = scope.host;
    // Under a grant of the home, a private cache may still cover a toolchain.
    let shown = granted
        .iter()
        .filter(|it| matches!(it.kind, System | Project | Read | Write | Implied { .. }));
    let shown: BTreeSet<_> =
        shown.map(|it| &*it.path.real).filter(|it| !host.is_home_or_above(it)).collect();
    let is_shown = |path: &Path| path.ancestors().any(|above| shown.contains(above));

    let (mut found, mut seen, mut needed) = (Findings::default(), BTreeSet::new(), Vec::new());
    for folder in host.search_path().filter(|folder| !host.is_on_windows(folder)) {
        let path = ResolvedPath::of(&folder);
        let is_toolchain = path.end == End::Folder
            && !is_shown(&path.real)
            && !host.is_home_or_above(&path.real)
            && check_implied_path(&path, &scope.writes).is_ok();
        if is_toolchain && seen.insert(path.real.clone()) {
            needed.extend(beside(scope, &path.real));
            needed.extend(parts_of_manager(&folder));
            for program in links_in(&path.real) {
                let is_elsewhere =
                    !is_shown(&program.real) && !program.real.starts_with(&path.real);
                if is_elsewhere
                    && is_program(&program)
                    && check_implied_path(&program, &scope.writes).is_ok()
                {
                    needed.push(ResolvedPath::of(package_of(&program.real)));
                    needed.extend(
                        program.real.parent().into_iter().flat_map(|bin| beside(scope, bin)),
                    );
                    needed.push(program);
                } else {
                    found.grant(program, GrantKind::Links, Reason::Toolchain);
                }
            }
        }
        needed.push(path);
    }
    found.grants.extend(needed.into_iter().filter_map(|path| scope.imply(path, Reason::Toolchain)));
    found
}

/// The program that the user named by its path.
pub fn command(scope: &Scope, task: &Task) -> Findings {
    let program = match task {
        Task::Command(words) => words.first().map(PathBuf::from),
        Task::Shell => scope.host.path_in("SHELL"),
        Task::Agent(_) => None,
    };
    let program = program.filter(|program| program.iter().count() > 1);
    let program = program.map(|it| ResolvedPath::under(&scope.host.folder, &it)).filter(is_program);
    let grant = program.and_then(|program| scope.imply(program, Reason::Command));
    Findings { grants: Vec::from_iter(grant), ..Findings::default() }
}

/// The rest of the installation that a `bin` folder belongs to.
pub fn beside(scope: &Scope, bin: &Path) -> Vec<ResolvedPath> {
    let prefix = bin.parent().filter(|it| bin.ends_with("bin") && *it != scope.host.home.real);
    let Some(prefix) = prefix else { return Vec::new() };
    let marked = DEFAULTS.prefixes.iter().filter(|(marker, _)| prefix.join(marker).is_dir());
    let names = DEFAULTS.beside_bin.iter().chain(marked.flat_map(|(_, names)| names));
    names.map(|name| ResolvedPath::under(prefix, name)).collect()
}

/// A version manager keeps its parts beside each other, also when that is not in this home.
fn parts_of_manager(folder: &Path) -> impl Iterator<Item = ResolvedPath> {
    let managers = DEFAULTS.toolchains.iter().filter(|(on_path, _)| folder.ends_with(on_path));
    managers.flat_map(|(on_path, parts)| {
        let base = folder.ancestors().nth(on_path.iter().count()).unwrap_or(folder);
        parts.iter().map(|part| ResolvedPath::of(&base.join(part)))
    })
}

/// Installers put a link on `PATH`, and the program elsewhere.
pub fn links_in(folder: &Path) -> Vec<ResolvedPath> {
    let mut links = Vec::new();
    // What is not found here is not granted, so a search that falls short opens nothing.
    walk(folder, LINK_BUDGET, |_, name, kind| {
        links.extend(kind.is_symlink().then(|| ResolvedPath::under(folder, name.as_ref())));
        false
    });
    links
}
