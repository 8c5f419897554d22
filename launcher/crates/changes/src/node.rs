//! What can stand at a path, and a change from one such thing to another.

use std::fmt;
use std::path::Path;

use blackwall_paths::Moment;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::objects::Id;
use crate::{LIMITS, RawPath};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        content: Id,
    },
    /// The bytes of its target, which `a/` and `a` differ in.
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A file of which there is no copy. Its stamp tells whether it is still the same.
    Unsaved(Skip, Stamp),
    /// A folder that was not looked into.
    Unsearched(Skip),
}

/// Why a snapshot leaves something out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Skip {
    Rebuilt,
    TooLarge,
    OverTheCap,
    NoRoom,
    Unreadable,
    TooDeep,
    /// A pipe, a socket or a device.
    Special,
    /// An overlay's sign that the name was removed.
    Whiteout,
    Repository,
}

/// Tells one version of a file from the next. The time of change is in it, since no process can set that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// From the top of the folder that the change is in.
    pub path: RawPath,
    pub from: Option<Node>,
    pub to: Option<Node>,
    /// Whether the user has changed the path too, so that neither `undo` nor `apply` may touch it.
    pub is_contested: bool,
}

impl Node {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Unsearched(_))
    }

    pub fn skip(&self) -> Option<Skip> {
        match self {
            Self::Unsaved(why, _) | Self::Unsearched(why) => Some(*why),
            _ => None,
        }
    }

    /// The node as it is written to the host: no file gets a set-uid, set-gid or sticky bit.
    pub fn harmless(&self) -> Self {
        match *self {
            Self::File { mode, content } => Self::File { mode: mode & 0o777, content },
            Self::Folder { mode } => Self::Folder { mode: mode & 0o3777 },
            _ => self.clone(),
        }
    }

    pub(crate) fn content(&self) -> Option<Id> {
        match self {
            Self::File { content, .. } => Some(*content),
            _ => None,
        }
    }
}

impl Stamp {
    pub(crate) fn of(found: &Stat) -> Self {
        Self {
            inode: found.st_ino,
            size: found.st_size as u64,
            changed: Moment::of_change(found).0,
        }
    }

    /// What stays the same when the file is renamed.
    pub(crate) fn identity(self) -> (u64, u64) {
        (self.inode, self.size)
    }

    pub(crate) fn is_after(self, moment: Moment) -> bool {
        self.changed > moment.0
    }
}

impl Change {
    pub fn new(path: &Path, from: Option<Node>, to: Option<Node>) -> Self {
        Self { path: path.into(), from, to, is_contested: false }
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    /// Whether a file or a link is on either side. A folder's change mostly shows in what it holds.
    pub fn is_of_a_file(&self) -> bool {
        self.nodes().any(|node| !node.is_folder())
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.from.iter().chain(&self.to)
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rebuilt => out.write_str("a tool can rebuild it"),
            Self::TooLarge => write!(out, "larger than {} MiB", LIMITS.file >> 20),
            Self::OverTheCap => out.write_str("past the snapshot's cap"),
            Self::NoRoom => out.write_str("no room on the disk"),
            Self::Unreadable => out.write_str("unreadable"),
            Self::TooDeep => out.write_str("too deep"),
            Self::Special | Self::Whiteout => out.write_str("a pipe, a socket or a device"),
            Self::Repository => out.write_str("a repository's own files"),
        }
    }
}
