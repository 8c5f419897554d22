//! The third step: checking the finished plan against the policy, at every launch.
//!
//! It shares no code with `resolve`, and not even the view's own lookups. It asks only whether the plan
//! is too open. So a mistake in resolving is a refusal to start, and not a hole.

mod ceiling;
mod credentials;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use blackwall_paths::{Pattern, ResolvedPath};
use blackwall_policy::{Git, Network, Policy, Reason};

use crate::facts::{Denial, DenialKind, Facts, GrantKind, SealKind};
use crate::{Access, Plan};

pub fn verify(policy: &Policy, facts: &Facts, plan: &Plan) -> Result<()> {
    let by_path = plan.view.entries().map(|(path, rule)| (path, &rule.value)).collect();
    let in_order = plan.view.entries().map(|(path, _)| path).collect();
    let entries = Entries { by_path, in_order };
    let checks = || {
        every_denial_was_found(policy, facts)?;
        denials_hold(facts, plan, &entries)?;
        nothing_denied_is_copied(facts, plan)?;
        agent_has_its_folders(plan, &entries)?;
        seals_hold(facts, plan, &entries)?;
        nothing_can_be_moved(facts, &entries)?;
        all_that_shows_was_granted(policy, facts, plan, &entries)?;
        private_paths_hold(policy, facts, &entries)?;
        changes_are_kept_apart(policy, facts, plan, &entries)?;
        credentials::stay_outside(policy, plan)?;
        limits_hold(policy, plan)?;
        network_was_granted(policy, facts, plan)?;
        variables_were_granted(facts, plan)?;
        ceiling::holds(policy, facts, plan, &entries)
    };
    checks().context(
        "the plan does not match the policy, so nothing was started; please report this bug",
    )
}

/// What a path is inside.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Nothing,
    Read,
    Write,
}

struct Entries<'a> {
    by_path: HashMap<&'a Path, &'a Access>,
    in_order: BTreeSet<&'a Path>,
}

impl Entries<'_> {
    /// What the sandbox can do with the host's own file at `path`.
    fn reach(&self, path: &Path) -> Reach {
        match path.ancestors().find_map(|above| self.by_path.get(above)) {
            Some(Access::Write | Access::Pinned) => Reach::Write,
            Some(
                Access::Read
                | Access::Sealed
                | Access::Held
                | Access::Shadowed(_)
                | Access::Index { .. }
                | Access::Socket
                | Access::Device,
            ) => Reach::Read,
            _ => Reach::Nothing,
        }
    }

    fn paths_in<'p>(&'p self, path: &'p Path) -> impl Iterator<Item = &'p Path> {
        self.in_order.range(path..).copied().take_while(move |it| it.starts_with(path))
    }

    /// Whether it can do that much with `path`, or with anything below it.
    fn reaches_in(&self, path: &Path, reach: Reach) -> bool {
        self.paths_in(path).chain([path]).any(|it| self.reach(it) >= reach)
    }

    /// Whether a private folder, file or copy is writable at `path`, or below it.
    fn keeps_in(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find(|it| self.by_path.contains_key(it));
        self.paths_in(path)
            .chain(nearest)
            .any(|it| matches!(self.by_path[it], Access::Private { .. } | Access::Held))
    }

    /// Whether the sandbox can rename or replace this name.
    fn is_loose(&self, path: &Path) -> bool {
        !self.by_path.contains_key(path) && self.reach(path) == Reach::Write
    }
}

fn every_denial_was_found(policy: &Policy, facts: &Facts) -> Result<()> {
    for (rules, kind) in
        [(&policy.deny, DenialKind::Hide), (&policy.deny_write, DenialKind::ReadOnly)]
    {
        let found = facts.denials.iter().filter(|denial| denial.kind == kind);
        let found: BTreeSet<_> = found.map(|denial| &denial.rule.value).collect();
        // A pattern may match nothing.
        for rule in rules.iter().filter(|rule| !Pattern::is_one(&rule.value)) {
            ensure!(found.contains(&rule.value), "the denial of {} is lost", rule.value.display());
        }
    }
    Ok(())
}

