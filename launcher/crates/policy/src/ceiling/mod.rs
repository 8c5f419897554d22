//! The ceiling: what an administrator adds to every launch, and the most that any rule may grant.
//!
//! docs/ceiling.md describes it. Paths are compared as real ones, once [`Ceiling::place`] has made them so.

mod parse;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_paths::Host;

use super::agent::Profile;
use super::config::Config;
use super::width::RuleSet;
use super::{DEFAULTS, GitHub, HostPattern, Network, Origin, Rule, Setting};

#[derive(Default)]
pub struct Ceiling {
    pub file: PathBuf,
    pub contact: Option<String>,
    pub always: Config,
    pub at_most: Vec<Rule<Setting>>,
    /// The line of each key under `at-most`. A key that is not here is unlimited.
    limited: BTreeMap<&'static str, usize>,
    /// The ids that a user may accept, if `accept` is limited.
    acceptable: Vec<String>,
    pub records_to_syslog: bool,
    /// The rules of both tables, and of `always` alone, with real paths.
    permitted: RuleSet,
    imposed: RuleSet,
    /// Those of its paths that permit nothing, since they lead through a link that is not root's.
    pub redirected: Vec<PathBuf>,
}

/// The place in the ceiling that something goes beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound {
    pub key: &'static str,
    pub line: usize,
}

/// Something that was left out for the ceiling's sake.
#[derive(Clone)]
pub struct Excess {
    pub what: String,
    pub origin: Origin,
    pub bound: Bound,
}

impl Ceiling {
    /// `real` gives the real path for one of its own, or `None` if that is not to count.
    pub fn place(&mut self, real: impl Fn(&Path) -> Option<PathBuf>) {
        let mut place = |rules: &[Rule<Setting>]| -> Vec<_> {
            let one = |rule: &Rule<Setting>| {
                let mut setting = rule.value.clone();
                if let Some(path) = setting.path_mut().filter(|_| !rule.value.tightens()) {
                    let found = real(path);
                    self.redirected.extend(found.is_none().then(|| path.clone()));
                    *path = found?;
                }
                Some(setting)
            };
            rules.iter().filter_map(one).collect()
        };
        let (always, at_most) = (place(&self.always.rules), place(&self.at_most));
        self.permitted = RuleSet::of(always.iter().chain(&at_most));
        self.imposed = RuleSet::of(&always);
    }

    /// The rules that every policy starts with. A strict mode under `at-most` is one of them.
    pub fn imposed_rules(&self) -> impl Iterator<Item = &Rule<Setting>> {
        let is_strict = |it: &&Rule<Setting>| it.value.looseness().is_some_and(|it| it < 0);
        self.at_most.iter().filter(is_strict).chain(&self.always.rules)
    }

    /// The bound of a key under `at-most`, if it has one.
    pub fn limit(&self, key: &str) -> Option<Bound> {
        self.limited.get_key_value(key).map(|(key, line)| Bound { key, line: *line })
    }

    /// What a rule goes beyond, if anything.
    pub fn refusal(&self, setting: &Setting, host: &Host) -> Option<Bound> {
        let mut setting = setting.clone();
        if let Some(path) = setting.path_mut() {
            *path = host.resolve(path).real;
        }
        let lifted = || match &setting {
            Setting::Write(path) if DEFAULTS.runs_later_on(host, path) => {
                self.refusal_to_lift(path, host, |above| DEFAULTS.runs_later_on(host, above))
            }
            _ => None,
        };
        self.refusal_of_real(&setting).or_else(lifted)
    }

    /// The same for a rule that names a real path, or none. It does not ask whether a seal is lifted.
    pub fn refusal_of_real(&self, setting: &Setting) -> Option<Bound> {
        setting.plainly().iter().find_map(|it| self.refusal_of_plain(it))
    }

    fn refusal_of_plain(&self, setting: &Setting) -> Option<Bound> {
        let key = setting.key();
        if let Some(looseness) = setting.looseness() {
            return self.refusal_of_mode(setting, looseness);
        }
        let unlisted = || self.limit(key).filter(|_| !self.permitted.covers(setting));
        let is_under = |key, path| !self.permitted.above(key, path).is_empty();
        match setting {
            _ if setting.tightens() || !setting.is_policy() => None,
            Setting::Read(path) | Setting::Write(path) => {
                // What can be written can be read, so `read` bounds `write` too.
                let bound = self.limit(key).or(self.limit("read"));
                let is_within = |it: &Bound| is_under("write", path) || is_under(it.key, path);
                let is_private = !self.imposed.above("private", path).is_empty();
                let private =
                    || self.imposed_line(|it| it.key() == "private").filter(|_| is_private);
                bound.filter(|it| !is_within(it)).or_else(private)
            }
            Setting::Env(variable) => {
                let is_other = |it: &Setting| matches!(it, Setting::Env(it) if it.name == variable.name && it.value.is_some() && it != variable);
                let is_blank = variable.value.as_ref().is_some_and(|it| it.is_empty());
                self.imposed_line(is_other).or_else(|| unlisted().filter(|_| !is_blank))
            }
            Setting::Secret(secret)
                if let Some(bound) = self.imposed_line(|it| {
                    matches!(it, Setting::Env(it) if it.name == *secret.name && it.value.is_some())
                }) =>
            {
                Some(bound)
            }
            Setting::Secret(_) | Setting::GitHub(_) if self.permitted.covers(setting) => None,
            Setting::Secret(it) => unlisted()
                .or_else(|| self.refusal_of_host(&HostPattern::exactly(it.host.clone(), it.port))),
            Setting::GitHub(_) => unlisted()
                .or_else(|| GitHub::hosts().iter().find_map(|it| self.refusal_of_host(it))),
            Setting::AllowHost(_) | Setting::HostPort(_) | Setting::Publish(_) => {
                self.imposed_line(|it| *it == Setting::Net(Network::None)).or_else(unlisted)
            }
            _ => unlisted(),
        }
    }

