//! `allow`: saving grants for a project, and taking them out.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use blackwall_confine::calls;
use blackwall_messages::{print_lines, say, some_of};
use blackwall_paths::Host;
use blackwall_plan::{Plan, SavedPlace, Task, saved_places};
use blackwall_policy::{Backend, Origin, Policy, Rule, Setting};
use blackwall_store::State;

use super::audit::home_secrets;
use super::configure::outside;
use crate::cli::Flags;

pub fn run(flags: &Flags, hosts: &[String], reset: bool, remove: bool) -> Result<()> {
    ensure!(
        flags.config.is_empty() && !flags.print && flags.backend.is_none(),
        "`allow` saves rules, and takes none of --config, --print and --backend"
    );
    let host = outside()?;
    let mut rules = flags.settings()?;
    for word in hosts {
        rules.push(Rule {
            value: host_in(word, &host, remove)?,
            origin: Origin::Flag("allow".into()),
        });
    }
    rules.retain(|rule| rule.value.is_policy());
    let (state, settings) =
        (State::of(&host), Vec::from_iter(rules.iter().map(|it| it.value.clone())));
    let places = saved_places(&host, &state);
    let folders: Vec<_> = places.iter().map(|it| it.folder.clone()).collect();
    // A reset is also the way out of a file that cannot be read.
    let saved_in = |folder: &Path| state.saved_grants(folder).unwrap_or_default().rules;
    let all = || Vec::from_iter(folders.iter().flat_map(|it| saved_in(it)).map(|it| it.value));
    let before = all();
    if remove {
        take_out(&settings, &places, &state, &host)?;
    } else if reset || !rules.is_empty() {
        let exposed = if rules.is_empty() { Vec::new() } else { exposed_by(rules, &host)? };
        state.save_grants(&host.folder, &settings, reset)?;
        if !exposed.is_empty() {
            say(format_args!(
                "this lets every sandbox in this project read {}; grant less, or save a --deny for each",
                exposed.join(", ")
            ));
        }
    }
    let now = all();
    tell_of_forgotten(before.iter().filter(|it| !now.contains(it)))?;
    let is_about_ports = |it: &Setting| match it {
        Setting::AllowHost(pattern) => pattern.localhost_ports().is_some(),
        it => matches!(it, Setting::Publish(_) | Setting::HostPort(_)),
    };
    if settings.iter().chain(before.iter().filter(|_| reset)).any(is_about_ports) {
        reload(&folders, &state, &host);
    }
    list(&folders, &state, &host)
}

/// A word with no flag is a host, unless it was plainly meant as something else.
fn host_in(word: &str, host: &Host, remove: bool) -> Result<Setting> {
    let start = if remove { "blackwall allow --remove" } else { "blackwall allow" };
    if word.parse::<u16>().is_ok() {
        bail!(
            "{word} is a port; `{start} --publish {word}` is for a server inside, and `{start} --host-port {word}` for one outside"
        );
    }
    let parsed = word.parse();
    let is_path =
        word.starts_with(['.', '/', '~']) || !remove && host.resolve(word.as_ref()).exists();
    if is_path {
        let quoted = shlex::try_quote(word)?;
        let as_host = parsed
            .is_ok()
            .then(|| format!(", and `{start} --allow-host {quoted}` is for the host of that name"));
        bail!(
            "{word} is a path; `{start} -r {quoted}` is for reading it, `{start} -w {quoted}` for writing it{}",
            as_host.unwrap_or_default()
        );
    }
    parsed.map(Setting::AllowHost).with_context(|| format!("bad host `{word}`"))
}

/// The secrets in the home that these rules would show. What would stop the next launch is refused now.
fn exposed_by(rules: Vec<Rule<Setting>>, host: &Host) -> Result<Vec<String>> {
    let mut bounded = Policy::under(blackwall_plan::deployed_ceiling(host)?);
    let mut policy = Policy::default();
    for rule in rules {
        let flag = Origin::Flag(rule.value.flag());
        bounded.admit(Rule { value: rule.value.clone(), origin: flag }, host)?;
        policy.add(rule);
    }
    let plan = Plan::make(&policy, host, &Task::Command(Vec::new()))?;
    // Only a denial that is in force takes a secret off the list.
    let denied = Flags::default().load_policy(host).map(|it| it.deny).unwrap_or_default();
    let is_denied =
        |path: &Path| denied.iter().any(|it| path.starts_with(host.resolve(&it.value).real));
    let is_granted = |path: &Path| {
        let mut grants =
            policy.read.iter().chain(&policy.write).map(|it| host.resolve(&it.value).real);
        grants.any(|it| path.starts_with(&it) && plan.view.shows(path) || it.starts_with(path))
    };
    let is_exposed = |name: &&String| {
        let path = host.home.below(name.as_ref());
        path.exists() && is_granted(&path.real) && !is_denied(&path.real)
    };
    Ok(home_secrets().iter().filter(is_exposed).map(|name| format!("~/{name}")).collect())
}

