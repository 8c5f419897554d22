//! The file system as the sandbox sees it. A path is governed by the nearest entry at or above it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use blackwall_policy::{Origin, Rule};
use serde::{Deserialize, Serialize};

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
    /// A writable folder that is private, and gone at exit.
    Scratch,
    Link(#[serde(skip)] PathBuf),
    /// A socket of the host's, which can be connected to.
    Socket,
    /// A read-only file with these contents.
    File(#[serde(skip)] Vec<u8>),
    /// The few devices that ordinary programs need.
    Devices,
    /// The sandbox's own processes.
    Processes,
}

impl Access {
    /// Whether the host's own files show here.
    pub fn shows_host(&self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Sealed | Self::Pinned | Self::Shadowed(_))
    }

    /// The host's folder that keeps what is written here, if that lasts and is private.
    pub fn store(&self, caches: &Path) -> Option<PathBuf> {
        match self {
            Self::Mapped { source, writable: true } => Some(source.clone()),
            Self::Cache { name, .. } => Some(caches.join(name).join("upper")),
            _ => None,
        }
    }

    /// Whether this entry lies on a name of the host's, which the host may replace or remove.
    pub fn is_guard(&self) -> bool {
        matches!(self, Self::Sealed | Self::Pinned | Self::Hidden | Self::Shadowed(_))
    }
}

#[derive(Clone, Debug, Default)]
pub struct View(BTreeMap<PathBuf, Rule<Access>>);

impl View {
    /// The entries, each folder before what it holds.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&Path, &Rule<Access>)> {
        self.0.iter().map(|(path, rule)| (path.as_path(), rule))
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
        self.0.insert(path.into(), Rule { value: access, origin });
    }

    pub fn at(&self, path: &Path) -> Option<&Rule<Access>> {
        self.0.get(path)
    }

    pub fn governing(&self, path: &Path) -> Option<&Rule<Access>> {
        self.nearest(path).map(|(_, rule)| rule)
    }

    /// The governing entry, and where it is.
    pub fn nearest<'p>(&self, path: &'p Path) -> Option<(&'p Path, &Rule<Access>)> {
        path.ancestors().find_map(|above| Some((above, self.0.get(above)?)))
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
        let from = self.0.range(path.to_owned()..).map(|(inside, _)| inside);
        from.take_while(move |inside| inside.starts_with(path))
    }

    pub fn remove_if(&mut self, path: &Path, access: &Access) {
        if self.at(path).is_some_and(|rule| rule.value == *access) {
            self.0.remove(path);
        }
    }

    /// Takes away every entry at or below `path`.
    pub fn withdraw(&mut self, path: &Path) {
        for inside in self.paths_in(path).cloned().collect::<Vec<_>>() {
            self.0.remove(&inside);
        }
    }

    /// Takes away all that shows a part of a denied path elsewhere, or a whole that one is part of.
    pub fn unmap(&mut self, denied: &BTreeSet<PathBuf>) {
        let touches = |source: &PathBuf| {
            source.ancestors().any(|above| denied.contains(above))
                || denied
                    .range(source.clone()..)
                    .next()
                    .is_some_and(|path| path.starts_with(source))
        };
        self.0.retain(|_, rule| match &mut rule.value {
            Access::Mapped { source, writable: false } => !touches(source),
            Access::Cache { warm, .. } => {
                warm.take_if(|source| touches(source));
                true
            }
            _ => true,
        });
    }

    /// Makes the entries agree with each other, once all are in.
    pub fn settle(&mut self) {
        for (path, mut rule) in std::mem::take(&mut self.0) {
            let parent = path.parent().unwrap_or(&path);
            let on_host = self.shows(parent);
            match rule.value {
                // The host's own link shows there, and a missing name cannot be mounted on.
                Access::Link(_) if on_host => continue,
                Access::Empty | Access::Scratch | Access::Cache { .. }
                    if on_host && !path.is_dir() =>
                {
                    continue;
                }
                Access::Read if self.is_writable(parent) => rule.value = Access::Sealed,
                Access::Sealed if on_host && !self.is_writable(parent) => continue,
                Access::Sealed if !on_host && !path.exists() => continue,
                Access::Sealed if !on_host => rule.value = Access::Read,
                Access::Pinned if !self.is_writable(parent) => continue,
                Access::Hidden if !on_host => continue,
                _ => {}
            }
            // Otherwise a folder could be renamed around the entry, and made anew without it.
            if self.is_writable(parent) {
                let loose = parent.ancestors().take_while(|above| !self.0.contains_key(*above));
                for above in loose.collect::<Vec<_>>() {
                    self.set(above, Access::Pinned, Origin::Default("leads to a protected path"));
                }
            }
            self.0.insert(path, rule);
        }
    }
}
