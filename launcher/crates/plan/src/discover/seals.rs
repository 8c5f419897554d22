//! Finding the files that something outside obeys later: in the writable grants, and in the home.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use blackwall_paths::{BUILD_FOLDERS, End, ResolvedPath, walk};
use blackwall_policy::DEFAULTS;
use blackwall_policy::agent::Profile;

use super::agent::parts_of_program;
use super::{Scope, find_program};
use crate::facts::{Findings, ResolvedName, Seal, SealKind, is_lifted};
use crate::git::has_repository;

/// How many names are looked at in a writable grant: when it is first granted, and at each launch.
const FIRST_BUDGET: usize = 50_000;
const GRANT_BUDGET: usize = 600;
/// The same for a sealed folder.
const SEAL_BUDGET: usize = 500;

pub struct ProtectedNames {
    pub found: Findings,
    /// Those that are not at the top of a grant, for the next launch to seal too.
    pub nested: BTreeSet<PathBuf>,
    /// Each folder whose `.git` is among them.
    pub work_trees: BTreeSet<PathBuf>,
    pub absent_settings: Vec<ResolvedName>,
}

pub fn protected_names(scope: &Scope) -> Result<ProtectedNames> {
    let (mut found, mut nested, host) = (Findings::default(), BTreeSet::new(), scope.host);
    for grant in scope.named_writable.iter().chain([&host.folder]).collect::<BTreeSet<_>>() {
        if scope.policy.draft.is_some() && grant.starts_with(&host.folder) {
            continue;
        }
        nested.extend(recall(scope, grant)?);
        nested.extend(search(scope, grant, &mut found));
    }
    let at_top = names_at_top(scope);
    nested.retain(|name| !at_top.contains(name));

    let mut work_trees = BTreeSet::new();
    let unsealed = of_sandboxs_own_repositories(scope, &nested);
    for name in at_top.iter().chain(nested.difference(&unsealed)) {
        let (Some(folder), Some(last)) = (name.parent(), name.file_name()) else { continue };
        let path = ResolvedPath::under(folder, last.as_ref());
        if last == ".git" {
            work_trees.insert(folder.to_owned());
            found.seal(path, SealKind::Git);
        } else {
            found.merge(with_links(scope, path));
        }
    }
    // A folder at one of these names would break its agent, and a file would show in `git status`.
    let mut absent_settings = Vec::new();
    for folder in tops(scope) {
        for name in Profile::all().flat_map(|it| &it.project_settings) {
            let path = ResolvedPath::under(folder, name.as_ref());
            if path.end == End::Missing && !path.dangles()
                || path.end == End::Blocked && path.real.is_file()
            {
                absent_settings.push((folder.join(name), path.real));
            } else {
                found.merge(with_links(scope, path));
            }
        }
    }
    let named_earlier = scope.writes.state().config_files()?;
    let named_earlier = named_earlier.iter().filter(|file| file.symlink_metadata().is_ok());
    for file in scope.policy.files.iter().chain(named_earlier) {
        found.seal(host.resolve(file), SealKind::Plain);
    }
    Ok(ProtectedNames { found, nested, work_trees, absent_settings })
}

/// The seals that serve only a repository in a subfolder. Git outside runs in a submodule unasked.
pub fn releasable(names: &BTreeSet<PathBuf>, found: &Findings) -> BTreeSet<PathBuf> {
    let submodules: BTreeSet<_> = found.submodules.iter().map(PathBuf::as_path).collect();
    let gits = names.iter().filter(|it| it.ends_with(".git") && it.is_dir());
    let tops: BTreeSet<_> =
        gits.filter_map(|it| it.parent()).filter(|it| !submodules.contains(it)).collect();
    let linked = found.seals.iter().filter(|it| !it.path.links.is_empty());
    let linked: BTreeSet<_> = linked.map(|it| &it.path.real).collect();
    let is_such = |name: &&PathBuf| {
        let nearest = name.ancestors().find(|it| tops.contains(it) || submodules.contains(it));
        nearest.is_some_and(|it| tops.contains(it)) && !linked.contains(name)
    };
    names.iter().filter(is_such).cloned().collect()
}

