//! The project's repository and those inside it: what must be readable, and what git would obey.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::{BUILD_FOLDERS, End, ResolvedPath};
use blackwall_policy::{DEFAULTS, Reason};
use blackwall_store::Digest;

use super::Scope;
use super::seals::with_links;
use crate::OpenRepository;
use crate::facts::{Findings, GrantKind, RepositoryFacts, SealKind};
use crate::git::Repository;
use crate::git::config::{self, values};
use crate::git::index::{self, SUBMODULE_LIMIT};

/// An index past this size is read once for each change, and not at each launch.
pub const LARGE_INDEX: u64 = 128 << 10;
/// Of a linked worktree's own folder, git looks only at these.
const WORKTREE_SEALS: [&str; 3] = ["commondir", "gitdir", "modules"];

/// Makes the project's repository readable, wherever that is.
pub fn grants(scope: &Scope, repository: Option<&Repository>) -> Result<Findings> {
    let (mut found, host) = (Findings::default(), scope.host);
    let Some(repository) = repository else { return Ok(found) };
    let (work_tree, git) = (&repository.work_tree, repository.work_tree.join(".git"));
    let is_own = git.symlink_metadata().is_ok_and(|git| git.uid() == host.uid);
    if !is_own || host.is_home_or_above(work_tree) {
        return Ok(found);
    }
    let is_planted = scope.writes.state().is_new_repository(&git)?;
    if is_planted && *work_tree != host.folder {
        found.notes.push(format!(
            "a sandbox may have made {}, so that folder stays hidden; if it is your repository, add -r {}",
            git.display(),
            host.quoted(work_tree)
        ));
        return Ok(found);
    }
    found.grants.extend(scope.imply(ResolvedPath::of(work_tree), Reason::Repository));
    let folder = &repository.folder.real;
    if let Some(confirmed) = repository.confirmed_folder().filter(|_| !is_planted) {
        found.grants.extend(scope.imply(ResolvedPath::of(confirmed), Reason::Repository));
        found.grant(repository.folder.clone(), GrantKind::Links, Reason::Repository);
    } else if !folder.starts_with(work_tree) && !scope.is_granted_by_name(folder) {
        found.notes.push(format!(
            "git's files in {} stay hidden, as nothing shows that they are this project's; if they are, add -r",
            folder.display()
        ));
    }
    Ok(found)
}

/// Seals the project's repository, those of `work_trees`, and the submodules of each. Also returns
/// those that `--git commit` might open.
pub fn seals(
    scope: &Scope,
    own: Option<&Repository>,
    work_trees: &BTreeSet<PathBuf>,
) -> Result<(Vec<RepositoryFacts>, Findings)> {
    let own = own.map(|repository| &repository.work_tree);
    let mut found = if own.is_none() {
        config_seals(scope, Vec::new(), "/".as_ref())?
    } else {
        Findings::default()
    };
    let mut pending: Vec<_> = work_trees.iter().chain(own).cloned().collect();
    let (mut seen, mut repositories) = (BTreeSet::new(), Vec::new());
    let mut sealed = BTreeSet::new();
    while let Some(work_tree) = pending.pop() {
        let Some(repository) =
            seen.insert(work_tree.clone()).then(|| Repository::at(&work_tree)).flatten()
        else {
            continue;
        };
        found.seal(repository.folder.clone(), SealKind::Git);
        found.seal(repository.common(), SealKind::Git);
        match one(scope, &repository) {
            Ok((seals, submodules)) => {
                found.merge(seals);
                pending.extend(submodules);
                repositories.extend(for_commits(scope, &repository, &mut sealed, &mut found)?);
            }
            Err(error) if own == Some(&work_tree) => return Err(error),
            // A sandbox may have made this one, and must not be able to stop its next launch.
            Err(error) => {
                found.warnings.push(format!("{} is read-only: {error:#}", work_tree.display()));
                found.seal(ResolvedPath::of(&work_tree), SealKind::Plain);
            }
        }
    }
    Ok((repositories, found))
}

/// Seals one repository's hooks, config and submodules. Also returns the folders of those.
fn one(scope: &Scope, repository: &Repository) -> Result<(Findings, Vec<PathBuf>)> {
    let (work_tree, common) = (&repository.work_tree, repository.common().real);
    let mut found = with_links(scope, ResolvedPath::under(&common, "hooks".as_ref()));
    let files = [&common, &repository.folder.real].map(|it| it.join("config.worktree"));
    let files = files.into_iter().chain([common.join("config")]).collect();
    found.merge(config_seals(scope, files, work_tree)?);

    let mut folders = Vec::new();
    for path in submodules(scope, repository, &common, &mut found)? {
        let module = ResolvedPath::under(work_tree, &path);
        // A name that is too long to exist ends the path at the work tree itself.
        if !module.real.starts_with(work_tree) || module.real == *work_tree {
            continue;
        }
        // A placeholder for its `.git` would keep the user from checking the submodule out.
        let is_empty = || module.real.read_dir().is_ok_and(|mut names| names.next().is_none());
        let is_unused =
            module.real != scope.host.folder && (module.end == End::Missing || is_empty());
        let sealed = if is_unused { path } else { path.join(".git") };
        found.seal(ResolvedPath::under(work_tree, &sealed), SealKind::Git);
        found.submodules.push(module.real.clone());
        folders.push(module.real);
    }
    Ok((found, folders))
}

