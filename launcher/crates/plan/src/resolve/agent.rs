//! An agent's private folder, with the user's settings in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_policy::{Origin, Rule};

use super::denials::{Denied, holds_denied, is_denied};
use crate::facts::{AgentCache, AgentFacts, Facts};
use crate::{Access, Agent, AgentFolder, OWN_FOLDER, View};

/// The agent, with each folder at the first of its places that no grant or denial has.
pub fn placed(facts: &AgentFacts, granted: &View, denied: &Denied) -> Result<Agent> {
    let mut agent = facts.agent.clone();
    // A program that is installed in the folder can be shown in the private one too.
    let is_implied = |path: &PathBuf| {
        granted.at(path).is_some_and(|it| {
            !it.origin.is_asked_for() && matches!(it.value, Access::Read | Access::Link(_))
        })
    };
    let is_free = |place: &&PathBuf| {
        !granted.shows(place)
            && granted.paths_in(place).all(is_implied)
            && !is_denied(denied, place)
    };
    for (AgentFolder { name, folder, inside }, places) in
        agent.folders.iter_mut().zip(&facts.places)
    {
        let free = places.iter().find(is_free).cloned();
        ensure!(
            free.is_some() || folder.variable.is_some(),
            "~/{} is granted or denied, and no variable moves {}'s folder elsewhere; drop that rule",
            folder.path.display(),
            agent.profile.title
        );
        let own =
            Path::new(OWN_FOLDER).join(format!("{}{}", agent.profile.state_name(), name.display()));
        *inside = free.unwrap_or_else(|| own.iter().chain(&folder.below).collect());
    }
    // These are copied, not mounted, so one file that is denied keeps them all out.
    let mut copies = agent.history.iter().chain(&agent.auto_memory);
    if copies.any(|it| it.source.as_ref().is_none_or(|source| holds_denied(denied, source))) {
        agent.history.iter_mut().chain(&mut agent.auto_memory).for_each(|it| it.source = None);
    }
    Ok(agent)
}

pub fn with_folder(mut view: View, facts: &Facts, agent: Option<&Agent>, denied: &Denied) -> View {
    let Some((agent, AgentFacts { shared, caches, origin, .. })) = agent.zip(facts.agent.as_ref())
    else {
        return view;
    };
    for AgentFolder { name, inside, .. } in &agent.folders {
        let source = agent.private.iter().chain(*name).collect();
        view.set(inside, Access::Mapped { source, writable: true }, origin.clone());
    }
    let (inside, usual) = (&agent.folders[0].inside, facts.home.join(&agent.profile.folder.path));
    for file in shared {
        let (path, usual) = (inside.join(&file.name), usual.join(&file.name));
        view.withdraw(&path);
        view.set(&path, file.blank.clone(), origin.clone());
        if let Some(source) = &file.source {
            Mapping { view: &mut view, facts, denied, origin }.add(&path, [source, &usual]);
        }
    }
    for AgentCache { path, name, warm } in caches {
        // The cache keeps a copy of each file that a run has touched, so a denial leaves all of it out.
        let is_closed = |it: &PathBuf| is_denied(denied, it) || holds_denied(denied, it);
        let access = match warm.iter().chain([&usual.join(path)]).any(is_closed) {
            true => Access::Scratch,
            false => Access::Cache { name, warm: warm.clone() },
        };
        view.withdraw(&inside.join(path));
        view.set(inside.join(path), access, origin.clone());
    }
    let files =
        agent.saved.iter().map(|it| &it.name).chain(agent.profile.login.iter().map(|it| &it.file));
    files.for_each(|name| view.withdraw(&inside.join(name)));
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

/// The variables, with those that tell the agent where its folders are. `--env` has the last word.
pub fn environment(facts: &Facts, agent: Option<&Agent>) -> BTreeMap<OsString, Rule<OsString>> {
    let one = |AgentFolder { folder, inside, .. }: &AgentFolder| {
        let is_needed = folder.below == *"" || *inside != facts.home.join(&folder.path);
        let value =
            inside.ancestors().nth(folder.below.iter().count()).filter(|_| is_needed)?.into();
        Some((
            folder.variable.clone()?.into(),
            Rule { value, origin: facts.agent.as_ref()?.origin.clone() },
        ))
    };
    let folders = agent.into_iter().flat_map(|it| &it.folders).filter_map(one);
    // The launching environment's would lead to the user's own folder.
    let is_stale = |name: &OsString| {
        let mut folders = agent.into_iter().flat_map(|it| &it.folders);
        folders.any(|it| it.folder.variable.as_deref() == name.to_str())
    };
    let (asked, usual): (Vec<_>, Vec<_>) =
        facts.found.variables.iter().cloned().partition(|(_, rule)| rule.origin.is_asked_for());
    usual.into_iter().filter(|it| !is_stale(&it.0)).chain(folders).chain(asked).collect()
}