/// A repository that a sandbox has made stays its own, to work in or remove, until the user works in it.
/// Returns the protected names that it came with, of those that nobody has changed since.
fn of_sandboxs_own_repositories(scope: &Scope, nested: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    const SIGNS_OF_WORK: [&str; 5] = ["config", "hooks", "logs", "refs", "reftable"];
    let mut own = BTreeSet::new();
    for git in nested.iter().filter(|name| name.ends_with(".git")) {
        let Some((names, last_used)) = scope.writes.state().recall_new_repository(git) else {
            continue;
        };
        let is_untouched = |path: &Path| !changed_since(path, last_used);
        if git.is_dir() && SIGNS_OF_WORK.iter().all(|it| is_untouched(&git.join(it))) {
            own.extend(names.into_iter().filter(|it| it == git || is_untouched(it)));
        }
    }
    own
}

/// What is too large to search counts as changed.
fn changed_since(top: &Path, moment: SystemTime) -> bool {
    let is_newer = |path: &Path| {
        path.symlink_metadata().is_ok_and(|it| {
            UNIX_EPOCH + Duration::new(it.ctime() as u64, it.ctime_nsec() as u32) > moment
        })
    };
    let mut changed = is_newer(top);
    let walked = walk(top, FIRST_BUDGET, |folder, name, _| {
        changed = changed || is_newer(&folder.join(name));
        !changed
    });
    changed || !walked.complete || !walked.closed.is_empty()
}

/// The writable folders in which a tool is likely to be started.
fn tops<'a>(scope: &'a Scope) -> impl Iterator<Item = &'a Path> {
    // An agent started in the project reads its settings from every folder above, too.
    let above = scope.host.folder.ancestors();
    let above =
        above.filter(|it| scope.is_in_writable_grant(it) && !scope.host.is_home_or_above(it));
    let repositories = scope.named_writable.iter().filter(|grant| has_repository(grant));
    above.chain(repositories.map(PathBuf::as_path))
}

/// The names that are sealed in the project whether or not they exist, and the rarer ones that do.
fn names_at_top(scope: &Scope) -> BTreeSet<PathBuf> {
    let mut names = BTreeSet::new();
    for folder in tops(scope) {
        names.extend(DEFAULTS.project_seals.iter().map(|name| folder.join(name)));
        // However full the folder is, these must not be missed.
        let rarer = DEFAULTS.sealed_if_present.iter().map(|name| folder.join(name));
        names.extend(rarer.filter(|name| may_exist(name)));
    }
    names
}

/// The protected names that earlier runs found, which no number of new files can bury.
fn recall(scope: &Scope, grant: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut names = scope.writes.state().nested_seals(grant)?;
    names.retain(|name| {
        may_exist(name) && ResolvedPath::of(name.parent().unwrap_or(name)).links.is_empty()
    });
    Ok(names)
}

