//! The rules of Blackwall's own policy.

use std::path::{Path, PathBuf};

use blackwall_paths::{Host, ResolvedPath};
use blackwall_policy::{Git, Network, Origin, Policy, Reason, Rule, Setting};
use blackwall_reports::Location;

use super::{Effect, Place, Subject, UserRule};

/// A policy's rules, in the order by which [`without`] numbers them.
pub struct OwnRules {
    pub all: Vec<UserRule>,
    /// For each, whether somebody wrote it. A preset may only have been detected.
    pub is_written: Vec<bool>,
}

impl OwnRules {
    pub fn of(policy: &Policy, host: &Host) -> Self {
        let settings = settings(policy);
        Self {
            all: settings.iter().map(|rule| describe(rule, policy, host)).collect(),
            is_written: settings.iter().map(|rule| rule.origin.is_asked_for()).collect(),
        }
    }

    pub fn written(self) -> Vec<UserRule> {
        self.all.into_iter().zip(self.is_written).filter(|it| it.1).map(|it| it.0).collect()
    }
}

/// Also the rules that `--net none` overrides, which [`Policy::settings`] leaves out.
fn settings(policy: &Policy) -> Vec<Rule<Setting>> {
    let mut settings = Policy { network: None, ..policy.clone() }.settings();
    let mode = policy.network.clone();
    settings.extend(mode.map(|Rule { value, origin }| Rule { value: Setting::Net(value), origin }));
    settings
}

/// The policy as it would be without the rules that have these numbers, which are in order.
pub fn without(policy: &Policy, numbers: &[usize]) -> Policy {
    let Policy { backend, agent, files, saved_files, .. } = policy.clone();
    let mut rest = Policy { backend, agent, files, saved_files, ..Policy::default() };
    for (number, rule) in settings(policy).into_iter().enumerate() {
        if numbers.binary_search(&number).is_err() {
            rest.add(rule);
        }
    }
    rest
}

fn describe(rule: &Rule<Setting>, policy: &Policy, host: &Host) -> UserRule {
    let setting = &rule.value;
    let path = setting.clone().path_mut().cloned();
    let value = match (setting, &path) {
        (_, Some(path)) => short(host, path),
        (Setting::Env(variable), _) => variable.name.display().to_string(),
        _ => setting.argument().unwrap_or_default().display().to_string(),
    };
    let words = format!("{} {value}", setting.flag()).trim_end().to_owned();
    let (location, is_saved) = match &rule.origin {
        Origin::File(file, line) => {
            let location = super::location(host, &host.resolve(file).real, *line);
            (Some(location), policy.saved_files.contains(file))
        }
        _ => (None, false),
    };
    let effects = match setting {
        Setting::Read(_) => vec![Effect::Read, Effect::ReadOnly],
        Setting::Write(_) => vec![Effect::Write],
        Setting::Deny(_) => vec![Effect::Deny],
        Setting::DenyWrite(_) => vec![Effect::DenyWrite],
        Setting::Private(_) => vec![Effect::Private],
        Setting::Socket(_) => vec![Effect::Socket],
        Setting::AllowHost(_) => vec![Effect::AllowHost],
        Setting::DenyHost(_) => vec![Effect::DenyHost],
        _ => Vec::new(),
    };
    let subject = match (setting, &path) {
        _ if value.contains(char::REPLACEMENT_CHARACTER) => {
            Subject::Untestable("its text is not UTF-8, and a scenario's must be".to_owned())
        }
        (_, Some(path)) => Subject::Path(place(host, path, setting.tightens())),
        (Setting::AllowHost(hosts) | Setting::DenyHost(hosts), _) => {
            Subject::Hosts(Some(hosts.clone()))
        }
        _ => Subject::Setting(setting.clone()),
    };
    let mut removal = removal(rule, &words, &value, location.as_ref());
    if is_saved {
        removal += &format!(", or run `blackwall allow --remove {words}`");
    }
    let beats_grants = setting.tightens();
    UserRule { words, value, location, removal, effects, subject, beats_grants, binds_tools: false }
}

/// One spelling for `./x`, `x/` and the whole path of `x`, so that they share an id.
fn short(host: &Host, path: &Path) -> String {
    let path = path.strip_prefix(".").unwrap_or(path).components().collect::<PathBuf>();
    if path == Path::new("") || path == host.folder { ".".to_owned() } else { host.short(&path) }
}

fn place(host: &Host, path: &Path, is_wild: bool) -> Place {
    let route = host.resolve(path);
    let names: Vec<_> = links_in_home(host, &route).chain([route.real.clone()]).collect();
    Place::of_real(host, &names, route.end, is_wild)
}

/// The links in the home that are other names of a path. Each stands for its decoy too, wherever it leads.
pub fn links_in_home(host: &Host, route: &ResolvedPath) -> impl Iterator<Item = PathBuf> {
    let links = route.links.iter().map(|link| link.at.clone());
    links.filter(|at| at.starts_with(&host.home.real) && ResolvedPath::of(at).real == route.real)
}

fn removal(rule: &Rule<Setting>, words: &str, value: &str, at: Option<&Location>) -> String {
    let key = rule.value.key();
    if rule.origin == Reason::Unlimited.into() {
        return format!("Limit `{key}` under [at-most] in the ceiling");
    }
    // To leave a mode out could bring back the same one from an earlier source.
    let usual = match rule.value {
        Setting::Net(Network::Public | Network::None) => Some("filtered"),
        Setting::Git(Git::Commit) => Some("read-only"),
        _ => None,
    };
    let Some(Location { file, line }) = at else {
        return match usual {
            Some(mode) => format!("Give `--{key} {mode}` in the place of `{words}`"),
            None if rule.origin.is_asked_for() => format!("Leave out the flag `{words}`"),
            None => format!("Set `{key} = false` in .blackwall.toml"),
        };
    };
    match usual {
        Some(mode) => format!("Set `{key} = \"{mode}\"` at {file}:{line}"),
        None if rule.value.is_listed() => format!("Remove `{value}` from `{key}` at {file}:{line}"),
        None if value.is_empty() => format!("Set `{key} = false` at {file}:{line}"),
        None => format!("Remove `{key}` at {file}:{line}"),
    }
}
