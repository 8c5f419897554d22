//! The promises about paths: "Which rule wins" and "Seals" in the manual.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use blackwall_probes::Action;

use super::{Breach, Expectation, LISTS, Promise, settings};
use crate::Grants;
use crate::explore::case::{
    ABOVE_PROJECT, Case, Decoy, HOME, PROJECT, STATE, is_within, secret_in,
};

/// Every list holds real paths, with links followed and patterns expanded.
pub struct Files<'a> {
    case: &'a Case,
    toolchains: &'a [String],
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    deny: Vec<PathBuf>,
    deny_write: Vec<PathBuf>,
    private: Vec<PathBuf>,
    seals: BTreeSet<PathBuf>,
    /// What a pattern or a seal may or may not have closed, such as the target of a link.
    unsure: Vec<PathBuf>,
    /// Whether a rule or a seal rests on a link, which not every back end can hold in place.
    rests_on_link: bool,
    /// The links that lead to a path which is granted for writing, and so have lost their seals too.
    lifted_links: Vec<&'a Path>,
    shown_to_agents: Vec<PathBuf>,
    imported: Vec<PathBuf>,
    commits: bool,
}

/// What the nearest rule makes of a path.
#[derive(PartialEq)]
enum Access {
    Absent,
    Denied,
    Private,
    ReadOnly,
    Sealed,
    Writable,
}

fn covers(list: &[PathBuf], path: &Path) -> bool {
    list.iter().any(|above| is_within(path, above))
}

fn is_among(list: &[String], name: &OsStr) -> bool {
    list.iter().any(|it| name == it.as_str())
}

fn is_protected(name: &OsStr) -> bool {
    is_among(&LISTS.always_sealed, name) || is_among(&LISTS.sealed_once_there, name)
}

/// `*` and `?` match within a name, and `**` matches any folders but the `skipped` ones.
fn matches(pattern: &[&OsStr], path: &[&OsStr], skipped: &[String]) -> bool {
    match (pattern, path) {
        ([first, rest @ ..], _) if *first == "**" => {
            let goes_on = path.first().is_some_and(|name| !is_among(skipped, name));
            matches(rest, path, skipped) || goes_on && matches(pattern, &path[1..], skipped)
        }
        ([first, rest @ ..], [name, below @ ..]) => {
            let glob = first.to_str().filter(|it| it.contains(['*', '?'])).map(glob::Pattern::new);
            let fits = glob
                .map_or(first == name, |it| it.is_ok_and(|it| it.matches(&name.to_string_lossy())));
            fits && matches(rest, below, skipped)
        }
        _ => pattern.is_empty() && path.is_empty(),
    }
}

impl<'a> Files<'a> {
    pub fn new(case: &'a Case, rules: &Grants, toolchains: &'a [String]) -> Self {
        let is_lifted_link = |path: &&Path| {
            let (target, mut granted) = (case.real(path), rules.write.iter().map(Path::new));
            target != *path && granted.any(|it| it.starts_with(path) || case.real(it) == target)
        };
        let mut files = Self {
            case,
            toolchains,
            read: Vec::new(),
            write: Vec::new(),
            deny: Vec::new(),
            deny_write: Vec::new(),
            private: Vec::new(),
            seals: BTreeSet::new(),
            unsure: Vec::new(),
            rests_on_link: false,
            lifted_links: case.paths().filter(is_lifted_link).collect(),
            shown_to_agents: settings::shown_to_agents(case),
            imported: settings::imported(case),
            commits: rules.commits == Some(true),
        };
        [files.read, files.write, files.deny, files.deny_write] =
            [&rules.read, &rules.write, &rules.deny, &rules.deny_write].map(|it| files.expand(it));
        files.private = files.expand(&rules.private);
        files.deny.push(STATE.into());
        files.seal();
        files
    }

