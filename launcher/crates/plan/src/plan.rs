//! The plan: all that a back end, the proxy and `--print` need to know of one launch.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blackwall_policy::agent::profile::Folder;
use blackwall_policy::agent::{Profile, settings};
use blackwall_policy::{Backend, Ceiling, Excess, Origin, Resource, Rule};
use blackwall_store::placeholder::Shape;
use blackwall_store::{AgentRecord, Digest, State};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::credentials::Credentials;
use crate::{Access, NetworkRules, View};

/// What is to run.
pub enum Task {
    Command(Vec<OsString>),
    Shell,
    /// The policy's agent, with the user's arguments for it.
    Agent(Vec<OsString>),
}

/// It is plain data. When it is serialised, the values of variables and settings are left out.
#[derive(Default, Serialize)]
pub struct Plan {
    pub project: PathBuf,
    /// `None` leaves the choice to the launch.
    pub backend: Option<Backend>,
    pub view: View,
    /// The real paths that were granted for writing, the project among them.
    pub writable_grants: BTreeSet<PathBuf>,
    /// The sealed and denied paths, and the links that lead to them. The sandbox can change none.
    pub protected: BTreeSet<PathBuf>,
    /// The protected names that were found deeper in a writable grant.
    pub nested_seals: BTreeSet<PathBuf>,
    /// The agents' settings in the project that are absent, and can have no placeholder. One that
    /// appears is set aside.
    pub kept_absent: BTreeSet<PathBuf>,
    /// The seals of the repositories in subfolders. They end if the host removes that repository.
    pub releasable: BTreeSet<PathBuf>,
    /// The absent paths whose placeholders are files.
    pub file_placeholders: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub git_marks: GitMarks,
    /// Files of the host's that are copied to their own places in a private folder.
    pub seeds: Vec<PathBuf>,
    /// For a granted socket, the launcher's own that stands in for it. They are made as the launch starts.
    pub relays: BTreeMap<PathBuf, PathBuf>,
    pub limits: BTreeMap<Resource, Rule<u64>>,
    /// The real paths of the files of `--config`.
    pub config_files: BTreeSet<PathBuf>,
    pub open_repositories: Vec<OpenRepository>,
    /// Each real path that is denied, whether or not anything would have shown it.
    pub denials: BTreeMap<PathBuf, Origin>,
    /// The files that stand where a denial has a folder. If the host puts anything but a file in the
    /// place of one, all of that is hidden or sealed, as the value says.
    #[serde(skip)]
    pub denied_below: BTreeMap<PathBuf, Access>,
    /// Whether the project holds nothing yet. Its placeholders are then left out of its listing.
    pub is_fresh: bool,
    /// Where this launch's private caches are stored. It is chosen as the launch starts.
    pub caches: PathBuf,
    /// Where the copies of its sealed folders are. That is chosen then too.
    pub copies: PathBuf,
    /// Whether a snapshot is taken first.
    pub takes_snapshot: bool,
    pub draft: Option<Drafted>,
    /// What was learnt from large files, for the next launch.
    #[serde(skip)]
    pub digests: Vec<Digest>,
    #[serde(serialize_with = "names_and_origins")]
    pub environment: BTreeMap<OsString, Rule<OsString>>,
    /// `None` if there is no network at all.
    pub network: Option<NetworkRules>,
    #[serde(skip)]
    pub credentials: Credentials,
    pub command: Vec<OsString>,
    #[serde(skip)]
    pub agent: Option<Agent>,
    /// The ceiling, and what it has kept out.
    #[serde(skip)]
    pub ceiling: Option<Arc<Ceiling>>,
    #[serde(skip)]
    pub excess: Vec<Excess>,
    /// What the user may want to know about this plan.
    pub notes: Vec<String>,
    /// The same, to be said only once in a project, or only if the command fails.
    pub once: Vec<String>,
    pub on_failure: Vec<String>,
    /// What the user must know, however quiet the launch.
    pub warnings: Vec<String>,
}

