//! Denials with `*`, `?` or `**` in them, which stand for what they match at the launch.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glob::MatchOptions;

use crate::Host;
use crate::set_aside::former_name;

/// Folders that are large, and made anew by tools that a seal would hinder.
pub const BUILD_FOLDERS: [&str; 3] = ["node_modules", "target", ".venv"];

const BY_NAME: MatchOptions = MatchOptions {
    require_literal_separator: true,
    case_sensitive: true,
    require_literal_leading_dot: false,
};

pub struct Pattern {
    /// The real path of all before the first wildcard.
    pub base: PathBuf,
    rest: glob::Pattern,
    /// Its last name alone, which rules most paths out quickly.
    last: glob::Pattern,
    /// How many names below the base it can reach.
    depth: usize,
}

/// A name that a search meets, spelled once for all the patterns.
pub struct Candidate<'a> {
    folder: &'a Path,
    name: &'a OsStr,
    text: Cow<'a, str>,
    /// What it was called, if it looks set aside.
    former: Option<Cow<'a, str>>,
}

impl<'a> Candidate<'a> {
    pub fn new(folder: &'a Path, name: &'a OsStr) -> Self {
        let former = Some(former_name(name)).filter(|it| *it != name).map(OsStr::to_string_lossy);
        Self { folder, name, text: name.to_string_lossy(), former }
    }
}

/// A folder stands for all that it holds, so a final `/**` adds nothing.
pub fn trimmed(path: &Path) -> &Path {
    let path = path.ancestors().find(|above| !above.ends_with("**")).unwrap_or(path);
    if path == "" { ".".as_ref() } else { path }
}

fn is_wild(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| b"*?".contains(byte))
}

impl Pattern {
    /// Whether a path has a wildcard in it.
    pub fn is_one(path: &Path) -> bool {
        trimmed(path).iter().any(is_wild)
    }

    /// `None` for a plain path. Brackets are special only in a name that has a wildcard.
    pub fn of(host: &Host, path: &Path) -> Result<Option<Self>> {
        let path = trimmed(path);
        let Some(first) = path.iter().position(is_wild) else { return Ok(None) };
        let spell = |name: &OsStr| match name.to_string_lossy() {
            text if is_wild(name) => text.into_owned(),
            text => glob::Pattern::escape(&text),
        };
        let names: Vec<_> = path.iter().skip(first).map(spell).collect();
        Ok(Some(Self {
            base: host.resolve(&path.iter().take(first).collect::<PathBuf>()).real,
            rest: glob::Pattern::new(&names.join("/"))?,
            last: glob::Pattern::new(&names[names.len() - 1])?,
            depth: if names.iter().any(|name| name == "**") { usize::MAX } else { names.len() },
        }))
    }

    pub fn matches(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|rest| {
            rest != "" && self.rest.matches_with(&rest.to_string_lossy(), BY_NAME)
        })
    }

    /// Whether it matches, or did before something on the way was set aside. The candidate lies in the
    /// base, or in a place to which that was set aside.
    pub fn finds(&self, Candidate { folder, name, text, former }: &Candidate) -> bool {
        let former_path = || {
            let below = folder.iter().skip(self.base.iter().count()).chain([*name]);
            self.base.iter().chain(below.map(former_name)).collect::<PathBuf>()
        };
        (self.last.matches(text) || former.as_ref().is_some_and(|it| self.last.matches(it)))
            && (self.matches(&folder.join(name)) || self.matches(&former_path()))
    }

    pub fn reaches_below(&self, folder: &Path, name: &OsStr) -> bool {
        match self.depth {
            usize::MAX => name != ".git" && !BUILD_FOLDERS.iter().any(|it| name == *it),
            depth => folder.iter().count() + 1 < self.base.iter().count() + depth,
        }
    }
}
