//! Whether an agent's permission prompts are turned off. They are only if the user chose no mode.

use blackwall_policy::agent::arguments::is_given;

use super::layers::Layers;
use crate::discover::Scope;

pub fn are_skipped_by_user(layers: &Layers) -> bool {
    let permissions = &layers.profile.permissions;
    let mut switches = permissions.skip.iter().chain(&permissions.skipped_by);
    switches.any(|switch| is_given(&layers.all.arguments, switch))
}

pub fn are_skipped(scope: &Scope, layers: &Layers) -> bool {
    let has_chosen = || layers.may_meet(&layers.profile.permissions.chosen, scope.host);
    are_skipped_by_user(layers) || !scope.policy.prompts && !has_chosen()
}

/// The switches that go before the user's arguments.
pub fn switches(scope: &Scope, layers: &Layers) -> Vec<String> {
    let (profile, given) = (layers.profile, &layers.all.arguments);
    if given
        .first()
        .is_some_and(|word| profile.arguments.plain_commands.iter().any(|it| word == &**it))
    {
        return Vec::new();
    }
    let mode: &[_] = match (are_skipped_by_user(layers), are_skipped(scope, layers)) {
        (true, _) => &[],
        (false, true) => &profile.permissions.skip,
        (false, false) => &profile.own_sandbox.off_switches,
    };
    let usual = profile.arguments.switches.iter().filter(|switch| !is_given(given, switch));
    usual.chain(mode).cloned().collect()
}
