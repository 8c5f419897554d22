//! Taking a snapshot: keeping every file below a folder, and for each folder a listing.
//!
//! Listings are objects too, so a snapshot is one id. A file whose stamp is as in the earlier snapshot
//! is not read again, and a folder in which nothing has changed costs no write.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use blackwall_paths::Moment;
use blackwall_policy::DEFAULTS;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::folder::{self, Folder, TO_READ, as_name};
use crate::node::Stamp;
use crate::objects::Id;
use crate::scope::Limits;
use crate::{LIMITS, Node, Objects, Progress, Scope, Skip};

/// What a disk takes for the smallest file.
const BLOCK: u64 = 4096;

/// One name of a listing. Those are in the order of their bytes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    pub node: Node,
    pub stamp: Stamp,
    /// False if the file had changed so lately that another change could leave its stamp the same.
    is_settled: bool,
    /// A folder's listing.
    pub inside: Option<Id>,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub limits: Limits,
    pub earlier: Option<Id>,
    /// Whether `earlier` is from the start of the same run. The same folders are then searched.
    pub is_second: bool,
    pub is_git_directory: bool,
    pub skips_repositories: bool,
    pub skips_rebuilt: bool,
    /// For an overlay's upper folder, the lower one.
    pub lower: Option<&'a Path>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            limits: LIMITS,
            earlier: None,
            is_second: false,
            is_git_directory: false,
            skips_repositories: false,
            skips_rebuilt: true,
            lower: None,
        }
    }
}

pub struct Snapshot {
    pub id: Id,
    /// From the top. Pipes and sockets are not listed.
    pub skipped: Vec<(PathBuf, Skip)>,
}

struct Walk<'a> {
    options: Options<'a>,
    objects: &'a mut Objects,
    progress: Progress<'a>,
    started: Moment,
    /// The folder that is being listed, from the top.
    path: PathBuf,
    skipped: Vec<(PathBuf, Skip)>,
    names: usize,
    /// The bytes so far of small files, other files and git's files.
    totals: [u64; 3],
    room: u64,
}

/// Where in the tree a folder lies.
#[derive(Clone, Copy)]
struct Place<'a> {
    scope: &'a Scope,
    depth: usize,
    is_in_git: bool,
}

/// `top` is a real path. Where nothing is there, the snapshot is empty.
pub fn take(
    top: &Path,
    scope: &Scope,
    options: Options,
    objects: &mut Objects,
    progress: Progress,
) -> Result<Snapshot> {
    let unreadable = || format!("cannot read {}", top.display());
    let folder = match Folder::at(top, "".as_ref(), TO_READ) {
        Err(error) if folder::is_absent(&error) => {
            return Ok(Snapshot {
                id: objects.put_record(&Vec::<Entry>::new())?,
                skipped: Vec::new(),
            });
        }
        folder => folder.with_context(unreadable)?,
    };
    let mut walk = Walk {
        room: objects.room().saturating_add(objects.added),
        options,
        objects,
        progress,
        started: Moment::now(),
        path: PathBuf::new(),
        skipped: Vec::new(),
        names: 0,
        totals: [0; 3],
    };
    let place = Place { scope, depth: 0, is_in_git: options.is_git_directory };
    let id = walk.list(&folder, place, options.earlier)?;
    let id = id.map_err(|why| anyhow::anyhow!("it is {why}")).with_context(unreadable)?;
    Ok(Snapshot { id, skipped: walk.skipped })
}