    fn refusal_of_mode(&self, setting: &Setting, looseness: i64) -> Option<Bound> {
        let is_stricter = |it: &Setting| {
            it.key() == setting.key() && it.looseness().is_some_and(|it| it < 0 && it < looseness)
        };
        let is_named =
            || self.at_most.iter().chain(&self.always.rules).any(|it| it.value == *setting);
        // These would reach all that a list of hosts, or of ports, leaves out.
        let list = match setting {
            Setting::Net(Network::Public) => self.limit("allow-host"),
            Setting::SystemTrust(true) => self.limit("allow-host"),
            Setting::ShareLoopback(true) => self.limit("host-port"),
            _ => None,
        };
        self.imposed_line(is_stricter).or(list.filter(|_| !is_named()))
    }

    fn imposed_line(&self, test: impl Fn(&Setting) -> bool) -> Option<Bound> {
        self.imposed_rules().find_map(|rule| match rule.origin {
            Origin::File(_, line) if test(&rule.value) => {
                Some(Bound { key: rule.value.key(), line })
            }
            _ => None,
        })
    }

    pub fn refusal_of_host(&self, pattern: &HostPattern) -> Option<Bound> {
        self.refusal_of_real(&Setting::AllowHost(pattern.clone()))
    }

    /// For a write at a sealed real path. Only a path of the ceiling's that `is_sealed` too permits it.
    pub fn refusal_to_lift(
        &self,
        path: &Path,
        host: &Host,
        is_sealed: impl Fn(&Path) -> bool,
    ) -> Option<Bound> {
        // Blackwall itself checks an agent's worktree out there.
        let folders = Profile::all().filter_map(|it| it.arguments.worktree.as_ref());
        let mut folders = folders.map(|it| host.folder.join(&it.folder));
        let is_permitted = folders.any(|it| path.parent() == Some(&it))
            || self.permitted.above("write", path).iter().any(|it| is_sealed(it));
        self.limit("write").filter(|_| !is_permitted)
    }

    pub fn refusal_to_accept(&self, id: &str) -> Option<Bound> {
        self.limit("accept").filter(|_| !self.acceptable.iter().any(|it| it == id))
    }

    /// The sentence that says that `what` goes beyond a bound, and whom to ask.
    pub fn explain(&self, what: impl std::fmt::Display, bound: Bound) -> String {
        format!("{what} is beyond the ceiling ({}){}", self.cite(bound), self.advice(bound))
    }

    pub fn cite(&self, Bound { key, line }: Bound) -> String {
        format!("`{key}` at {}:{line}", self.file.display())
    }

    /// It is empty, or starts with a semicolon.
    pub fn advice(&self, bound: Bound) -> String {
        let links = self.redirected.iter().filter(|_| ["read", "write"].contains(&bound.key));
        let links = links.map(|it| {
            format!(
                "; its {} does not count, since a link that is not root's leads there",
                it.display()
            )
        });
        links.take(1).chain(self.contact.iter().map(|it| format!("; {it}"))).collect()
    }

    /// Each key of both tables, as in `at most read: ~/code`. The values of variables are left out.
    pub fn summary(&self) -> Vec<Rule<String>> {
        let words = |setting: &Setting| match setting {
            Setting::Env(it) => it.name.display().to_string(),
            _ => setting.argument().map_or_else(
                || (!setting.to_string().ends_with("false")).to_string(),
                |it| it.display().to_string(),
            ),
        };
        let mut keys = BTreeMap::<_, (usize, Vec<_>)>::new();
        keys.extend(
            self.limited.iter().map(|(key, line)| (("at most", *key), (*line, Vec::new()))),
        );
        for (table, rules) in [("always", &self.always.rules), ("at most", &self.at_most)] {
            for Rule { value, origin } in rules {
                let line = if let Origin::File(_, line) = origin { *line } else { 1 };
                keys.entry((table, value.key())).or_insert((line, Vec::new())).1.push(words(value));
            }
        }
        keys.entry(("at most", "accept")).and_modify(|it| it.1.clone_from(&self.acceptable));
        let row = |((table, key), (line, values)): ((&str, &str), (usize, Vec<String>))| Rule {
            value: format!(
                "{table} {key}: {}",
                if values.is_empty() { "none".into() } else { values.join(", ") }
            ),
            origin: Origin::File(self.file.clone(), line),
        };
        keys.into_iter().map(row).collect()
    }
}
