//! The one routine behind `undo` and `apply`: making each path go from one node to another.
//!
//! It has two halves. [`Transfer::check`] looks at every path, keeps a copy of what is there, and drops
//! each change whose path is not as expected. [`Transfer::carry_out`] then makes the others, each by one
//! rename or removal. So it can be killed at any point, and a second run finds each path either done or
//! still to do. No file is written in place, since it may have a second name outside.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use blackwall_paths::files::DRAFT_PREFIX;
use blackwall_sys::descriptors::change_mode;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::folder::{self, Folder, TO_READ, TO_WRITE, as_name};
use crate::node::Stamp;
use crate::objects::{Id, sync_file_system};
use crate::{Change, Node, Objects, Skip};

pub struct Transfer {
    top: PathBuf,
    /// What is to be done, by path. Each `from` is what stands there now, and has been saved.
    steps: BTreeMap<PathBuf, Step>,
    pub left: BTreeMap<PathBuf, Obstacle>,
}

struct Step {
    change: Change,
    stamp: Option<Stamp>,
}

/// Why a path is left as it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The user has changed it, or a folder above it.
    Changed,
    /// There is no copy of what it was to become.
    NoCopy(Skip),
    /// It was to be removed, and is a folder that holds something else. That is no failure.
    HoldsMore,
    /// It was at this path before, and there is no other copy of it.
    Renamed(PathBuf),
    Failed(String),
}

impl Transfer {
    /// `top` is a real path. Nothing is changed yet.
    pub fn check(top: &Path, mut changes: Vec<Change>, objects: &mut Objects) -> Result<Self> {
        let mut this = Self { top: top.to_owned(), steps: BTreeMap::new(), left: BTreeMap::new() };
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        let identity = |node: &Option<Node>| match node {
            Some(Node::Unsaved(why, stamp)) if !matches!(why, Skip::Special | Skip::Whiteout) => {
                Some(stamp.identity())
            }
            _ => None,
        };
        let unsaved: BTreeMap<_, _> =
            changes.iter().filter_map(|it| Some((identity(&it.to)?, it.path.0.clone()))).collect();
        for change in changes {
            let is_plain = change.path.components().all(|it| matches!(it, Component::Normal(_)));
            ensure!(
                is_plain && *change.path != *"",
                "the record names {}, which is not in {}",
                change.path.display(),
                top.display()
            );
            let path = change.path.0.clone();
            let old_name =
                identity(&change.from).and_then(|it| unsaved.get(&it)).filter(|it| **it != path);
            if let Some(old_name) = old_name {
                this.left.insert(path, Obstacle::Renamed(old_name.clone()));
                continue;
            }
            match this
                .judge(change, objects)
                .and_then(|it| it.map(|it| this.make_way(it)).transpose())
            {
                Ok(None) => {}
                Ok(Some(step)) => drop(this.steps.insert(path, step)),
                Err(obstacle) => drop(this.left.insert(path, obstacle)),
            }
        }
        Ok(this)
    }

    /// `None` if there is nothing to do.
    fn judge(&self, change: Change, objects: &mut Objects) -> Result<Option<Step>, Obstacle> {
        let Change { path, from, to, is_contested } = change;
        let (now, stamp) = look(&self.top, &path, objects)?.unzip();
        let to = to.filter(|it| !matches!(it.skip(), Some(Skip::Special | Skip::Whiteout)));
        let is = |expected: &Option<Node>| match (expected, &now) {
            (Some(Node::Unsaved(_, then)), _) => Some(*then) == stamp,
            (Some(Node::Unsearched(_)), Some(now)) => now.is_folder(),
            _ => *expected == now || expected.as_ref().map(Node::harmless) == now,
        };
        let is_folder = |node: &Option<Node>| node.as_ref().is_some_and(Node::is_folder);
        let is_made = is_folder(&to) && is_folder(&now) && !is_folder(&from);
        // A file that has gained a set-uid bit differs, and one that has lost it does not.
        if is(&to) || is_made {
            return Ok(None);
        }
        // Between a file and a folder, the name is free for a moment.
        let is_half_way =
            now.is_none() && from.is_some() && to.is_some() && is_folder(&from) != is_folder(&to);
        let is_folder_to_go = is_folder(&from) && is_folder(&now) && !is_folder(&to);
        if is_contested || !(is(&from) || is_half_way || is_folder_to_go) {
            return Err(Obstacle::Changed);
        }
        if let Some(why) = to.as_ref().and_then(Node::skip) {
            return Err(Obstacle::NoCopy(why));
        }
        if let Some(why @ (Skip::NoRoom | Skip::Unreadable)) = now.as_ref().and_then(Node::skip) {
            return Err(Obstacle::Failed(format!("no copy can be kept of it: {why}")));
        }
        let change = Change::new(&path, now, to.as_ref().map(Node::harmless));
        Ok(Some(Step { change, stamp }))
    }

