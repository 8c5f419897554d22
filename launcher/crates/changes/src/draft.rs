//! A draft's folder: the upper layers of its overlays, and what is known of the project beneath them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::files::remove_all;
use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_plan::Layer;
use blackwall_store::make_folder;
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::folder::{self, Folder, TO_WRITE};
use crate::{RawPath, format};

/// In a git directory, each says where a branch or a tag is.
const REFS: [&str; 4] = ["HEAD", "refs", "packed-refs", "reftable"];
const FETCHED: &str = "fetched";

/// One sandbox or command at a time has it, since an overlay must be the only writer of its layers.
pub struct Draft {
    pub name: String,
    pub(crate) folder: PathBuf,
    lock: File,
}

impl Draft {
    /// Makes it, unless it exists. `history` is the folder of the project's history.
    pub fn enter(history: &Path, name: &str) -> Result<Self> {
        make_folder(&history.join("drafts").join(name))?;
        let draft = Self::existing(history, name)?.context("the draft was removed meanwhile")?;
        let _ = fs::remove_file(draft.folder.join(FETCHED));
        Ok(draft)
    }

    pub fn existing(history: &Path, name: &str) -> Result<Option<Self>> {
        blackwall_policy::check_draft_name(name)?;
        let folder = history.join("drafts").join(name);
        let Ok(lock) = File::open(&folder) else { return Ok(None) };
        ensure!(
            lock.try_lock().is_ok(),
            "a sandbox is using the draft {name}; end it first, or use `blackwall exec`"
        );
        Ok(Some(Self { name: name.to_owned(), folder, lock }))
    }

    pub fn exists(history: &Path, name: &str) -> bool {
        history.join("drafts").join(name).exists()
    }

    /// The first layer is the project's, and a second is its git directory's.
    pub(crate) fn upper(&self, layer: usize) -> PathBuf {
        self.folder.join(format!("upper-{layer}"))
    }

    /// Makes the folders for an overlay on each of `tops`.
    pub fn layers(&self, tops: &[PathBuf]) -> Result<Vec<Layer>> {
        let one = |(number, top): (usize, &PathBuf)| {
            let (upper, work) = (self.upper(number), self.folder.join(format!("work-{number}")));
            let found = top.metadata()?;
            let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
            ensure!(
                (found.uid(), found.gid()) == own,
                "{} belongs to another user or group than your own, and an overlay could not write there",
                top.display()
            );
            // An overlay that does not wait for the disk can be mounted again only with a new one.
            if work.exists() {
                remove_all(&work)?;
            }
            make_folder(&work)?;
            make_folder(&upper)?;
            // The top of an overlay has the upper folder's mode.
            fs::set_permissions(&upper, found.permissions())?;
            check_attributes(&work)?;
            Ok(Layer { lower: top.clone(), upper, work })
        };
        tops.iter().enumerate().map(one).collect::<Result<_>>().context("cannot make a draft")
    }

    /// It counts until the draft is entered again.
    pub fn note_commits_as_fetched(&self) -> io::Result<()> {
        fs::write(self.folder.join(FETCHED), "")
    }

    /// Whether git's branches, tags or `HEAD` were written in the draft, and have not been fetched.
    pub fn has_commits(&self) -> bool {
        if self.folder.join(FETCHED).exists() {
            return false;
        }
        REFS.iter().any(|name| self.has_in_git(name))
    }