fn denials_hold(facts: &Facts, plan: &Plan, entries: &Entries) -> Result<()> {
    let shown_elsewhere: Vec<_> = entries
        .by_path
        .values()
        .filter_map(|access| match access {
            Access::Mapped { source, writable: false }
            | Access::Cache { warm: Some(source), .. } => Some(source),
            _ => None,
        })
        .collect();
    for denial in &facts.denials {
        let path = &denial.path.real;
        let is_open = match denial.kind {
            _ if denial.ends_at_file => can_open_below(denial, plan, entries),
            DenialKind::ReadOnly => entries.reaches_in(path, Reach::Write),
            DenialKind::Hide => {
                entries.reaches_in(path, Reach::Read)
                    || denial.is_absent && can_appear(path, facts, entries)
                    || shown_elsewhere.iter().any(|it| it.starts_with(path) || path.starts_with(it))
            }
        };
        let is_kept =
            denial.rule.origin.is_asked_for() && !denial.ends_at_file && entries.keeps_in(path);
        ensure!(
            !is_open && !is_kept,
            "{} is denied ({}), and yet open",
            path.display(),
            denial.rule.origin
        );
    }
    for folder in &facts.unwritable_folders {
        let holds = entries.reach(folder) != Reach::Write;
        ensure!(holds, "a denied name can appear in {}", folder.display());
    }
    Ok(())
}

/// Without them, it would start without the user's guards.
fn agent_has_its_folders(plan: &Plan, entries: &Entries) -> Result<()> {
    for path in plan.agent.iter().flat_map(|it| &it.folders).map(|it| &*it.inside) {
        let holds = matches!(entries.by_path.get(path), Some(Access::Mapped { .. }));
        ensure!(holds, "the agent's folder {} is lost", path.display());
    }
    Ok(())
}

fn nothing_denied_is_copied(facts: &Facts, plan: &Plan) -> Result<()> {
    let hidden = facts.denials.iter().filter(|it| it.kind == DenialKind::Hide && !it.ends_at_file);
    for path in hidden.map(|denial| &denial.path.real) {
        let seeds = plan.seeds.iter().map(|it| &**it);
        let mut sources = plan.agent.iter().flat_map(|agent| agent.sources()).chain(seeds);
        let is_copied = sources.any(|it| it.starts_with(path) || path.starts_with(it));
        ensure!(!is_copied, "{} is denied, and yet copied in", path.display());
    }
    Ok(())
}

/// Whether a folder would be open that the sandbox or the host put in the place of a denial's file.
fn can_open_below(denial: &Denial, plan: &Plan, entries: &Entries) -> bool {
    let file = &*denial.path.real;
    let closed = plan.denied_below.get(file);
    let is_guarded = entries.by_path.get(file).is_some_and(|it| it.is_guard());
    let in_folder = entries.reach(file.parent().unwrap_or(file)).min(entries.reach(file));
    entries.is_loose(file)
        || match denial.kind {
            DenialKind::Hide => {
                in_folder >= Reach::Read && !(is_guarded && closed == Some(&Access::Hidden))
            }
            DenialKind::ReadOnly => in_folder == Reach::Write && closed.is_none(),
        }
}

/// A read-only folder takes no placeholder, so nothing can be mounted at a name that it lacks.
fn can_appear(absent: &Path, facts: &Facts, entries: &Entries) -> bool {
    let nearest = absent.ancestors().find_map(|above| entries.by_path.get(above));
    let folder = absent.ancestors().find(|above| facts.listings.contains_key(*above));
    matches!(nearest, Some(Access::Hidden | Access::Frozen { .. }))
        && folder.is_some_and(|folder| entries.reach(folder) == Reach::Read)
}

fn seals_hold(facts: &Facts, plan: &Plan, entries: &Entries) -> Result<()> {
    let open = plan.open_repositories.iter().flat_map(|it| [&it.folder, &it.common]);
    let open: BTreeSet<_> = open.collect();
    for seal in facts.found.seals.iter().filter(|seal| seal.kind != SealKind::Links) {
        let path = &seal.path.real;
        let is_open_for_commits = seal.kind == SealKind::Git && open.contains(path);
        let holds =
            entries.reach(path) != Reach::Write || is_open_for_commits || is_named(facts, path);
        ensure!(holds, "{} must be sealed, and is writable", path.display());
    }
    for (name, real) in &facts.absent_settings {
        let holds = entries.reach(real) != Reach::Write
            || plan.kept_absent.contains(name)
            || is_named(facts, real);
        ensure!(holds, "{} must stay absent, and is not watched", name.display());
    }
    Ok(())
}

/// Whether `-w` names a path, or the `.git` that holds it.
fn is_named(facts: &Facts, path: &Path) -> bool {
    let mut candidates =
        path.ancestors().filter(|it| *it == path || it.file_name() == Some(".git".as_ref()));
    candidates.any(|it| facts.named_writable.contains(it))
}

