//! `trust`: vouching for a file that a sandbox, or a stranger, could have written.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_messages::print_lines;
use blackwall_paths::Host;
use blackwall_paths::files::read_text;
use blackwall_policy::config::Config;
use blackwall_policy::{PROJECT_FILE, Setting};
use blackwall_store::{State, Writes};

use super::configure::outside;

pub fn run(file: Option<&Path>, only_show: bool, revoke: bool) -> Result<()> {
    let host = outside()?;
    let (writes, mut files) = (Writes::of(&host), blackwall_plan::project_files(&host)?);
    let state = writes.state();
    if let Some(user) = blackwall_plan::user_config(&host)? {
        let needs_trust =
            user.trusted(&writes).is_none() || state.is_trusted(&user.name, &user.read_text()?);
        files.extend(needs_trust.then_some(user));
    }
    if let Some(name) = file {
        let real = host.resolve(name).real;
        files.retain(|file| file.path.real == real);
        if files.is_empty() {
            return trust_settings(state, name, &real, only_show, revoke);
        }
    }
    ensure!(
        !files.is_empty(),
        "nothing needs trust: there is no {PROJECT_FILE} here; `blackwall init` writes one"
    );
    // A launch says what is wrong with a ceiling.
    let ceiling = blackwall_plan::deployed_ceiling(&host).ok().flatten();
    for file in files {
        let (name, text) = (host.short(&file.name), file.read_text()?);
        if revoke {
            state.distrust(&file.name)?;
            print_lines([format!("{name} is no longer trusted.")])?;
            continue;
        }
        let mut rules = Config::parse(&file.name, &text)?.rules;
        rules.retain(|rule| !rule.value.tightens());
        let heading = if rules.is_empty() { "widens nothing." } else { "widens the sandbox by:" };
        print_lines([format!("{name} {heading}")])?;
        let folder = file
            .name
            .parent()
            .filter(|_| file.name.ends_with(PROJECT_FILE))
            .unwrap_or(&host.folder);
        let line = |mut setting: Setting| {
            let words = in_full(&host, folder, setting.clone());
            setting.path_mut().into_iter().for_each(|it| *it = host.resolve_from(folder, it).real);
            let bound = ceiling.as_ref().and_then(|it| Some(it.cite(it.refusal(&setting, &host)?)));
            format!(
                "  {words}{}",
                bound.map_or(String::new(), |it| format!(", which the ceiling leaves out ({it})"))
            )
        };
        print_lines(rules.into_iter().map(|rule| line(rule.value)))?;
        if let Some(before) = state.trusted_text(&file.name).filter(|before| *before != text) {
            let spell = |text: &str| -> Result<Vec<_>> {
                let rules = Config::parse(&file.name, text)?.rules.into_iter();
                Ok(rules.map(|rule| in_full(&host, folder, rule.value)).collect())
            };
            print_lines(changes(&spell(&before).unwrap_or_default(), &spell(&text)?))?;
        }
        if !only_show {
            state.trust(&file.name, &text)?;
            print_lines([
                "It is trusted until it changes. `blackwall trust --revoke` takes that back.",
            ])?;
        }
    }
    Ok(())
}

fn changes(before: &[String], now: &[String]) -> Vec<String> {
    let only_in = |these: &[String], others: &[String], sign| -> Vec<_> {
        let others: HashSet<_> = others.iter().collect();
        these.iter().filter(|it| !others.contains(it)).map(|it| format!("  {sign} {it}")).collect()
    };
    let lines = [only_in(before, now, '-'), only_in(now, before, '+')].concat();
    let heading = match lines.is_empty() {
        true => "No rule has changed since you last trusted it.",
        false => "Since you last trusted it, these rules have changed:",
    };
    [heading.to_owned()].into_iter().chain(lines).collect()
}

/// Trusts another tool's settings, such as an `.npmrc`, that lie where a sandbox could write.
fn trust_settings(
    state: &State,
    name: &Path,
    real: &Path,
    only_show: bool,
    revoke: bool,
) -> Result<()> {
    let name = name.display();
    if revoke {
        state.distrust(real)?;
        return Ok(print_lines([format!("{name} is no longer trusted.")])?);
    }
    let text = read_text(real).with_context(|| format!("cannot read {name}"))?;
    print_lines([format!(
        "Launches will allow the hosts, variables and files that {name} names. `blackwall --print shell` shows them."
    )])?;
    if !only_show {
        state.trust_by_digest(real, &text)?;
        print_lines([format!(
            "It is trusted until it changes. `blackwall trust --revoke {name}` takes that back."
        )])?;
    }
    Ok(())
}

/// A setting with nothing left out: a variable's value, and where a path really leads.
fn in_full(host: &Host, base: &Path, mut setting: Setting) -> String {
    let route = setting.path_mut().map(|path| host.resolve_from(base, path));
    let led = route
        .filter(|route| !route.links.is_empty())
        .map(|route| format!(" (leads to {})", route.real.display()));
    match setting.argument() {
        Some(argument) => {
            format!("{} {}{}", setting.flag(), argument.display(), led.unwrap_or_default())
        }
        None => setting.to_string(),
    }
}