    /// What it holds of git's that no fetch brings over, and that would be lost with it.
    pub fn unfetchable(&self) -> Option<&'static str> {
        let mut has_objects = false;
        for git in self.git_directories() {
            walk(&git.join("modules"), usize::MAX, |folder, _, kind| {
                has_objects |=
                    !kind.is_dir() && folder.parent().is_some_and(|it| it.ends_with("objects"));
                !has_objects
            });
        }
        let others = [("lfs/objects", "files in Git LFS"), ("refs/notes", "git notes")];
        has_objects
            .then_some("commits in a submodule")
            .or(others.iter().find(|it| self.has_in_git(it.0)).map(|it| it.1))
    }

    /// Whether a file was written at or below this name in a git directory.
    pub fn has_in_git(&self, name: &str) -> bool {
        self.git_directories().iter().map(|git| git.join(name)).any(|path| {
            let mut has_file = path.symlink_metadata().is_ok_and(|it| !it.is_dir());
            walk(&path, usize::MAX, |_, _, kind| {
                has_file |= !kind.is_dir();
                !has_file
            });
            has_file
        })
    }

    fn git_directories(&self) -> Vec<PathBuf> {
        let worktrees = self.upper(1).join("worktrees").read_dir().into_iter().flatten().flatten();
        worktrees.map(|it| it.path()).chain([self.upper(0).join(".git"), self.upper(1)]).collect()
    }

    /// Where the draft's version of one of the host's files is, if that is a file.
    pub fn locate(layers: &[Layer], path: &Path) -> Option<PathBuf> {
        let (layer, rest) = Layer::holding(layers, path)?;
        let own = ResolvedPath::under(&layer.upper, rest);
        let file = if own.end == End::Missing { path.to_owned() } else { own.real };
        (own.links.is_empty() && file.is_file()).then_some(file)
    }

    /// Replaces that file in the draft alone. No overlay may be mounted.
    pub fn write(layers: &[Layer], path: &Path, bytes: &[u8]) -> io::Result<File> {
        let (layer, rest) = Layer::holding(layers, path).ok_or(io::ErrorKind::NotFound)?;
        let (above, name) =
            rest.parent().zip(rest.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let (mut folder, mut on_host) =
            (Folder::at(&layer.upper, "".as_ref(), TO_WRITE)?, layer.lower.clone());
        for part in above {
            on_host.push(part);
            let _ = rustix::fs::mkdirat(
                &folder,
                part,
                Mode::from_raw_mode(on_host.metadata()?.mode() as _),
            );
            folder = folder.enter(
                part,
                &folder.look_at(part)?.ok_or(io::ErrorKind::NotFound)?,
                TO_WRITE,
            )?;
        }
        let _ = rustix::fs::unlinkat(&folder, name, AtFlags::empty());
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&folder, name, flags, Mode::from(0o644))?);
        file.write_all(bytes).map(|()| file)
    }

    /// The paths at which the draft hides all that the project has, as of its last run.
    pub(crate) fn hidden(&self) -> Result<BTreeSet<RawPath>> {
        Ok(format::load(&self.folder.join("hidden"))?.unwrap_or_default())
    }

    pub(crate) fn set_hidden(&self, hidden: &BTreeSet<RawPath>) -> Result<()> {
        if self.hidden()? == *hidden {
            Ok(())
        } else {
            format::save(&self.folder.join("hidden"), hidden)
        }
    }

    /// Lets the project's own version of a path show again.
    pub fn revert(&self, path: &Path) -> Result<()> {
        let mut hidden = self.hidden()?;
        if let Some(above) = path.ancestors().skip(1).find(|it| hidden.contains(*it)) {
            bail!("the draft has removed or replaced all of {}; name that folder", above.display());
        }
        let (above, name) =
            path.parent().zip(path.file_name()).context("name a path in the project")?;
        let folder = Folder::at(&self.upper(0), above, TO_WRITE)?;
        match folder.look_at(name)? {
            Some(found) if folder::kind(&found).is_dir() => remove_all(&self.upper(0).join(path))?,
            Some(_) => rustix::fs::unlinkat(&folder, name, AtFlags::empty())?,
            None => {}
        }
        hidden.retain(|it| !it.starts_with(path));
        self.set_hidden(&hidden)
    }

    /// It loses its name first, so that a half-removed draft is never entered.
    pub fn remove(&self) -> Result<()> {
        let doomed = self.folder.with_extension("removed");
        let remove = || {
            if doomed.exists() {
                remove_all(&doomed)?;
            }
            fs::rename(&self.folder, &doomed).and_then(|()| remove_all(&doomed))
        };
        remove().with_context(|| format!("cannot remove {}", self.folder.display()))
    }
}

impl Drop for Draft {
    /// The sandbox's init has the descriptor too, and outlives the launcher by a moment.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Without these, the kernel mounts the overlay all the same, and then fails to remove a folder.
fn check_attributes(folder: &Path) -> Result<()> {
    rustix::fs::setxattr(folder, "user.blackwall", b"", rustix::fs::XattrFlags::empty()).with_context(|| {
        format!(
            "the file system of {} keeps no extended attributes, which an overlay needs; set XDG_STATE_HOME to a folder on a local disk",
            folder.display()
        )
    })
}
