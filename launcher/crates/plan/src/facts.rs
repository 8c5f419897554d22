//! What discovery has found out about the host. The later steps know nothing else of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use blackwall_paths::{ResolvedPath, Untrusted};
use blackwall_policy::agent::profile::AgentOption;
use blackwall_policy::{Excess, HostPattern, Origin, Rule};
use blackwall_store::Digest;
use serde_json::Value;

use crate::credentials::Credentials;
use crate::{Access, Agent, GitMarks, OpenRepository};

#[derive(Clone, Default)]
pub struct Facts {
    pub project: PathBuf,
    pub home: PathBuf,
    pub is_root: bool,
    /// The user's shell.
    pub shell: OsString,
    /// Whether the project holds nothing but protected names.
    pub is_fresh: bool,
    /// The real paths that `-w` names. Naming a sealed path lifts its seal.
    pub named_writable: BTreeSet<PathBuf>,
    pub found: Findings,
    pub repositories: Vec<RepositoryFacts>,
    pub denials: Vec<Denial>,
    /// What a folder holds, for each folder that may have to be shown name by name.
    pub listings: BTreeMap<PathBuf, Listing>,
    /// Those of them in which a denied name is absent, and no placeholder can be made.
    pub unwritable_folders: BTreeSet<PathBuf>,
    pub agent: Option<AgentFacts>,
    /// The protected names that lie deeper in a writable grant.
    pub nested_seals: BTreeSet<PathBuf>,
    /// The agents' settings in the project that can have no placeholder, and are absent.
    pub absent_settings: Vec<ResolvedName>,
    pub config_files: BTreeSet<PathBuf>,
    /// Those of the nested seals that are there only for a repository in a subfolder.
    pub releasable: BTreeSet<PathBuf>,
    /// The sealed folders that could be copied, each with the subfolders that would stay the host's.
    pub holdable: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// In a project with no repository, where one that is made inside is kept.
    pub new_repository: Option<PathBuf>,
    /// The folders that a draft covers. Nothing in them needs a seal.
    pub drafted: Vec<PathBuf>,
    /// The denied paths at which a private folder holds a file, or would.
    pub private_files: BTreeSet<PathBuf>,
    /// The absent paths whose placeholders are to be files.
    pub file_placeholders: BTreeSet<PathBuf>,
    pub git_marks: GitMarks,
    /// Under a ceiling: what it spares, what it has kept out, and the launching environment.
    pub floor: Floor,
    pub excess: Vec<Excess>,
    pub users_variables: BTreeMap<OsString, OsString>,
}

impl Facts {
    /// Whether an agent is started that is to sign in, and picks its own port to wait for the browser at.
    pub fn signs_in_at_any_port(&self) -> bool {
        let Some(found) = self.agent.as_ref().filter(|it| it.command.is_some()) else {
            return false;
        };
        let (login, credentials) = (found.agent.profile.login.as_ref(), &self.found.credentials);
        login.and_then(|it| it.sign_in.as_ref()).is_some_and(|it| it.port == 0)
            && credentials.login.as_ref().map_or(found.sign_in_port.is_some(), |it| {
                it.is_for_sign_in || !it.is_signed_in && credentials.inside.is_empty()
            })
    }
}

/// What a launch gets whatever the ceiling says.
#[derive(Clone, Default)]
pub struct Floor {
    /// Real paths, for reading.
    pub paths: BTreeSet<PathBuf>,
    pub hosts: BTreeSet<HostPattern>,
    pub variables: BTreeSet<OsString>,
}

/// A path as it is spelt, and its real one.
pub type ResolvedName = (PathBuf, PathBuf);

/// What each part of discovery returns. Only the order of the variables matters: the last one stands.
#[derive(Clone, Default)]
pub struct Findings {
    pub grants: Vec<Grant>,
    pub seals: Vec<Seal>,
    pub variables: Vec<(OsString, Rule<OsString>)>,
    /// The hosts of presets, mirrors and the agent.
    pub hosts: Vec<Rule<HostPattern>>,
    pub credentials: Credentials,
    /// Settings for git that outrank every file's.
    pub git_settings: Vec<(String, String)>,
    pub digests: Vec<Digest>,
    /// Files of the host's that are copied to the place of a private folder.
    pub seeds: Vec<PathBuf>,
    /// Folders for the start of `PATH`, and for its end.
    pub first_on_path: Vec<PathBuf>,
    pub last_on_path: Vec<PathBuf>,
    /// The folders of submodules.
    pub submodules: Vec<PathBuf>,
    pub notes: Vec<String>,
    /// Notes that a project gets only once.
    pub once: Vec<String>,
    /// Notes for when the command has failed.
    pub on_failure: Vec<String>,
    pub warnings: Vec<String>,
}

