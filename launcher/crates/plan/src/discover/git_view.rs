//! Keeping git from taking the sandbox's doings for changes. A hidden file looks empty inside, and a
//! placeholder looks like something new.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::agent::Profile;
use blackwall_policy::{DEFAULTS, Reason};
use blackwall_store::Digest;
use gix_config::File;

use super::Scope;
use super::git_settings::GitSettings;
use crate::facts::{Denial, DenialKind, Findings, GrantKind};
use crate::git::index::{self, Index};
use crate::git::{Repository, escaped, has_repository, pattern_for};
use crate::{GitMarks, Skipped};

/// In the home inside: what is added to git's settings for single repositories.
const MADE_FOLDER: &str = ".blackwall-git";
/// Should an entry lose its mark, this filter has git store what the index holds, and not the empty file.
const FILTER: &str = "[filter \"blackwall-hidden\"]\nclean = git cat-file blob :0:%f\nsmudge = cat\nrequired\n\
                      [sparse]\nexpectFilesOutsideOfPatterns\n";

#[derive(Default)]
pub struct GitView {
    pub found: Findings,
    pub file_placeholders: BTreeSet<PathBuf>,
    pub marks: GitMarks,
}

/// The project's repository.
#[derive(Clone, Copy)]
pub struct Own<'a> {
    pub repository: Option<&'a Repository>,
    /// Whether it has none, and `git init` works inside.
    pub is_to_be_made: bool,
}

/// What lies in one work tree, by its path from the top.
#[derive(Default)]
struct Concerns {
    hidden: BTreeSet<PathBuf>,
    /// What `git stash -u` would try to remove.
    placeholders: BTreeSet<PathBuf>,
    /// Placeholders that are to be files, if git can be kept from listing them.
    files: BTreeSet<PathBuf>,
}

pub fn of(
    scope: &Scope,
    project: Own,
    denials: &[Denial],
    earlier: &Findings,
    mut settings: GitSettings,
) -> Result<GitView> {
    let (mut view, own) = (GitView::default(), project.repository);
    let hook_folders = match own {
        Some(_) => scope.writes.state().hook_folders(&scope.host.folder)?,
        None => BTreeSet::new(),
    };
    for (number, (top, concerns)) in
        gather(scope, project, denials, earlier, &mut view).iter().enumerate()
    {
        let repository = Repository::at(top);
        if repository.is_none()
            || scope.policy.draft.is_some() && top.starts_with(&scope.host.folder)
        {
            // Git outside has no chance to list them.
            view.file_placeholders.extend(concerns.files.iter().map(|it| top.join(it)));
        }
        let git = match repository {
            Some(repository) if repository.is_genuine() => {
                exclude(scope, &repository, &concerns.files, &mut view);
                skip(scope, &repository, &concerns.hidden, &mut view);
                repository.folder.real
            }
            None if project.is_to_be_made || scope.policy.draft.is_some() => top.join(".git"),
            _ => continue,
        };
        if concerns.hidden.len() + concerns.placeholders.len() > 0 {
            let hooks = hook_folders.iter().find_map(|it| it.strip_prefix(top).ok());
            let path = add_files(scope, &settings, number, concerns, hooks, &mut view.found)?;
            let condition = [b"gitdir:", &*escaped(&git)].concat();
            let mut section = settings.kept.new_section("includeIf", Some(condition.into()))?;
            section.push("path", path.as_os_str().as_bytes())?;
        }
    }
    let kept = &mut settings.kept;
    if own.is_some() && scope.policy.lets_git_write() {
        // It would go on in the background, and be killed with the sandbox.
        kept.set_raw_value_by("maintenance", None, "auto", "false")?;
    } else if own.is_some_and(|it| it.common().real.join("lfs").is_dir()) {
        // Even `git status` has Git LFS write there.
        let storage = "/tmp/git-lfs";
        if scope.policy.is_for_mac() {
            // A path in a variable is pointed at where the private /tmp really is.
            view.found.git_settings.push(("lfs.storage".into(), storage.into()));
        } else {
            kept.set_raw_value_by("lfs", None, "storage", storage)?;
        }
    }
    if !kept.is_void() {
        make(scope, ".gitconfig".as_ref(), kept.to_bstring().into(), &mut view.found);
    }
    Ok(view)
}

