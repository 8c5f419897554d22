//! Reading git's files: where it keeps a project's history, and what it would run.
//!
//! Git itself is never started, since it would obey a config that a sandbox may have written.

pub mod config;
pub mod index;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use blackwall_paths::files::{SETTINGS_LIMIT, read_real};
use blackwall_paths::{End, Host, ResolvedPath};

pub struct Repository {
    pub work_tree: PathBuf,
    /// The git directory, as `.git` claims it.
    pub folder: ResolvedPath,
}

pub fn has_repository(folder: &Path) -> bool {
    Repository::at(folder).is_some()
}

/// The project, and the folders above it as far as the top of its repository.
pub fn up_to_work_tree(host: &Host) -> Vec<&Path> {
    let folders: Vec<_> =
        host.folder.ancestors().take_while(|it| !host.is_home_or_above(it)).collect();
    let top = folders.iter().position(|folder| has_repository(folder)).unwrap_or(0);
    folders.into_iter().take(top + 1).collect()
}

/// The top of the outermost repository that holds the project, or else the project.
pub fn outermost_work_tree(host: &Host) -> &Path {
    let tops =
        host.folder.ancestors().filter(|it| !host.is_home_or_above(it) && has_repository(it));
    tops.last().unwrap_or(&host.folder)
}

/// Whether git, started in `folder`, might take the folder itself for a git directory.
pub fn looks_bare(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata();
    has("HEAD").is_ok_and(|head| !head.is_dir())
        && (has("refs").is_ok() || has("commondir").is_ok())
}

impl Repository {
    pub fn at(work_tree: &Path) -> Option<Self> {
        // One that a sandbox has broken will be mended, and its config obeyed again.
        let is_real =
            |it: &Self| looks_bare(&it.folder.real) || it.folder.real.join("config").is_file();
        Self::claimed_at(work_tree).filter(is_real)
    }

    /// Where the `.git` in a folder leads, whether or not a git directory is there.
    pub fn claimed_at(work_tree: &Path) -> Option<Self> {
        let mut folder = ResolvedPath::under(work_tree, ".git".as_ref());
        if folder.end == End::File {
            let pointer = read_pointer(&folder.real)?;
            let path = pointer.as_os_str().as_bytes().strip_prefix(b"gitdir: ")?;
            folder = ResolvedPath::under(work_tree, OsStr::from_bytes(path).as_ref());
        }
        Some(Self { work_tree: work_tree.to_owned(), folder })
    }

    /// The folder that holds the objects, hooks and config, as the git directory claims it.
    pub fn common(&self) -> ResolvedPath {
        let pointer = read_pointer(&self.folder.real.join("commondir"));
        pointer.map_or_else(
            || self.folder.clone(),
            |path| ResolvedPath::under(&self.folder.real, &path),
        )
    }

    /// Whether its git directory is surely its own, and not one that a forged pointer names.
    pub fn is_genuine(&self) -> bool {
        let common = self.common().real;
        common == self.work_tree.join(".git") || self.confirmed_folder() == Some(&common)
    }

    /// For a linked worktree whose git directory points back at it, the top of the main one.
    pub fn main_work_tree(&self) -> Option<PathBuf> {
        let common = self.confirmed_folder().filter(|it| *it != self.folder.real)?;
        let main = Self::at(common.parent()?).filter(|it| it.folder.real == common)?;
        Some(main.work_tree)
    }

    /// The folder that holds the objects, if the git directory points back at this work tree.
    pub fn confirmed_folder(&self) -> Option<&Path> {
        let folder = &self.folder.real;
        let leads_to = |path: &Path, end: &Path| ResolvedPath::under(folder, path).real == end;
        if let Some(back) = read_pointer(&folder.join("gitdir")) {
            let common =
                folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
            return (leads_to(&back, &self.work_tree.join(".git")) && looks_bare(common))
                .then_some(common);
        }
        let config = config::load(&folder.join("config")).ok()??;
        leads_to(config::values(&config, "core", "worktree").last()?, &self.work_tree)
            .then_some(folder)
    }
}

/// The line of an ignore file that stands for just this path from the top of the work tree.
pub fn pattern_for(path: &Path) -> Vec<u8> {
    [b"/", &*escaped(path)].concat()
}

/// A path in which nothing is special to git's patterns. One line cannot hold a line break.
pub fn escaped(path: &Path) -> Vec<u8> {
    let one = |byte: &u8| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', *byte],
        _ => vec![*byte],
    };
    path.as_os_str().as_bytes().iter().flat_map(one).collect()
}

fn read_pointer(path: &Path) -> Option<PathBuf> {
    let contents = read_real(path, SETTINGS_LIMIT).ok()?;
    Some(OsStr::from_bytes(contents.trim_ascii_end()).into())
}
