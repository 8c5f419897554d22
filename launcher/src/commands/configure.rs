//! `init`, `trust`, `allow` and `import`: the commands that write or vouch for a policy.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_messages::{print, print_lines, say};
use blackwall_paths::Host;
use blackwall_paths::files::{read_text, temp_file_in};
use blackwall_plan::{Plan, Task};
use blackwall_policy::config::{self, Config};
use blackwall_policy::{HostPattern, Origin, PROJECT_FILE, Policy, Rule, Setting};
use blackwall_store::{State, Writes};

use crate::cli::Flags;

/// The host, for a command that decides what sandboxes may do.
pub fn outside() -> Result<Host> {
    let host = Host::current()?;
    ensure!(
        host.variable("BLACKWALL").is_none(),
        "this has no effect inside a sandbox; run it outside"
    );
    Ok(host)
}

pub fn init(user: bool) -> Result<()> {
    let host = outside()?;
    let path = if user { blackwall_plan::user_file(&host) } else { host.folder.join(PROJECT_FILE) };
    let name = host.short(&path);
    ensure!(
        !path.is_dir(),
        "{name} is a folder, as it is while a sandbox runs here; end that, or run `blackwall clean`"
    );
    ensure!(path.symlink_metadata().is_err(), "{name} exists already; edit it");
    let write = || {
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut temporary = temp_file_in(folder, 0o666)?;
        temporary.write_all(include_bytes!("../../profiles/template.toml"))?;
        anyhow::Ok(temporary.persist_noclobber(&path)?)
    };
    write().with_context(|| format!("cannot write {name}"))?;
    say(format_args!("wrote {name}"));
    Ok(())
}

pub fn trust(file: Option<&Path>, only_show: bool, revoke: bool) -> Result<()> {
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
        print_lines(
            rules.into_iter().map(|rule| format!("  {}", in_full(&host, folder, rule.value))),
        )?;
        if !only_show {
            state.trust(&file.name, &text)?;
            print_lines([
                "It is trusted until it changes. `blackwall trust --revoke` takes that back.",
            ])?;
        }
    }
    Ok(())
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

pub fn allow(flags: &Flags, hosts: Vec<HostPattern>, reset: bool) -> Result<()> {
    ensure!(
        flags.config.is_empty() && !flags.print && flags.backend.is_none(),
        "`allow` saves rules, and takes none of --config, --print and --backend"
    );
    let host = outside()?;
    let by_name = hosts
        .into_iter()
        .map(|it| Rule { value: Setting::AllowHost(it), origin: Origin::Flag("allow".into()) });
    let mut rules: Vec<_> = flags.settings()?.into_iter().chain(by_name).collect();
    rules.retain(|rule| rule.value.is_policy());
    if !rules.is_empty() {
        // What would stop the next launch is refused now.
        let mut policy = Policy::default();
        rules.iter().for_each(|rule| policy.add(rule.clone()));
        Plan::make(&policy, &host, &Task::Command(Vec::new()))?;
    }
    let state = blackwall_store::State::of(&host);
    // A reset is also the way out of a file that cannot be read.
    let mut forgotten = state.saved_grants(&host.folder).unwrap_or_default().rules;
    if reset || !rules.is_empty() {
        let settings: Vec<_> = rules.into_iter().map(|rule| rule.value).collect();
        state.save_grants(&host.folder, &settings, reset)?;
    }
    let saved = state.saved_grants(&host.folder)?.rules;
    forgotten.retain(|old| old.value.is_policy() && saved.iter().all(|it| it.value != old.value));
    let (ended, lasting): (Vec<_>, Vec<_>) =
        forgotten.into_iter().partition(|rule| rule.value.is_revoked_at_once());
    for (heading, rules) in [
        ("No longer saved, with effect at once, also on open connections:", ended),
        ("No longer saved, but running sandboxes keep these until their next launch:", lasting),
    ] {
        if !rules.is_empty() {
            print_lines([heading])?;
            print_lines(rules.iter().map(|rule| format!("  {}", rule.value)))?;
        }
    }
    let heading = if saved.is_empty() {
        "Nothing is saved for this project."
    } else {
        "Saved for this project (hosts count at once, the rest from the next launch):"
    };
    Ok(print_lines(
        [heading.to_owned()]
            .into_iter()
            .chain(saved.iter().map(|rule| format!("  {}", rule.value))),
    )?)
}

pub fn import(file: &Path) -> Result<()> {
    let host = Host::current()?;
    let import =
        || blackwall_policy::import::translate(&host, file, &read_text(&file.canonicalize()?)?);
    let imported = import().with_context(|| format!("cannot import {}", file.display()))?;
    imported.remarks.iter().for_each(say);
    Ok(print(&config::render(&imported.settings)?)?)
}
