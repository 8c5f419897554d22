//! An agent's command: its program, Blackwall's arguments, and the user's.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, ensure};
use blackwall_messages::{Failure, NOT_FOUND};
use blackwall_policy::agent::arguments::Additions;
use blackwall_policy::agent::settings::select;

use super::denials::is_denied;
use crate::describe::briefing;
use crate::facts::{CommandFacts, DenialKind, Facts, NamedOutput};
use crate::{Agent, Output, Plan};

/// Also returns the files that are to be delivered when the agent has ended.
pub fn command(
    plan: &Plan,
    facts: &Facts,
    notes: &mut Vec<String>,
) -> Result<(Vec<OsString>, Vec<Output>)> {
    let found = facts.agent.as_ref().and_then(|it| it.command.as_ref());
    let (agent, found) = plan.agent.as_ref().zip(found).context("no agent was named")?;
    let profile = agent.profile;
    let program = agent.program.clone().ok_or_else(|| Failure {
        status: NOT_FOUND,
        message: format!(
            "{} is not installed: `{}` is not on PATH, outside the folders that a sandbox can write{}",
            profile.title,
            profile.program,
            profile.install.as_ref().map_or(String::new(), |it| format!("; install it with `{it}`"))
        ),
    })?;
    let own = profile.settings.instructions.iter().flat_map(|it| select(&agent.settings, it));
    let briefing = briefing::write(plan);
    let briefing =
        own.filter_map(|it| it.as_str()).chain([&*briefing]).collect::<Vec<_>>().join("\n\n");
    let (given, outputs) = with_drafts(plan, facts, agent, found)?;
    let additions = Additions {
        switches: &found.switches,
        options: &found.options,
        briefing: &briefing,
        project: &plan.project,
        users_settings: &found.users_settings,
        overrides: &found.overrides,
    };

    let is_unset = |name: &&String| !plan.environment.contains_key(OsStr::new(name));
    let refusal = profile.permissions.refused_to_root_without.as_ref().filter(is_unset);
    if let Some(name) = refusal.filter(|_| facts.is_root && found.skips_permissions) {
        notes.push(format!(
            "{} refuses to skip permissions as root; start it as an ordinary user, or add --env {name}=1",
            profile.title
        ));
    }
    Ok(([program.into()].into_iter().chain(additions.join(&given)?).collect(), outputs))
}

/// A file that the sandbox cannot write is written in the private folder, and delivered at the end.
fn with_drafts(
    plan: &Plan,
    facts: &Facts,
    agent: &Agent,
    found: &CommandFacts,
) -> Result<(Vec<OsString>, Vec<Output>)> {
    let (mut given, mut outputs) = (found.given.clone(), Vec::new());
    let unwritable = found.outputs.iter().filter(|it| !plan.view.is_writable(&it.real));
    for NamedOutput { flag, place, real, runs_later, draft } in unwritable.rev() {
        let read_only = facts
            .denials
            .iter()
            .filter(|it| it.kind == DenialKind::ReadOnly && it.rule.origin.is_asked_for());
        let mut protected =
            read_only.map(|it| &it.path).chain(facts.found.seals.iter().map(|it| &it.path));
        ensure!(
            !runs_later
                && !is_denied(&plan.denials, real)
                && !protected.any(|it| real.starts_with(&it.real)),
            "{flag} {} is sealed or denied; name another file",
            real.display()
        );
        // A Mac has no mounts, so the private folder is where it really is.
        let folder = if plan.is_for_mac() { &agent.private } else { &agent.folders[0].inside };
        given.splice(place.clone(), [flag.into(), folder.join(draft).into()]);
        outputs.push(Output { draft: agent.private.join(draft), real: real.clone() });
    }
    Ok((given, outputs))
}
