//! Telling a hook's scripts from the other files that it names, and those from secrets.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_policy::agent::commands::{has_script_name, pieces};

use crate::discover::scope::is_program;

/// How many names are looked at beside a script.
const FOLDER_LIMIT: usize = 1000;
/// How a script starts, and a program of Linux's or a Mac's.
const MAGIC: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
/// Parts of a file's name that tell what it holds.
const SECRET: [&str; 12] = [
    "secret",
    "token",
    "credential",
    "passw",
    "key",
    "auth",
    "id_",
    "wallet",
    ".env",
    ".pem",
    ".p12",
    ".tfvars",
];
const LOG: [&str; 3] = ["log", "history", ".jsonl"];

/// What a regular file seems to be.
#[derive(PartialEq)]
pub enum Data {
    /// Such as a list of patterns, which a guard reads.
    Plain,
    /// A guard is likelier to protect it than to read it.
    Secret,
    /// A guard is likelier to write it.
    Log,
}

impl Data {
    pub fn of(path: &ResolvedPath) -> Option<Self> {
        let found = path.real.metadata().ok().filter(|it| it.is_file())?;
        let name = path.real.file_name()?.to_string_lossy().to_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        Some(match () {
            () if has(&LOG) => Self::Log,
            () if has(&SECRET) || name.starts_with('.') || found.mode() & 0o044 == 0 => {
                Self::Secret
            }
            () => Self::Plain,
        })
    }
}

pub fn is_script(path: &ResolvedPath) -> bool {
    let has_magic = || {
        let mut start = [0; 4];
        let read = std::fs::File::open(&path.real).and_then(|mut it| it.read_exact(&mut start));
        read.is_ok() && MAGIC.iter().any(|it| start.starts_with(it))
    };
    path.real.is_file() && (has_script_name(&path.real) || is_program(path) && has_magic())
}

/// The files and packages beside a script that its text names.
pub fn neighbours(script: &Path, text: &str) -> Vec<PathBuf> {
    let (folder, ending) = (script.with_file_name(""), script.extension().unwrap_or_default());
    let present: BTreeSet<_> = names_in(&folder).into_iter().chain(["..".into()]).collect();
    let is_javascript = ["js", "mjs", "cjs", "ts", "mts"].iter().any(|it| ending == *it);
    let words = pieces(text).chain(is_javascript.then_some("node_modules"));
    let words = words.map(|word| match word.split_once('/') {
        Some((start, rest)) if start.starts_with('$') || ["", "."].contains(&start) => {
            Path::new(rest)
        }
        _ => Path::new(word),
    });
    let names = words.flat_map(|word| [word.to_owned(), word.with_extension(ending)]);
    let names =
        names.filter(|name| name.iter().next().is_some_and(|it| present.contains(Path::new(it))));
    let is_wanted = |name: &PathBuf| {
        let path = ResolvedPath::under(&folder, name);
        let is_in_sight = name.iter().all(|it| !it.as_encoded_bytes().starts_with(b"."));
        match path.end {
            End::Folder if is_in_sight && path.links.is_empty() => {
                name == "node_modules" || path.real.join("__init__.py").is_file()
            }
            End::File => has_script_name(&path.real) || is_in_sight && name.extension().is_some(),
            _ => false,
        }
    };
    let names: BTreeSet<_> = names.collect();
    names.into_iter().filter(is_wanted).map(|it| folder.join(it)).collect()
}

pub fn names_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    walk(folder, FOLDER_LIMIT, |_, name, _| {
        names.push(name.into());
        false
    });
    names
}
