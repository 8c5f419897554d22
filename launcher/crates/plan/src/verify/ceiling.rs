//! That the finished plan has all that the ceiling adds, and nothing beyond it but the floor.

use std::path::Path;

use anyhow::{Result, ensure};
use blackwall_policy::{Ceiling, Git, Network, Origin, Policy, Setting, Variable};

use super::{Entries, Reach};
use crate::facts::Facts;
use crate::{Access, Plan};

pub fn holds(policy: &Policy, facts: &Facts, plan: &Plan, entries: &Entries) -> Result<()> {
    let Some(ceiling) = policy.ceiling.as_deref() else { return Ok(()) };
    let all =
        [paths(facts, plan, entries), network(policy, facts, plan), others(policy, facts, plan)];
    for setting in all.into_iter().flatten() {
        ensure!(ceiling.refusal_of_real(&setting).is_none(), "{setting} is beyond the ceiling");
    }
    is_imposed(ceiling, policy, plan)
}

/// Each of these returns the rules that a user would have had to give, for a part of the plan.
fn paths(facts: &Facts, plan: &Plan, entries: &Entries) -> Vec<Setting> {
    let reading = |path: &Path| {
        let is_floor = path.ancestors().any(|above| facts.floor.paths.contains(above));
        (!is_floor).then(|| Setting::Read(path.to_owned()))
    };
    let one = |(path, rule): (&Path, &blackwall_policy::Rule<Access>)| match &rule.value {
        Access::Socket => Some(Setting::Socket(path.to_owned())),
        Access::Device => Some(Setting::Gpu(true)),
        Access::Private { .. } if rule.origin.is_asked_for() => {
            Some(Setting::Private(path.to_owned()))
        }
        Access::Mapped { source, writable: false } | Access::Cache { warm: Some(source), .. } => {
            reading(source)
        }
        _ if entries.reach(path) == Reach::Write => Some(Setting::Write(path.to_owned())),
        _ if entries.reach(path) == Reach::Read => reading(path),
        _ => None,
    };
    let outputs =
        plan.agent.iter().flat_map(|it| &it.outputs).map(|it| Setting::Write(it.real.clone()));
    plan.view.entries().filter_map(one).chain(outputs).collect()
}

fn network(policy: &Policy, facts: &Facts, plan: &Plan) -> Vec<Setting> {
    let Some(rules) = &plan.network else { return Vec::new() };
    let lending =
        policy.secrets.iter().map(|it| &it.origin).chain(policy.github.iter().map(|it| &it.origin));
    let lending: Vec<_> = lending.collect();
    let is_lent = |at: &dyn Fn(&crate::credentials::Use) -> bool| {
        let secrets = plan.credentials.secrets.iter().filter(|it| lending.contains(&&it.origin));
        secrets.flat_map(|it| &it.uses).any(at)
    };
    let hosts = rules.hosts.keys().filter(|host| {
        !facts.floor.hosts.contains(host)
            && !is_lent(&|it| {
                **host == blackwall_policy::HostPattern::exactly(it.host.clone(), it.port)
            })
    });
    let ports = rules
        .host_ports
        .keys()
        .filter(|port| !is_lent(&|it| it.host.is_localhost() && it.port == **port));
    let sign_in = facts.agent.as_ref().and_then(|it| it.sign_in_port);
    let published = rules.published.keys().filter(|port| Some(**port) != sign_in);
    let mode = if rules.public.is_some() { Network::Public } else { Network::Filtered };
    hosts
        .cloned()
        .map(Setting::AllowHost)
        .chain(ports.copied().map(Setting::HostPort))
        .chain(published.flat_map(|port| port.to_string().parse()).map(Setting::Publish))
        .chain([Setting::Net(mode), Setting::ShareLoopback(rules.shared_loopback.is_some())])
        .chain([Setting::SystemTrust(rules.system_trust.is_some())])
        .collect()
}

fn others(policy: &Policy, facts: &Facts, plan: &Plan) -> Vec<Setting> {
    let passed = plan.environment.iter().filter(|(name, rule)| {
        matches!(rule.origin, Origin::Profile(_))
            && facts.users_variables.get(*name) == Some(&rule.value)
            && !facts.floor.variables.contains(*name)
    });
    let passed = passed.map(|(name, _)| Variable { name: name.clone(), value: None });
    let mut all: Vec<_> = passed
        .chain(policy.variables.iter().map(|it| it.value.clone()))
        .map(Setting::Env)
        .collect();
    all.extend(policy.secrets.iter().map(|it| Setting::Secret(it.value.clone())));
    all.extend(policy.github.iter().map(|it| Setting::GitHub(it.value.clone())));
    all.extend(policy.login.iter().map(|it| Setting::Login(it.value)));
    all.extend(policy.presets.iter().map(|(name, it)| Setting::Preset(name, it.value)));
    all.extend(plan.agent.iter().map(|it| Setting::As(it.profile.name.clone())));
    all.extend(plan.open_repositories.first().map(|_| Setting::Git(Git::Commit)));
    all.extend([
        Setting::Sign(plan.credentials.signer.is_some()),
        Setting::Prompts(policy.prompts),
    ]);
    all
}

/// The other checks show that the plan keeps what the policy has.
fn is_imposed(ceiling: &Ceiling, policy: &Policy, plan: &Plan) -> Result<()> {
    for rule in ceiling.imposed_rules() {
        let has = |rules: &[blackwall_policy::Rule<std::path::PathBuf>]| {
            rules.iter().any(|it| it.origin == rule.origin)
        };
        let holds = match &rule.value {
            Setting::Deny(_) => has(&policy.deny),
            Setting::DenyWrite(_) => has(&policy.deny_write),
            Setting::Private(_) => has(&policy.private),
            Setting::DenyHost(host) => plan.network.iter().all(|it| it.denied.contains_key(host)),
            Setting::Limit(limit) => {
                plan.limits.get(&limit.resource).is_some_and(|it| it.value <= limit.amount)
            }
            Setting::Snapshot(true) => plan.takes_snapshot || plan.draft.is_some(),
            Setting::Draft(_) if rule.value.looseness() < Some(0) => plan.draft.is_some(),
            _ => true,
        };
        ensure!(holds, "{} ({}) is lost", rule.value, rule.origin);
    }
    Ok(())
}