/// From the project's own, and from those that it has from its repository.
fn take_out(settings: &[Setting], places: &[SavedPlace], state: &State, host: &Host) -> Result<()> {
    ensure!(
        !settings.is_empty(),
        "--remove needs what to take out; `blackwall allow` lists what is saved"
    );
    let is_same = |wanted: &Setting, saved: &Setting, place: &SavedPlace| match (wanted, saved) {
        (Setting::Env(wanted), Setting::Env(saved)) => wanted.name == saved.name,
        _ => {
            let real = |it: &Setting, base| {
                it.clone().path_mut().map(|path| host.resolve_from(base, path).real)
            };
            let Some(path) = real(wanted, &host.folder) else { return wanted == saved };
            let is_same_path = |base| real(saved, base).is_some_and(|it| it == path);
            wanted.key() == saved.key()
                && (is_same_path(&place.folder) || is_same_path(&place.here))
        }
    };
    let mut holding = Vec::new();
    for wanted in settings {
        let count = holding.len();
        for place in places {
            let saved = state.saved_grants(&place.folder)?.rules;
            holding
                .extend(saved.iter().any(|it| is_same(wanted, &it.value, place)).then_some(place));
        }
        ensure!(
            holding.len() > count,
            "{wanted} is not saved, so nothing was changed; `blackwall allow` lists what is"
        );
    }
    holding.into_iter().try_for_each(|place| {
        state.remove_grants(&place.folder, |saved| {
            settings.iter().any(|it| is_same(it, saved, place))
        })
    })
}

fn tell_of_forgotten<'a>(forgotten: impl Iterator<Item = &'a Setting>) -> Result<()> {
    let (ended, lasting): (Vec<_>, Vec<_>) = forgotten.partition(|it| it.is_revoked_at_once());
    for (heading, settings) in [
        ("No longer saved, with effect at once, also on open connections:", ended),
        ("No longer saved, but running sandboxes keep these until their next launch:", lasting),
    ] {
        if !settings.is_empty() {
            print_lines([heading])?;
            print_lines(settings.iter().map(|it| format!("  {it}")))?;
        }
    }
    Ok(())
}

/// Has each running sandbox of the repository open or close its ports.
fn reload(folders: &[std::path::PathBuf], state: &State, host: &Host) {
    for sandbox in state.running() {
        let there = Host::new(Default::default(), sandbox.project.clone().into(), &host.home.real);
        let is_concerned = sandbox.is_in(&host.folder)
            || saved_places(&there, state).iter().any(|it| folders.contains(&it.folder));
        let call = || calls::reload(state.call_sandbox(sandbox.id)?);
        let failures =
            is_concerned.then(call).transpose().unwrap_or_else(|it| Some(vec![format!("{it:#}")]));
        if let Some(failures) = failures.filter(|it| !it.is_empty()) {
            say(format_args!("sandbox {} does not follow: {}", sandbox.id, some_of(failures)));
        }
    }
}

fn list(folders: &[std::path::PathBuf], state: &State, host: &Host) -> Result<()> {
    let at_once = if Backend::USUAL.opens_ports_by_proxy() { "hosts and ports" } else { "hosts" };
    for folder in folders {
        let saved = state.saved_grants(folder)?.rules;
        let heading = match (*folder == host.folder, saved.is_empty()) {
            (true, true) => "Nothing is saved for this project.".to_owned(),
            (true, false) => format!(
                "Saved for this project ({at_once} count at once, the rest from the next launch):"
            ),
            (false, true) => continue,
            (false, false) => format!("Saved for {}, which counts here too:", host.short(folder)),
        };
        print_lines(
            [heading].into_iter().chain(saved.iter().map(|rule| format!("  {}", rule.value))),
        )?;
    }
    Ok(())
}
