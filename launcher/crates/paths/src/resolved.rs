//! Following a path by hand, to learn all that decides where it leads.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// As many links as the kernel follows in one path.
const LINK_LIMIT: usize = 40;

/// A path with its links followed, and all that decided where it leads.
#[derive(Clone, Debug)]
pub struct ResolvedPath {
    /// Where the path leads, with no link in it.
    pub real: PathBuf,
    pub end: End,
    pub links: Vec<Link>,
    /// Folders that were entered, and left again by `..`.
    pub detours: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Folder,
    File,
    Missing,
    /// The path stops short at `real`: a closed folder, a file, or a loop of links.
    Blocked,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub at: PathBuf,
    pub target: PathBuf,
}

impl ResolvedPath {
    pub fn of(path: &Path) -> Self {
        Self::under(Path::new("/"), path)
    }

    /// Follows `path` from `base`, which is a real path.
    pub fn under(base: &Path, path: &Path) -> Self {
        Self::as_it_stands(base.to_owned(), End::Folder).follow(path)
    }

    /// Follows `path` from where this one ends.
    pub fn below(&self, path: &Path) -> Self {
        Self::as_it_stands(self.real.clone(), self.end).follow(path)
    }

    /// A real path that is taken as it stands, whatever the host has there.
    pub fn as_it_stands(real: PathBuf, end: End) -> Self {
        Self { real, end, links: Vec::new(), detours: Vec::new() }
    }

    fn follow(mut self, path: &Path) -> Self {
        let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        while let Some(step) = pending.pop() {
            if self.end == End::File {
                self.end = End::Blocked;
            }
            match step.to_str() {
                _ if self.end == End::Blocked => break,
                Some(".") => {}
                Some("/") => (self.real, self.end) = ("/".into(), End::Folder),
                Some("..") => {
                    self.detours.push(self.real.clone());
                    self.real.pop();
                    self.end = if self.real.exists() { End::Folder } else { End::Missing };
                }
                _ => pending
                    .extend(self.enter(step).iter().flat_map(|to| to.iter().rev()).map(Into::into)),
            }
        }
        self
    }

    /// Takes one step. If that is onto a link, returns its target.
    fn enter(&mut self, name: OsString) -> Option<PathBuf> {
        if self.end == End::Missing {
            self.real.push(name);
            return None;
        }
        let next = self.real.join(name);
        self.end = match fs::symlink_metadata(&next) {
            Ok(found) if found.is_dir() => End::Folder,
            Ok(found) if found.is_symlink() => match fs::read_link(&next) {
                Ok(target) if self.links.len() < LINK_LIMIT => {
                    self.links.push(Link { at: next, target: target.clone() });
                    return Some(target);
                }
                _ => End::Blocked,
            },
            Ok(_) => End::File,
            Err(error) if error.kind() == ErrorKind::NotFound => End::Missing,
            Err(_) => {
                self.end = End::Blocked;
                return None;
            }
        };
        // A Mac's disk takes a name in any letter case, and only one spelling can be compared.
        let spelt = cfg!(target_os = "macos").then(|| next.canonicalize().ok()).flatten();
        self.real = spelt.filter(|spelt| spelt.parent() == next.parent()).unwrap_or(next);
        None
    }

    /// Whether a link on the way leads to nothing. A name that is merely absent does not count.
    pub fn dangles(&self) -> bool {
        self.end == End::Missing && self.links.iter().any(|link| !link.at.exists())
    }

    pub fn exists(&self) -> bool {
        matches!(self.end, End::Folder | End::File)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_path_ends_where_the_kernel_would(
            targets in prop::array::uniform3(r"([abflmn]|\.\.)(/([abflmn]|\.\.)){0,2}"),
            path in r"[abflmn](/([abflmn]|\.\.)){0,3}",
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let base = scratch.path().canonicalize().unwrap();
            fs::create_dir_all(base.join("a/b")).unwrap();
            fs::write(base.join("a/f"), "").unwrap();
            for (link, target) in ["l", "a/m", "a/b/n"].iter().zip(&targets) {
                symlink(target, base.join(link)).unwrap();
            }
            let resolved = ResolvedPath::under(&base, Path::new(&path));
            match base.join(&path).canonicalize() {
                Ok(real) => prop_assert_eq!((resolved.exists(), resolved.real), (true, real)),
                Err(_) => prop_assert!(!resolved.exists() || resolved.detours.iter().any(|left| !left.exists())),
            }
        }
    }
}
