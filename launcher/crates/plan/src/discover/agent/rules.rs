//! The rules that an agent's own arguments and settings stand for. They join the policy, and are then
//! resolved and verified like any other.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use blackwall_messages::some_of;
use blackwall_paths::{Host, Pattern, trimmed};
use blackwall_policy::agent::{arguments, settings};
use blackwall_policy::{DEFAULTS, Destination, Origin, Policy, Preset, Rule, Setting, import};

use super::files::Fault;
use super::layers::{Layer, Layers, dialogs_file};
use super::permissions;

pub fn added_to(mut policy: Policy, host: &Host, layers: &Layers) -> Result<Policy> {
    let profile = layers.profile;
    for left_out in profile.left_out.iter().filter(|it| layers.may_meet(&it.when, host)) {
        ensure!(!left_out.stops, "{}", left_out.say);
        policy.notes.push(left_out.say.clone());
    }
    for fault in &layers.faults {
        match fault {
            Fault::Unreadable(why) => bail!("{why}"),
            Fault::Syntax(note, _) => policy.notes.push(note.clone()),
        }
    }
    typed_paths(&mut policy, host, layers)?;
    server_presets(&mut policy, host, layers);
    let are_skipped = permissions::are_skipped_by_user(layers);
    if !are_skipped {
        mode_of_own_sandbox(&mut policy, host, layers);
    }
    if (are_skipped || layers.may_meet(&profile.permissions.unprompted, host))
        && let Some(ceiling) = &policy.ceiling
        && let Some(bound) = ceiling.refusal_of_real(&Setting::Prompts(false))
    {
        bail!("{}", ceiling.explain("skipping the agent's prompts", bound));
    }
    if profile.own_sandbox.import && layers.may_meet(&profile.own_sandbox.when, host) {
        layers
            .each
            .iter()
            .for_each(|layer| denials_of_own_sandbox(&mut policy, host, layers, layer));
    }
    Ok(policy)
}

/// A path that the user typed for the agent is a grant, but it lifts no seal and never opens the whole home.
fn typed_paths(policy: &mut Policy, host: &Host, layers: &Layers) -> Result<()> {
    let (options, given) = (&layers.profile.arguments, &layers.all.arguments);
    for flag in options.read.iter().chain(&options.write).chain(&options.start) {
        let values = arguments::values(given, flag, options.take_several.contains(flag));
        for name in values.iter().flat_map(spellings) {
            let path = host.resolve(&name);
            let is_plainly_inside = path.real.starts_with(&host.folder);
            if !path.exists()
                || is_plainly_inside
                || path.real.starts_with("/dev")
                || path.real.starts_with("/proc")
            {
                continue;
            }
            let short = host.quoted(&path.real);
            if options.start.contains(flag) {
                bail!(
                    "{flag} {short} lies outside the project; change to that folder, and start Blackwall there"
                );
            }
            if host.is_home_or_above(&path.real) {
                policy.notes.push(format!("{flag} {short} would open your whole home, so it is no grant; -r or -w before the agent's name is one"));
                continue;
            }
            let mut is_writable = options.write.contains(flag);
            if is_writable && runs_later(host, &name, &path.real) {
                policy.notes.push(format!(
                    "{flag} {short} is read-only, since something outside obeys it; -w opens it"
                ));
                is_writable = false;
            }
            let value = if is_writable { Setting::Write(name) } else { Setting::Read(name) };
            policy.admit(Rule { value, origin: Origin::Flag(flag.clone()) }, host)?;
        }
    }
    Ok(())
}

/// The paths that one value may be: as it stands, after an `@`, or with commas between them.
fn spellings(value: &OsString) -> Vec<PathBuf> {
    match value.to_str().filter(|it| !Path::new(it).exists() && !it.trim_start().starts_with('{')) {
        Some(text) => text.trim_start_matches('@').split(',').map(|it| it.trim().into()).collect(),
        None => vec![value.into()],
    }
}