impl Walk<'_> {
    /// The outer error is the store's. The inner one says why the folder is left out.
    fn list(
        &mut self,
        folder: &Folder,
        place: Place,
        earlier: Option<Id>,
    ) -> Result<Result<Id, Skip>> {
        let allowed = self.options.limits.names.saturating_sub(self.names);
        let names = match place.scope.is_covered {
            true => folder.names(allowed),
            false => Ok(place.scope.below.keys().map(|it| it.as_bytes().to_owned()).collect()),
        };
        let Ok(names) = names else { return Ok(Err(Skip::Unreadable)) };
        if names.len() > allowed {
            return Ok(Err(Skip::OverTheCap));
        }
        self.names += names.len();
        // One that cannot be read only makes this slower.
        let known: Option<Vec<Entry>> = earlier.and_then(|id| self.objects.record(id).ok());
        let mut rest = known.as_deref().unwrap_or_default();
        let (everything, mut entries) = (Scope::all(), Vec::with_capacity(names.len()));
        for name in names {
            rest = &rest[rest.iter().take_while(|it| it.name < name).count()..];
            let before = rest.first().filter(|it| it.name == name);
            let scope = place.scope.below.get(as_name(&name)).unwrap_or(&everything);
            if scope.is_covered || !scope.below.is_empty() {
                match folder.look_at(as_name(&name)) {
                    Ok(None) => {}
                    Ok(Some(found)) => entries.push(self.entry(
                        folder,
                        name,
                        &found,
                        Place { scope, ..place },
                        before,
                    )?),
                    Err(_) => return Ok(Err(Skip::Unreadable)),
                }
            }
        }
        (self.progress)(self.names);
        match earlier.filter(|_| known.as_ref() == Some(&entries)) {
            Some(id) => Ok(Ok(id)),
            None => self.objects.put_record(&entries).map(Ok),
        }
    }

    fn entry(
        &mut self,
        folder: &Folder,
        name: Vec<u8>,
        found: &Stat,
        place: Place,
        before: Option<&Entry>,
    ) -> Result<Entry> {
        let (stamp, is_git, mut inside) =
            (Stamp::of(found), name.eq_ignore_ascii_case(b".git"), None);
        let node = if is_git && self.options.skips_repositories {
            Node::Unsearched(Skip::Repository)
        } else if folder::kind(found).is_dir() {
            let place =
                Place { depth: place.depth + 1, is_in_git: place.is_in_git || is_git, ..place };
            let listed = self.subfolder(folder, as_name(&name), found, place, before)?;
            inside = listed.ok();
            listed.map_or_else(Node::Unsearched, |_| Node::Folder { mode: folder::mode(found) })
        } else {
            let known =
                before.filter(|it| it.stamp == stamp && it.is_settled && it.node.skip().is_none());
            match (self.admit(found, place), known) {
                (_, Some(known)) => known.node.clone(),
                (Ok(()), None) => folder.save(as_name(&name), found, self.objects),
                (Err(why), None) => Node::Unsaved(why, stamp),
            }
        };
        if let Some(why) = node.skip().filter(|it| !matches!(it, Skip::Special | Skip::Whiteout)) {
            self.skipped.push((self.path.join(as_name(&name)), why));
        }
        Ok(Entry { name, node, stamp, is_settled: !self.started.is_before(found), inside })
    }

    /// Counts a file towards the caps.
    fn admit(&mut self, found: &Stat, place: Place) -> Result<(), Skip> {
        let (size, limits) = (found.st_size as u64, &self.options.limits);
        let total = &mut self.totals
            [if place.is_in_git { 2 } else { usize::from(size > limits.small_file) }];
        if size > limits.file && !place.is_in_git {
            return Err(Skip::TooLarge);
        }
        *total =
            total.checked_add(size).filter(|it| *it <= limits.each_kind).ok_or(Skip::OverTheCap)?;
        let fits = self.objects.added.saturating_add(size).saturating_add(BLOCK) <= self.room;
        fits.then_some(()).ok_or(Skip::NoRoom)
    }

    fn subfolder(
        &mut self,
        above: &Folder,
        name: &OsStr,
        found: &Stat,
        place: Place,
        before: Option<&Entry>,
    ) -> Result<Result<Id, Skip>> {
        // Otherwise a run could hide a change, by making a folder look like one that is rebuilt.
        let is_rebuilt = match before.filter(|_| self.options.is_second).map(|it| &it.node) {
            Some(Node::Unsearched(why)) => return Ok(Err(*why)),
            Some(_) => false,
            None => self.options.skips_rebuilt && !place.is_in_git && self.is_rebuilt(above, name),
        };
        if is_rebuilt {
            return Ok(Err(Skip::Rebuilt));
        }
        if place.depth > self.options.limits.depth {
            return Ok(Err(Skip::TooDeep));
        }
        let Ok(folder) = above.enter(name, found, TO_READ) else {
            return Ok(Err(Skip::Unreadable));
        };
        self.path.push(name);
        let listed = self.list(&folder, place, before.and_then(|it| it.inside));
        self.path.pop();
        listed
    }

    fn is_rebuilt(&self, above: &Folder, name: &OsStr) -> bool {
        let Some(signs) = name.to_str().and_then(|it| DEFAULTS.rebuilt.get(it)) else {
            return false;
        };
        let is_beside = |sign: &String| {
            above.look_at(sign.as_ref()).is_ok_and(|it| it.is_some())
                || self.options.lower.is_some_and(|it| it.join(&self.path).join(sign).exists())
        };
        signs.is_empty() || signs.iter().any(is_beside)
    }
}
