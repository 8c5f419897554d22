//! Whether an agent's prompts are turned off, for permission and for trust. Neither is against the user's choice.

use blackwall_policy::agent::arguments::is_given;

use super::layers::{LayerKind, Layers};
use crate::discover::Scope;

pub fn are_skipped_by_user(layers: &Layers) -> bool {
    let permissions = &layers.profile.permissions;
    let mut switches = permissions.skip.iter().chain(&permissions.skipped_by);
    switches.any(|switch| is_given(&layers.all.arguments, switch))
}

pub fn are_skipped(scope: &Scope, layers: &Layers) -> bool {
    let permissions = &layers.profile.permissions;
    let has_chosen = [&permissions.chosen, &permissions.distrusted]
        .iter()
        .any(|it| layers.may_meet(it, scope.host));
    are_skipped_by_user(layers) || !scope.policy.prompts && !has_chosen && layers.faults.is_empty()
}

/// Whether the agent is told that the project is trusted. A trusted project's settings outrank the
/// user's, so where they could switch a guard or a prompt off, the agent decides as it does outside.
pub fn trusts_project(scope: &Scope, layers: &Layers) -> bool {
    let (profile, mut all) = (layers.profile, layers.each.iter().chain(&layers.plugins));
    let has_settings = layers.each.iter().any(|it| it.kind == LayerKind::Project);
    let has_guards = all.any(|it| {
        it.kind != LayerKind::Project
            && !layers.all.strings(&it.value, &profile.settings.guards).is_empty()
    });
    !layers.may_meet(&profile.permissions.distrusted, scope.host)
        && (!has_settings || !has_guards && are_skipped(scope, layers))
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
