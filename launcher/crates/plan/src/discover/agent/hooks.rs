//! The programs that an agent's settings run. A **guard** is a hook that can stop the agent.
//!
//! An agent goes on if a hook fails to start, so a guard that is out of reach would protect nothing.
//! Only programs are granted: a hook's other words may well name a key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, ResolvedPath};
use blackwall_policy::agent::commands::{named_by, pieces};

use super::Needed;
use super::layers::{Layer, Layers, trust};
use super::scripts::{Data, is_script, names_in, neighbours};
use crate::discover::scope::is_program;
use crate::discover::toolchains::beside;
use crate::discover::{Scope, find_program};
use crate::facts::{Need, Wanted};

/// How many scripts are read for what they use, and how many words of a command are looked for on `PATH`.
const SCRIPT_LIMIT: usize = 200;
const WORD_LIMIT: usize = 50;

struct Hook<'a> {
    scope: &'a Scope<'a>,
    layers: &'a Layers,
    layer: &'a Layer,
    is_guard: bool,
}

pub fn find(scope: &Scope, layers: &Layers, needed: &mut Needed) {
    let keys = &layers.profile.settings;
    for layer in layers.each.iter().chain(&layers.plugins) {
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
        self.on_path(command).for_each(|program| self.run(program, Vec::new(), needed));
        let setup = if self.layer.is_trusted { &self.layers.trusted } else { &self.layers.all };
        for word in named_by(command, setup, &host.folder) {
            let path = host.resolve(&word.path);
            if is_script(&path) || word.is_first && is_program(&path) {
                self.run(word.path, word.variables, needed);
            } else if path.exists() && !host.is_home_or_above(&path.real) {
                // A folder counts as in `cd ~/guard && ./check`.
                let holds_script =
                    || names_in(&path.real).iter().any(|it| is_script(&path.below(it)));
                let is_vital = Data::of(&path) == Some(Data::Plain) || holds_script();
                needed.needs.push(self.need(Wanted::Reading(word.path), is_vital));
            }
        }
    }

    /// The programs that a command names by a bare word, apart from the system's.
    fn on_path(&self, command: &str) -> impl Iterator<Item = PathBuf> {
        let words = pieces(command)
            .filter(|it| !it.is_empty() && !it.contains('/') && !it.starts_with('-'));
        let programs =
            words.take(WORD_LIMIT).filter_map(|word| find_program(self.scope.host, word));
        let is_systems =
            |path: &PathBuf| self.scope.system().readable.iter().any(|it| path.starts_with(it));
        programs.map(|it| it.resolved().real.clone()).filter(move |it| !is_systems(it))
    }

    /// `variables` are those in the program's path.
    fn run(&self, program: PathBuf, mut variables: Vec<String>, needed: &mut Needed) {
        variables.retain(|name| self.scope.host.variable(name).is_some());
        if self.layer.is_trusted {
            needed.variables.extend(variables);
            return self.bring(program, needed);
        }
        let wanted = variables.into_iter().map(Wanted::Variable).chain([Wanted::Reading(program)]);
        needed.needs.extend(wanted.map(|it| self.need(it, true)));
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

            if let Some(text) = trust(self.scope, path.clone()).and_then(|it| it.read_text().ok()) {
                pending.extend(self.used_by(&path.real, &text, needed));
            }
        }
    }

    /// Returns what is to be granted of all that a script names. The rest of it may be needed.
    fn used_by(&self, script: &Path, text: &str, needed: &mut Needed) -> Vec<PathBuf> {
        let (host, folder) = (self.scope.host, script.with_file_name(""));
        // A guard names secrets in order to protect them, and these two folders hold some.
        let own = host.resolve(&self.layers.profile.folder.on(host)).real;
        let is_scripts_own = !host.is_home_or_above(&folder) && folder != own;
        let words =
            named_by(text, &self.layers.trusted, &host.folder).into_iter().map(|it| it.path);
        let whole = words.filter(|it| it.is_absolute() || it.starts_with("~"));
        let mut granted = Vec::new();
        let named = neighbours(script, text).into_iter().map(|it| (it, true));
        for (name, is_neighbour) in named.chain(whole.map(|it| (it, false))) {
            let path = host.resolve(&name);
            let is_beside =
                is_scripts_own && path.links.is_empty() && path.real.starts_with(&folder);
            match Data::of(&path) {
                _ if is_script(&path) || is_neighbour && path.end == End::Folder => {
                    granted.push(name)
                }
                _ if !self.is_guard => {}
                Some(Data::Plain) if is_beside => granted.push(name),
                Some(Data::Plain) => {
                    needed.needs.push(self.need(Wanted::Reading(name), !is_neighbour))
                }
                Some(Data::Secret) if is_beside => {
                    needed.needs.push(self.need(Wanted::Reading(name), false))
                }
                _ => {}
            }
        }
        granted
    }
}
