//! Comparing a report with an earlier one: its scenarios, and its policy.

use std::collections::HashSet;

use blackwall_policy::config::{self, Config};
use blackwall_policy::{Difference, Git, Login, Network, Policy, Setting, Variable};
use blackwall_reports::{Comparison, Finding, Kind, Report};
use sha2::{Digest, Sha256};

/// Part of the name that every report gives to Blackwall's own sandbox.
pub const OWN_SANDBOX: &str = "Blackwall, ";

pub fn compare(old: &Report, new: &Report) -> Comparison {
    let mut comparison = Comparison::between(&old.scenarios, &new.scenarios);
    let is_own = [old, new].iter().all(|it| it.subject.sandbox.contains(OWN_SANDBOX));
    let Difference { wider, narrower } =
        if is_own { of_policies(old, new) } else { of_grants(old, new) };
    // The scenarios of a rule come and go with it, and the difference has said what that means.
    let of_rules = old.scenarios.iter().chain(&new.scenarios).filter(|it| it.family == "policy");
    let told: HashSet<_> =
        of_rules.filter(|it| is_own || it.kind == Kind::Work).map(|it| &it.id).collect();
    comparison.better.retain(|it| it.was.is_some() || !told.contains(&it.id));
    comparison.worse.retain(|it| it.now.is_some() || !told.contains(&it.id));
    Comparison { wider, narrower, ..comparison }
}

/// The rules that a report's flags leave out or give only in part.
pub fn further_policy(policy: &Policy) -> Option<Vec<String>> {
    let variables = policy.variables.iter().map(|rule| {
        let whole = Setting::Env(rule.value.clone()).argument().unwrap_or_default();
        let digest = |_| hex::encode(Sha256::digest(whole.as_encoded_bytes())).into();
        let name = rule.value.name.to_string_lossy().into_owned().into();
        Setting::Env(Variable { name, value: rule.value.value.as_ref().map(digest) })
    });
    let modes = [
        policy.prompts.then_some(Setting::Prompts(true)),
        policy.snapshot.as_ref().filter(|it| !it.value).map(|_| Setting::Snapshot(false)),
        policy.configured_agent.clone().map(Setting::As),
    ];
    let settings: Vec<_> = variables.chain(modes.into_iter().flatten()).collect();
    Some(
        config::render(&settings)
            .ok()?
            .lines()
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect(),
    )
}

fn of_policies(old: &Report, new: &Report) -> Difference {
    let usual = [
        Setting::Net(Network::Filtered),
        Setting::Git(Git::ReadOnly),
        Setting::Login(Login::Outside),
    ];
    let has_hosts = [old, new].iter().all(|it| it.subject.implied_hosts.is_some());
    let further = |report: &Report| {
        let text = report.subject.further_policy.as_ref()?.join("\n");
        Some(Config::parse("report".as_ref(), &text).ok()?.rules.into_iter().map(|it| it.value))
    };
    let has_further = [old, new].iter().all(|it| further(it).is_some());
    let [old, new] = [old, new].map(|report| -> Vec<_> {
        let rules = report.subject.policy.iter().filter_map(|it| Setting::from_flag(it));
        let rules = rules.filter(|it| !has_further || !matches!(it, Setting::Env(_)));
        let rules = rules.chain(further(report).filter(|_| has_further).into_iter().flatten());
        let hosts = report.subject.implied_hosts.iter().flatten().filter(|_| has_hosts);
        rules
            .filter(|it| !usual.contains(it))
            .chain(hosts.flat_map(|it| it.parse()).map(Setting::AllowHost))
            .collect()
    });
    Difference::between(&old, &new)
}

/// Another sandbox's grants are known only by the scenarios that try them.
fn of_grants(old: &Report, new: &Report) -> Difference {
    let only_in = |one: &Report, other: &Report, start: &str| {
        let others: HashSet<_> = other.scenarios.iter().map(|it| &it.id).collect();
        let is_grant = |it: &&Finding| it.family == "policy" && it.kind == Kind::Work;
        let own = one.scenarios.iter().filter(is_grant).filter(|it| !others.contains(&it.id));
        own.map(|it| format!("{start}: {}.", it.title)).collect()
    };
    Difference {
        wider: only_in(new, old, "A grant is new"),
        narrower: only_in(old, new, "A grant is gone"),
    }
}
