//! What an agent's command line is made from, and the settings that would outrank it.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::{End, check_named_path};
use blackwall_policy::Origin;
use blackwall_policy::agent::{arguments, settings};
use serde_json::{Map, Value};

use super::layers::{LayerKind, Layers, variables_in};
use super::{permissions, rules};
use crate::discover::Scope;
use crate::facts::{CommandFacts, Findings, GrantKind, NamedOutput};
use crate::{PROXY_PORT, proxy_variables};

pub fn facts(scope: &Scope, layers: &Layers) -> Result<CommandFacts> {
    let profile = layers.profile;
    let given = arguments::without(&layers.all.arguments, &profile.own_sandbox.flags);
    let options = profile.arguments.add.iter();
    let options =
        options.filter(|it| !it.trusts_project || permissions::trusts_project(scope, layers));
    let mut named = layers.each.iter().filter(|it| it.kind == LayerKind::Argument);
    let mut overrides = Value::Object(Map::new());
    for layer in &layers.each {
        let ours = our_proxy(layers, &layer.value);
        ensure!(
            ours.as_object().is_none_or(Map::is_empty) || !scope.policy.is_for_mac(),
            "{} sets a proxy, which would lead past Blackwall's; on a Mac, set it in your shell's environment instead",
            layer.name.display()
        );
        settings::overlay(&mut overrides, ours);
    }
    Ok(CommandFacts {
        outputs: outputs(scope, layers, &given)?,
        given,
        switches: permissions::switches(scope, layers),
        skips_permissions: permissions::are_skipped(scope, layers),
        options: options
            .filter(|it| it.when.is_empty() || layers.may_meet(&it.when, scope.host))
            .collect(),
        users_settings: named.next().map(|it| it.value.clone()).unwrap_or_default(),
        overrides,
    })
}

pub fn is_about_proxy(name: &OsString) -> bool {
    ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]
        .iter()
        .any(|it| name.eq_ignore_ascii_case(it))
}

/// The settings that give Blackwall's own value to each proxy variable that `theirs` sets.
fn our_proxy(layers: &Layers, theirs: &Value) -> Value {
    let ours = proxy_variables(&format!("127.0.0.1:{PROXY_PORT}"));
    let mut names = variables_in(layers.profile, theirs);
    names.retain(|(name, _)| is_about_proxy(name));
    let with_value = |(name, _): &(OsString, _)| {
        let value = ours.iter().find(|it| name.eq_ignore_ascii_case(&it.0)).map_or("", |it| &it.1);
        (name.display().to_string(), value)
    };
    let table = (!names.is_empty()).then(|| Value::from_iter(names.iter().map(with_value)));
    layers.profile.settings.variables.clone().zip(table).into_iter().collect()
}

/// Managed settings outrank every argument. So where they would turn on the agent's own sandbox, or
/// set a proxy, the agent is shown a copy that differs in just that.
pub fn managed_copies(scope: &Scope, layers: &Layers) -> Result<Findings> {
    let (mut found, profile) = (Findings::default(), layers.profile);
    for layer in layers.each.iter().filter(|it| it.kind == LayerKind::Managed) {
        let mut copy = layer.value.clone();
        settings::overlay(&mut copy, our_proxy(layers, &layer.value));
        let alone =
            blackwall_policy::agent::Setup { settings: layer.value.clone(), ..Default::default() };
        if alone.meets(&profile.own_sandbox.when, &|_| false) {
            settings::overlay(&mut copy, profile.own_sandbox.off.clone());
        }
        if copy == layer.value {
            continue;
        }
        if scope.policy.is_for_mac() {
            bail!(
                "{} turns on {}'s own sandbox, which cannot start inside another; ask your organisation to turn it off for Blackwall's users",
                layer.name.display(),
                profile.title
            );
        }
        let kind = GrantKind::Replacement(settings::render(&layer.name, &copy)?.into());
        found.grant(
            scope.host.resolve(&layer.name),
            kind,
            Origin::Profile(format!("{}'s managed settings", profile.title)),
        );
    }
    Ok(found)
}

/// The files that the agent is asked to write.
fn outputs(scope: &Scope, layers: &Layers, given: &[OsString]) -> Result<Vec<NamedOutput>> {
    let (host, mut outputs) = (scope.host, Vec::new());
    for flag in &layers.profile.arguments.output {
        for (place, text) in arguments::occurrences(given, std::slice::from_ref(flag)) {
            let name = PathBuf::from(if place.len() == 2 {
                given[place.end - 1].clone()
            } else {
                text.into()
            });
            let path = host.resolve(&name);
            let can_be_file = path.real.is_file()
                || path.end == End::Missing && path.real.parent().is_some_and(|it| it.is_dir());
            let is_stream = name.starts_with("/dev")
                || name.starts_with("/proc")
                || name.as_os_str().as_encoded_bytes().starts_with(b"-");
            if !can_be_file || is_stream {
                continue;
            }
            check_named_path(&path, &scope.writes)
                .with_context(|| format!("cannot use {flag} {}", name.display()))?;
            let runs_later = rules::runs_later(host, &name, &path.real);
            let draft = format!("output-{}-{}", std::process::id(), outputs.len()).into();
            outputs.push(NamedOutput {
                flag: flag.clone(),
                place,
                real: path.real,
                runs_later,
                draft,
            });
        }
    }
    outputs.sort_by_key(|it| it.place.start);
    Ok(outputs)
}