    /// Makes sure that each folder above a step's path is one, or will be.
    fn make_way(&mut self, step: Step) -> Result<Step, Obstacle> {
        let is_new = step.change.from.is_none();
        for above in step.change.path.ancestors().skip(1).filter(|it| is_new && *it != "") {
            if let Some(earlier) = self.steps.get(above) {
                let is_folder = earlier.change.to.as_ref().is_some_and(Node::is_folder);
                return if is_folder { Ok(step) } else { Err(Obstacle::Changed) };
            }
            match Folder::at(&self.top, above, TO_READ) {
                Ok(_) => break,
                Err(error)
                    if error.kind() != io::ErrorKind::NotFound
                        && !self.is_replaced_above(above) =>
                {
                    return Err(Obstacle::Changed);
                }
                Err(_) => {}
            }
            let change = Change::new(above, None, Some(Node::Folder { mode: 0o755 }));
            self.steps.insert(above.to_owned(), Step { change, stamp: None });
        }
        Ok(step)
    }

    fn is_replaced_above(&self, path: &Path) -> bool {
        let is_replaced = |step: &Step| step.change.from.as_ref().is_some_and(|it| !it.is_folder());
        path.ancestors().any(|above| self.steps.get(above).is_some_and(is_replaced))
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn steps(&self) -> impl Iterator<Item = &Change> {
        self.steps.values().map(|step| &step.change)
    }

    /// Takes out the steps whose paths pass `test`, and returns those paths.
    pub fn drop_steps(&mut self, test: impl Fn(&Change) -> bool) -> Vec<PathBuf> {
        self.steps.extract_if(.., |_, step| test(&step.change)).map(|(path, _)| path).collect()
    }

    /// Takes the steps. One that fails moves to [`Self::left`].
    pub fn carry_out(&mut self, objects: &mut Objects) {
        let needs_removal = |change: &Change| match (&change.from, &change.to) {
            (Some(from), Some(to)) => from.is_folder() != to.is_folder(),
            (from, _) => from.is_some(),
        };
        for (path, step) in self.steps.iter_mut().rev().filter(|it| needs_removal(&it.1.change)) {
            match remove(&self.top, step, objects) {
                Ok(()) => step.stamp = None,
                Err(obstacle) => drop(self.left.insert(path.clone(), obstacle)),
            }
        }
        for (path, step) in &self.steps {
            if let Some(to) = step.change.to.as_ref().filter(|_| !self.left.contains_key(path))
                && let Err(error) = place(&self.top, step, to, objects)
            {
                let obstacle =
                    error.downcast().unwrap_or_else(|it| Obstacle::Failed(format!("{it:#}")));
                self.left.insert(path.clone(), obstacle);
            }
        }
        self.steps.retain(|path, _| !self.left.contains_key(path));
        if !self.steps.is_empty() {
            let _ = sync_file_system(&self.top);
        }
    }
}

/// What is at a path, if the way to it leads through folders alone.
pub fn look(top: &Path, path: &Path, objects: &mut Objects) -> io::Result<Option<(Node, Stamp)>> {
    let (folder, name) = match parent_of(top, path, TO_READ) {
        Err(error) if folder::is_absent(&error) => return Ok(None),
        opened => opened?,
    };
    let Some(found) = folder.look_at(name)? else { return Ok(None) };
    let node = folder.save(name, &found, objects);
    // Lending a right changes the stamp.
    let is_lent = found.st_mode & 0o400 == 0;
    let found = if is_lent { folder.look_at(name)?.unwrap_or(found) } else { found };
    Ok(Some((node, Stamp::of(&found))))
}

fn parent_of<'a>(top: &Path, path: &'a Path, rights: Mode) -> io::Result<(Folder, &'a OsStr)> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((Folder::at(top, above, rights)?, name))
}