/// By the top of each work tree.
fn gather(
    scope: &Scope,
    project: Own,
    denials: &[Denial],
    earlier: &Findings,
    view: &mut GitView,
) -> BTreeMap<PathBuf, Concerns> {
    let (own, folder) = (project.repository.filter(|_| !project.is_to_be_made), &scope.host.folder);
    let (mut all, state) = (BTreeMap::<PathBuf, Concerns>::new(), scope.writes.state());
    let is_shown = |path: &Path| {
        scope.is_in_writable_grant(path) || own.is_some_and(|it| path.starts_with(&it.work_tree))
    };
    let asked = denials.iter().filter(|it| it.rule.origin.is_asked_for() && !it.ends_at_file);
    let asked: Vec<_> = asked.filter(|it| is_shown(&it.path.real)).collect();
    let absent = state.absent_or_placeholders(asked.iter().map(|it| &*it.path.real));
    let mut tops = BTreeMap::new();
    for denial in asked {
        let (path, Some(parent)) = (&denial.path.real, denial.path.real.parent()) else { continue };
        let is_absent = absent.contains(path) && scope.is_in_writable_grant(path);
        let is_file = is_absent && looks_like_file(denial);
        let top: &Option<PathBuf> = tops.entry(parent).or_insert_with(|| {
            let is_top = |it: &&Path| has_repository(it) || own.is_none() && it == folder;
            parent.ancestors().find(is_top).map(Path::to_owned)
        });
        let Some((top, Ok(rest))) = top.as_ref().map(|top| (top, path.strip_prefix(top))) else {
            view.file_placeholders.extend(is_file.then(|| path.clone()));
            continue;
        };
        if !rest.starts_with(".git") {
            let concerns = all.entry(top.clone()).or_default();
            concerns.hidden.extend((denial.kind == DenialKind::Hide).then(|| rest.to_owned()));
            concerns.placeholders.extend(is_absent.then(|| rest.to_owned()));
            concerns.files.extend(is_file.then(|| rest.to_owned()));
        }
    }
    // A private path does not show the tracked files either.
    let private = earlier.grants.iter().filter(|it| matches!(it.kind, GrantKind::Private(_)));
    for path in private.filter(|it| it.origin.is_asked_for()).map(|it| &it.path.real) {
        let top = path.ancestors().skip(1).find_map(Repository::at).map(|it| it.work_tree);
        if let Some(top) = top.filter(|_| is_shown(path)) {
            let rest = path.strip_prefix(&top).ok().filter(|it| !it.starts_with(".git"));
            all.entry(top.clone()).or_default().hidden.extend(rest.map(Path::to_owned));
        }
    }
    if scope.policy.draft.is_some() {
        return all;
    }
    let work_tree = own.map_or(folder, |it| &it.work_tree);
    let concerns = all.entry(work_tree.clone()).or_default();
    let files = DEFAULTS.sealed_files.iter().map(|name| folder.join(name));
    // Git warns at each fetch if this is a folder.
    let files: Vec<_> = files.chain([work_tree.join(".gitmodules")]).collect();
    let sealed = files
        .iter()
        .filter(|it| scope.is_in_writable_grant(it) && !scope.named_writable.contains(*it));
    for path in state.absent_or_placeholders(sealed.map(PathBuf::as_path)) {
        concerns.files.extend(path.strip_prefix(work_tree).map(Path::to_owned));
    }
    if project.is_to_be_made {
        concerns.placeholders.extend(concerns.files.clone());
    }
    if scope.policy.may_commit() && own.is_some() {
        let seals: Vec<_> =
            DEFAULTS.project_seals.iter().map(|it| scope.host.folder.join(it)).collect();
        let private = earlier.grants.iter().filter(|it| matches!(it.kind, GrantKind::Private(_)));
        let mut paths = state.absent_or_placeholders(seals.iter().map(PathBuf::as_path));
        paths.extend(private.map(|it| it.path.real.clone()));
        let within = paths.iter().filter_map(|it| it.strip_prefix(work_tree).ok());
        concerns.placeholders.extend(within.filter(|it| *it != "").map(Path::to_owned));
        // So that there is a file for the settings that a sandbox has made.
        concerns.placeholders.insert(".git".into());
    }
    all
}

/// An empty file at the name of an agent's settings would keep that agent from starting outside.
fn looks_like_file(Denial { path, rule, .. }: &Denial) -> bool {
    let name = path.real.file_name().unwrap_or_default().to_string_lossy();
    let mut patterns = DEFAULTS.denied_files.iter().flat_map(|it| glob::Pattern::new(it));
    let mut settings = Profile::all().flat_map(|it| &it.project_settings);
    !rule.value.as_os_str().as_bytes().ends_with(b"/")
        && patterns.any(|it| it.matches(&name))
        && !path.real.iter().any(|it| DEFAULTS.protects(it))
        && !settings.any(|it| path.real.ends_with(it))
}

