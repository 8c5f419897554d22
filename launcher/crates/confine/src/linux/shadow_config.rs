//! A sealed file that git may save all the same, to a private copy.
//!
//! A link to the copy is mounted on the file. Git follows it, and renames its new version there.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use blackwall_messages::some_of;
use blackwall_paths::files::{SETTINGS_LIMIT, read_real, read_real_at};
use blackwall_plan::OWN_FOLDER;
use blackwall_reports::text::clip;
use blackwall_sys::mount;

use super::mounts::READ_ONLY;
use crate::tree::Tree;

/// Where the link to a copy is made, out of the sandbox's reach.
pub fn link_to(copy: &Path) -> PathBuf {
    Path::new(OWN_FOLDER).join("links").join(copy.file_name().unwrap_or_default())
}

/// Puts a fresh copy in the place of the file at `path`. Returns what that holds.
pub fn mount(root: &Tree, path: &Path, copy: &Path) -> io::Result<Vec<u8>> {
    let contents = read_real_at(&root.0, path.strip_prefix("/").unwrap_or(path), SETTINGS_LIMIT)?;
    root.write(copy, &contents)?;
    mount::attach(mount::copy(root.locate(&link_to(copy))?, READ_ONLY)?, root.locate(path)?)?;
    Ok(contents)
}

/// What to tell the user, if the copy was changed.
pub fn unsaved(path: &Path, original: &[u8], copy: &Path) -> Option<String> {
    let now = read_real(copy, SETTINGS_LIMIT).ok().filter(|now| now != original)?;
    let (before, now) = (String::from_utf8_lossy(original), String::from_utf8_lossy(&now));
    let (old, mut section, mut added) =
        (sectioned(&before).collect::<HashSet<_>>(), None, Vec::new());
    for (heading, line) in sectioned(&now).filter(|line| !old.contains(line)) {
        let heading = if section.replace(heading) == Some(heading) { "" } else { heading };
        added.push(clip(format!("{heading} {line}").trim(), 120));
    }
    let added = if added.is_empty() { "a removal".to_owned() } else { some_of(added) };
    Some(format!(
        "{} is sealed, so what git set there lasted only for the run ({added}); if you want it, set it outside, as with `git branch -u`",
        clip(&path.to_string_lossy(), 400)
    ))
}

/// Each line that is no heading, with the heading above it.
fn sectioned(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut heading = "";
    text.lines().map(str::trim).filter_map(move |line| {
        heading = if line.starts_with('[') { line } else { heading };
        (line != heading).then_some((heading, line))
    })
}
