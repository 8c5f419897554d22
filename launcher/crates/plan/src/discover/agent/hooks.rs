//! The programs that an agent's settings run. A **guard** is a hook that can stop the agent.
//!
//! An agent goes on if a hook fails to start, so a guard that is out of reach would protect nothing.
//! Only programs are granted: a hook's other words may well name a key.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_policy::agent::commands::{has_script_name, named_by, pieces};

use super::Needed;
use super::layers::{Layer, Layers, trust};
use crate::discover::Scope;
use crate::discover::scope::is_program;
use crate::discover::toolchains::beside;
use crate::facts::{Need, Wanted};

/// How many scripts are read for what they use, and how many names are looked at beside one.
const SCRIPT_LIMIT: usize = 200;
const FOLDER_LIMIT: usize = 1000;
/// How a script starts, and a program of Linux's or a Mac's.
const MAGIC: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

struct Hook<'a> {
    scope: &'a Scope<'a>,
    layers: &'a Layers,
    layer: &'a Layer,
    is_guard: bool,
}

pub fn find(scope: &Scope, layers: &Layers, needed: &mut Needed) {
    let keys = &layers.profile.settings;
    for layer in &layers.each {
        let guards = BTreeSet::from_iter(layers.all.strings(&layer.value, &keys.guards));
        let all =
            layers.all.strings(&layer.value, &keys.commands).into_iter().chain(guards.clone());
        for command in all.collect::<BTreeSet<_>>() {
            Hook { scope, layers, layer, is_guard: guards.contains(command) }.add(command, needed);
        }
    }
}

impl Hook<'_> {
    fn need(&self, what: Wanted, may_be_vital: bool) -> Need {
        let kind = if self.is_guard { "guard" } else { "hook" };
        let who = format!("a {kind} in {}", self.scope.host.short(&self.layer.name));
        Need { who, what, is_vital: may_be_vital && self.is_guard }
    }

    fn add(&self, command: &str, needed: &mut Needed) {
        let host = self.scope.host;
        if command.starts_with("http") && command.contains("://") && !command.contains(' ') {
            return needed.needs.push(self.need(Wanted::Url(command.to_owned()), true));
        }
        let setup = if self.layer.is_trusted { &self.layers.trusted } else { &self.layers.all };
        for word in named_by(command, setup, &host.folder) {
            let path = host.resolve(&word.path);
            if !path.exists() || host.is_home_or_above(&path.real) {
                continue;
            }
            if !is_script(&path) && !(word.is_first && is_program(&path)) {
                // As in `cd ~/guard && ./check`.
                let is_vital = names_in(&path.real).iter().any(|it| is_script(&path.below(it)));
                needed.needs.push(self.need(Wanted::Reading(word.path), is_vital));
                continue;
            }
            let variables = word.variables.into_iter().filter(|it| host.variable(it).is_some());
            if self.layer.is_trusted {
                needed.variables.extend(variables);
                self.bring(word.path, needed);
            } else {
                needed.needs.extend(variables.map(|it| self.need(Wanted::Variable(it), true)));
                needed.needs.push(self.need(Wanted::Reading(word.path), true));
            }
        }
    }

    /// Grants a program, with its interpreter and the scripts that it names.
    fn bring(&self, program: PathBuf, needed: &mut Needed) {
        let (host, mut pending, mut seen) = (self.scope.host, vec![program], BTreeSet::new());
        while let Some(name) = pending.pop().filter(|_| seen.len() < SCRIPT_LIMIT) {
            let path = host.resolve(&name);
            needed.paths.push(name.clone());
            needed.needs.push(self.need(Wanted::Reading(name), true));
            if !seen.insert(path.real.clone()) || !is_script(&path) {
                continue;
            }
            // An interpreter in a virtual environment is a link, and needs what lies beside both.
            let bins =
                path.links.iter().map(|it| &it.at).chain([&path.real]).filter_map(|it| it.parent());
            let beside = bins.flat_map(|bin| beside(self.scope, bin)).filter(ResolvedPath::exists);
            needed.paths.extend(beside.map(|it| it.real));

            let Some(text) = trust(self.scope, path.clone()).and_then(|it| it.read_text().ok())
            else {
                continue;
            };
            let words =
                named_by(&text, &self.layers.trusted, &host.folder).into_iter().map(|it| it.path);
            let whole = words.filter(|it| it.is_absolute() || it.starts_with("~"));
            pending.extend(whole.filter(|it| is_script(&host.resolve(it))));
            pending.extend(self.neighbours(&path.real, &text));
        }
    }

    /// What lies beside a script and is named in it, such as a library or a list of patterns.
    fn neighbours(&self, script: &Path, text: &str) -> Vec<PathBuf> {
        let (host, folder) = (self.scope.host, script.with_file_name(""));
        // A guard names secrets in order to protect them, and these folders hold some.
        let own = host.resolve(&self.layers.profile.folder.on(host)).real;
        let takes_data = self.is_guard && !host.is_home_or_above(&folder) && folder != own;
        let present: BTreeSet<_> = names_in(&folder).into_iter().chain(["..".into()]).collect();
        let ending = script.extension().unwrap_or_default();
        let words = pieces(text).chain(is_javascript(ending).then_some("node_modules"));
        let words = words.map(|word| match word.split_once('/') {
            Some((start, rest)) if start.starts_with('$') || ["", "."].contains(&start) => {
                Path::new(rest)
            }
            _ => Path::new(word),
        });
        let names = words.flat_map(|word| [word.to_owned(), word.with_extension(ending)]);
        let names = names
            .filter(|name| name.iter().next().is_some_and(|it| present.contains(Path::new(it))));
        let is_wanted = |name: &PathBuf| {
            let path = ResolvedPath::under(&folder, name);
            let is_plain = path.links.is_empty()
                && name.iter().all(|it| !it.as_encoded_bytes().starts_with(b"."));
            match path.end {
                End::Folder => {
                    is_plain && (name == "node_modules" || path.real.join("__init__.py").is_file())
                }
                End::File => {
                    has_script_name(&path.real)
                        || takes_data && is_plain && name.extension().is_some()
                }
                _ => false,
            }
        };
        names
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(is_wanted)
            .map(|it| folder.join(it))
            .collect()
    }
}

fn is_javascript(ending: &OsStr) -> bool {
    ["js", "mjs", "cjs", "ts", "mts"].iter().any(|it| ending == *it)
}

fn is_script(path: &ResolvedPath) -> bool {
    let has_magic = || {
        let mut start = [0; 4];
        let is_read =
            std::fs::File::open(&path.real).and_then(|mut it| it.read_exact(&mut start)).is_ok();
        is_read && MAGIC.iter().any(|it| start.starts_with(it))
    };
    path.end == End::File
        && path.real.is_file()
        && (has_script_name(&path.real) || is_program(path) && has_magic())
}

fn names_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    walk(folder, FOLDER_LIMIT, |_, name, _| {
        names.push(name.into());
        false
    });
    names
}