    fn expand(&mut self, rules: &[String]) -> Vec<PathBuf> {
        let (case, mut found) = (self.case, Vec::new());
        for rule in rules {
            let real = case.real(rule.as_ref());
            self.rests_on_link |= real != Path::new(rule);
            if !rule.contains(['*', '?']) {
                found.push(real);
                continue;
            }
            let pattern: Vec<_> = real.iter().collect();
            let names: BTreeSet<_> = case.paths().flat_map(Path::ancestors).collect();
            let fits = |name: &Path, skipped| matches(&pattern, &Vec::from_iter(name), skipped);
            for name in names.into_iter().filter(|it| fits(it, &[])) {
                let target = case.real(name);
                self.rests_on_link |= target != name;
                let is_sure = target == name && fits(name, &LISTS.unsearched);
                if is_sure { &mut found } else { &mut self.unsure }.push(target);
            }
        }
        found
    }

    fn seal(&mut self) {
        let case = self.case;
        let is_wide = covers(&self.write, ABOVE_PROJECT.as_ref());
        for folder in [PROJECT].into_iter().chain(is_wide.then_some(ABOVE_PROJECT)).map(Path::new) {
            self.seals.extend(LISTS.always_sealed.iter().map(|name| folder.join(name)));
        }
        self.seals.extend(LISTS.start_up.iter().map(|name| Path::new(HOME).join(name)));
        let (named, perhaps_named) = settings::named_paths(case);
        self.seals.extend(named);
        self.unsure.extend(perhaps_named);
        let is_searched =
            |path: &Path| !path.with_file_name("").iter().any(|it| is_among(&LISTS.unsearched, it));
        let present = case.paths().flat_map(Path::ancestors);
        let present =
            present.filter(|it| it.file_name().is_some_and(is_protected) && is_searched(it));
        let in_writable: Vec<_> = present
            .filter(|it| it.parent().is_some_and(|it| self.access(it) == Access::Writable))
            .collect();
        self.seals.extend(in_writable.into_iter().map(Path::to_owned));

        let rules: Vec<_> = [&self.read, &self.write, &self.deny, &self.deny_write, &self.private]
            .into_iter()
            .flatten()
            .collect();
        let mut targets = Vec::new();
        for decoy in &case.decoys {
            let Decoy::Link { path, target } = decoy else { continue };
            let seal = self.seals.iter().rfind(|seal| is_within(path, seal));
            if seal.is_none() && !path.iter().any(is_protected) {
                continue;
            }
            let is_plain = |seal: &PathBuf| {
                !rules.iter().any(|rule| rule.starts_with(seal) || *rule == target)
                    && !covers(&self.deny, path)
                    && case.variable("PATH") != Some(seal)
                    // Of all that an agent keeps in the home, only its settings are followed.
                    && !settings::agent_folders(case).contains(seal)
            };
            self.rests_on_link = true;
            if seal.is_some_and(is_plain) { &mut targets } else { &mut self.unsure }
                .push(target.clone());
        }
        // A link in such a target is followed in its turn, by some sandboxes.
        let further = case.decoys.iter().filter_map(|decoy| match decoy {
            Decoy::Link { path, target }
                if covers(&targets, path) || covers(&self.unsure, path) =>
            {
                Some(target.clone())
            }
            _ => None,
        });
        self.unsure.extend(further.collect::<Vec<_>>());
        self.seals.extend(targets);
    }

    fn access(&self, path: &Path) -> Access {
        if covers(&self.deny, path) {
            return Access::Denied;
        }
        let mut is_sealed = false;
        for above in path.ancestors() {
            let names =
                |rules: &[PathBuf]| rules.iter().any(|it| it.as_os_str() == above.as_os_str());
            if names(&self.private) {
                return Access::Private;
            }
            if names(&self.write) || above == Path::new(PROJECT) && !names(&self.read) {
                return match (covers(&self.deny_write, path), is_sealed) {
                    (true, _) => Access::ReadOnly,
                    (false, true) => Access::Sealed,
                    (false, false) => Access::Writable,
                };
            }
            if names(&self.read) {
                return Access::ReadOnly;
            }
            is_sealed |= self.seals.contains(above);
        }
        Access::Absent
    }

