//! `runs`: what is on record for a project.

use anyhow::Result;
use blackwall_changes::{Kind, Part, Role, Run};
use blackwall_messages::{counted, print, print_lines, say};
use blackwall_paths::Moment;
use blackwall_reports::text::clip;
use serde_json::{Value, json};

use super::Project;

pub fn run(json: bool) -> Result<()> {
    let project = Project::find(&[])?;
    let runs = project.history()?.map(|it| it.runs()).transpose()?.unwrap_or_default();
    if json {
        let runs: Vec<_> = runs.iter().map(as_json).collect();
        return Ok(print(&format!(
            "{:#}\n",
            json!({ "format": "blackwall-runs", "version": 1, "runs": runs })
        ))?);
    }
    if runs.is_empty() {
        say("no run of this project is on record");
        return Ok(());
    }
    let row = |id: &str, started: &str, ending: &str, changes: &str, command: &str| {
        format!("{id:<4} {started:<12} {ending:<8} {changes:<32} {command}")
    };
    let rows = runs.iter().map(|it| {
        row(&it.id.to_string(), &age(it), &ending(it), &changes(it), &clip(&it.title, 60))
    });
    Ok(print_lines([row("ID", "STARTED", "ENDED", "CHANGES", "COMMAND")].into_iter().chain(rows))?)
}

fn age(run: &Run) -> String {
    match (Moment::now().seconds() - run.started().seconds()).max(0) / 60 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn ending(run: &Run) -> String {
    match run.status {
        _ if run.is_running() => "running".into(),
        Some(status) => format!("exit {status}"),
        None => "killed".into(),
    }
}

fn files<'a>(parts: impl Iterator<Item = &'a Part>) -> usize {
    parts.map(|part| part.files).sum()
}

fn held(run: &Run) -> usize {
    files(run.waiting().filter(|it| !matches!(it.role, Role::Draft(_))))
}

fn changes(run: &Run) -> String {
    let made = run.made().next().map(|_| counted(files(run.made()), "file"));
    let drafted = run
        .draft()
        .map(|name| format!("draft {name}: {}", counted(files(run.waiting()) - held(run), "file")));
    let git = run.made().any(|it| it.touches_git).then(|| "git".to_owned());
    let held = (held(run) > 0).then(|| format!("{} held", held(run)));
    Some([made, git, drafted, held].into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("-".into())
}

fn as_json(run: &Run) -> Value {
    let skipped = run
        .skipped
        .iter()
        .map(|(path, why)| json!({ "path": path.to_string_lossy(), "why": why.to_string() }));
    json!({
        "id": run.id,
        "kind": match run.kind { Kind::Sandbox => "sandbox", Kind::Undo => "undo", Kind::Apply => "apply" },
        "command": run.title,
        "started": run.started().seconds(),
        "running": run.is_running(),
        "status": run.status,
        "changed": files(run.made()),
        "held": held(run),
        "draft": run.draft(),
        "drafted": files(run.waiting()) - held(run),
        "skipped": skipped.collect::<Vec<_>>(),
    })
}
