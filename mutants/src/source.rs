//! The workspace's files in memory: reading them, editing them, and writing a copy to build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::defences::Edit;

pub const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const PARTS: [&str; 9] = [
    "Cargo.toml",
    "Cargo.lock",
    "launcher",
    "mutants",
    "probes",
    "reports",
    "scenarios",
    "seatbelt",
    "sys",
];

/// Contents, by the path from the top of the workspace.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn read() -> Result<Files> {
    read_from(Path::new(WORKSPACE))
}

fn read_from(top: &Path) -> Result<Files> {
    let mut files = Files::new();
    let parts = PARTS.iter().map(|part| top.join(part)).filter(|part| part.exists());
    for entry in parts.flat_map(|part| WalkDir::new(part).follow_links(true)) {
        let path = entry?.into_path();
        if path.is_file() {
            files.insert(path.strip_prefix(top)?.to_owned(), fs::read(&path)?);
        }
    }
    Ok(files)
}

pub fn text<'a>(files: &'a Files, path: &Path) -> Result<&'a str> {
    let contents = files.get(path).with_context(|| format!("there is no {}", path.display()))?;
    Ok(str::from_utf8(contents)?)
}

/// The files that `edits` change, with their new contents.
pub fn edited(source: &Files, edits: &[Edit]) -> Result<Files> {
    let mut changed = Files::new();
    for edit in edits {
        let path = edit.path();
        let latest = if changed.contains_key(&path) { &changed } else { source };
        let text = edit.apply(text(latest, &path)?)?;
        changed.insert(path, text.into_bytes());
    }
    Ok(changed)
}

/// Makes `top` hold `source` with `changed` in it. A file that is right already keeps its time, so
/// that Cargo rebuilds no more than it must.
pub fn write(top: &Path, source: &Files, changed: &Files) -> Result<()> {
    let present = read_from(top)?;
    for path in present.keys().filter(|path| !source.contains_key(*path)) {
        fs::remove_file(top.join(path))?;
    }
    for (path, original) in source {
        let contents = changed.get(path).unwrap_or(original);
        if present.get(path) != Some(contents) {
            let file = top.join(path);
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, contents)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_holds_every_member_of_the_workspace() {
        let manifest: toml::Table = include_str!("../../Cargo.toml").parse().unwrap();
        for member in manifest["workspace"]["members"].as_array().unwrap() {
            let top = member.as_str().unwrap().split('/').next().unwrap();
            assert!(PARTS.contains(&top), "{top} is not copied");
        }
    }
}
