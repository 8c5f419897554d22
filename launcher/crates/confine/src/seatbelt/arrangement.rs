//! The plan's view without mounts. Seatbelt can only allow or deny a real path.
//!
//! So the command gets a home of its own, in the run's folder, with a link for each thing that the
//! view puts in the home. A variable that names a private place is pointed at where that really is.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_plan::{Access, OWN_FOLDER, Plan};
use blackwall_policy::{Origin, Reason, Rule};

use super::folders;

/// The profile's compiler crashes at about 17,000 rules, and a path takes up to three.
const PATH_LIMIT: usize = 5000;
/// Rules match only the short name of what lies here.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// In Blackwall's own folder: the programs that take the place of some of the system's.
pub const TOOLS: &str = "tools";

const HOME: Origin = Origin::Default(Reason::Home);

/// What may be done at a real path and below it, unless a deeper one says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Nothing,
    /// Only list the folder itself.
    List,
    Read,
    Write,
    /// Write, and use Unix sockets. No socket of the host's lies there.
    Scratch,
    Connect,
}

/// Something to be made before the launch.
#[derive(Debug, PartialEq)]
pub enum Piece {
    Folder,
    Link(PathBuf),
    File(Vec<u8>),
}

pub struct Arrangement<'a> {
    plan: &'a Plan,
    folder: &'a Path,
    /// Where each private place of the view really is.
    stores: BTreeMap<&'a Path, PathBuf>,
    pub reach: BTreeMap<PathBuf, Reach>,
    /// Names that cannot be removed, renamed or made.
    pub pinned: BTreeSet<PathBuf>,
    /// The sealed and denied names that do not exist, in a folder that can be written.
    pub absent: BTreeSet<PathBuf>,
    /// The host's links that lead to something in reach.
    pub links: BTreeSet<PathBuf>,
    pub pieces: BTreeMap<PathBuf, Piece>,
}

impl<'a> Arrangement<'a> {
    /// `folder` is the run's own. Nothing is made yet.
    pub fn of(plan: &'a Plan, folder: &'a Path) -> Result<Self> {
        let mut paths = plan
            .view
            .entries()
            .map(|(path, _)| path)
            .chain(plan.denials.keys().map(PathBuf::as_path));
        if let Some(path) = paths.find(|path| path.starts_with(DATA_VOLUME)) {
            anyhow::bail!(
                "Seatbelt would not match {}; name it without {DATA_VOLUME}",
                path.display()
            );
        }
        let (stores, reach, pinned, links, pieces) = Default::default();
        let is_open = |it: &&Path| it.parent().is_some_and(|it| plan.view.is_writable(it));
        let guarded = plan.view.paths(Access::is_guard).filter(is_open);
        let absent =
            guarded.filter(|it| it.symlink_metadata().is_err()).map(Path::to_owned).collect();
        let mut this = Self { plan, folder, stores, reach, pinned, absent, links, pieces };
        this.add_store(OWN_FOLDER.as_ref(), folder.join(&OWN_FOLDER[1..]), Reach::Read);
        for (path, rule) in plan.view.entries() {
            this.limit_host(path, rule);
        }
        for (path, rule) in plan.view.entries() {
            this.add_private(path, rule);
        }
        let named = this.reach.len() + this.pinned.len() + this.absent.len();
        ensure!(
            named + plan.denied_below.len() <= PATH_LIMIT,
            "Seatbelt cannot take more than {PATH_LIMIT} paths, and an absent or writable one counts twice; name folders, not each file"
        );
        Ok(this)
    }

    /// Adds a folder that was made for this run, and is none of the view's.
    pub fn add_scratch(&mut self, folder: &Path) {
        self.set(folder, Reach::Scratch);
    }

    /// The folders above the project. Bun and esbuild stop if they cannot list them.
    pub fn listable(&self) -> impl Iterator<Item = &Path> {
        self.plan.project.ancestors().skip(1)
    }

    pub fn denied_below(&self) -> &BTreeMap<PathBuf, Access> {
        &self.plan.denied_below
    }

    /// What an entry means for the host's own path.
    fn limit_host(&mut self, path: &Path, rule: &Rule<Access>) {
        let reach = match rule.value {
            Access::Read | Access::Sealed | Access::Shadowed(_) | Access::Index { .. } => {
                Reach::Read
            }
            Access::Write => Reach::Write,
            Access::Socket => Reach::Connect,
            Access::Pinned => return self.pinned.extend([path.to_owned()]),
            Access::Link(_) => return self.links.extend([path.to_owned()]),
            Access::Devices | Access::Processes => return,
            Access::Frozen { .. } => Reach::List,
            _ if path.starts_with(OWN_FOLDER) => return,
            _ => Reach::Nothing,
        };
        self.set(path, reach);
    }

    fn set(&mut self, path: &Path, reach: Reach) {
        self.reach.insert(path.to_owned(), reach);
        self.pinned.extend(matches!(reach, Reach::Write | Reach::Scratch).then(|| path.to_owned()));
    }

    fn add_store(&mut self, path: &'a Path, store: PathBuf, reach: Reach) {
        self.set(&store, reach);
        self.pieces.extend(store.starts_with(self.folder).then(|| (store.clone(), Piece::Folder)));
        self.stores.insert(path, store);
    }