fn exclude(scope: &Scope, repository: &Repository, files: &BTreeSet<PathBuf>, view: &mut GitView) {
    let list = ResolvedPath::under(&repository.common().real, "info/exclude".as_ref());
    let is_own = |it: std::fs::Metadata| it.is_file() && it.uid() == scope.host.uid;
    let is_writable = || rustix::fs::access(&list.real, rustix::fs::Access::WRITE_OK).is_ok();
    let is_drafted = |it: &PathBuf| {
        scope.policy.draft.is_some()
            && repository.work_tree.join(it).starts_with(&scope.host.folder)
    };
    let files: Vec<_> = files.iter().filter(|it| !is_drafted(it)).collect();
    if !files.is_empty()
        && !scope.policy.is_for_mac()
        && list.links.is_empty()
        && list.real.metadata().is_ok_and(is_own)
        && is_writable()
    {
        view.file_placeholders.extend(files.iter().map(|it| repository.work_tree.join(it)));
        view.marks.excluded.entry(list.real).or_default().extend(files.into_iter().cloned());
    }
}

fn skip(scope: &Scope, repository: &Repository, hidden: &BTreeSet<PathBuf>, view: &mut GitView) {
    let file = ResolvedPath::under(&repository.folder.real, "index".as_ref());
    let is_usable = !hidden.is_empty() && file.end == End::File && file.links.is_empty();
    let Some(stamp) = is_usable.then(|| file.real.metadata().ok()).flatten() else { return };
    // A large index is read again only when it, or what is hidden, has changed.
    let record = file.real.join("untracked");
    let is_large = stamp.len() > super::repositories::LARGE_INDEX;
    let known = is_large.then(|| scope.writes.state().recall_digest(&record, &stamp)).flatten();
    if known.is_some_and(|it| it.iter().eq(hidden)) {
        return;
    }
    let read = || {
        let is_sha256 = index::is_sha256(&repository.common().real)?;
        anyhow::Ok((is_sha256, Index::open(&file.real, is_sha256)?.files_in(hidden)))
    };
    // Git can do nothing with an index that cannot be read.
    let Ok((is_sha256, tracked)) = read() else { return };
    let paths = hidden.iter().cloned().collect();
    if !tracked.is_empty() {
        view.marks.skipped.insert(file.real, Skipped { paths, is_sha256 });
    } else if is_large {
        view.found.digests.push(Digest::new(record, &stamp, paths));
    }
}

/// Makes the files for one repository, and returns the path of the config that names the others.
fn add_files(
    scope: &Scope,
    settings: &GitSettings,
    number: usize,
    concerns: &Concerns,
    hooks: Option<&Path>,
    found: &mut Findings,
) -> Result<PathBuf> {
    let mut config = File::default();
    let mut add = |ending: &str, users: &Option<PathBuf>, lines: Vec<Vec<u8>>| {
        let users = users.as_ref().and_then(|it| read_real(it, SETTINGS_LIMIT).ok());
        let text = users.into_iter().chain(lines).chain([Vec::new()]).collect::<Vec<_>>();
        let name = Path::new(MADE_FOLDER).join(format!("{number}.{ending}"));
        make(scope, &name, text.join(&b'\n'), found);
        Path::new("~").join(name)
    };
    let ignored = concerns.hidden.union(&concerns.placeholders).map(|it| pattern_for(it));
    let ignore = add("ignore", &settings.ignore, ignored.collect());
    config.set_raw_value_by("core", None, "excludesFile", ignore.as_os_str().as_bytes())?;
    let mut filter = "";
    if scope.policy.lets_git_write() && !concerns.hidden.is_empty() {
        let lines = concerns.hidden.iter().flat_map(|path| {
            // A space would end the pattern, even if it is escaped.
            let pattern = String::from_utf8_lossy(&pattern_for(path)).replace("\\ ", "[[:space:]]");
            ["", "/**"].map(|below| format!("{pattern}{below} filter=blackwall-hidden").into())
        });
        let attributes = add("attributes", &settings.attributes, lines.collect());
        config.set_raw_value_by(
            "core",
            None,
            "attributesFile",
            attributes.as_os_str().as_bytes(),
        )?;
        filter = FILTER;
    }
    if let Some(hooks) = hooks {
        config.set_raw_value_by("core", None, "hooksPath", hooks.as_os_str().as_bytes())?;
    }
    Ok(add("config", &None, vec![config.to_bstring().into(), filter.into()]))
}

/// It takes the place of the user's own name, also where that is a link.
fn make(scope: &Scope, name: &Path, text: Vec<u8>, found: &mut Findings) {
    let path = ResolvedPath::as_it_stands(scope.host.home.real.join(name), End::Missing);
    found.grant(path, GrantKind::Made(text), Reason::GitSettings);
}
