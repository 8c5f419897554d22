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
    let shared = policy.share_loopback.as_ref().filter(|rule| rule.value && policy.is_for_mac());
    let mut rules = NetworkRules {
        public: public.map(|rule| rule.origin.clone()),
        shared_loopback: shared.map(|rule| rule.origin.clone()),
        published: weakest_first(policy, policy.published.clone()).collect(),
        denied: weakest_first(policy, policy.denied_hosts.clone()).collect(),
        ..NetworkRules::default()
    };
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
        rules.published.extend(found.sign_in_port.map(|port| (port, found.origin.clone())));
    }
    check_ports(&rules, policy)?;
    Ok(Some(rules))
}

/// Of two rules for one thing, the last gives its origin. Saved grants come first, so that revoking
/// one during a run closes only what nothing else allows.
fn weakest_first<T>(policy: &Policy, mut rules: Vec<Rule<T>>) -> impl Iterator<Item = (T, Origin)> {
    let is_saved =
        |origin: &Origin| matches!(origin, Origin::File(file, _) if *file == policy.saved_file);
    rules.sort_by_cached_key(|rule| (!is_saved(&rule.origin), rule.origin.clone()));
    rules.into_iter().map(|rule| (rule.value, rule.origin))
}

fn check_ports(rules: &NetworkRules, policy: &Policy) -> Result<()> {
    ensure!(
        !rules.host_ports.contains_key(&PROXY_PORT) && !rules.published.contains_key(&PROXY_PORT),
        "port {PROXY_PORT} is the proxy's own inside the sandbox; move that service to another"
    );
    if let Some(port) = rules.published.keys().find(|port| rules.host_ports.contains_key(port)) {
        bail!("port {port} cannot lead both in and out; drop --publish or --host-port");
    }
    // Seatbelt cannot keep a listener off the LAN.
    let exposed =
        rules.published.values().any(Origin::is_asked_for) && rules.shared_loopback.is_none();
    ensure!(
        !(exposed && policy.is_for_mac()),
        "a Mac has no private loopback to publish from; use --share-loopback, which opens every local port"
    );
    Ok(())
}
