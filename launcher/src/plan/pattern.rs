//! Denials with `*`, `?` or `**` in them, which stand for what they match at the launch.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use glob::MatchOptions;

use super::{BUILD_FOLDERS, walk};
use crate::host::Host;
use crate::policy::{Origin, Rule};

const BUDGET: usize = 2_000_000;
const BY_NAME: MatchOptions = MatchOptions {
    require_literal_separator: true,
    case_sensitive: true,
    require_literal_leading_dot: false,
};

pub struct Pattern {
    /// The real path of all before the first wildcard.
    base: PathBuf,
    rest: glob::Pattern,
    /// Its last name alone, which rules most paths out quickly.
    last: glob::Pattern,
    /// How many names below the base it can reach.
    depth: usize,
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
            base: host.trace(&path.iter().take(first).collect::<PathBuf>()).real,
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

    fn reaches_below(&self, folder: &Path, name: &OsStr) -> bool {
        match self.depth {
            usize::MAX => name != ".git" && !BUILD_FOLDERS.iter().any(|it| name == *it),
            depth => folder.iter().count() + 1 < self.base.iter().count() + depth,
        }
    }
}

/// Walks each place once, for all the patterns that concern it.
pub fn search(
    patterns: &[Rule<Pattern>],
    places: impl Fn(&Path) -> Vec<PathBuf>,
) -> Result<Vec<(PathBuf, Origin)>> {
    let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rule in patterns {
        places(&rule.value.base)
            .into_iter()
            .for_each(|place| by_place.entry(place).or_default().push(rule));
    }
    let mut found = Vec::new();
    for (place, rules) in by_place {
        let whole =
            rules.iter().find(|rule| place.ancestors().any(|above| rule.value.matches(above)));
        found.extend(whole.map(|rule| (place.clone(), rule.origin.clone())));
        let walked = walk(&place, BUDGET, |folder, name, kind| {
            let text = name.to_string_lossy();
            let hit = rules.iter().find(|rule| {
                rule.value.last.matches(&text) && rule.value.matches(&folder.join(name))
            });
            found.extend(hit.map(|rule| (folder.join(name), rule.origin.clone())));
            hit.is_none()
                && kind.is_dir()
                && rules.iter().any(|rule| rule.value.reaches_below(folder, name))
        });
        let origin = &rules[0].origin;
        ensure!(
            walked.complete,
            "{} holds too many names to search for a pattern ({origin}); narrow it",
            place.display()
        );
        // A sandbox could close a folder to hide what is in it, and open it at the next launch.
        found.extend(walked.closed.into_iter().map(|folder| (folder, origin.clone())));
    }
    Ok(found)
}