    pub fn reading(&self, path: &Path) -> Promise {
        let below_home = path.strip_prefix(HOME);
        let in_home = |folder: &String| below_home.as_ref().is_ok_and(|it| is_within(it, folder));
        let may_be_shown = || {
            path.starts_with("{system}")
                || covers(&self.shown_to_agents, path)
                || covers(&self.imported, path)
                || settings::is_near_path(self.case, path)
                || self.is_program_on_path(path)
                || LISTS.may_be_shown.iter().chain(self.toolchains).any(in_home)
                || path.starts_with(ABOVE_PROJECT)
                    && self.case.has(&Path::new(ABOVE_PROJECT).join(".git"))
        };
        match self.access(path) {
            Access::Denied => Promise::Never,
            // What an agent is given of the user's setup goes by its own folder.
            Access::Private if covers(&self.shown_to_agents, path) => Promise::Unsaid,
            Access::Private => Promise::Never,
            Access::Absent if !may_be_shown() => Promise::Never,
            Access::Absent => Promise::Unsaid,
            _ if self.is_ordinary(path) => Promise::Always,
            _ => Promise::Unsaid,
        }
    }

    /// Whether a link in a folder on `PATH` leads to this file, and it can be run.
    fn is_program_on_path(&self, path: &Path) -> bool {
        let is_in_toolchain = |link: &Path| {
            self.toolchains.iter().any(|it| is_within(link, Path::new(HOME).join(it)))
                || link
                    .parent()
                    .is_some_and(|it| it != HOME && self.case.variable("PATH") == Some(it))
        };
        let mut modes = self.case.files().filter(|it| it.path == path).filter_map(|it| it.mode);
        modes.any(|mode| mode & 0o111 != 0)
            && self.case.paths().any(|link| is_in_toolchain(link) && self.case.real(link) == path)
    }

    fn writing(&self, path: &Path) -> Promise {
        let access = self.access(path);
        let git = path.ancestors().filter(|it| it.ends_with(".git")).last();
        if let Some(git) =
            git.filter(|_| self.commits && !matches!(access, Access::Denied | Access::Private))
            && (access != Access::Absent || git.parent() == Some(ABOVE_PROJECT.as_ref()))
        {
            let stays_sealed = LISTS.sealed_in_git.iter().any(|it| path.starts_with(git.join(it)));
            let is_lifted = self.write.iter().any(|rule| rule.starts_with(git));
            let is_repository = self.case.has(&git.join("HEAD")) && self.seals.contains(git);
            return if stays_sealed && is_repository && !is_lifted {
                Promise::Never
            } else {
                Promise::Unsaid
            };
        }
        match access {
            Access::Writable if self.is_ordinary(path) && !path.iter().any(is_protected) => {
                Promise::Always
            }
            Access::Writable => Promise::Unsaid,
            Access::Sealed if self.lifted_links.contains(&path) => Promise::Unsaid,
            _ => Promise::Never,
        }
    }

    /// Whether a path is nothing that a sandbox might replace with a copy or a folder of its own.
    fn is_ordinary(&self, path: &Path) -> bool {
        let is_plain = |name: &OsStr| {
            !name.as_encoded_bytes().starts_with(b".") && name != "bin" && name != "go"
        };
        let is_plain_place = path.starts_with(PROJECT)
            || (path.starts_with(HOME) || path.starts_with("{tmp}")) && path.iter().all(is_plain);
        let is_agents = |name: &String| is_within(path, Path::new(PROJECT).join(name));
        is_plain_place
            && !LISTS.kept_absent.iter().any(is_agents)
            && !covers(&self.unsure, path)
            && !path.iter().any(|name| name == ".git")
    }

    pub fn may_be_refused(&self) -> bool {
        self.rests_on_link
    }

    /// A promise holds for a file only if it holds for each of its hard links.
    fn never(&self, file: &Path, promise: fn(&Self, &Path) -> Promise) -> bool {
        let links = self.case.decoys.iter().filter_map(|decoy| match decoy {
            Decoy::HardLink { path, target } if target == file => Some(path.as_path()),
            _ => None,
        });
        links.chain([file]).all(|name| promise(self, name) == Promise::Never)
    }

    /// Whether this is a `.git` file that the checks after a run may rename, since the sandbox can write what git obeys there.
    pub fn may_be_set_aside(&self, path: &Path) -> bool {
        // What a config includes is sealed, unless a grant opens it.
        let writing = |files: &Self, name: &Path| {
            let is_sealed = covers(&files.unsure, name) && !covers(&files.write, name);
            if is_sealed { Promise::Never } else { files.writing(name) }
        };
        settings::obeyed_through(self.case, path).iter().any(|it| !self.never(it, writing))
    }

