//! Bringing commits over from a repository that a sandbox has written.
//!
//! One sandbox has git list that repository's refs and pack their objects. Another has the user's own
//! repository check the pack. Only the pack and the names pass between them. A branch only ever moves
//! forwards: where it cannot, the sandbox's version gets a name beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_changes::{Draft, History, Run, Scope};
use blackwall_messages::{say, some_of};
use blackwall_paths::files::{DRAFT_PREFIX, remove_all};
use blackwall_plan::Plan;
use blackwall_plan::git::{Repository, config};
use blackwall_policy::Policy;

use super::errand::{Errands, Place};
use super::{Project, staged};

const REF_LIMIT: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Nothing,
    Brought,
    /// Some came under other names, for the user to merge.
    Diverged,
    /// The same, for now: the branch that is checked out waits for held files to be applied.
    Held,
}

impl Outcome {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Diverged | Self::Held)
    }
}

#[derive(Default)]
struct Refs {
    /// For each branch, each tag, each stash and `HEAD`, the object that it names.
    ids: BTreeMap<String, String>,
    /// The branch that is checked out.
    head: Option<String>,
}

impl Refs {
    fn of(git: &Errands) -> Result<Self> {
        let listed = git.ask(&["show-ref", "--head"], "")?.unwrap_or_default();
        let is_wanted = |name: &str| {
            name == "HEAD"
                || ["refs/heads/", "refs/tags/", "refs/stash-"]
                    .iter()
                    .any(|it| name.starts_with(it))
        };
        let pairs =
            listed.lines().filter_map(|line| line.split_once(' ')).filter(|it| is_wanted(it.1));
        let mut ids: BTreeMap<_, _> =
            pairs.map(|(id, name)| (name.to_owned(), id.to_owned())).collect();
        if listed.lines().any(|it| it.ends_with(" refs/stash")) {
            let stashes = git
                .ask(&["rev-list", "--walk-reflogs", "refs/stash", "--"], "")?
                .unwrap_or_default();
            ids.extend(stashes.lines().map(|id| (format!("refs/stash-{id:.12}"), id.to_owned())));
        }
        let head = git.ask(&["symbolic-ref", "-q", "HEAD"], "")?.map(|it| it.trim_end().to_owned());
        let is_id = |id: &String| {
            [40, 64].contains(&id.len()) && id.bytes().all(|it| it.is_ascii_hexdigit())
        };
        let is_name = |name: &String| {
            is_wanted(name) && !name.contains(|it: char| it.is_control() || it == ' ')
        };
        ensure!(
            ids.values().all(is_id) && ids.keys().chain(&head).all(is_name),
            "git listed something that is no ref"
        );
        Ok(Self { ids, head })
    }
}

fn own_repository(project: &Project) -> Option<Repository> {
    Repository::at(&project.work_tree)
}

/// Has `record` cover the refs and the index, so that `undo` takes the commits back too.
pub(super) fn watch(project: &Project, history: &mut History, record: &mut Run) -> Result<()> {
    let Some(repository) = own_repository(project).filter(Repository::is_genuine) else {
        return Ok(());
    };
    let (common, mut scope) = (repository.common().real, Scope::default());
    let own = repository.folder.real.strip_prefix(&common).unwrap_or("".as_ref());
    for name in ["refs", "packed-refs", "reftable", "logs", "HEAD", "index"] {
        scope.set(name.as_ref(), true);
        scope.set(&own.join(name), true);
    }
    record.git_directories = vec![(&common).into(), (&repository.folder.real).into()];
    history.watch_tree(record, &common, scope, &|_| ())
}

/// The branch that is checked out moves only if `has_the_files`.
pub(super) fn bring_draft(
    project: &Project,
    policy: &Policy,
    plan: &Plan,
    draft: &Draft,
    has_the_files: bool,
) -> Result<Outcome> {
    let source = Errands::new(project, policy, Place::Draft(draft))?;
    let outcome =
        bring(project, policy, plan, &source, &format!("draft-{}", draft.name), has_the_files)?;
    // Once the files can follow, the branch may too.
    if has_the_files && outcome != Outcome::Held {
        draft.note_commits_as_fetched()?;
    }
    Ok(outcome)
}