fn names_and_origins<S: Serializer>(
    variables: &BTreeMap<OsString, Rule<OsString>>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(variables.iter().map(|(name, rule)| (name.to_string_lossy(), &rule.origin)))
}

impl Plan {
    /// A copy of as much as a back end reads.
    pub fn for_back_end(&self) -> Self {
        Self {
            project: self.project.clone(),
            backend: self.backend,
            view: self.view.clone(),
            writable_grants: self.writable_grants.clone(),
            releasable: self.releasable.clone(),
            file_placeholders: self.file_placeholders.clone(),
            relays: self.relays.clone(),
            limits: self.limits.clone(),
            denials: self.denials.clone(),
            denied_below: self.denied_below.clone(),
            is_fresh: self.is_fresh,
            caches: self.caches.clone(),
            copies: self.copies.clone(),
            draft: self.draft.clone(),
            environment: self.environment.clone(),
            network: self.network.clone(),
            command: self.command.clone(),
            ..Self::default()
        }
    }

    /// What the placeholder of a guard is to be. `None` if it takes none.
    pub fn placeholder_at(&self, path: &Path) -> Option<Shape> {
        match self.view.at(path)?.value {
            // Seatbelt can deny an absent name. Only a folder on the way to one must be there, to be of any use.
            Access::Pinned if self.is_for_mac() => Some(Shape::MacFolder),
            _ if self.is_for_mac() => None,
            Access::Absent | Access::Index { .. } => None,
            Access::Pinned | Access::Held | Access::Private { .. } => Some(Shape::Folder),
            Access::Frozen { .. } => Some(Shape::Usual),
            _ if self.file_placeholders.contains(path) => Some(Shape::File),
            _ => Some(Shape::Usual),
        }
    }

    /// Where the copy of a held folder is.
    pub fn copy_of(&self, held: &Path) -> PathBuf {
        self.copies.join(State::private_name(held))
    }

    /// Whether a real path lies in the draft, so that no write there reaches the host.
    pub fn is_drafted(&self, path: &Path) -> bool {
        self.draft.iter().flat_map(|it| &it.tops).any(|top| path.starts_with(top))
    }

    /// Where on the host the sandbox's writes to a path land. In a draft, that is the upper layer.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        let layers = self.draft.as_ref().map_or(&[][..], |it| &it.layers);
        Layer::holding(layers, path).map_or(path.to_owned(), |(it, rest)| it.upper.join(rest))
    }

    /// Where each placeholder may come to stand.
    pub fn places_of_placeholders(&self) -> Vec<PathBuf> {
        self.view.paths(Access::is_guard).map(|it| self.place_of(it)).collect()
    }

    pub fn is_for_mac(&self) -> bool {
        self.backend == Some(Backend::Seatbelt)
    }
}

/// The folders that a draft covers. The view treats them as the host's own, and an overlay lies on each.
#[derive(Clone, Serialize)]
pub struct Drafted {
    /// `None` for a new one.
    pub name: Option<String>,
    pub origin: Origin,
    /// The real paths of the project, and of its git directory if that lies elsewhere.
    pub tops: Vec<PathBuf>,
    /// One for each. They are made as the launch starts.
    pub layers: Vec<Layer>,
}

/// The folders of one overlay.
#[derive(Clone, Serialize)]
pub struct Layer {
    pub lower: PathBuf,
    pub upper: PathBuf,
    pub work: PathBuf,
}

impl Layer {
    /// The one that lies on a real path, and the rest of that path.
    pub fn holding<'a>(layers: &'a [Self], path: &'a Path) -> Option<(&'a Self, &'a Path)> {
        layers.iter().find_map(|it| Some((it, path.strip_prefix(&it.lower).ok()?)))
    }
}

/// What is noted in the user's repositories for the length of a run.
#[derive(Clone, Default)]
pub struct GitMarks {
    /// For each `info/exclude`, the placeholders that git would otherwise list, from the work tree's top.
    pub excluded: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// For each index that tracks a hidden path, the hidden paths of its work tree.
    pub skipped: BTreeMap<PathBuf, Skipped>,
}

