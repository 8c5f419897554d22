//! An agent's variables and hosts: its own, and those of the services that the user has pointed it at.

use std::path::Path;

use anyhow::{Context, Result};
use blackwall_messages::some_of;
use blackwall_policy::agent::profile::Service;
use blackwall_policy::{DEFAULTS, Origin, Rule};

use super::layers::Layers;
use super::{Needed, permissions};
use crate::discover::Scope;
use crate::facts::Findings;
use crate::network::service_at;

/// What follows `OTEL_EXPORTER_OTLP_` in the variables for all signals, and in those for each.
const SIGNALS: [&str; 4] = ["", "LOGS_", "METRICS_", "TRACES_"];

pub fn all(
    scope: &Scope,
    layers: &Layers,
    origin: &Origin,
    needed: &mut Needed,
) -> Result<Findings> {
    let (mut found, profile) = (Findings::default(), layers.profile);
    pass(scope, layers, &profile.variables.pass, origin, &mut found);
    pass_paths(
        scope,
        layers,
        DEFAULTS.path_variables.iter().chain(&profile.variables.paths),
        origin,
        needed,
        &mut found,
    );
    for host in profile.hosts.iter().filter(|_| scope.policy.has_network()) {
        found.hosts.push(Rule { value: host.parse()?, origin: origin.clone() });
    }
    let is_chosen = |it: &&Service| it.when.is_empty() || layers.meets(&it.when, scope.host);
    for service in profile.services.iter().filter(is_chosen) {
        found.merge(one(scope, layers, service, needed)?);
    }
    let to_trust = profile.permissions.trust_variables.iter();
    let to_trust = to_trust.filter(|_| permissions::trusts_project(scope, layers));
    for (name, value) in profile.variables.set.iter().chain(to_trust) {
        found.set_variable(name, value, origin.clone());
    }
    found.notes.extend(secrets_left_out(scope, layers, &found));
    Ok(found)
}

fn one(scope: &Scope, layers: &Layers, service: &Service, needed: &mut Needed) -> Result<Findings> {
    let (mut found, setup) = (Findings::default(), &layers.trusted);
    let origin = Origin::Profile(format!("{}'s {}", layers.profile.title, service.title));
    let (pointers, mut names): (Vec<_>, Vec<_>) =
        service.pass.iter().cloned().partition(|it| it.starts_with('/'));
    let named = setup.strings(&setup.settings, &pointers).into_iter();
    names.extend(
        named
            .map(|text| variable_in(text).unwrap_or(text))
            .filter(|it| !it.contains('*'))
            .map(Into::into),
    );
    let mut templates = service.urls.clone();
    if service.open_telemetry {
        let each = |ending| SIGNALS.map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{ending}"));
        names.extend(each("HEADERS").into_iter().chain(["OTEL_*".to_owned()]));
        templates.extend(each("ENDPOINT").map(|name| format!("${name}")));
        let files = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].map(each);
        pass_paths(scope, layers, files.iter().flatten(), &origin, needed, &mut found);
    }
    pass(scope, layers, &names, &origin, &mut found);

    let (pointers, templates): (Vec<_>, Vec<_>) =
        templates.into_iter().partition(|it| it.starts_with('/'));
    let in_settings = setup.strings(&setup.settings, &pointers).into_iter();
    let in_settings =
        in_settings.filter_map(|url| variable_in(url).map_or(Some(url), |it| setup.variable(it)));
    let urls =
        templates.iter().filter_map(|it| setup.expand(it)).chain(in_settings.map(Into::into));
    let is_wrong = || format!("{origin} is not like https://example.org; correct it");
    for url in urls.filter(|_| scope.policy.has_network()) {
        match service_at(&url) {
            None if service.open_telemetry => found.notes.push(is_wrong()),
            value => found
                .hosts
                .push(Rule { value: value.with_context(is_wrong)?, origin: origin.clone() }),
        }
    }
    Ok(found)
}

/// The name in a setting such as `Bearer {env:NAME}`.
pub fn variable_in(text: &str) -> Option<&str> {
    Some(text.split_once("{env:")?.1.split_once('}')?.0)
}

fn pass(scope: &Scope, layers: &Layers, list: &[String], origin: &Origin, found: &mut Findings) {
    let names = scope.host.variables.keys().filter_map(|name| name.to_str());
    for name in names.filter(|name| layers.profile.variables.passes(list, name)) {
        scope.pass_variable(name, origin.clone(), found);
    }
}

/// Passes variables that name a file, such as a company's CA. The settings may set those too.
fn pass_paths<'a>(
    scope: &Scope,
    layers: &Layers,
    names: impl Iterator<Item = &'a String>,
    origin: &Origin,
    needed: &mut Needed,
    found: &mut Findings,
) {
    for name in names {
        if !DEFAULTS.path_variables.contains(name) {
            scope.pass_variable(name, origin.clone(), found);
        }
        let path = layers.trusted.variable(name).map(Path::new);
        needed
            .paths
            .extend(path.filter(|it| it.is_absolute() || it.starts_with("~")).map(Into::into));
    }
}

fn secrets_left_out(scope: &Scope, layers: &Layers, found: &Findings) -> Option<String> {
    let variables = &layers.profile.variables;
    let asked = scope.policy.variables.iter().map(|rule| &rule.value.name);
    let passed: Vec<_> = found.variables.iter().map(|it| &it.0).chain(asked).collect();
    let names =
        scope.host.variables.keys().filter(|it| !passed.contains(it)).filter_map(|it| it.to_str());
    let names: Vec<_> = names.filter(|name| variables.concerns(&variables.pass, name)).collect();
    (!names.is_empty()).then(|| {
        format!("these look like secrets, and are not passed in without --env: {}", some_of(names))
    })
}
