//! The file system as the sandbox sees it. A path is governed by the nearest entry at or above it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use blackwall_policy::{Origin, Rule};
use serde::{Deserialize, Serialize, Serializer};

/// The folder, inside, for what has no place among the host's paths.
pub const OWN_FOLDER: &str = "/.blackwall";

type CacheName = &'static str;

/// When it is handed to a process inside, what was needed only to build it is left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    /// The host's path, read-only.
    Read,
    /// The host's path, writable.
    Write,
    /// Read-only within a writable grant, whether or not it exists.
    Sealed,
    /// A sealed folder, in whose place is a private copy that can be written.
    Held,
    /// Writable within a writable grant, but not to be renamed or removed.
    Pinned,
    /// Out of reach within a grant, whether or not it exists.
    Hidden,
    /// Another path of the host's.
    Mapped {
        #[serde(skip)]
        source: PathBuf,
        writable: bool,
    },
    /// Like `Sealed`, for a file that tools expect to save. They save to a private copy, at this path.
    Shadowed(PathBuf),
    /// A read-only index of git's, in whose place is a copy that has the `hidden` paths marked as unchanged.
    Index {
        copy: PathBuf,
        hidden: Vec<OsString>,
        is_sha256: bool,
    },
    /// A name in a writable grant at which not even a placeholder may stand. The run ends if it appears.
    Absent,
    /// Writable, and kept for the project at `source`. It is guarded if the folder above it is the host's.
    Private {
        #[serde(skip)]
        source: PathBuf,
        is_file: bool,
        guarded: bool,
    },
    /// A writable folder that is private to the project, and kept under this name. It starts with
    /// what the host's `warm` folder holds.
    Cache {
        #[serde(skip)]
        name: CacheName,
        #[serde(skip)]
        warm: Option<PathBuf>,
    },
    /// A read-only folder that holds only what other entries put there.
    Empty,
    /// A folder of the host's with only the names that it had at the launch. Each has its own entry,
    /// and no new one can appear. It is guarded if the folder above it is the host's too.
    Frozen {
        guarded: bool,
    },
    /// A writable folder that is private, and gone at exit.
    Scratch,
    Link(#[serde(skip)] PathBuf),
    /// A socket of the host's, which can be connected to.
    Socket,
    /// A read-only file with these contents. It is executable if they start with `#!`.
    File(#[serde(skip)] Vec<u8>),
    /// One more of the host's devices.
    Device,
    /// The few devices that ordinary programs need.
    Devices,
    /// The sandbox's own processes.
    Processes,
}

impl Access {
    /// Whether the host's own files show here.
    pub fn shows_host(&self) -> bool {
        matches!(
            self,
            Self::Read
                | Self::Write
                | Self::Sealed
                | Self::Held
                | Self::Pinned
                | Self::Shadowed(_)
                | Self::Index { .. }
        )
    }

    /// The host's folder that keeps what is written here, if that lasts and is private.
    pub fn store(&self, caches: &Path) -> Option<PathBuf> {
        match self {
            Self::Mapped { source, writable: true } | Self::Private { source, .. } => {
                Some(source.clone())
            }
            Self::Cache { name, .. } => Some(caches.join(name).join("upper")),
            _ => None,
        }
    }

    /// Whether this entry lies on a name of the host's, which the host may replace or remove.
    pub fn is_guard(&self) -> bool {
        matches!(
            self,
            Self::Sealed
                | Self::Held
                | Self::Pinned
                | Self::Hidden
                | Self::Shadowed(_)
                | Self::Index { .. }
                | Self::Absent
                | Self::Private { guarded: true, .. }
                | Self::Frozen { guarded: true }
        )
    }
}

/// Paths are slow to compare and quick to hash, and a launch looks up thousands.
#[derive(Clone, Default, PartialEq)]
pub struct View {
    rules: HashMap<PathBuf, Rule<Access>>,
    order: BTreeSet<PathBuf>,
}

impl Serialize for View {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.order.iter().map(|path| (path, &self.rules[path])))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_map().entries(self.entries()).finish()
    }
}

impl View {
    /// The entries, each folder before what it holds.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&Path, &Rule<Access>)> {
        self.order.iter().map(|path| (path.as_path(), &self.rules[path]))
    }

    /// The paths of the entries whose access passes `test`.
    pub fn paths(&self, test: impl Fn(&Access) -> bool) -> impl Iterator<Item = &Path> {
        self.entries().filter(move |(_, rule)| test(&rule.value)).map(|(path, _)| path)
    }

    pub fn cache_names(&self) -> Vec<&'static str> {
        let name = |(_, rule): (_, &Rule<Access>)| match rule.value {
            Access::Cache { name, .. } => Some(name),
            _ => None,
        };
        self.entries().filter_map(name).collect()
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access, origin: Origin) {
        let path = path.into();
        self.order.insert(path.clone());
        self.rules.insert(path, Rule { value: access, origin });
    }

    pub fn at(&self, path: &Path) -> Option<&Rule<Access>> {
        self.rules.get(path)
    }

    pub fn governing(&self, path: &Path) -> Option<&Rule<Access>> {
        self.nearest(path).map(|(_, rule)| rule)
    }

    /// The governing entry, and where it is.
    pub fn nearest<'p>(&self, path: &'p Path) -> Option<(&'p Path, &Rule<Access>)> {
        path.ancestors().find_map(|above| Some((above, self.rules.get(above)?)))
    }

    pub fn shows(&self, path: &Path) -> bool {
        self.governing(path).is_some_and(|rule| rule.value.shows_host())
    }

    /// Whether a write at `path` reaches the host's `path`.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.governing(path)
            .is_some_and(|rule| matches!(rule.value, Access::Write | Access::Pinned))
    }

    pub fn has_entries_in(&self, path: &Path) -> bool {
        self.paths_in(path).next().is_some()
    }

    pub fn paths_in(&self, path: &Path) -> impl Iterator<Item = &PathBuf> {
        self.order.range(path.to_owned()..).take_while(move |inside| inside.starts_with(path))
    }

    pub fn remove(&mut self, path: &Path) {
        self.rules.remove(path);
        self.order.remove(path);
    }

    /// Takes away every entry at or below `path`.
    pub fn withdraw(&mut self, path: &Path) {
        for inside in self.paths_in(path).cloned().collect::<Vec<_>>() {
            self.remove(&inside);
        }
    }
}
