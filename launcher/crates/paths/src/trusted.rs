//! The one answer to "could a sandbox have written this?"
//!
//! A file whose content can widen a plan, such as a config or a list of mirrors, is read only through
//! a [`TrustedPath`]. A path that is merely granted needs less: no sandbox may have redirected it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::ResolvedPath;
use crate::files::read_text;

/// Whether a sandbox could have created or changed what is at a real path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Never,
    /// It lay in a writable grant of a release that did not record its seals.
    Unrecorded,
    Possible,
}

/// What is known of the launches so far, and of the one that is being planned.
pub trait WriteHistory {
    /// Whether this very path is, or once was, granted for writing.
    fn is_writable_grant(&self, path: &Path) -> bool;

    fn exposure(&self, path: &Path) -> Exposure;

    /// Whether this is one of the home's usual settings, such as `~/.npmrc`, or a folder that holds one.
    fn is_sealed_by_every_release(&self, path: &Path) -> bool;

    /// Whether the user has approved the file called `name` with exactly this text.
    fn is_approved(&self, name: &Path, text: &str) -> bool;
}

/// A path that no sandbox could have written or redirected, or a file that the user has approved.
pub struct TrustedPath {
    path: ResolvedPath,
    /// The approved text. The file itself may change at any moment, so it is not read again.
    approved: Option<String>,
}

/// Why a path is not believed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untrusted {
    Link { at: PathBuf, leads_to: PathBuf },
    File(PathBuf),
}

impl TrustedPath {
    /// `name` is the path by which the user would have approved the file.
    pub fn new(
        name: &Path,
        path: ResolvedPath,
        history: &impl WriteHistory,
    ) -> Result<Self, Untrusted> {
        let Err(untrusted) = check_whole(&path, history) else {
            return Ok(Self { path, approved: None });
        };
        match read_text(&path.real) {
            Ok(text) if history.is_approved(name, &text) => Ok(Self { path, approved: Some(text) }),
            _ => Err(untrusted),
        }
    }

    pub fn resolved(&self) -> &ResolvedPath {
        &self.path
    }

    pub fn read_text(&self) -> io::Result<String> {
        self.approved.clone().map_or_else(|| read_text(&self.path.real), Ok)
    }
}

fn check_whole(path: &ResolvedPath, history: &impl WriteHistory) -> Result<(), Untrusted> {
    check_implied_path(path, history)?;
    let name = path.links.first().map_or(&path.real, |link| &link.at);
    match history.exposure(&path.real) {
        Exposure::Never => Ok(()),
        Exposure::Unrecorded if history.is_sealed_by_every_release(name) => Ok(()),
        _ => Err(Untrusted::File(path.real.clone())),
    }
}

/// For a path that Blackwall picks by itself, such as a toolchain's `lib`. No link on the way may be
/// one that a sandbox could have made.
pub fn check_implied_path(
    path: &ResolvedPath,
    history: &impl WriteHistory,
) -> Result<(), Untrusted> {
    refuse_link(path, |link| match history.exposure(link) {
        Exposure::Never => false,
        Exposure::Unrecorded => leaves_a_grant(link, path, history),
        Exposure::Possible => true,
    })
}

/// For a path that the user names. A link in a writable grant is followed only if it stays in that
/// grant, where a sandbox could as well have moved the target itself.
pub fn check_named_path(path: &ResolvedPath, history: &impl WriteHistory) -> Result<(), Untrusted> {
    refuse_link(path, |link| leaves_a_grant(link, path, history))
}

fn leaves_a_grant(link: &Path, path: &ResolvedPath, history: &impl WriteHistory) -> bool {
    let mut left = link.ancestors().skip(1).filter(|above| !path.real.starts_with(above));
    left.any(|above| history.is_writable_grant(above))
}

fn refuse_link(path: &ResolvedPath, is_suspect: impl Fn(&Path) -> bool) -> Result<(), Untrusted> {
    match path.links.iter().find(|link| is_suspect(&link.at)) {
        Some(link) => Err(Untrusted::Link { at: link.at.clone(), leads_to: path.real.clone() }),
        None => Ok(()),
    }
}

impl fmt::Display for Untrusted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Link { at, leads_to } => write!(
                out,
                "{} is a link that a sandbox could have made; if you mean {}, name that",
                at.display(),
                leads_to.display()
            ),
            Self::File(path) => write!(out, "a sandbox could have written {}", path.display()),
        }
    }
}

impl std::error::Error for Untrusted {}