/// Something that is to appear in the sandbox at a path.
#[derive(Clone, Debug)]
pub struct Grant {
    pub path: ResolvedPath,
    pub kind: GrantKind,
    pub origin: Origin,
}

/// Of two grants at one path, the kind that comes later here stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantKind {
    /// Only the links on the way to the path.
    Links,
    System,
    /// A name in `/`, where `/` itself is granted.
    InRoot {
        writable: bool,
    },
    Devices,
    Processes,
    Temporary,
    Project,
    /// A git directory outside the project, which a draft covers too.
    Drafted,
    Read,
    Write,
    Socket,
    Gpu,
    /// It is kept at this real path.
    Private(PathBuf),
    /// A file of the system's that is replaced by this text.
    Replacement(Vec<u8>),

    // Each of the rest gives way to what is at its path already.
    /// The empty folder that stands for the home.
    Home,
    /// A temporary folder in that home.
    TemporaryInHome,
    /// A private folder in that home, which is kept at this real path.
    PrivateInHome(PathBuf),
    Cache {
        name: &'static str,
        warm: Option<PathBuf>,
    },
    /// Readable, since something needs it. It is left out if a sandbox could have redirected it.
    Implied {
        planted: Option<Untrusted>,
    },
    /// A file of Blackwall's making, such as `~/.gitconfig`.
    Made(Vec<u8>),
}

