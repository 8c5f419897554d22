//! The user's own settings for a package manager: its mirrors carry over, and its tokens do not.

mod filter;
mod lines;

use std::collections::BTreeSet;

use blackwall_messages::some_of;
use blackwall_policy::{HostPattern, Origin, Preset, Rule};
use filter::{Filter, cleaned};
use url::Url;

use super::Scope;
use super::credentials::registries::Tokens;
use super::presets::{locate, made_file};
use crate::facts::Findings;
use crate::network::service_at;

pub fn of(scope: &Scope, preset: &Preset, origin: &Origin) -> Findings {
    let mut found = Findings::default();
    let is_brokering = preset.brokers_tokens && scope.policy.has_network();
    let mut tokens = is_brokering.then(|| Tokens { scope, origin, found: Findings::default() });
    for name in &preset.mirror_variables {
        let Some(value) = scope.host.variable(name).and_then(|value| value.to_str()) else {
            continue;
        };
        let Some((value, urls)) = cleaned(value, tokens.as_mut()) else {
            found.notes.push(unclear(&format!("${name}")));
            continue;
        };
        found.set_variable(name, value, origin.clone());
        found.hosts.extend(hosts(&urls, &format!("${name}")));
    }
    for settings in &preset.settings {
        let Some(path) = locate(scope, &settings.from) else { continue };
        let Some(file) = scope.users_settings(&path, &mut found) else { continue };
        let inside = settings.to.as_ref().and_then(|place| locate(scope, place));
        // Where the user shows the file itself, its tokens are inside.
        let tokens = tokens.as_mut().filter(|_| !scope.is_granted_by_name(&file.resolved().real));
        let mut filter = Filter {
            settings,
            path: &path,
            tokens,
            mirrors: Vec::new(),
            left_out: BTreeSet::new(),
            unclear: BTreeSet::new(),
            with_variables: BTreeSet::new(),
        };
        match file.read_text().map_err(Into::into).and_then(|text| filter.file(&text)) {
            Ok(text) => {
                found.merge(made_file(scope, inside.as_ref().unwrap_or(&path), text, origin))
            }
            Err(error) => found.notes.push(format!("{} is left out: {error:#}", path.display())),
        }
        let place = |key| format!("{key} in {}", scope.host.short(&path));
        found.notes.extend(filter.unclear.iter().map(|key| unclear(&place(key))));
        found.once.extend(filter.with_variables.iter().map(|key| {
            format!(
                "{} names a variable; pass that with --env, and allow the mirror's host",
                place(key)
            )
        }));
        if !filter.left_out.is_empty() {
            found.once.push(format!(
                "these settings in {} do not carry over, since they may hold secrets: {}",
                scope.host.short(&path),
                some_of(&filter.left_out)
            ));
        }
        found.hosts.extend(hosts(&filter.mirrors, &scope.host.short(&file.resolved().real)));
    }
    tokens.into_iter().for_each(|it| found.merge(it.found));
    found
}

fn hosts(urls: &[Url], source: &str) -> Vec<Rule<HostPattern>> {
    let origin = Origin::Profile(format!("a mirror in {source}"));
    let patterns = urls.iter().filter_map(|url| service_at(url.as_str()));
    patterns.map(|value| Rule { value, origin: origin.clone() }).collect()
}

/// It is said at every launch, since the tool may now fetch from a public registry.
fn unclear(mirror: &str) -> String {
    format!(
        "{mirror} is left out, since a password could not be told from the rest of it; give only URLs there, and percent-encode the password"
    )
}
