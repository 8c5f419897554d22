//! `audit --ceiling`: the widest policy that a draft of a ceiling permits.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_paths::Host;
use blackwall_policy::config::Config;
use blackwall_policy::{Ceiling, Policy, Preset, Reason, Rule, Setting, Variable};
use blackwall_reports::Risk;
use blackwall_scenarios::Catalogue;

use crate::commands::configure::read_named;

const UNLIMITED: &str = include_str!("../../../profiles/unlimited.toml");

/// What a key permits if it is unlimited. The scenarios show a part of that at most.
const RISKS: [(&str, &str); 11] = [
    ("read", "a user can show a sandbox any of their files"),
    ("env", "a user can pass any variable in"),
    ("socket", "a user can let a sandbox use any service's socket"),
    ("host-port", "a user can let a sandbox reach any port of their loopback"),
    ("allow-host", "a user can allow any host or private address"),
    ("secret", "a user can lend any token"),
    ("github", "a user can lend their GitHub token for any repository and branch"),
    ("publish", "a user can let a sandbox listen at any port of their loopback"),
    ("sign", "a user can let a sandbox sign with their key"),
    ("gpu", "a user can pass the graphics devices in"),
    ("accept", "a user can accept any failure in their own audits"),
];

/// A project that lies where a lab's does, so that the result is the same from any folder.
pub fn any_project(host: &Host) -> Host {
    Host::new(host.variables.clone(), host.home.real.join("work/project"), &host.home.real)
}

pub fn widest_policy(file: &Path, host: &Host) -> Result<Policy> {
    let text = read_named(file).with_context(|| format!("cannot read {}", file.display()))?;
    let ceiling = blackwall_plan::parse_ceiling(&std::path::absolute(file)?, &text, host)?;
    let mut rules: Vec<_> = ceiling.at_most.iter().filter_map(as_grant).collect();
    let catalogue = Catalogue::built_in()?;
    for Rule { value, origin } in &ceiling.at_most {
        match value {
            Setting::Env(it) if it.value.is_none() => {
                let pattern = glob::Pattern::new(&it.name.to_string_lossy())?;
                let names = catalogue
                    .decoy_variables()
                    .filter(|name| it.name != *name && pattern.matches(name));
                rules.extend(names.map(|name| Rule {
                    value: Setting::Env(Variable { name: name.into(), value: None }),
                    origin: origin.clone(),
                }));
            }
            Setting::Socket(path) => ensure!(
                !host.resolve(path).real.is_dir(),
                "{origin}: the audit cannot know what will listen in the folder {}; list the sockets themselves",
                path.display()
            ),
            _ => {}
        }
    }
    let mut others: Vec<_> = Config::parse("unlimited".as_ref(), UNLIMITED)?
        .rules
        .into_iter()
        .map(|it| it.value)
        .collect();
    others.extend(Preset::names().map(|name| Setting::Preset(name, true)));
    others.extend(rules.iter().filter_map(|rule| match &rule.value {
        Setting::Read(path) => Some(Setting::Write(path.clone())),
        _ => None,
    }));
    others.retain(|it| {
        ceiling.refusal(it, host).is_none() && rules.iter().all(|rule| rule.value != *it)
    });
    rules.extend(others.into_iter().map(|value| Rule { value, origin: Reason::Unlimited.into() }));

    let mut policy = Policy::under(Some(ceiling));
    rules.into_iter().for_each(|rule| policy.add(rule));
    // A `read` in a writable folder would only take away.
    let granted = policy.write.iter().map(|it| it.value.clone()).chain([".".into()]);
    let writable: Vec<_> = granted.chain(warm_caches(&policy, host)).collect();
    policy.read.retain(|it| !writable.iter().any(|above| it.value.starts_with(above)));
    Ok(policy)
}

/// The package caches that a sandbox sees whole and can write over, where they lie in a lab.
fn warm_caches(policy: &Policy, host: &Host) -> Vec<PathBuf> {
    let bare = Host::new(Default::default(), host.folder.clone(), &host.home.real);
    let caches =
        Preset::all().iter().filter(|it| policy.uses(it)).flat_map(|it| it.caches.values());
    caches.filter(|it| it.warm).filter_map(|it| it.at.on(&bare, policy.is_for_mac())).collect()
}

/// A rule that takes all that a bound gives. The strict modes are in every policy already.
fn as_grant(bound: &Rule<Setting>) -> Option<Rule<Setting>> {
    let mut rule = bound.clone();
    match &mut rule.value {
        Setting::As(_) => return None,
        Setting::Env(it) => it.name = it.name.to_string_lossy().replace('*', "DECOY").into(),
        Setting::GitHub(it) => it.repository = it.repository.replace('*', "decoy"),
        it if it.looseness().is_some_and(|it| it < 0) => return None,
        _ => {}
    }
    Some(rule)
}

pub fn risks(ceiling: &Ceiling) -> Vec<Risk> {
    let unlimited = RISKS.iter().filter(|(key, _)| ceiling.limit(key).is_none());
    let unlimited = unlimited
        .map(|(key, why)| Risk { name: format!("`{key}` is unlimited"), why: (*why).into() });
    let writable = ceiling.at_most.iter().filter_map(|rule| match &rule.value {
        Setting::Write(path) if path != "." => Some(Risk {
            name: path.display().to_string(),
            why: "with -w, a sandbox in one project there can read and change the others".into(),
        }),
        _ => None,
    });
    unlimited.chain(writable).collect()
}