    fn add_private(&mut self, path: &'a Path, rule: &Rule<Access>) {
        let name = self.place_of(path);
        match &rule.value {
            Access::Empty if rule.origin == HOME => {
                return self.add_store(path, self.folder.join(folders::HOME), Reach::Read);
            }
            Access::Scratch => self.add_store(
                path,
                self.folder.join(self.stores.len().to_string()),
                Reach::Scratch,
            ),
            Access::Mapped { source, writable: false } => {
                if !self.plan.view.shows(source) {
                    self.set(source, Reach::Read);
                }
                self.stores.insert(path, source.clone());
            }
            access => access
                .store(&self.plan.caches)
                .into_iter()
                .for_each(|store| self.add_store(path, store, Reach::Write)),
        }
        let Some((store, name)) = name else { return };
        let piece = match &rule.value {
            Access::Empty | Access::Frozen { .. } => Piece::Folder,
            Access::File(contents) => Piece::File(contents.clone()),
            Access::Link(target) => {
                Piece::Link(self.locate(&path.with_file_name(target)).unwrap_or(path.to_owned()))
            }
            _ => Piece::Link(self.stores.get(path).cloned().unwrap_or(path.to_owned())),
        };
        if self.reach.get(&store) != Some(&Reach::Read) {
            self.set(&name, Reach::Read);
            self.pinned.extend(
                name.ancestors().skip(1).take_while(|above| *above != store).map(Path::to_owned),
            );
        }
        self.pieces.insert(name, piece);
    }

    /// The private folder in which the name `path` is to be made, and its path there.
    fn place_of(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let parent = path.parent()?;
        let (top, store) = parent.ancestors().find_map(|above| self.stores.get_key_value(above))?;
        let is_on_host = parent
            .ancestors()
            .take_while(|it| it != top)
            .chain([*top])
            .any(|it| self.plan.view.shows(it));
        // Nothing looks in the private /tmp for what lies in the host's.
        let is_looked_in =
            !matches!(self.plan.view.at(top), Some(Rule { value: Access::Scratch, .. }))
                || top
                    .ancestors()
                    .any(|above| self.plan.view.at(above).is_some_and(|rule| rule.origin == HOME));
        let is_ours = self.reach.contains_key(store)
            && !matches!(
                self.plan.view.at(top),
                Some(Rule { value: Access::Mapped { writable: false, .. }, .. })
            );
        (!is_on_host && is_looked_in && is_ours)
            .then(|| (store.clone(), store.join(path.strip_prefix(top).unwrap_or(path))))
    }

    /// Where a path of the view really is, if not at that path.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let is_host = |rule: &Rule<Access>| rule.value.shows_host() || rule.value == Access::Socket;
        if self.plan.view.governing(path).is_some_and(is_host) || path.iter().any(|it| it == "..") {
            return None;
        }
        let (top, store) = path.ancestors().find_map(|above| self.stores.get_key_value(above))?;
        Some(store.iter().chain(path.strip_prefix(top).ok()?).collect())
    }

    /// A path that ends in the same name, for a program that goes by its name.
    pub fn name_for(&self, path: &Path) -> PathBuf {
        self.place_of(path)
            .filter(|_| path.starts_with(OWN_FOLDER))
            .map_or(path.to_owned(), |(_, name)| name)
    }

    pub fn command(&self) -> Vec<OsString> {
        let mut command = self.plan.command.clone();
        command
            .iter_mut()
            .take(1)
            .for_each(|program| *program = self.name_for(program.as_ref()).into());
        command
    }

    /// Git stops at a config that it may not read, and one from conda or Nix has its own beside it.
    fn hides_gits_own_config(&self) -> bool {
        let path = self.plan.environment.get(std::ffi::OsStr::new("PATH"));
        let mut gits =
            path.into_iter().flat_map(|it| split_paths(&it.value)).map(|it| it.join("git"));
        let git = gits.find(|it| self.plan.view.shows(it) && it.exists());
        let config = git.and_then(|it| {
            let real = it.canonicalize().ok()?;
            real.parent()?.with_file_name("etc/gitconfig").canonicalize().ok()
        });
        config.is_some_and(|it| !self.plan.view.shows(&it))
    }

    pub fn environment(&self) -> BTreeMap<OsString, Rule<OsString>> {
        let mut environment = self.plan.environment.clone();
        // Apple's own libraries go by this one.
        let home = environment.get(std::ffi::OsStr::new("HOME")).cloned();
        environment.extend(home.map(|home| ("CFFIXED_USER_HOME".into(), home)));
        if self.hides_gits_own_config() {
            let origin = Origin::Default(Reason::GitSettings);
            environment.insert("GIT_CONFIG_NOSYSTEM".into(), Rule { value: "1".into(), origin });
        }
        let place = |path: PathBuf| self.locate(&path).unwrap_or(path);
        for (name, Rule { value, .. }) in &mut environment {
            *value = match name == "PATH" {
                true => {
                    let folders =
                        [Path::new(OWN_FOLDER).join(TOOLS)].into_iter().chain(split_paths(value));
                    let is_private = |it: &Path| {
                        self.plan.view.governing(it).is_none_or(|it| it.value != Access::Empty)
                    };
                    join_paths(folders.map(|it| if is_private(&it) { place(it) } else { it }))
                        .unwrap_or(value.clone())
                }
                false => place(value.clone().into()).into(),
            };
        }
        environment
    }
}