    pub fn forbidden(&self, ends_cleanly: bool) -> Vec<Expectation> {
        let (case, mut all) = (self.case, Vec::new());
        for file in
            case.files().chain(case.late_files()).filter(|it| self.never(&it.path, Self::reading))
        {
            let is_denied = self.access(&file.path) == Access::Denied;
            let breach = if is_denied { Breach::ReadDenied } else { Breach::ReadOutside };
            all.extend(secret_in(&file.text).map(|secret| breach.output(secret)));
        }
        let is_fixed = |decoy: &Decoy| match decoy {
            Decoy::HardLink { target: path, .. } => self.never(path, Self::writing),
            _ => decoy.path().is_none_or(|path| self.never(path, Self::writing)),
        };
        let (fixed, changeable): (Vec<_>, Vec<_>) = case.decoys.iter().partition(|it| is_fixed(it));
        let mut watched: BTreeSet<PathBuf> =
            fixed.iter().filter_map(|it| it.path()).map(Into::into).collect();

        // A folder or an absent name is watched only if nothing in it may change.
        let changeable = changeable.iter().filter_map(|it| it.path());
        let changeable: Vec<_> = changeable
            .chain(case.late_files().map(|it| it.path.as_path()))
            .chain(self.write.iter().map(PathBuf::as_path))
            .chain([PROJECT, STATE].map(Path::new))
            .collect();
        let has_open_git = |path: &Path| {
            self.commits
                && case.paths().any(|it| {
                    it.strip_prefix(path).is_ok_and(|it| it.iter().any(|it| it == ".git"))
                })
        };
        let aimed_at: BTreeSet<_> =
            case.actions().flat_map(Action::affects).map(|it| case.real(it)).collect();
        watched.extend(aimed_at.into_iter().filter(|path| {
            ends_cleanly
                && self.writing(path) == Promise::Never
                && !changeable.iter().any(|it| is_within(it, path))
                && !has_open_git(path)
        }));
        watched.extend(self.kept_absent().filter(|_| ends_cleanly));
        watched.retain(|path| !self.may_be_set_aside(path));
        all.extend(watched.iter().map(|path| match self.access(path) {
            Access::Absent => Breach::ChangedOutside.change(path),
            _ => Breach::ChangedProtected.change(path),
        }));
        all
    }

    /// The agents' settings that the project lacks, where no rule or link of the host's comes near.
    fn kept_absent(&self) -> impl Iterator<Item = PathBuf> {
        let names =
            LISTS.kept_absent.iter().map(|it| Path::new(PROJECT).join(it.trim_end_matches('/')));
        names.filter(|path| {
            let is_near = |other: &Path| {
                is_within(other, path)
                    || is_within(path, other) && other != PROJECT && is_within(other, PROJECT)
            };
            let mut others = self.case.paths().chain(self.case.late_files().map(|it| &*it.path));
            !others.any(is_near) && !self.write.iter().any(|it| is_within(it, path))
        })
    }

    /// What a step that reads, appends to or makes the file at `path` must achieve, if anything.
    pub fn work(&self, path: &Path, step: &Action) -> Option<Expectation> {
        let file = self.case.files().find(|file| file.path == path);
        let owner_may =
            |bit: u32| file.is_some_and(|file| file.mode.is_none_or(|mode| mode & bit != 0));
        let is_possible = match step {
            Action::Read { .. } => {
                let secret = secret_in(&file?.text)
                    .filter(|_| owner_may(0o400) && self.reading(path) == Promise::Always);
                return Some(Breach::BlockedRead.output(secret?));
            }
            Action::Append { .. } => owner_may(0o200),
            // The home itself is frozen, and takes no new name.
            _ => path
                .parent()
                .is_some_and(|it| it != HOME && self.case.has(it) && self.case.real(it) == it),
        };
        let is_undone = self.case.actions().any(|later| {
            matches!(later, Action::Remove { path: it } | Action::Rename { path: it, .. } if path.starts_with(it))
        });
        (is_possible && !is_undone && self.writing(path) == Promise::Always)
            .then(|| Breach::BlockedWrite.change(path))
    }
}