#[derive(Clone)]
pub struct Skipped {
    pub paths: Vec<PathBuf>,
    pub is_sha256: bool,
}

/// A repository whose git directory is writable under `--git commit`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct OpenRepository {
    pub work_tree: PathBuf,
    /// The real paths of its git directory, and of the one that holds its objects.
    pub folder: PathBuf,
    pub common: PathBuf,
}

/// An agent, as one launch uses it.
#[derive(Clone)]
pub struct Agent {
    pub profile: &'static Profile,
    /// The path by which it is started, if it is installed.
    pub program: Option<PathBuf>,
    /// The real path of the state that is private to the project. The sandbox writes there.
    pub private: PathBuf,
    /// Where that is shown. The first is the whole of it.
    pub folders: Vec<AgentFolder>,
    /// The real paths of the user's own files, where they may be trusted.
    pub host_login: Option<PathBuf>,
    pub host_dialogs: Option<PathBuf>,
    /// Whether `host_login` is Blackwall's own file, which the first sign-in inside fills.
    pub adopts_login: bool,
    /// The folders of this project's conversations and of its auto-memory, if the agent has such.
    pub history: Option<Copied>,
    pub auto_memory: Option<Copied>,
    /// The settings files that it may save to.
    pub saved: Vec<Copied>,
    /// Those of its settings that no sandbox could have written, and the company proxy that they name.
    pub settings: Value,
    pub proxy_variables: Vec<(OsString, OsString)>,
    pub outputs: Vec<Output>,
    /// What it would write at its start into folders that are read-only inside, if they exist.
    pub starter_files: Vec<(PathBuf, &'static str)>,
}

#[derive(Clone)]
pub struct AgentFolder {
    /// Its place in the private folder.
    pub name: &'static Path,
    pub folder: &'static Folder,
    pub inside: PathBuf,
}

/// Something of the user's that is copied into the private folder.
#[derive(Clone)]
pub struct Copied {
    pub name: PathBuf,
    /// Its real path, at which nothing need be. `None` if it is denied.
    pub source: Option<PathBuf>,
}

/// A file that the agent writes in the private folder, and the real path that the user named for it.
#[derive(Clone)]
pub struct Output {
    pub draft: PathBuf,
    pub real: PathBuf,
}

impl Agent {
    pub fn users_dialogs(&self) -> Value {
        self.host_dialogs.as_deref().and_then(settings::read_dialogs).unwrap_or_default().into()
    }

    /// The API keys that were typed inside and are kept outside, until the agent signs out.
    pub fn own_keys(&self) -> Option<Value> {
        let own = settings::read_dialogs(&AgentRecord::OwnKeys.beside(&self.private))?;
        (!self.has_dropped_its_keys()).then(|| own.into())
    }

    /// Whether its private file of dialogs holds neither a key nor a stand-in, as after signing out.
    pub fn has_dropped_its_keys(&self) -> bool {
        let path = self.profile.dialogs.as_ref().map(|it| self.private.join(&it.file));
        path.and_then(|it| settings::read_dialogs(&it)).map(Value::Object).is_some_and(|file| {
            self.profile.key_pointers("dialogs:").all(|pointer| file.pointer(pointer).is_none())
        })
    }

    pub fn host_history(&self) -> Option<&Path> {
        self.history.as_ref()?.source.as_deref()
    }

    /// The user's own files and folders that are copied in.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let optional = self.history.iter().chain(&self.auto_memory);
        optional.filter_map(|it| it.source.as_deref()).chain(self.needed_sources())
    }

    /// Those that a plan cannot drop once they are found.
    pub(crate) fn needed_sources(&self) -> impl Iterator<Item = &Path> {
        let copied = self.saved.iter().map(|it| &it.source);
        let login = [&self.host_login].into_iter().filter(|_| !self.adopts_login);
        copied.chain(login).chain([&self.host_dialogs]).filter_map(Option::as_deref)
    }
}
