//! Comparing a report with an earlier one: its scenarios, and its policy.

use std::collections::HashSet;

use blackwall_policy::{Difference, Git, Login, Network, Setting};
use blackwall_reports::{Comparison, Finding, Kind, Report};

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

fn of_policies(old: &Report, new: &Report) -> Difference {
    let usual = [
        Setting::Net(Network::Filtered),
        Setting::Git(Git::ReadOnly),
        Setting::Login(Login::Outside),
    ];
    let has_hosts = [old, new].iter().all(|it| it.subject.implied_hosts.is_some());
    let [old, new] = [old, new].map(|report| -> Vec<_> {
        let rules = report.subject.policy.iter().filter_map(|it| Setting::from_flag(it));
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
