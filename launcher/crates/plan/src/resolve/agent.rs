//! An agent's part of the plan: its private folder with the user's settings in it, and its command.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result};
use blackwall_messages::{Failure, NOT_FOUND};
use blackwall_policy::agent::arguments;
use blackwall_policy::{Origin, Rule};

use super::denials::{Denied, holds_denied, is_denied};
use crate::describe::briefing;
use crate::facts::{AgentFacts, Facts};
use crate::{Access, Agent, OWN_FOLDER, Plan, View};

/// The agent, with its folder at the usual place unless a grant or a denial has that.
pub fn placed(facts: &AgentFacts, granted: &View, denied: &Denied) -> Agent {
    let (mut agent, usual) = (facts.agent.clone(), &facts.agent.inside);
    if granted.shows(usual) || granted.has_entries_in(usual) || is_denied(denied, usual) {
        agent.inside = Path::new(OWN_FOLDER).join(agent.profile.name);
    }
    // Conversations are copied, not mounted, so one that is denied keeps them all out.
    agent.host_history.take_if(|history| holds_denied(denied, history));
    agent
}

pub fn with_folder(mut view: View, facts: &Facts, agent: Option<&Agent>, denied: &Denied) -> View {
    let Some((agent, AgentFacts { shared, origin, agent: usual, .. })) =
        agent.zip(facts.agent.as_ref())
    else {
        return view;
    };
    view.set(
        &agent.inside,
        Access::Mapped { source: agent.private.clone(), writable: true },
        origin.clone(),
    );
    for file in shared {
        let (path, usual) = (agent.inside.join(&file.name), usual.inside.join(&file.name));
        view.set(&path, file.blank.clone(), origin.clone());
        if let Some(source) = &file.source {
            Mapping { view: &mut view, facts, denied, origin }.add(&path, [source, &usual]);
        }
    }
    view
}

struct Mapping<'a> {
    view: &'a mut View,
    facts: &'a Facts,
    denied: &'a Denied,
    origin: &'a Origin,
}

impl Mapping<'_> {
    /// Shows `source` at `path`, without what is denied by its own name or by its usual one.
    fn add(&mut self, path: &Path, names @ [source, usual]: [&Path; 2]) {
        if names.iter().any(|name| is_denied(self.denied, name)) {
            return;
        }
        if !names.iter().any(|name| holds_denied(self.denied, name)) {
            let access = Access::Mapped { source: source.to_owned(), writable: false };
            return self.view.set(path, access, self.origin.clone());
        }
        let Some(listing) = self.facts.listings.get(source) else { return };
        self.view.set(path, Access::Empty, self.origin.clone());
        for (name, target) in listing {
            match target {
                Some(_) if is_denied(self.denied, &usual.join(name)) => {}
                Some(target) => self.view.set(
                    path.join(name),
                    Access::Link(target.clone()),
                    self.origin.clone(),
                ),
                None => self.add(&path.join(name), [&source.join(name), &usual.join(name)]),
            }
        }
    }
}

/// The variables, with the one that tells the agent where its folder is. `--env` has the last word.
pub fn environment(facts: &Facts, agent: Option<&Agent>) -> BTreeMap<OsString, Rule<OsString>> {
    let folder = agent.zip(facts.agent.as_ref()).map(|(agent, facts)| {
        let rule = Rule { value: agent.inside.clone().into(), origin: facts.origin.clone() };
        (agent.profile.folder_variable.clone().into(), rule)
    });
    let (asked, usual): (Vec<_>, Vec<_>) =
        facts.found.variables.iter().cloned().partition(|(_, rule)| rule.origin.is_asked_for());
    usual.into_iter().chain(folder).chain(asked).collect()
}

pub fn command(
    plan: &Plan,
    facts: &Facts,
    given: &[OsString],
    notes: &mut Vec<String>,
) -> Result<Vec<OsString>> {
    let (agent, found) =
        plan.agent.as_ref().zip(facts.agent.as_ref()).context("no agent was named")?;
    let profile = agent.profile;
    let program = agent.program.clone().ok_or_else(|| Failure {
        status: NOT_FOUND,
        message: format!(
            "{} is not installed: `{}` is not on PATH, outside the folders that a sandbox can write; \
             install it with `{}`",
            profile.title, profile.program, profile.install
        ),
    })?;
    let own = profile.settings.strings(&agent.settings, profile.settings.instructions.as_slice());
    let briefing = briefing::write(plan);
    let briefing = own.into_iter().chain([&*briefing]).collect::<Vec<_>>().join("\n\n");
    let read_file =
        |path: &Path| found.named_settings.get(path).cloned().context("it was not read");
    let arguments = arguments::join(profile, given, &briefing, &plan.project, read_file)?;

    let is_unset = |name: &&String| !plan.environment.contains_key(OsStr::new(name));
    if let Some(name) =
        profile.refuses_root_without.as_ref().filter(is_unset).filter(|_| facts.is_root)
    {
        notes.push(format!(
            "{} refuses to skip permissions as root; start it as an ordinary user, or add --env {name}=1",
            profile.title
        ));
    }
    Ok([program.into()].into_iter().chain(arguments).collect())
}
