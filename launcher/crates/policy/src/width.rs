//! Which rule is wider than which. The ceiling and `policy diff` both go by this.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::{Draft, Git, GitHub, HostPattern, Login, Network, Setting, Variable};

/// Rules of the keys that hold lists, in a form that stays quick with thousands.
#[derive(Clone, Default)]
pub struct RuleSet {
    paths: HashSet<(&'static str, PathBuf)>,
    hosts: HashSet<(&'static str, HostPattern)>,
    ports: HashSet<(&'static str, u16)>,
    /// Those that cover only themselves, by their key and their argument.
    others: HashSet<(&'static str, OsString)>,
    /// Names of variables that hold a `*`.
    variable_patterns: Vec<glob::Pattern>,
    repositories: Vec<GitHub>,
}

impl RuleSet {
    pub fn of<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Self {
        let mut set = Self::default();
        settings.into_iter().flat_map(Setting::plainly).for_each(|it| set.insert(it));
        set
    }

    fn insert(&mut self, mut setting: Setting) {
        let key = setting.key();
        if let Some(path) = setting.path_mut() {
            self.paths.insert((key, tidy(path)));
            return;
        }
        if let Setting::Env(Variable { name, value: None }) = &setting
            && name.as_encoded_bytes().contains(&b'*')
        {
            self.variable_patterns.extend(glob::Pattern::new(&name.to_string_lossy()));
        }
        match setting {
            Setting::AllowHost(it) | Setting::DenyHost(it) => drop(self.hosts.insert((key, it))),
            Setting::HostPort(port) => drop(self.ports.insert((key, port))),
            Setting::Publish(it) => self.ports.extend(it.pairs().map(|(port, _)| (key, port))),
            Setting::GitHub(rule) => self.repositories.push(rule),
            _ => drop(self.others.insert((key, setting.argument().unwrap_or_default()))),
        }
    }

    /// The paths under `key` that are `path`, or lie above it. No link is followed.
    pub fn above(&self, key: &'static str, path: &Path) -> Vec<PathBuf> {
        let (mut path, mut found) = (tidy(path), Vec::new());
        loop {
            found.extend(self.paths.contains(&(key, path.clone())).then(|| path.clone()));
            // What `..` leads to does not lie in the folder before it.
            if path.ends_with("..") || !path.pop() {
                return found;
            }
        }
    }

    /// Whether this very rule is among them.
    pub fn has(&self, rule: &Setting) -> bool {
        match rule.clone().path_mut() {
            Some(path) => self.paths.contains(&(rule.key(), tidy(path))),
            None => self.others.contains(&(rule.key(), rule.argument().unwrap_or_default())),
        }
    }

    /// Whether the rules of its own key say all that `setting` does.
    pub fn covers(&self, setting: &Setting) -> bool {
        setting.plainly().into_iter().all(|it| self.covers_plain(it))
    }

    fn covers_plain(&self, mut setting: Setting) -> bool {
        let key = setting.key();
        if let Some(path) = setting.path_mut() {
            return !self.above(key, path).is_empty();
        }
        let has_host = |it: HostPattern| self.hosts.contains(&(key, it));
        match &setting {
            Setting::AllowHost(it) => {
                it.ports().iter().all(|port| it.allowing(*port).any(has_host))
            }
            Setting::DenyHost(it) => it.denying().any(has_host),
            Setting::HostPort(port) => self.ports.contains(&(key, *port)),
            Setting::Publish(it) => it.pairs().all(|(port, _)| self.ports.contains(&(key, port))),
            Setting::GitHub(rule) => self.repositories.iter().any(|it| it.covers(rule)),
            Setting::Env(Variable { name, .. })
                if self.others.contains(&(key, name.clone()))
                    || self
                        .variable_patterns
                        .iter()
                        .any(|it| it.matches(&name.to_string_lossy())) =>
            {
                true
            }
            _ => self.has(&setting),
        }
    }
}

/// One spelling for `./x` and `x/`. The project itself is the empty path.
fn tidy(path: &Path) -> PathBuf {
    path.components().filter(|it| *it != Component::CurDir).collect()
}

impl Setting {
    /// The same in its plainest terms: a host that is this machine stands for its ports.
    pub(crate) fn plainly(&self) -> Vec<Self> {
        match self {
            Self::AllowHost(pattern) if let Some(ports) = pattern.localhost_ports() => {
                ports.iter().copied().map(Self::HostPort).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Of two values for one key, the looser has the greater number. A key that nothing sets counts as 0.
    /// `None` if the key's values have no such order.
    pub fn looseness(&self) -> Option<i64> {
        let is_loose = match self {
            Self::Limit(limit) => return Some(i64::MIN.saturating_add_unsigned(limit.amount)),
            Self::Net(Network::None) => return Some(-2),
            Self::Net(mode) => *mode == Network::Public,
            Self::Git(mode) => *mode == Git::Commit,
            Self::Login(mode) => *mode == Login::Inside,
            Self::Draft(draft) => *draft == Draft::Off,
            Self::Sign(on)
            | Self::ShareLoopback(on)
            | Self::SystemTrust(on)
            | Self::Gpu(on)
            | Self::Preset(_, on) => *on,
            Self::Snapshot(on) | Self::Prompts(on) => !on,
            _ => return None,
        };
        Some(if is_loose { 1 } else { -1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_only_what_is_no_wider() {
        for (rule, covered, others) in [
            (
                "--allow-host *.x.org",
                &["a.x.org", "*.a.x.org:443", "*.X.org"][..],
                &["x.org", "*.org", "a.x.org:22", "ax.org"][..],
            ),
            ("--allow-host x.org:443", &["x.org:443"], &["x.org", "*.x.org:443"]),
            (
                "--allow-host 10.0.0.0/8",
                &["10.1.0.0/16", "10.0.0.1:80"],
                &["10.0.0.0/7", "11.0.0.1"],
            ),
            ("--deny-host x.org", &["x.org:22"], &["a.x.org"]),
            ("--deny-host x.org:22", &["x.org:22"], &["x.org"]),
            ("-r ~/code/", &["~/code", "~/code/./a"], &["~", "~/code2", "~/code/../.ssh"]),
            ("-r .", &["a"], &["..", "../a", "/a"]),
            ("--env AWS_*", &["AWS_REGION", "AWS_REGION=x"], &["XAWS_REGION"]),
            ("--env A=1", &["A=1"], &["A", "A=2"]),
            ("--publish 3000-3005", &["3001", "3005:80"], &["2999-3001", "80:3000"]),
            ("--github a/b:x/*", &["A/B", "a/b:x/y*", "a/b:x/*"], &["a/c", "a/b:*", "a/b:main"]),
            ("--github a/b:?", &["a/b:?"], &["a/b:*"]),
        ] {
            let set = RuleSet::of([&Setting::from_flag(rule).unwrap()]);
            let flag = rule.split(' ').next().unwrap();
            let covers =
                |it: &&str| set.covers(&Setting::from_flag(&format!("{flag} {it}")).unwrap());
            assert!(covered.iter().all(covers) && !others.iter().any(covers), "{rule}");
        }
    }
}