/// What cannot be looked at may well be there.
fn may_exist(path: &Path) -> bool {
    let error = path.symlink_metadata().err().map(|error| error.kind());
    !matches!(error, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// The protected names that exist near the top of a writable grant.
fn search(scope: &Scope, grant: &Path, found: &mut Findings) -> Vec<PathBuf> {
    let mut names = Vec::new();
    if grant.file_name().is_some_and(|name| DEFAULTS.protects(name)) {
        return names;
    }
    let is_granted = |it: &Path| it == scope.host.folder || scope.named_writable.contains(it);
    let known = grant.ancestors().any(|above| is_granted(above) && scope.writes.was_granted(above));
    let walked = walk(grant, if known { GRANT_BUDGET } else { FIRST_BUDGET }, |folder, name, _| {
        let protected = DEFAULTS.protects(name);
        names.extend(protected.then(|| folder.join(name)));
        !protected && !BUILD_FOLDERS.iter().any(|folder| name == *folder)
    });
    // A sandbox could close a folder to hide what is in it, and open it at the next launch.
    for folder in walked.closed {
        found.seal(ResolvedPath::of(&folder), SealKind::Plain);
    }
    names
}

/// Seals a path, and if it is a folder, whatever the links in it lead to.
pub fn with_links(scope: &Scope, path: ResolvedPath) -> Findings {
    let mut found = Findings::default();
    if path.end == End::Folder && !is_lifted(&scope.named_writable, &path.real) {
        walk(&path.real, SEAL_BUDGET, |folder, name, kind| {
            if kind.is_symlink() {
                found.seal(ResolvedPath::under(folder, name.as_ref()), SealKind::Plain);
            }
            // An agent keeps whole checkouts there, whose links are no settings.
            name != "worktrees"
        });
    }
    found.seal(path, SealKind::Plain);
    found
}

/// Start-up files, agents' settings and programs. They matter when a grant covers them, or when a
/// link leads from one into a grant.
pub fn in_home(scope: &Scope) -> Result<Findings> {
    let (mut found, host) = (Findings::default(), scope.host);
    let mut lists = vec![
        (host.home.clone(), &DEFAULTS.home_seals),
        (host.home.clone(), &scope.system().home_seals),
    ];
    // The next launch may be started without the variable that moves a folder.
    for folder in BTreeSet::from([host.config_folder(), host.home.real.join(".config")]) {
        found.seal(host.resolve(&folder), SealKind::Links);
        lists.push((host.resolve(&folder), &DEFAULTS.config_seals));
    }
    for profile in Profile::all() {
        let folders =
            profile.folders().flat_map(|(name, it)| [(name, it.on(host)), (name, it.usual(host))]);
        for (name, folder) in folders.collect::<BTreeSet<_>>() {
            let folder = host.resolve(&folder);
            if name == "" && folder.exists() {
                for name in profile.shared.iter().chain(profile.settings.saved.keys()) {
                    found.merge(start_up_file(scope, &folder, name));
                }
            }
            found.seal(folder, SealKind::Plain);
        }
        for cache in profile.home_caches.iter().filter(|_| !scope.named_writable.is_empty()) {
            found.seal(host.home.below(cache.as_ref()), SealKind::Plain);
        }
        lists.push((host.home.clone(), &profile.also_sealed));
        // A program in the project is never started as the agent.
        let may_be_writable = !scope.named_writable.is_empty();
        if let Some(program) =
            may_be_writable.then(|| find_program(host, &profile.program)).flatten()
        {
            for part in parts_of_program(profile, program.resolved()) {
                found.seal(part, SealKind::Plain);
            }
            found.seal(program.resolved().clone(), SealKind::Plain);
        }
    }
    for (base, names) in &lists {
        names.iter().for_each(|name| found.merge(start_up_file(scope, base, name)));
    }
    for path in DEFAULTS.start_up_variables.iter().filter_map(|name| host.path_in(name)) {
        let path = host.resolve(&path);
        if !host.is_home_or_above(&path.real) {
            found.merge(with_links(scope, path));
        }
    }
    // A folder of the project's is on PATH for its tools to fill, as a virtual environment is.
    for path in host.search_path().map(|folder| host.resolve(&folder)) {
        if !path.real.starts_with(&host.folder) && !host.folder.starts_with(&path.real) {
            found.seal(path, SealKind::Plain);
        }
    }
    found.seal(ResolvedPath::of(&std::env::current_exe()?), SealKind::Plain);
    // Most launches can write none of these, and need not carry them through the later steps.
    if scope.named_writable.is_empty() && scope.policy.git.is_none() {
        found.seals.retain(|Seal { path, .. }| {
            !path.links.is_empty()
                || !path.detours.is_empty()
                || path.real.starts_with(&host.folder)
        });
    }
    Ok(found)
}

/// Seals `name`, which is a folder if it ends in a slash.
fn start_up_file(scope: &Scope, base: &ResolvedPath, name: &str) -> Findings {
    // Of a pattern, the links in its folder are followed.
    let name = match name.split_once('*') {
        Some(("", _)) => return Findings::default(),
        Some((folder, _)) => folder,
        None => name,
    };
    let (mut found, path) = (Findings::default(), base.below(name.as_ref()));
    if path.end == End::Missing && path.links.is_empty() && !name.ends_with('/') {
        found.seal(path, SealKind::AbsentFile);
        return found;
    }
    with_links(scope, path)
}