impl Step {
    /// The user may have saved the file since it was checked. Removing a file's other name changes
    /// its stamp too, so the content has the last word.
    fn is_as_checked(
        &self,
        folder: &Folder,
        name: &OsStr,
        objects: &mut Objects,
    ) -> io::Result<bool> {
        Ok(match (folder.look_at(name)?, self.stamp) {
            (Some(found), Some(stamp)) => {
                Stamp::of(&found) == stamp
                    || Some(folder.save(name, &found, objects)) == self.change.from
            }
            (found, stamp) => found.is_none() && stamp.is_none(),
        })
    }
}

fn remove(top: &Path, step: &Step, objects: &mut Objects) -> Result<(), Obstacle> {
    let change = &step.change;
    let (folder, name) = parent_of(top, &change.path, TO_WRITE)?;
    let is_folder = change.from.as_ref().is_some_and(Node::is_folder);
    if !is_folder && !step.is_as_checked(&folder, name, objects)? {
        return Err(Obstacle::Changed);
    }
    match fs::unlinkat(&folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })
    {
        Err(Errno::NOTEMPTY | Errno::EXIST) if change.to.is_none() => Err(Obstacle::HoldsMore),
        Err(Errno::NOTEMPTY | Errno::EXIST) => Err(Obstacle::Changed),
        removed => Ok(removed.map_err(io::Error::from)?),
    }
}

/// Puts `node` in the place of what has the step's stamp, or of nothing.
fn place(top: &Path, step: &Step, node: &Node, objects: &mut Objects) -> Result<()> {
    let ((folder, name), stamp) = (parent_of(top, &step.change.path, TO_WRITE)?, step.stamp);
    if let (Node::Folder { mode }, Some(_)) = (node, stamp) {
        ensure!(
            folder.look_at(name)?.is_some_and(|it| folder::kind(&it).is_dir()),
            Obstacle::Changed
        );
        return Ok(change_mode(folder.as_fd(), name.as_ref(), as_mode(*mode))?);
    }
    // The name is the same each time, so that what a killed run has left there is cleared away.
    let unsaved = format!("{DRAFT_PREFIX}{:.6}", Id::of(name.as_encoded_bytes()).to_hex());
    let clear =
        || [AtFlags::empty(), AtFlags::REMOVEDIR].map(|how| fs::unlinkat(&folder, &unsaved, how));
    let _ = clear();
    let placed = make(&folder, &unsaved, node, objects).and_then(|()| {
        ensure!(step.is_as_checked(&folder, name, objects)?, Obstacle::Changed);
        let flags = if stamp.is_none() { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        Ok(match fs::renameat_with(&folder, &unsaved, &folder, name, flags) {
            // NFS, for one, takes no flag.
            Err(Errno::INVAL | Errno::NOTSUP) => fs::renameat(&folder, &unsaved, &folder, name),
            renamed => renamed,
        }?)
    });
    placed.inspect_err(|_| _ = clear())
}

fn make(folder: &Folder, name: &str, node: &Node, objects: &Objects) -> Result<()> {
    match node {
        Node::Folder { mode } => {
            fs::mkdirat(folder, name, Mode::RWXU)?;
            change_mode(folder.as_fd(), name.as_ref(), as_mode(*mode))?
        }
        Node::File { mode, content } => {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut objects.open(*content)?, &mut file)?;
            fs::fchmod(file, as_mode(*mode))?
        }
        Node::Link(target) => fs::symlinkat(as_name(target), folder, name)?,
        Node::Unsaved(why, _) | Node::Unsearched(why) => bail!(Obstacle::NoCopy(*why)),
    }
    Ok(())
}

fn as_mode(mode: u32) -> Mode {
    Mode::from_raw_mode(mode as _)
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Changed => out.write_str("it has changed since"),
            Self::NoCopy(why) => write!(out, "there is no copy of it: {why}"),
            Self::HoldsMore => out.write_str("it holds other files"),
            Self::Renamed(name) => {
                write!(out, "it seems to be {} renamed, so move it back yourself", name.display())
            }
            Self::Failed(why) => out.write_str(why),
        }
    }
}

impl std::error::Error for Obstacle {}
