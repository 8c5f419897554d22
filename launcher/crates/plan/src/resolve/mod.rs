//! The second step: a pure function from the policy and the facts to a plan. It never looks at the host.
//!
//! One rule of precedence settles every path:
//!
//! 1. `--deny` beats everything, and `--deny-write` beats every way of writing.
//! 2. Otherwise the nearest grant or seal at or above the path decides.
//! 3. At one and the same path, `--private` beats `-w`, which beats a seal and `-r`, and these beat
//!    the project's own grant.
//!
//! Each stage takes the view so far and returns the next. Each sorts its facts, so their order and
//! the order of the rules make no difference.

mod agent;
mod agent_command;
mod commits;
mod denials;
mod frozen;
mod grants;
mod held;
mod network;
mod seals;
mod settle;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_policy::{Backend, Draft, Limit, Policy, Reason, Resource, Rule};

use crate::facts::{Facts, Grant, GrantKind};
use crate::{Access, Drafted, Plan, Task, View};

pub fn resolve(policy: &Policy, facts: &Facts, task: &Task) -> Result<Plan> {
    let mut notes = [&policy.trust_notes[..], &policy.notes, &facts.found.notes].concat();
    notes.extend(policy.ceiling.iter().flat_map(|it| crate::left_out_notes(it, &policy.excess)));
    let denials = denials::hidden_paths(facts)?;

    let view = grants::view(facts, &mut notes);
    let agent =
        facts.agent.as_ref().map(|agent| agent::placed(agent, &view, &denials)).transpose()?;
    let linked = facts.agent.iter().flat_map(|agent| &agent.linked);
    let view = grants::with_implied(view, linked, &mut notes);
    let open = commits::open_repositories(facts, &view);
    let view = seals::apply(view, policy, facts, &open, &mut notes);
    let view = denials::keep_from_writing(view, facts);
    let view = frozen::apply(view, facts, &denials, &mut notes);
    let view = denials::hide(view, &denials);
    let view = agent::with_folder(view, facts, agent.as_ref(), &denials);
    let view = denials::close_private(view, facts);
    let open: Vec<_> = open.into_iter().filter(|it| view.is_writable(&it.folder)).collect();
    let view = commits::with_shadow_configs(view, &open);
    let (view, git_marks) = commits::with_index_copies(view, facts);
    let view = settle::settle(&view, facts, &open);
    let view = held::apply(view, facts);
    private_paths_have_places(facts, &view)?;

    let mut writable_grants = facts.named_writable.clone();
    writable_grants.insert(facts.project.clone());
    for folder in open.iter().flat_map(|open| [&open.common, &open.folder]) {
        if !folder.ancestors().any(|above| writable_grants.contains(above)) {
            writable_grants.insert(folder.clone());
        }
    }
    writable_grants.retain(|grant| !facts.drafted.iter().any(|top| grant.starts_with(top)));
    let mut plan = Plan {
        project: facts.project.clone(),
        backend: policy.backend.or(policy.is_for_mac().then_some(Backend::Seatbelt)),
        protected: protected(facts, &view, &writable_grants),
        writable_grants,
        nested_seals: facts.nested_seals.clone(),
        kept_absent: kept_absent(facts, &view),
        file_placeholders: facts.file_placeholders.clone(),
        releasable: releasable(facts, &view),
        git_marks,
        seeds: seeds(facts, &view, &denials),
        limits: limits(policy)?,
        once: facts.found.once.clone(),
        on_failure: facts.found.on_failure.clone(),
        config_files: facts.config_files.clone(),
        open_repositories: open,
        denials,
        denied_below: denials::below_files(facts, &view),
        is_fresh: facts.is_fresh,
        takes_snapshot: policy.draft.is_none()
            && policy.snapshot.as_ref().map_or(!matches!(task, Task::Command(_)), |it| it.value),
        draft: policy.draft.as_ref().map(|rule| Drafted {
            name: if let Draft::Named(name) = &rule.value { Some(name.clone()) } else { None },
            origin: rule.origin.clone(),
            tops: facts.drafted.clone(),
            layers: Vec::new(),
        }),
        digests: facts.found.digests.clone(),
        environment: agent::environment(facts, agent.as_ref()),
        network: network::rules(policy, facts)?,
        credentials: facts.found.credentials.clone(),
        warnings: facts.found.warnings.clone(),
        ceiling: policy.ceiling.clone(),
        excess: [&policy.excess[..], &facts.excess].concat(),
        view,
        agent,
        ..Plan::default()
    };
    plan.command = match task {
        Task::Command(words) => words.clone(),
        Task::Shell => crate::shell::command(&facts.shell),
        Task::Agent(_) => {
            let (words, outputs) = agent_command::command(&plan, facts, &mut notes)?;
            plan.agent.iter_mut().for_each(|agent| agent.outputs.clone_from(&outputs));
            words
        }
    };
    let mut seen = HashSet::new();
    plan.notes = notes.into_iter().filter(|note| seen.insert(note.clone())).collect();
    Ok(plan)
}

