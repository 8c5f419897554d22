//! The few lines that say what a run changed.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use blackwall_changes::{Change, Draft, History, Part, Role, Run, Skip, git};
use blackwall_messages::{counted, say, some_of};
use blackwall_paths::Moment;
use blackwall_policy::DEFAULTS;
use blackwall_store::State;

/// One that the user can do nothing about is told once. A cap or a full disk is told each time.
pub fn tell_of_skipped(run: &Run, state: &State, project: &Path, quiet: bool) {
    for why in run.skipped.iter().map(|it| it.1).collect::<BTreeSet<_>>() {
        let paths = run.skipped.iter().filter(|it| it.1 == why).map(|it| short(&it.0, project));
        let mut names: Vec<_> = paths.map(|it| it.display().to_string()).collect();
        if why == Skip::Rebuilt {
            // A new `__pycache__` is no news.
            let last = names.iter().filter_map(|it| it.rsplit('/').next()).map(str::to_owned);
            names = last.collect::<BTreeSet<_>>().into_iter().collect();
        }
        let words = format!(
            "the snapshot leaves out {} ({why}), so `undo` cannot bring that back",
            some_of(names)
        );
        match why {
            Skip::OverTheCap | Skip::NoRoom => say(words),
            _ if quiet => {}
            _ => state.not_yet_said(project, &[words]).into_iter().for_each(say),
        }
    }
}

/// What waits for `apply` is told however quiet the launch, since it could otherwise go unnoticed.
pub fn tell(
    history: &History,
    run: &Run,
    project: &Path,
    draft: Option<&Draft>,
    quiet: bool,
) -> Result<()> {
    let mut made = Vec::new();
    for part in run.made() {
        made.extend(history.changes(part)?.into_iter().map(|it| (part.top.join(&*it.path), it)));
    }
    let (in_git, files): (Vec<_>, Vec<_>) =
        made.into_iter().partition(|it| git::locate(run, &it.0).is_some());
    let mut lines = describe(&files.into_iter().map(|it| it.1).collect::<Vec<_>>());
    let refs =
        in_git.iter().filter(|it| it.1.is_of_a_file()).filter_map(|it| git::locate(run, &it.0));
    let refs: BTreeSet<_> = refs.filter_map(|it| name_in_git(it.1)).collect();
    if !quiet && lines.len() + refs.len() > 0 {
        say(format_args!(
            "run {} changed {}",
            run.id,
            if lines.is_empty() { "no file".into() } else { lines.remove(0) }
        ));
        lines.extend((!refs.is_empty()).then(|| format!("in git: {}", some_of(refs))));
        lines.push(
            "`blackwall diff` shows the changes, and `blackwall undo` takes them back".into(),
        );
        lines.iter().for_each(|line| say(format_args!("  {line}")));
    }
    for part in run.waiting() {
        let changes = history.changes(part)?;
        match &part.role {
            Role::Draft(name) => {
                tell_of_draft(run, name, &changes, project, draft.is_some_and(Draft::has_commits))
            }
            Role::Memory(inside) => tell_of_memory(run, part, inside, &changes),
            _ => tell_of_held(&changes),
        }
    }
    Ok(())
}

fn tell_of_held(changes: &[Change]) {
    let files: Vec<_> = changes.iter().filter(|it| it.is_of_a_file()).collect();
    if let Some(first) = files.first() {
        say(format_args!(
            "these changes to sealed folders are held, and yours are as they were: {}",
            names(&files)
        ));
        say(format_args!(
            "  `blackwall diff` shows them, `blackwall apply {}` brings one over, and `blackwall discard` drops them",
            shlex::try_quote(&first.path.to_string_lossy()).unwrap_or_default()
        ));
    }
}

fn tell_of_memory(run: &Run, part: &Part, inside: &Path, changes: &[Change]) {
    let is_new = |it: &Change| {
        rustix::fs::lstat(inside.join(&*it.path))
            .is_ok_and(|it| Moment::of_change(&it) >= run.started())
    };
    if changes.iter().any(is_new) {
        say(format_args!(
            "the agent's memory inside has {} that yours lacks; `blackwall diff` shows that, and `blackwall apply` offers it",
            counted(part.files, "note")
        ));
    }
}

fn tell_of_draft(run: &Run, name: &str, changes: &[Change], project: &Path, has_commits: bool) {
    let mut lines = describe(changes);
    let first = if lines.is_empty() { "no file".into() } else { lines.remove(0) };
    say(format_args!("the draft {name} has changed {first}"));
    lines.extend(has_commits.then(|| "git's branches or tags".into()));
    let skipped =
        run.skipped.iter().map(|(path, why)| format!("{} ({why})", short(path, project).display()));
    lines.extend(
        (run.skipped_count > 0).then(|| format!("`apply` leaves out {}", some_of(skipped))),
    );
    lines.push(format!(
        "`blackwall diff` shows it, `blackwall apply` brings it over, `blackwall discard` drops it, and --draft={name} enters it again"
    ));
    lines.iter().for_each(|line| say(format_args!("  {line}")));
}

/// A count, and then a line for each kind of change. Nothing, if no file has changed.
fn describe(changes: &[Change]) -> Vec<String> {
    let files: Vec<_> = changes.iter().filter(|it| it.is_of_a_file()).collect();
    let run_later: Vec<_> =
        DEFAULTS.run_later.iter().flat_map(|it| glob::Pattern::new(it)).collect();
    let (later, others): (Vec<&Change>, Vec<_>) =
        files.iter().partition(|it| it.to.is_some() && runs_later(&run_later, &it.path));
    let of = |test: fn(&Change) -> bool| {
        others.iter().copied().filter(|it| test(it)).collect::<Vec<_>>()
    };
    let is_unsearched =
        |it: &&Change| it.from.as_ref().is_some_and(|it| it.is_folder() && it.skip().is_some());
    let groups = [
        ("these run later, so read them first", later),
        ("deleted", of(|it| it.to.is_none())),
        ("edited", of(|it| it.from.is_some() && it.to.is_some())),
        ("added", of(|it| it.from.is_none())),
        ("gone, and not in the snapshot", changes.iter().filter(is_unsearched).collect()),
    ];
    let lines = groups
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(words, group)| format!("{words}: {}", names(group)));
    let mut lines: Vec<_> = lines.collect();
    if !lines.is_empty() {
        lines.insert(0, counted(files.len(), "file"));
    }
    lines
}

fn runs_later(patterns: &[glob::Pattern], path: &Path) -> bool {
    let names: Vec<_> = path.iter().map(|it| it.to_string_lossy()).collect();
    let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
    let pairs = names.windows(2).map(|it| it.join("/"));
    let mut parts = names.iter().map(|it| it.to_string()).chain(pairs);
    path.iter().any(|it| DEFAULTS.protects(it))
        || parts.any(|part| patterns.iter().any(|it| it.matches_with(&part, options)))
}

fn name_in_git(path: &Path) -> Option<String> {
    match path.to_str()? {
        "HEAD" => Some("HEAD".into()),
        "index" => Some("what is staged".into()),
        "packed-refs" | "reftable/tables.list" => Some("the list of refs".into()),
        other => {
            other.strip_prefix("refs/").map(|it| it.strip_prefix("heads/").unwrap_or(it).into())
        }
    }
}

fn names(changes: &[&Change]) -> String {
    some_of(changes.iter().map(|it| it.path.display()))
}

fn short<'a>(path: &'a Path, project: &Path) -> &'a Path {
    path.strip_prefix(project).unwrap_or(path)
}
