//! `run`, `shell` and the agents.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use blackwall_confine::seatbelt;
use blackwall_messages::{print, say};
use blackwall_paths::Host;
use blackwall_plan::{Plan, Task};
use blackwall_policy::agent::Profile;
use blackwall_policy::{Policy, Setting};
use blackwall_session::{Session, resume_arguments};
use blackwall_store::State;

use super::question;
use super::worktree::Worktree;
use crate::cli::Flags;

pub fn agent(mut flags: Flags, name: String, mut arguments: Vec<OsString>) -> Result<u8> {
    ensure!(
        flags.agent.as_ref().is_none_or(|other| *other == name),
        "{name} has its own plan; drop --as"
    );
    flags.agent = Some(name.clone());
    let mut host = Host::current()?;
    let mut policy = load_policy(&flags, &host)?;
    let profile = Profile::named(&name)?;
    // All up to the agent's name starts the same sandbox again.
    let typed = std::env::args_os().len() - arguments.len();
    let mut again: Vec<_> =
        ["blackwall".into()].into_iter().chain(std::env::args_os().take(typed).skip(1)).collect();
    let mut folder = None;
    if let Some(worktree) = Worktree::asked_for(profile, &mut arguments, &host)? {
        ensure!(
            !flags.print || worktree.exists(),
            "--print makes no worktree, and {} does not exist yet",
            worktree.path.display()
        );
        ensure!(
            policy.draft.is_none(),
            "a draft keeps the agent's work apart already; drop --draft, or the worktree"
        );
        // A launch that is going to be refused must leave no worktree.
        Plan::make(&policy, &host, &Task::Agent(arguments.clone()))?;
        worktree.make(&host)?;
        match worktree.arguments() {
            Some(words) => again.extend(words),
            None => folder = Some(host.quoted(&worktree.path)),
        }
        worktree.enter(&mut host, &mut policy);
    }

    let may_converse = profile.history.id.is_some() || arguments.is_empty();
    let task = Task::Agent(arguments);
    let Some(plan) = plan(&flags, &policy, &host, &task)? else { return Ok(0) };
    let (agent, started) = (plan.agent.clone(), SystemTime::now());
    let status = Session::prepare(plan, &policy, &host, &task)?.run()?;
    let is_watched = may_converse && !policy.quiet && std::io::stdout().is_terminal();
    if let Some(words) = agent.filter(|_| is_watched).and_then(|it| resume_arguments(&it, started))
    {
        let again: Vec<_> = again.iter().map(|word| word.to_string_lossy()).collect();
        let again = shlex::try_join(again.iter().map(AsRef::as_ref))?;
        let change = folder.map_or(String::new(), |it| format!("cd {it} && "));
        say(format_args!(
            "this conversation is kept inside; resume it with: {change}{again} {words}"
        ));
    }
    Ok(status)
}

pub fn run(flags: &Flags, task: &Task) -> Result<u8> {
    let host = Host::current()?;
    let policy = load_policy(flags, &host)?;
    let Some(plan) = plan(flags, &policy, &host, task)? else { return Ok(0) };
    Session::prepare(plan, &policy, &host, task)?.run()
}

fn suggestion(host: &Host, preset: &str, marker: &Path) -> String {
    let marker = host.short(marker);
    format!(
        "a sandbox may have made {marker}, so --{preset} is off; `blackwall allow --{preset}` turns it on"
    )
}

/// At a terminal, the user is asked once about each preset whose marker a sandbox may have made.
fn load_policy(flags: &Flags, host: &Host) -> Result<Policy> {
    ensure!(flags.print || !flags.json, "--json goes with --print");
    let (mut policy, state) = (flags.load_policy(host)?, State::of(host));
    let may_ask = !flags.print && !policy.quiet && question::has_listener();
    for (name, marker) in policy.suggested_presets.clone().into_iter().filter(|_| may_ask) {
        if state.not_yet_said(&host.folder, &[suggestion(host, name, &marker)]).is_empty() {
            continue;
        }
        let marker = host.short(&marker);
        if question::ask(&format!(
            "a sandbox may have made {marker}; allow --{name} and its registries in this project?"
        )) == Some(true)
        {
            state.save_grants(&host.folder, &[Setting::Preset(name, true)], false)?;
            policy = flags.load_policy(host)?;
        } else {
            say(format_args!("`blackwall allow --{name}` turns it on later"));
        }
    }
    Ok(policy)
}

/// `None` if it was only to be printed.
fn plan(flags: &Flags, policy: &Policy, host: &Host, task: &Task) -> Result<Option<Plan>> {
    let plan = Plan::make(policy, host, task)?;
    plan.notes.iter().filter(|_| !policy.quiet).chain(&plan.warnings).for_each(say);
    let once = policy.suggested_presets.iter().map(|(name, marker)| suggestion(host, name, marker));
    let once: Vec<_> = once.chain(plan.once.clone()).filter(|_| !policy.quiet).collect();
    if flags.print {
        once.iter().for_each(say);
        print(&match (flags.json, plan.is_for_mac()) {
            (true, _) => plan.to_json(),
            (false, true) => seatbelt::print(&plan)?,
            (false, false) => plan.to_string(),
        })?;
        return Ok(None);
    }
    State::of(host).not_yet_said(&host.folder, &once).into_iter().for_each(say);
    Ok(Some(plan))
}