/// A path is protected only if no folder or link on the way to it can be replaced.
fn nothing_can_be_moved(facts: &Facts, entries: &Entries) -> Result<()> {
    let seals =
        facts.found.seals.iter().map(|seal| &seal.path).filter(|it| !is_named(facts, &it.real));
    let read_only =
        facts.found.grants.iter().filter(|it| it.kind == GrantKind::Read).map(|it| &it.path);
    let paths = seals.chain(read_only).chain(facts.denials.iter().map(|denial| &denial.path));
    let steps = paths.flat_map(|ResolvedPath { links, detours, .. }| {
        links.iter().map(|link| &link.at).chain(detours)
    });
    let in_writable =
        |path: &&Path| path.parent().is_some_and(|it| entries.reach(it) == Reach::Write);
    for path in steps.map(|it| &**it).chain(entries.in_order.iter().copied()).filter(in_writable) {
        if let Some(loose) = path.ancestors().find(|above| entries.is_loose(above)) {
            bail!("{} leads to a protected path, and can be replaced", loose.display());
        }
        // Only a guarded entry is put back when the host replaces its file.
        let is_unguarded = matches!(
            entries.by_path.get(path),
            Some(
                Access::Read
                    | Access::Frozen { guarded: false }
                    | Access::Private { guarded: false, .. }
            )
        );
        ensure!(!is_unguarded, "{} is not guarded", path.display());
    }
    Ok(())
}