/// Whether a path is protected, by the name that was typed or by its real one.
pub fn runs_later(host: &Host, name: &Path, real: &Path) -> bool {
    [&*host.folder.join(name), real].into_iter().any(|path| DEFAULTS.runs_later_on(host, path))
}

/// A server of the user's own that `npx` or `uvx` starts needs that toolchain's preset.
fn server_presets(policy: &mut Policy, host: &Host, layers: &Layers) {
    let files = [&layers.trusted.settings, &layers.trusted.dialogs];
    let tables = layers.profile.settings.servers.iter();
    let tables = tables.flat_map(|keys| files.map(|file| settings::dig(file, keys, &host.folder)));
    for (name, server) in tables.filter_map(|it| it.as_object()).flatten() {
        for preset in Preset::launching(server).filter(|_| server["enabled"] != false) {
            let origin = Origin::Profile(format!("for your MCP server `{name}`"));
            policy.presets.entry(preset.name).or_insert(Rule { value: true, origin });
        }
    }
}

/// The agent's own sandbox cannot start inside ours, so ours does what its mode asks.
fn mode_of_own_sandbox(policy: &mut Policy, host: &Host, layers: &Layers) {
    let profile = layers.profile;
    policy.is_offline = layers.may_meet(&profile.own_sandbox.offline, host);
    if layers.may_meet(&profile.own_sandbox.read_only, host) {
        let origin = Origin::Profile(format!("{}'s read-only mode", profile.title));
        let writable = policy.write.iter().map(|rule| rule.value.clone()).chain([".".into()]);
        policy.deny_write.extend(writable.map(|value| Rule { value, origin: origin.clone() }));
        policy.git = Some(Rule { value: Default::default(), origin });
    }
}

/// Its own sandbox binds only its commands. Ours binds the agent too, which must keep what it needs.
fn denials_of_own_sandbox(policy: &mut Policy, host: &Host, layers: &Layers, layer: &Layer) {
    let Ok(imported) = import::translate(host, &layer.name, &layer.value.to_string(), false) else {
        return;
    };
    let (profile, name) = (layers.profile, host.short(&layer.name));
    let folder = host.resolve(&profile.folder.on(host)).real;
    let mut needed = vec![host.folder.clone(), folder.clone()];
    needed.extend(
        profile.login.iter().map(|it| folder.join(&it.file)).chain(dialogs_file(profile, host)),
    );
    needed.extend(profile.settings.users.iter().map(|it| folder.join(it)));
    let hides_needed = |path: &Path| match Pattern::of(host, path) {
        Ok(Some(pattern)) => {
            needed.iter().flat_map(|it| it.ancestors()).any(|it| pattern.matches(it))
        }
        _ => needed.iter().any(|it| it.starts_with(host.resolve(trimmed(path)).real)),
    };
    let own_hosts =
        profile.hosts.iter().filter_map(|it| Destination::of_url(&format!("https://{it}")));
    let own_hosts: Vec<_> = own_hosts.collect();
    let mut unmet = Vec::new();
    for value in
        imported.settings.into_iter().filter(|it| it.tightens() || matches!(it, Setting::Env(_)))
    {
        let can_hold = match &value {
            Setting::Deny(path) => !hides_needed(path),
            Setting::DenyWrite(_) => true,
            Setting::DenyHost(pattern) => {
                !own_hosts.iter().any(|(it, port)| pattern.denies(it, *port))
            }
            _ => false,
        };
        match can_hold {
            true => policy.add(Rule {
                value,
                origin: Origin::Profile(format!("the sandbox settings in {name}")),
            }),
            false => unmet.push(value.argument().unwrap_or_default().display().to_string()),
        }
    }
    if !unmet.is_empty() {
        policy.notes.push(format!(
            "{} needs these itself, so its commands are not kept from them as {name} asks: {}",
            profile.title,
            some_of(unmet)
        ));
    }
}
