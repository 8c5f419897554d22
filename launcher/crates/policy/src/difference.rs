//! How one policy differs from another, in words for a reviewer.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path};

use super::width::RuleSet;
use super::{DEFAULTS, Draft, Git, Login, Network, Preset, Setting};

/// Each is a sentence. Where paths cannot be compared as they are spelt, a change counts as wider.
#[derive(Default)]
pub struct Difference {
    pub wider: Vec<String>,
    pub narrower: Vec<String>,
}

impl Difference {
    pub fn between(old: &[Setting], new: &[Setting]) -> Self {
        let mut found = Self::default();
        let (had, has) = (RuleSet::of(old), RuleSet::of(new));
        for (rules, own, others, is_new) in [(new, &has, &had, true), (old, &had, &has, false)] {
            let (can, is) =
                if is_new { ("can now", "is now") } else { ("can no longer", "is no longer") };
            for rule in rules.iter().filter(|it| it.is_listed()).flat_map(Setting::plainly) {
                if let Some(ability) = ability(&rule).filter(|_| !grants(others, &rule, own)) {
                    found.add(is_new, format!("The sandbox {can} {ability}."));
                }
                if let Some((subject, state)) = restriction(&rule, own)
                    && !restricts(others, &rule)
                {
                    found.add(!is_new, format!("{subject} {is} {state}."));
                }
            }
        }
        found.compare_modes(old, new);
        for list in [&mut found.wider, &mut found.narrower] {
            let mut seen = HashSet::new();
            list.retain(|it| seen.insert(it.clone()));
        }
        found
    }

    fn add(&mut self, is_wider: bool, sentence: String) {
        if is_wider { &mut self.wider } else { &mut self.narrower }.push(sentence);
    }

    /// The keys that hold one value.
    fn compare_modes(&mut self, old: &[Setting], new: &[Setting]) {
        let mut modes = BTreeMap::<_, [Option<&Setting>; 2]>::new();
        for (side, settings) in [old, new].into_iter().enumerate() {
            for setting in settings.iter().filter(|it| !it.is_listed() && it.is_policy()) {
                modes.entry(setting.key()).or_default()[side] = Some(setting);
            }
        }
        for (key, [was, now]) in modes.into_iter().filter(|(_, [was, now])| was != now) {
            let rank = |it: Option<&Setting>| it.and_then(Setting::looseness).unwrap_or(0);
            let is_wider = matches!(now, Some(Setting::As(_))) || rank(now) > rank(was);
            let sentence = match (was.and_then(ability), now.and_then(ability)) {
                (_, Some(ability)) => format!("The sandbox can now {ability}."),
                (Some(ability), _) => format!("The sandbox can no longer {ability}."),
                _ if rank(was) == rank(now) => continue,
                _ => format!("The key {key} was {}, and is now {}.", value(was), value(now)),
            };
            self.add(is_wider, sentence);
        }
    }
}

/// Whether `set` gives all that a grant among `own` does.
fn grants(set: &RuleSet, rule: &Setting, own: &RuleSet) -> bool {
    match rule {
        Setting::Read(path) => {
            is_in_project(path) || set.covers(rule) || !set.above("write", path).is_empty()
        }
        // A grant above it lifts no seal, and does not undo a `read` that lies between them.
        Setting::Write(path) => set.above("write", path).iter().any(|above| {
            let is_read_only = |it: &std::path::PathBuf| it.starts_with(above) && it != above;
            (DEFAULTS.runs_later(above) || !DEFAULTS.runs_later(path))
                && ![set, own].iter().any(|it| it.above("read", path).iter().any(is_read_only))
        }),
        // Naming a variable is not the same as giving it a value.
        Setting::Env(_) => set.has(rule),
        _ => set.covers(rule),
    }
}

/// Whether `set` takes away all that `rule` does.
fn restricts(set: &RuleSet, rule: &Setting) -> bool {
    match rule {
        Setting::DenyWrite(path) => set.covers(rule) || !set.above("deny", path).is_empty(),
        Setting::Read(path) => {
            ["deny", "deny-write"].iter().any(|key| !set.above(key, path).is_empty())
                || set.has(rule)
        }
        _ => set.covers(rule),
    }
}

fn is_in_project(path: &Path) -> bool {
    !path.starts_with("~")
        && path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
}