fn all_that_shows_was_granted(
    policy: &Policy,
    facts: &Facts,
    plan: &Plan,
    entries: &Entries,
) -> Result<()> {
    let agent = facts.agent.as_ref();
    let grants = facts.found.grants.iter().chain(agent.iter().flat_map(|agent| &agent.linked));
    let (mut readable, mut named, mut sockets, mut warm) =
        (BTreeSet::new(), BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    let (mut private, mut devices) = (BTreeSet::new(), BTreeSet::new());
    for grant in grants {
        let path = &*grant.path.real;
        // Of the grants at one path, the one with the highest rank says whether it is writable.
        let rank = match &grant.kind {
            GrantKind::InRoot { writable } => (0, *writable),
            GrantKind::Project if path == facts.project => (1, true),
            GrantKind::Drafted
                if plan.draft.iter().flat_map(|it| &it.tops).any(|it| it == path) =>
            {
                (1, true)
            }
            GrantKind::Read => (2, false),
            GrantKind::Write if facts.named_writable.contains(path) => (3, true),
            GrantKind::System | GrantKind::Implied { planted: None } => {
                readable.insert(path);
                continue;
            }
            GrantKind::Socket => {
                sockets.insert(path);
                continue;
            }
            GrantKind::Private(source) | GrantKind::PrivateInHome(source) => {
                private.insert((path, source));
                continue;
            }
            GrantKind::Gpu if policy.gpu.as_ref().is_some_and(|rule| rule.value) => {
                devices.insert(path);
                continue;
            }
            GrantKind::Cache { warm: source, .. } => {
                warm.extend(source);
                continue;
            }
            _ => continue,
        };
        readable.insert(path);
        named.entry(path).and_modify(|it| *it = rank.max(*it)).or_insert(rank);
    }
    for open in &plan.open_repositories {
        let may_commit = policy.git.as_ref().is_some_and(|rule| rule.value == Git::Commit);
        let is_known = facts.repositories.iter().any(|it| {
            it.paths.common == open.common
                && [&it.paths.folder, &it.paths.common].contains(&&open.folder)
        });
        ensure!(may_commit && is_known, "{} is open for commits", open.folder.display());
        named.extend([&*open.folder, &*open.common].map(|folder| (folder, (4, true))));
    }
    let git = facts.project.join(".git");
    private.extend(facts.new_repository.iter().map(|store| (&*git, store)));
    warm.extend(agent.iter().flat_map(|it| &it.caches).flat_map(|it| &it.warm));
    // A read-only grant in a writable one must hold too, whether or not it has an entry.
    for path in entries.in_order.iter().chain(named.keys()) {
        let is_granted = match (entries.by_path.get(path), entries.reach(path)) {
            (Some(Access::Socket), _) => sockets.contains(path),
            (Some(Access::Device), _) => devices.contains(path),
            (Some(Access::Private { source, .. }), _) => private.iter().any(|(top, store)| {
                path.strip_prefix(top).is_ok_and(|rest| store.join(rest) == *source)
            }),
            (Some(Access::Mapped { source, writable: true }), _) => {
                agent.is_some_and(|it| source.starts_with(&it.agent.private))
            }
            (Some(Access::Mapped { source, writable: false }), _) => {
                let mut shared = agent.iter().flat_map(|it| &it.shared).flat_map(|it| &it.source);
                shared.any(|shared| source.starts_with(shared))
            }
            (Some(Access::Cache { warm: Some(source), .. }), _) => warm.contains(source),
            (_, Reach::Write) => {
                path.ancestors().find_map(|it| named.get(it)).is_some_and(|(_, writable)| *writable)
            }
            (_, Reach::Read) => path.ancestors().any(|above| readable.contains(above)),
            (_, Reach::Nothing) => true,
        };
        ensure!(is_granted, "{} is more open than any grant makes it", path.display());
    }
    Ok(())
}

fn private_paths_hold(policy: &Policy, facts: &Facts, entries: &Entries) -> Result<()> {
    let grants = facts.found.grants.iter().filter(|it| matches!(it.kind, GrantKind::Private(_)));
    let asked: Vec<_> = grants.filter(|it| it.origin != Reason::Husky.into()).collect();
    for (index, rule) in policy.private.iter().enumerate() {
        let holds =
            asked.get(index).is_some_and(|it| entries.reach(&it.path.real) == Reach::Nothing);
        ensure!(holds, "{} is not private", rule.value.display());
    }
    Ok(())
}

fn changes_are_kept_apart(
    policy: &Policy,
    facts: &Facts,
    plan: &Plan,
    entries: &Entries,
) -> Result<()> {
    let tops = plan.draft.as_ref().map_or(&[][..], |it| &it.tops);
    // Discovery leaves out the seals of what it takes for drafted.
    let holds = tops == facts.drafted && policy.draft.is_some() == tops.contains(&facts.project);
    ensure!(holds, "--draft is lost");
    let is_asked_for = policy.snapshot.as_ref().is_some_and(|rule| rule.value);
    ensure!(!is_asked_for || plan.takes_snapshot || plan.draft.is_some(), "--snapshot is lost");
    for (path, _) in entries.by_path.iter().filter(|it| **it.1 == Access::Held) {
        ensure!(facts.holdable.contains_key(*path), "{} may not be copied", path.display());
    }
    Ok(())
}

fn limits_hold(policy: &Policy, plan: &Plan) -> Result<()> {
    for (resource, rule) in &policy.limits {
        let holds = plan.limits.get(resource).is_some_and(|it| it.value <= rule.value.amount);
        ensure!(holds, "--{} is lost", resource.key());
    }
    Ok(())
}

fn network_was_granted(policy: &Policy, facts: &Facts, plan: &Plan) -> Result<()> {
    let Some(rules) = &plan.network else { return Ok(()) };
    let mode = policy.network.as_ref().map(|rule| rule.value).unwrap_or_default();
    ensure!(mode != Network::None, "there is a network");
    ensure!(rules.public.is_none() || mode == Network::Public, "every public address is allowed");
    let may_share = policy.share_loopback.as_ref().is_some_and(|rule| rule.value);
    ensure!(rules.shared_loopback.is_none() || may_share, "the loopback is shared");
    let may_ask = policy.system_trust.as_ref().is_some_and(|rule| rule.value);
    ensure!(rules.system_trust.is_none() || may_ask, "the trust service is in reach");
    ensure!(rules.any_listener.is_none() || facts.signs_in_at_any_port(), "any port can be bound");

    let hosts: BTreeSet<_> =
        policy.hosts.iter().chain(&facts.found.hosts).map(|it| &it.value).collect();
    for host in rules.hosts.keys() {
        ensure!(hosts.contains(host), "{host} is allowed");
    }
    let by_name = hosts.iter().filter_map(|host| host.localhost_ports()).flatten().copied();
    let ports: BTreeSet<_> =
        policy.host_ports.iter().map(|rule| rule.value).chain(by_name).collect();
    for port in rules.host_ports.keys() {
        ensure!(ports.contains(port), "port {port} of the host is open");
    }
    let sign_in = facts.agent.as_ref().and_then(|agent| agent.sign_in_port);
    let published = policy.published.iter().flat_map(|rule| rule.value.pairs());
    let published: BTreeSet<_> = published.chain(sign_in.map(|port| (port, port))).collect();
    for (port, inside) in &rules.published {
        ensure!(published.contains(&(*port, inside.value)), "port {port} is published");
    }
    for rule in &policy.denied_hosts {
        ensure!(rules.denied.contains_key(&rule.value), "{} is not refused", rule.value);
    }
    Ok(())
}

fn variables_were_granted(facts: &Facts, plan: &Plan) -> Result<()> {
    let names: BTreeSet<_> = facts.found.variables.iter().map(|(name, _)| name).collect();
    let folders = facts.agent.iter().flat_map(|it| it.agent.profile.folders());
    let of_agent: Vec<_> = folders.filter_map(|(_, it)| it.variable.as_deref()).collect();
    for name in plan.environment.keys() {
        ensure!(
            names.contains(name) || of_agent.iter().any(|it| name == *it),
            "${} gets in",
            name.display()
        );
    }
    Ok(())
}
