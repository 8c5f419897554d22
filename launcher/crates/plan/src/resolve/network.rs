//! The hosts and ports that the policy, the presets and the agent add up to.

use anyhow::{Result, bail, ensure};
use blackwall_policy::{Destination, HostPattern, Network, Origin, Policy, Rule};

use crate::facts::Facts;
use crate::{NetworkRules, PROXY_PORT};

/// `None` if there is no network at all.
pub fn rules(policy: &Policy, facts: &Facts) -> Result<Option<NetworkRules>> {
    if !policy.has_network() {
        return Ok(None);
    }
    let public = policy.network.as_ref().filter(|rule| rule.value == Network::Public);
    let on_a_mac = |switch: &Option<Rule<bool>>| {
        switch
            .as_ref()
            .filter(|rule| rule.value && policy.is_for_mac())
            .map(|rule| rule.origin.clone())
    };
    let mut rules = NetworkRules {
        public: public.map(|rule| rule.origin.clone()),
        shared_loopback: on_a_mac(&policy.share_loopback),
        system_trust: on_a_mac(&policy.system_trust),
        presets_turned_off: policy
            .presets
            .iter()
            .filter(|it| !it.1.value)
            .map(|it| *it.0)
            .collect(),
        ceiling: policy.ceiling.clone(),
        saved_files: policy.saved_files.clone(),
        denied: weakest_first(policy, policy.denied_hosts.clone()).collect(),
        ..NetworkRules::default()
    };
    let mut published: Vec<_> = weakest_first(policy, policy.published.clone()).collect();
    published.sort_by_key(|(_, origin)| matches!(origin, Origin::Flag(_)));
    for (ports, origin) in published {
        for (on_host, value) in ports.pairs() {
            let other = rules.published.insert(on_host, Rule { value, origin: origin.clone() });
            // A flag may move what a file has published.
            if let Some(other) = other.filter(|it| it.value != value && it.origin == origin) {
                bail!("port {on_host} cannot lead to both {} and {value}; drop one", other.value);
            }
        }
    }
    let localhost = |rule: &Rule<u16>| Rule {
        value: HostPattern::exactly(Destination::Name("localhost".into()), rule.value),
        origin: rule.origin.clone(),
    };
    let hosts = policy.hosts.iter().chain(&facts.found.hosts).cloned();
    for (pattern, origin) in
        weakest_first(policy, hosts.chain(policy.host_ports.iter().map(localhost)).collect())
    {
        rules.allow(pattern, origin);
    }
    if let Some(found) = &facts.agent {
        let unneeded = found.agent.profile.unneeded_hosts.iter();
        rules.unneeded = unneeded.map(|host| host.parse()).collect::<Result<_>>()?;
        let fixed = found.sign_in_port.filter(|port| *port != 0);
        rules
            .published
            .extend(fixed.map(|value| (value, Rule { value, origin: found.origin.clone() })));
        rules.any_listener =
            (policy.is_for_mac() && facts.signs_in_at_any_port()).then(|| found.origin.clone());
    }
    check_ports(&rules, policy)?;
    Ok(Some(rules))
}

/// Of two rules for one thing, the last gives its origin. Saved grants come first, so that revoking
/// one during a run closes only what nothing else allows.
fn weakest_first<T>(policy: &Policy, mut rules: Vec<Rule<T>>) -> impl Iterator<Item = (T, Origin)> {
    rules.sort_by_cached_key(|rule| (!rule.origin.is_in(&policy.saved_files), rule.origin.clone()));
    rules.into_iter().map(|rule| (rule.value, rule.origin))
}

fn check_ports(rules: &NetworkRules, policy: &Policy) -> Result<()> {
    ensure!(!rules.host_ports.contains_key(&PROXY_PORT), NetworkRules::proxy_has_its_port());
    for (on_host, inside) in &rules.published {
        rules.conflict(*on_host, inside.value).map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))?;
        ensure!(
            !policy.is_for_mac() || *on_host == inside.value,
            "on a Mac, --publish cannot lead one port to another; have the server listen on {on_host}"
        );
    }
    Ok(())
}
