//! Generated hosts and policies, and a naive model of what the manual promises for each path.
//!
//! Paths are given from the home. The model compares them as text, and shares nothing with the planner.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::Scratch;

/// The files that a host may have. Their folders are made as they are needed.
pub const FILES: [&str; 24] = [
    "notes",
    "a/f",
    "a/b/f",
    "a/b/é c/f",
    "a/.vscode/f",
    "ab/f",
    "project/f",
    "project/.env",
    "project/.envrc",
    "project/src/f",
    "project/src/deep/f",
    "project/src/deep/er/f",
    "project/src/.idea/f",
    "project/src2/f",
    "project/.claude/x",
    "project/.claude/settings.local.json",
    "project/.claude/skills/one/f",
    "project/.claude/skills/two/f",
    "project/.vscode/y",
    "project/.vscode/z",
    "project/.git/description",
    "project/.git/info/exclude",
    "project/-out/f",
    "project2/f",
];
/// Links that every host has, and where each leads.
const LINKS: [(&str, &str); 3] = [
    ("to-a", "a"),
    ("project/to-src", "project/src"),
    ("project/to-skills", "project/.claude/skills"),
];
const PROTECTED: [&str; 5] = [".git", ".claude", ".vscode", ".idea", ".envrc"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Read,
    Write,
    Deny,
    DenyWrite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Closed,
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub files: Vec<&'static str>,
    pub rules: Vec<(Flag, String)>,
}

/// Cases with up to `grants` grants and eight denials, which nest, repeat, are absent or pass links.
pub fn cases(grants: usize) -> impl Strategy<Value = Case> {
    let rules =
        |flags: Vec<Flag>, most| prop::collection::vec((select(flags), select(names())), 0..=most);
    let denials = rules(vec![Flag::Deny, Flag::Deny, Flag::DenyWrite], 8);
    let all = (rules(vec![Flag::Read, Flag::Write], grants), denials);
    let all = all.prop_map(|(grants, denials)| [grants, denials].concat()).prop_shuffle();
    (subsequence(FILES.to_vec(), 0..=FILES.len()), all).prop_map(|(files, rules)| {
        let mut case = Case { files, rules: Vec::new() };
        let is_read_only = |path: &str| {
            let mut read = rules.iter().filter(|(flag, _)| *flag == Flag::Read);
            path.contains("/.claude") || read.any(|(_, it)| covers(&real(it), path))
        };
        // A grant must exist, a link in the project opens nothing, and the project cannot be hidden.
        let is_valid = |(flag, path): &&(Flag, String)| match flag {
            Flag::Write if path.starts_with("project/to-") && is_read_only(&real(path)) => false,
            Flag::Read | Flag::Write => case.exists(&real(path)),
            Flag::Deny => path != "project",
            Flag::DenyWrite => true,
        };
        case.rules = rules.iter().filter(is_valid).cloned().collect();
        case
    })
}

/// Every file and folder, and some of them by way of a link.
fn names() -> Vec<String> {
    let by_link =
        ["to-a", "to-a/b", "project/to-src", "project/to-src/deep/f", "project/to-skills/one"];
    let above = FILES.iter().flat_map(|file| Path::new(file).ancestors()).filter_map(Path::to_str);
    let names: BTreeSet<_> = above.filter(|it| !it.is_empty()).chain(by_link).collect();
    names.into_iter().map(Into::into).collect()
}

fn real(path: &str) -> String {
    let link = LINKS.iter().find(|(link, _)| covers(link, path));
    link.map_or(path.to_owned(), |(link, target)| path.replacen(link, target, 1))
}

fn covers(above: &str, path: &str) -> bool {
    path == above || path.starts_with(&format!("{above}/"))
}

impl Flag {
    pub fn word(self) -> &'static str {
        match self {
            Self::Read => "-r",
            Self::Write => "-w",
            Self::Deny => "--deny",
            Self::DenyWrite => "--deny-write",
        }
    }
}

impl Case {
    pub fn make(&self) -> Scratch {
        let scratch = Scratch::new();
        self.files.iter().for_each(|file| drop(scratch.write(file, "host\n")));
        for (link, target) in LINKS {
            symlink(scratch.home.join(target), scratch.home.join(link)).unwrap();
        }
        scratch
    }

    pub fn exists(&self, path: &str) -> bool {
        path == "project" || self.files.iter().any(|file| covers(path, file))
    }

    fn paths(&self, flag: Flag) -> impl Iterator<Item = String> {
        self.rules.iter().filter(move |(it, _)| *it == flag).map(|(_, path)| real(path))
    }

    /// What the sandbox may do with the host's file at this path, if there is or ever will be one.
    pub fn reach(&self, path: &str) -> Reach {
        let by = |flag| self.paths(flag).any(|rule| covers(&rule, path));
        if by(Flag::Deny) {
            return Reach::Closed;
        }
        // The nearest rule decides.
        let mut is_sealed = false;
        for above in Path::new(path).ancestors().filter_map(Path::to_str) {
            let names = |flag| self.paths(flag).any(|rule| rule == above);
            if names(Flag::Write) || above == "project" && !names(Flag::Read) {
                return if is_sealed || by(Flag::DenyWrite) { Reach::Read } else { Reach::Write };
            }
            if names(Flag::Read) {
                return Reach::Read;
            }
            let (folder, name) = above.rsplit_once('/').unwrap_or(("", above));
            is_sealed |= PROTECTED.contains(&name) && (folder == "project" || self.exists(above));
        }
        Reach::Closed
    }
}