/// What a rule lets the sandbox do, if anything.
fn ability(rule: &Setting) -> Option<String> {
    Some(match rule {
        Setting::Read(path) => format!("read {}", path.display()),
        Setting::Write(path) if DEFAULTS.runs_later(path) => {
            format!("write {}, which something outside runs or obeys", path.display())
        }
        Setting::Write(path) => format!("write {}", path.display()),
        Setting::Private(path) => format!("keep files of its own at {}", path.display()),
        Setting::Env(it) if it.value.is_some() => {
            format!("start with a value that the policy gives to {}", it.name.display())
        }
        Setting::Env(it) => format!("read the variable {}", it.name.display()),
        Setting::Secret(it) => format!("use the token in {} at {}:{}", it.name, it.host, it.port),
        Setting::GitHub(it) => match &it.branches {
            Some(branches) => format!("push to {branches} of {} on GitHub", it.repository),
            None => format!("read {} on GitHub", it.repository),
        },
        Setting::AllowHost(pattern) => format!("reach {pattern}"),
        Setting::HostPort(port) => format!("reach port {port} of the host"),
        Setting::Publish(ports) => format!("be reached from the host at port {ports}"),
        Setting::Socket(path) => format!("connect to the socket {}", path.display()),
        Setting::Net(Network::Public) => "reach any public host".into(),
        Setting::Git(Git::Commit) => "commit".into(),
        Setting::Login(Login::Inside) => "read the agent's login".into(),
        Setting::Sign(true) => "sign with the user's key".into(),
        Setting::Gpu(true) => "use the graphics devices".into(),
        Setting::SystemTrust(true) => {
            "ask a Mac's trust service, which fetches URLs past the proxy".into()
        }
        Setting::ShareLoopback(true) => "use any port of a Mac".into(),
        Setting::Preset(name, true) => {
            let preset = Preset::all().iter().find(|it| it.name == *name)?;
            format!("use {}'s toolchain and reach its registries", preset.title)
        }
        Setting::As(agent) => format!("give any command the access of {agent}"),
        _ => return None,
    })
}

/// What a rule among `own` restricts, and how. In a writable folder, `read` and `private` restrict too.
fn restriction(rule: &Setting, own: &RuleSet) -> Option<(String, &'static str)> {
    let is_writable = |path| is_in_project(path) || !own.above("write", path).is_empty();
    let (path, state) = match rule {
        Setting::DenyHost(pattern) => return Some((format!("The host {pattern}"), "refused")),
        Setting::Deny(path) => (path, "hidden"),
        Setting::DenyWrite(path) => (path, "read-only"),
        Setting::Read(path) if is_writable(path) => (path, "read-only"),
        Setting::Private(path) if is_writable(path) || !own.above("read", path).is_empty() => {
            (path, "kept apart from the sandbox")
        }
        _ => return None,
    };
    Some((format!("The path {}", path.display()), state))
}

fn value(setting: Option<&Setting>) -> String {
    let Some(setting) = setting else { return "not set".into() };
    let is_on = matches!(
        setting,
        Setting::Snapshot(true) | Setting::Prompts(true) | Setting::Draft(Draft::New)
    );
    setting.argument().map_or(is_on.to_string(), |it| it.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    /// How many changes widen, and how many narrow.
    fn count(old: &str, new: &str) -> (usize, usize) {
        let [old, new] = [old, new].map(|text| -> Vec<_> {
            Config::parse("f".as_ref(), text)
                .unwrap()
                .rules
                .into_iter()
                .map(|it| it.value)
                .collect()
        });
        let Difference { wider, narrower } = Difference::between(&old, &new);
        (wider.len(), narrower.len())
    }

    #[test]
    fn each_way_to_widen_is_wider_and_its_reverse_is_not() {
        for (old, new) in [
            ("", "allow-host = ['x.org']"),
            ("allow-host = ['a.x.org']", "allow-host = ['*.x.org']"),
            ("", "allow-host = ['localhost:5432']"),
            ("read = ['~/a']", "write = ['~/a']"),
            ("write = ['~/a']", "write = ['~/a', '~/a/.git']"),
            ("read = ['docs']", ""),
            ("write = ['~/a']\nread = ['~/a/b']", "write = ['~/a']"),
            ("deny = ['a']", "deny = ['a/b']"),
            ("deny = ['a']", "deny-write = ['a']"),
            ("deny-host = ['x.org']", "deny-host = ['x.org:22']"),
            ("", "env = ['A']"),
            ("github = ['a/b']", "github = ['a/b:x']"),
            ("net = 'none'", "net = 'filtered'"),
            ("git = 'read-only'", ""),
            ("max-memory = '1G'", "max-memory = '2G'"),
            ("time-limit = '1h'", ""),
            ("draft = true", "draft = false"),
            ("", "snapshot = false"),
            ("", "node = true"),
            ("", "as = 'claude'"),
        ] {
            assert!(count(old, new).0 > 0, "{old} to {new}");
            let (wider, narrower) = count(new, old);
            assert!(wider == 0 && narrower > 0, "{new} to {old}");
        }
    }

    #[test]
    fn another_spelling_is_no_change() {
        for (old, new) in [
            ("allow-host = ['X.org', 'y.org']", "allow-host = ['y.org:80', 'y.org:443', 'x.org.']"),
            ("host-port = [80]", "allow-host = ['127.0.0.1:80']"),
            ("deny = ['./a/']\nquiet = true", "deny = ['a', 'a/b']"),
            ("max-memory = '1G'", "max-memory = '1024M'"),
        ] {
            assert_eq!(count(old, new), (0, 0), "{old} to {new}");
        }
    }

    #[test]
    fn a_variable_that_is_passed_or_set_anew_is_wider() {
        assert_eq!(count("env = ['A=1']", "env = ['A']").0, 1);
        assert_eq!(count("env = ['A']", "env = ['A=1']").0, 1);
    }
}