/// A path that something outside obeys later.
#[derive(Clone, Debug)]
pub struct Seal {
    pub path: ResolvedPath,
    pub kind: SealKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SealKind {
    Plain,
    /// A part of a repository. `--git commit` may open a git directory at or below it.
    Git,
    /// An absent file, such as `.bash_profile`, for which a placeholder would break its reader.
    AbsentFile,
    /// An absent name in a git directory, at which git would mind any placeholder.
    StaysAbsent,
    /// Only the links on the way to the path.
    Links,
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub path: ResolvedPath,
    pub kind: DenialKind,
    /// The path or the pattern as its rule spells it.
    pub rule: Rule<PathBuf>,
    /// Whether a file stands where the rule has a folder. `path` is then that file.
    pub ends_at_file: bool,
    /// Whether nothing stands at the path, or only another launch's placeholder.
    pub is_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DenialKind {
    Hide,
    ReadOnly,
}

/// Each name in a folder, with its target if it is a link.
pub type Listing = BTreeMap<OsString, Option<PathBuf>>;

/// A repository that `--git commit` might open.
#[derive(Clone, Debug)]
pub struct RepositoryFacts {
    pub paths: OpenRepository,
    /// Whether its git directory is the folder `.git`, and not one that a pointer names.
    pub is_plain: bool,
    /// For a linked worktree, the main one, whose index lies in the same git directory.
    pub main_work_tree: Option<PathBuf>,
}

#[derive(Clone)]
pub struct AgentFacts {
    /// Its folders have no place inside yet.
    pub agent: Agent,
    /// For each of them, the places that it may have, best first.
    pub places: Vec<Vec<PathBuf>>,
    pub origin: Origin,
    pub shared: Vec<SharedFile>,
    pub caches: Vec<AgentCache>,
    /// What the links among the shared files lead to, and what else the user's set-up names.
    pub linked: Vec<Grant>,
    pub needs: Vec<Need>,
    /// The port at which a sign-in may come back.
    pub sign_in_port: Option<u16>,
    /// `None` if another command is to run under the agent's plan.
    pub command: Option<CommandFacts>,
}

/// What goes into [`blackwall_policy::agent::arguments::Additions`].
#[derive(Clone)]
pub struct CommandFacts {
    pub given: Vec<OsString>,
    pub switches: Vec<String>,
    pub skips_permissions: bool,
    pub options: Vec<&'static AgentOption>,
    pub users_settings: Value,
    pub overrides: Value,
    pub outputs: Vec<NamedOutput>,
}

/// An option among the user's arguments that names a file to write.
#[derive(Clone)]
pub struct NamedOutput {
    pub flag: String,
    pub place: Range<usize>,
    pub real: PathBuf,
    pub runs_later: bool,
    /// A name for it in the private folder.
    pub draft: PathBuf,
}

/// Something that a part of the user's set-up uses. Without one that is vital, a guard could not run.
#[derive(Clone)]
pub struct Need {
    pub who: String,
    pub what: Wanted,
    pub is_vital: bool,
}

#[derive(Clone)]
pub enum Wanted {
    Reading(PathBuf),
    Writing(PathBuf),
    Variable(String),
    Url(String),
}

/// A private cache, at `path` in the agent's folder.
#[derive(Clone)]
pub struct AgentCache {
    pub path: PathBuf,
    pub name: &'static str,
    pub warm: Option<PathBuf>,
}

/// A file or folder of the user's that the agent reads in its own folder.
#[derive(Clone)]
pub struct SharedFile {
    pub name: PathBuf,
    /// Its real path, if it exists and may be used.
    pub source: Option<PathBuf>,
    /// What stands there otherwise, so that the sandbox cannot make its own.
    pub blank: Access,
}

/// Whether `-w` names this very path, or the git directory that holds it.
pub fn is_lifted(named_writable: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let git = path.ancestors().filter(|above| above.ends_with(".git"));
    git.chain([path]).any(|named| named_writable.contains(named))
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.grants.extend(other.grants);
        self.seals.extend(other.seals);
        self.variables.extend(other.variables);
        self.hosts.extend(other.hosts);
        self.credentials.secrets.extend(other.credentials.secrets);
        self.git_settings.extend(other.git_settings);
        self.digests.extend(other.digests);
        self.submodules.extend(other.submodules);
        self.seeds.extend(other.seeds);
        self.first_on_path.extend(other.first_on_path);
        self.last_on_path.extend(other.last_on_path);
        self.notes.extend(other.notes);
        self.once.extend(other.once);
        self.on_failure.extend(other.on_failure);
        self.warnings.extend(other.warnings);
    }

    pub fn grant(&mut self, path: ResolvedPath, kind: GrantKind, origin: impl Into<Origin>) {
        self.grants.push(Grant { path, kind, origin: origin.into() });
    }

    pub fn seal(&mut self, path: ResolvedPath, kind: SealKind) {
        self.seals.push(Seal { path, kind });
    }

    /// The rule that stands for a variable so far.
    pub fn variable(&self, name: &str) -> Option<&Rule<OsString>> {
        self.variables.iter().rfind(|it| it.0 == name).map(|it| &it.1)
    }

    /// Sets a variable that `--env` may have set too, and whose value this one builds on.
    pub fn override_variable(
        &mut self,
        name: &str,
        value: impl Into<OsString>,
        origin: impl Into<Origin>,
    ) {
        let asked = self.variable(name).map(|it| it.origin.clone()).filter(Origin::is_asked_for);
        self.set_variable(name, value, asked.unwrap_or(origin.into()));
    }

    /// Gives every JVM this option, after any that the user passes in.
    pub fn add_java_option(&mut self, option: &str, origin: impl Into<Origin>) {
        const NAME: &str = "JAVA_TOOL_OPTIONS";
        let mut options = self.variable(NAME).map(|it| it.value.clone()).unwrap_or_default();
        options.push(format!(" {option}"));
        self.override_variable(NAME, options, origin);
    }

    pub fn set_variable(
        &mut self,
        name: impl Into<OsString>,
        value: impl Into<OsString>,
        origin: impl Into<Origin>,
    ) {
        self.variables.push((name.into(), Rule { value: value.into(), origin: origin.into() }));
    }
}

impl Facts {
    /// The nearest folder above an absent path, with what it holds.
    pub fn listing_above(&self, path: &Path) -> Option<(&PathBuf, &Listing)> {
        path.ancestors().find_map(|above| self.listings.get_key_value(above))
    }
}