fn private_paths_have_places(facts: &Facts, view: &View) -> Result<()> {
    let asked = facts.found.grants.iter().filter(|grant| grant.origin.is_asked_for());
    for Grant { path, .. } in asked.filter(|it| matches!(it.kind, GrantKind::Private(_))) {
        let is_read_only = |above: &Path| view.shows(above) && !view.is_writable(above);
        ensure!(
            path.exists() || !path.real.parent().is_some_and(is_read_only),
            "{} cannot be made private, since it would lie in a read-only folder; create it first",
            path.real.display()
        );
    }
    Ok(())
}

/// What a rule of the user's asks for stays, whatever the host removes.
fn releasable(facts: &Facts, view: &View) -> BTreeSet<PathBuf> {
    let is_default = |path: &PathBuf| {
        view.at(path).is_some_and(|it| match it.value {
            Access::Pinned => true,
            _ => it.origin == Reason::RunsLater.into(),
        })
    };
    let names =
        facts.releasable.iter().filter(|it| is_default(it) && view.paths_in(it).all(is_default));
    names.cloned().collect()
}

fn seeds(facts: &Facts, view: &View, denied: &denials::Denied) -> Vec<PathBuf> {
    let is_wanted = |seed: &&PathBuf| {
        view.governing(seed).is_some_and(|it| it.origin == Reason::Husky.into())
            && !denials::is_denied(denied, seed)
    };
    facts.found.seeds.iter().filter(is_wanted).cloned().collect()
}

fn limits(policy: &Policy) -> Result<BTreeMap<Resource, Rule<u64>>> {
    let one = |(resource, rule): (&Resource, &Rule<Limit>)| {
        ensure!(
            !policy.is_for_mac(),
            "--{} ({}) cannot be enforced on a Mac; drop it",
            resource.key(),
            rule.origin
        );
        Ok((*resource, Rule { value: rule.value.amount, origin: rule.origin.clone() }))
    };
    policy.limits.iter().map(one).collect()
}

fn kept_absent(facts: &Facts, view: &View) -> BTreeSet<PathBuf> {
    let open = facts.absent_settings.iter().filter(|(name, real)| {
        (view.is_writable(name) || view.is_writable(real)) && !facts.named_writable.contains(real)
    });
    open.map(|(name, _)| name.clone()).collect()
}

/// The seals and denials within `grants` that hold, and the links that lead to them.
fn protected(facts: &Facts, view: &View, grants: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let seals = facts.found.seals.iter().map(|seal| &seal.path);
    let denied = facts.denials.iter();
    let mut protected = BTreeSet::new();
    for path in seals.chain(denied.map(|denial| &denial.path)) {
        let links = path.links.iter().map(|link| &link.at);
        protected.extend(links.filter(|link| view.at(link).is_some() || !view.is_writable(link)));
        // A frozen folder is not writable itself, and yet what it holds may be.
        if !view.is_writable(&path.real)
            && !view.paths_in(&path.real).any(|it| view.is_writable(it) && !grants.contains(it))
        {
            protected.insert(&path.real);
        }
    }
    protected
        .into_iter()
        .filter(|it| it.ancestors().any(|above| grants.contains(above)))
        .cloned()
        .collect()
}
