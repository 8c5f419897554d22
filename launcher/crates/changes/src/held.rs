//! The private copies of a project's sealed folders, and the changes that are held in them.
//!
//! Each sandbox takes the first set of copies that no other is using. A set is kept from one launch to the
//! next, with a record of what it was filled with. So a launch writes nothing unless a folder has changed,
//! and a change is found even after a SIGKILL.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::files::{open_folder, remove_all};
use blackwall_store::{State, make_folder};
use rustix::fs::FileType;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::folder::{self, Folder, TO_READ, as_name};
use crate::history::is_soon_free;
use crate::scope::ANY_SIZE;
use crate::snapshot::{self, Options};
use crate::{Change, Node, Objects, RawPath, Scope, compare, format};

/// A sealed folder that holds more is not copied, since every launch reads it.
pub const NAME_LIMIT: usize = 2000;
pub const BYTE_LIMIT: u64 = 16 << 20;

/// All that a small folder holds, by its paths from there.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Contents(BTreeMap<RawPath, Item>);

#[derive(PartialEq, Serialize, Deserialize)]
enum Item {
    Folder(u32),
    File(u32, #[serde(with = "serde_bytes")] Vec<u8>),
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// The contents of each sealed folder, by its real path.
pub type Originals = BTreeMap<RawPath, Contents>;

impl Contents {
    /// Reads the folder at a real path. Each of `mount_points` is taken for an empty folder.
    pub fn of(top: &Path, mount_points: &BTreeSet<&Path>) -> io::Result<Self> {
        let (mut contents, mut bytes) = (Self::default(), 0);
        for path in mount_points {
            contents.0.insert((*path).into(), Item::Folder(0o700));
        }
        match Folder::at(top, "".as_ref(), TO_READ) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            folder => contents.add(&folder?, "".as_ref(), &mut bytes)?,
        }
        Ok(contents)
    }

    fn add(&mut self, folder: &Folder, above: &Path, bytes: &mut u64) -> io::Result<()> {
        for name in folder.names(NAME_LIMIT)? {
            let (name, path) = (as_name(&name), above.join(as_name(&name)));
            let Some(found) = folder.look_at(name)?.filter(|_| !self.0.contains_key(&*path)) else {
                continue;
            };
            *bytes = bytes.saturating_add(found.st_size as u64);
            if self.0.len() >= NAME_LIMIT
                || *bytes > BYTE_LIMIT
                || path.iter().count() > ANY_SIZE.depth
            {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let item = match folder::kind(&found) {
                FileType::Directory => {
                    self.add(&folder.enter(name, &found, TO_READ)?, &path, bytes)?;
                    Item::Folder(folder::mode(&found) & 0o777)
                }
                FileType::Symlink => Item::Link(folder.link_target(name)?),
                FileType::RegularFile => {
                    let mut text = Vec::with_capacity(found.st_size as usize);
                    folder
                        .open_file(name, &found)?
                        .take(found.st_size as u64)
                        .read_to_end(&mut text)?;
                    Item::File(folder::mode(&found) & 0o777, text)
                }
                _ => continue,
            };
            self.0.insert(RawPath(path), item);
        }
        Ok(())
    }

    /// Whether it holds no link, and no file but those that `other` has with the same text.
    pub fn has_only_files_of(&self, other: &Self) -> bool {
        self.0.iter().all(|(path, item)| match (item, other.0.get(path)) {
            (Item::File(_, text), Some(Item::File(_, others))) => text == others,
            _ => matches!(item, Item::Folder(_)),
        })
    }

    /// `top` must be new, and out of every sandbox's reach.
    fn write(&self, top: &Path) -> io::Result<()> {
        fs::create_dir(top)?;
        for (path, item) in &self.0 {
            let path = top.join(&**path);
            match item {
                Item::Folder(_) => fs::create_dir(path),
                Item::File(_, text) => fs::write(path, text),
                Item::Link(target) => symlink(as_name(target), path),
            }?;
        }
        for (path, item) in self.0.iter().rev() {
            if let Item::Folder(mode) | Item::File(mode, _) = item {
                fs::set_permissions(top.join(&**path), Permissions::from_mode(*mode))?;
            }
        }
        Ok(())
    }
}

pub struct Copies {
    pub(crate) number: u32,
    /// It holds each copy under [`State::private_name`] of the sealed folder.
    pub folder: PathBuf,
    lock: File,
}

impl Copies {
    pub fn claim(history: &Path) -> Result<Self> {
        for number in 0.. {
            let folder = history.join("copies").join(number.to_string());
            let lock = File::open(&folder).or_else(|_| {
                make_folder(&folder)?;
                anyhow::Ok(File::open(&folder)?)
            })?;
            match lock.try_lock() {
                Err(fs::TryLockError::WouldBlock) => {}
                locked => {
                    locked.with_context(|| format!("cannot lock {}", folder.display()))?;
                    return Ok(Self { number, folder, lock });
                }
            }
        }
        Err(Errno::MFILE.into())
    }

    /// A killed launcher's sandbox takes a moment to go. Call it only if no launcher is known to be left.
    pub fn wait_for_killed(history: &Path) {
        let sets = history.join("copies").read_dir().into_iter().flatten().flatten();
        sets.flat_map(|it| File::open(it.path())).for_each(|set| _ = is_soon_free(&set, 300));
    }

    /// Claims every set that no sandbox is using.
    pub(crate) fn idle(history: &Path) -> Vec<Self> {
        let one = |entry: fs::DirEntry| {
            let (folder, number) = (entry.path(), entry.file_name().to_str()?.parse().ok()?);
            let lock = File::open(&folder).ok().filter(|it| it.try_lock().is_ok())?;
            Some(Self { number, folder, lock })
        };
        history.join("copies").read_dir().into_iter().flatten().flatten().filter_map(one).collect()
    }

    pub fn copy_of(&self, sealed: &Path) -> PathBuf {
        self.folder.join(State::private_name(sealed))
    }

    fn record(&self) -> PathBuf {
        self.folder.join("originals")
    }

    /// With no record, whatever is in the copies counts for nothing.
    fn originals(&self) -> Originals {
        format::load(&self.record()).ok().flatten().unwrap_or_default()
    }

    pub fn are_changed(&self) -> bool {
        self.originals().iter().any(|(sealed, original)| {
            let copy = self.copy_of(sealed);
            // Most are empty, and this is the quickest way to see it.
            let is_empty = || copy.read_dir().is_ok_and(|mut names| names.next().is_none());
            match original.0.is_empty() {
                true => !is_empty(),
                false => Contents::of(&copy, &BTreeSet::new()).ok().as_ref() != Some(original),
            }
        })
    }

    /// Makes the copies hold `wanted`. Their changes must have been recorded.
    pub fn fill(&self, wanted: &Originals) -> Result<()> {
        let had = self.originals();
        if had == *wanted {
            return Ok(());
        }
        self.reset()?;
        let is_right = |sealed: &RawPath| had.get(sealed) == wanted.get(sealed);
        let right: BTreeSet<_> =
            had.keys().filter(|it| is_right(it)).map(|it| self.copy_of(it)).collect();
        let fill = || {
            for copy in self.folder.read_dir()?.flatten().map(|it| it.path()) {
                if copy.is_dir() && !right.contains(&copy) {
                    remove_all(&copy)?;
                }
            }
            let mut missing = wanted.iter().filter(|(sealed, _)| !is_right(sealed));
            missing.try_for_each(|(sealed, contents)| contents.write(&self.copy_of(sealed)))
        };
        fill().with_context(|| {
            format!("cannot copy the sealed folders to {}", self.folder.display())
        })?;
        format::save_quickly(&self.record(), wanted)
    }

    pub(crate) fn reset(&self) -> Result<()> {
        match fs::remove_file(self.record()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// By their paths from the project. What is held in a git directory is never offered as files.
    pub(crate) fn changes(&self, project: &Path, objects: &mut Objects) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (sealed, original) in self.originals() {
            let Some(top) = sealed.strip_prefix(project).ok().filter(|it| !crate::git::is_gits(it))
            else {
                continue;
            };
            let mut nodes = BTreeMap::<PathBuf, [Option<Node>; 2]>::new();
            for (path, item) in original.0 {
                nodes.entry(path.0).or_default()[0] = Some(match item {
                    Item::Folder(mode) => Node::Folder { mode },
                    Item::File(mode, text) => Node::File { mode, content: objects.put(&text)? },
                    Item::Link(target) => Node::Link(target),
                });
            }
            let (copy, options) = (
                self.copy_of(&sealed),
                Options { limits: ANY_SIZE, skips_rebuilt: false, ..Options::default() },
            );
            if open_folder(&copy).is_err() {
                continue;
            }
            let taken = snapshot::take(&copy, &Scope::all(), options, objects, &|_| ())?;
            for (path, entry) in compare::entries(objects, taken.id)? {
                nodes.entry(path).or_default()[1] = Some(entry.node);
            }
            // What was not searched has not been seen to change.
            let unsearched: BTreeSet<_> = taken.skipped.iter().map(|it| &*it.0).collect();
            nodes.retain(|path, [from, to]| {
                from != to
                    && !path.ancestors().any(|it| unsearched.contains(it))
                    && to.as_ref().and_then(Node::skip).is_none()
            });
            changes.extend(
                nodes.into_iter().map(|(path, [from, to])| Change::new(&top.join(path), from, to)),
            );
        }
        Ok(changes)
    }
}

impl Drop for Copies {
    /// The sandbox's init has the descriptor too, and outlives the launcher by a moment.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