/// Seals these files and the user's own, what they include, and the programs that they name.
fn config_seals(scope: &Scope, mut files: Vec<PathBuf>, base: &Path) -> Result<Findings> {
    let (mut found, host) = (Findings::default(), scope.host);
    files.extend(config::common_files(host));
    for (file, config) in config::with_includes(host, files)? {
        found.seal(file, SealKind::Plain);
        let Some(config) = config else { continue };
        for hooks in values(&config, "core", "hooksPath") {
            // Husky's hooks are in `.husky/_`, and run their namesakes one folder up.
            let above = hooks.parent().filter(|above| hooks.ends_with("_") && *above != "");
            found.merge(with_links(scope, host.resolve_from(base, above.unwrap_or(&hooks))));
        }
        for template in values(&config, "init", "templateDir") {
            found.merge(with_links(scope, host.resolve_from(base, &template)));
        }
        for word in config::words_of_commands(&config) {
            let built = word.iter().any(|part| BUILD_FOLDERS.iter().any(|it| part == *it));
            let program = host.resolve_from(base, &word);
            if program.end == End::File && !built {
                found.seal(program, SealKind::Plain);
            }
        }
    }
    Ok(found)
}

/// The paths that the index or `.gitmodules` names.
fn submodules(
    scope: &Scope,
    repository: &Repository,
    common: &Path,
    found: &mut Findings,
) -> Result<BTreeSet<PathBuf>> {
    let (work_tree, state) = (&repository.work_tree, scope.writes.state());
    // Git goes by the index, so a list that is broken, as in a merge conflict, hides nothing.
    let listed = config::load(&work_tree.join(".gitmodules")).unwrap_or_default();
    let mut paths: BTreeSet<_> =
        listed.iter().flat_map(|listed| values(listed, "submodule", "path")).collect();
    let file = ResolvedPath::under(&repository.folder.real, "index".as_ref());
    if file.end != End::Missing {
        let unreadable = || {
            format!(
                "cannot tell which submodules {} names; remove it, and `git reset` makes a new one",
                file.real.display()
            )
        };
        let stamp = file.real.metadata().with_context(unreadable)?;
        ensure!(stamp.is_file(), unreadable());
        let is_large = stamp.len() > LARGE_INDEX;
        if let Some(known) = is_large.then(|| state.recall_digest(&file.real, &stamp)).flatten() {
            paths.extend(known);
        } else {
            let in_index = index::submodules(&file.real, common).with_context(unreadable)?;
            paths.extend(in_index.clone());
            found.digests.extend(is_large.then(|| Digest::new(file.real, &stamp, in_index)));
        }
    }
    ensure!(
        paths.len() <= SUBMODULE_LIMIT,
        "{} has more than {SUBMODULE_LIMIT} submodules, which is too many to seal",
        work_tree.display()
    );
    Ok(paths)
}

/// Under `--git commit`, seals by name what git would obey in the git directory. Returns the
/// repository unless its `.git` is a pointer that may be forged.
fn for_commits(
    scope: &Scope,
    repository: &Repository,
    sealed: &mut BTreeSet<PathBuf>,
    found: &mut Findings,
) -> Result<Option<RepositoryFacts>> {
    if !scope.policy.may_commit() {
        return Ok(None);
    }
    let (folder, common) = (repository.folder.real.clone(), repository.common().real);
    let git = repository.work_tree.join(".git");
    let is_plain = folder == git && folder == common;
    let is_confirmed = || {
        let points_back = repository.confirmed_folder() == Some(&common);
        anyhow::Ok(points_back && !scope.writes.state().is_new_repository(&git)?)
    };
    if !common.join("config").is_file() || !(is_plain || is_confirmed()?) {
        return Ok(None);
    }
    // Many worktrees may share one git directory.
    let is_first = sealed.insert(common.clone());
    for name in DEFAULTS.git_seals.iter().filter(|_| is_first) {
        let path = ResolvedPath::under(&common, name);
        // With any such file, git takes the repository for a worktree, and locks its reftable twice.
        let stays_absent = name == "commondir"
            && path.end == End::Missing
            && path.links.is_empty()
            && config::has_extension(&common, "refStorage", "reftable")?;
        found.seal(path, if stays_absent { SealKind::StaysAbsent } else { SealKind::Git });
    }
    for name in WORKTREE_SEALS.iter().filter(|_| folder != common) {
        found.seal(ResolvedPath::under(&folder, name.as_ref()), SealKind::Git);
    }
    let main_work_tree = (folder != common).then(|| repository.main_work_tree()).flatten();
    let paths = OpenRepository { work_tree: repository.work_tree.clone(), folder, common };
    Ok(Some(RepositoryFacts { paths, is_plain, main_work_tree }))
}