/// The repository inside is removed once its commits are the user's.
pub(super) fn bring_new_repository(
    project: &Project,
    policy: &Policy,
    plan: &Plan,
) -> Result<Outcome> {
    let git = project.state.new_repository(&project.host.folder);
    ensure!(
        !project.is_in_use(),
        "a sandbox is running here, and has the repository that was made inside; end it first"
    );
    let outcome = bring(
        project,
        policy,
        plan,
        &Errands::new(project, policy, Place::Folder(&git))?,
        "sandbox",
        true,
    )?;
    if outcome == Outcome::Held {
        return Ok(outcome);
    }
    let settings = config::load(&git.join("config")).ok().flatten().unwrap_or_default();
    let sections = settings.sections().map(|it| it.header().name().to_string());
    let sections: std::collections::BTreeSet<_> =
        sections.filter(|it| it != "core" && it != "extensions").collect();
    if !sections.is_empty() {
        say(format_args!(
            "its settings for {} are not brought over; if you want them, set them here",
            some_of(sections)
        ));
    }
    remove_all(&git)?;
    Ok(outcome)
}

fn bring(
    project: &Project,
    policy: &Policy,
    plan: &Plan,
    source: &Errands,
    aside: &str,
    has_the_files: bool,
) -> Result<Outcome> {
    let theirs = Refs::of(source)?;
    let is_new = own_repository(project).is_none();
    if is_new {
        ensure!(
            !project.is_in_use(),
            "a sandbox is running here, and has sealed `.git`; end it first"
        );
        make_repository(&project.host.folder, &theirs).context("cannot make a repository here")?;
        say("made a repository here");
    }
    let host = Errands::new(project, policy, Place::Host)?;
    let ours = Refs::of(&host)?;
    // A branch says where HEAD is, unless HEAD is detached.
    let differs = |(name, id): &(&String, &String)| {
        ours.ids.get(*name) != Some(id) && (*name != "HEAD" || theirs.head.is_none())
    };
    let changed: Vec<_> = theirs.ids.iter().filter(differs).collect();
    ensure!(changed.len() <= REF_LIMIT, "more than {REF_LIMIT} branches and tags differ");
    if !changed.is_empty() {
        let wanted = changed.iter().map(|(_, id)| format!("{id}\n"));
        let wanted: String = wanted.chain(ours.ids.values().map(|id| format!("^{id}\n"))).collect();
        let objects =
            source.tell(&["rev-list", "--objects", "--ignore-missing", "--stdin"], &wanted)?;
        host.pipe(
            &["index-pack", "--strict", "--stdin"],
            source.pipe(&["pack-objects", "-q", "--stdout"], objects)?,
        )?;
    }

    let leads_to = |from: Option<&String>, to: &str| {
        from.map_or(Ok(true), |from| {
            host.ask(&["merge-base", "--is-ancestor", from, to], "").map(|it| it.is_some())
        })
    };
    let worktrees = host.ask(&["worktree", "list", "--porcelain"], "")?.unwrap_or_default();
    let is_checked_out =
        |name: &str| worktrees.lines().any(|line| line.strip_prefix("branch ") == Some(name));
    // The project's files are now those of the sandbox's HEAD, so the user's follows if it can.
    let (old, new) = (ours.ids.get("HEAD"), theirs.ids.get("HEAD"));
    let mut held = Vec::new();
    let follows = match theirs.head.as_ref().zip(new) {
        Some((branch, new))
            if has_the_files && (ours.head == theirs.head || !is_checked_out(branch)) =>
        {
            leads_to(old, new)? && leads_to(ours.ids.get(branch), new)? && {
                held = staged::held_between(project, plan, &host, old, new)?;
                if held.is_empty() { staged::move_index(&host, old, new) } else { false }
            }
        }
        _ => false,
    };
    let (mut commands, mut moved, mut diverged) = (String::new(), Vec::new(), Vec::new());
    for (name, id) in changed {
        let (own, is_branch) = (ours.ids.get(name), name.starts_with("refs/heads/"));
        let may_move = follows && theirs.head.as_ref() == Some(name) || !is_checked_out(name);
        let short = name.splitn(3, '/').last().unwrap_or(name);
        if is_branch && may_move && leads_to(own, id)?
            || name.starts_with("refs/tags/") && own.is_none()
        {
            commands +=
                &format!("update {name} {id} {}\n", own.cloned().unwrap_or("0".repeat(id.len())));
            moved.push(short);
        } else if !own.map_or(Ok(false), |own| leads_to(Some(id), own))? {
            let kind = if name.starts_with("refs/tags/") { "tags" } else { "heads" };
            // The user may have worked on one that an earlier `apply` left.
            let usual = format!("{aside}/{short}");
            let is_free = leads_to(ours.ids.get(&format!("refs/{kind}/{usual}")), id)?;
            let name = if is_free { usual } else { format!("{usual}-{id:.12}") };
            let own = ours.ids.get(&format!("refs/{kind}/{name}"));
            if leads_to(own, id)? {
                commands += &format!("update refs/{kind}/{name} {id}\n");
            }
            diverged.push((name, is_branch));
        }
    }
    host.tell(&["update-ref", "-m", "blackwall apply", "--stdin"], &commands)?;
    if !moved.is_empty() {
        say(format_args!("fetched the commits of {}", some_of(&moved)));
    }
    let switched = theirs.head.as_ref().filter(|_| follows && theirs.head != ours.head);
    if let Some(branch) = switched {
        host.tell(&["symbolic-ref", "-m", "blackwall apply", "HEAD", branch], "")?;
        say(format_args!("switched to the branch {}", branch.trim_start_matches("refs/heads/")));
    }
    if !diverged.is_empty() {
        say(format_args!(
            "these could not take the place of yours, so they are fetched under other names: {}",
            some_of(diverged.iter().map(|it| &it.0))
        ));
    }
    if let Some(first) = held.first() {
        say(format_args!(
            "your branch has not moved, since the commits change files that a tool outside may obey: {}; once yours are the same, as after `blackwall apply . {}`, it follows",
            some_of(held.iter().map(|it| project.host.short(it))),
            project.host.quoted(first)
        ));
    }
    Ok(match () {
        _ if !held.is_empty() => Outcome::Held,
        _ if diverged.iter().any(|it| it.1) => Outcome::Diverged,
        _ if commands.is_empty() && switched.is_none() && !is_new => Outcome::Nothing,
        _ => Outcome::Brought,
    })
}

/// Writes what `git init` would, apart from the samples of hooks.
fn make_repository(project: &Path, refs: &Refs) -> Result<()> {
    let is_sha256 = refs.ids.values().any(|id| id.len() == 64);
    let format = if is_sha256 { "1\n[extensions]\n\tobjectformat = sha256" } else { "0" };
    let config = format!(
        "[core]\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n\trepositoryformatversion = {format}\n"
    );
    let head = format!(
        "ref: {}\n",
        refs.head
            .as_deref()
            .filter(|it| it.starts_with("refs/heads/"))
            .unwrap_or("refs/heads/main")
    );
    // It is named at the end, so that git never sees half of it.
    let unsaved = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(project)?;
    let git = unsaved.path().join(".git");
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"] {
        fs::create_dir_all(git.join(folder))?;
    }
    for (name, text) in [("config", &*config), ("HEAD", &head), ("info/exclude", "")] {
        fs::write(git.join(name), text)?;
    }
    Ok(fs::rename(git, project.join(".git"))?)
}
