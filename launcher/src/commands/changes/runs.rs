//! `runs`: what is on record for a project.

use std::collections::HashMap;

use anyhow::Result;
use blackwall_changes::{Kind, Part, Role, Run};
use blackwall_messages::{counted, print, print_lines, say};
use blackwall_paths::Moment;
use blackwall_reports::text::clip;
use blackwall_store::RunRecord;
use serde_json::{Value, json};

use super::Project;

/// How many of the runs that have no id the table shows.
const WITHOUT_ID: usize = 20;

/// One run, as the history of changes and the ledger know it. At least one of them does.
struct Listed {
    run: Option<Run>,
    record: Option<RunRecord>,
    started: i64,
    title: String,
    is_running: bool,
    status: Option<u8>,
}

pub fn run(json: bool) -> Result<()> {
    let mut runs = all(&Project::find_by_ledger()?)?;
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
    let hidden = runs.iter().filter(|it| it.run.is_none()).count().saturating_sub(WITHOUT_ID);
    runs.extract_if(.., |it| it.run.is_none()).take(hidden).for_each(drop);
    if hidden > 0 {
        say(format_args!("--json lists {} too", counted(hidden, "older run")));
    }
    let row = |id: &str, started: &str, ending: &str, changes: &str, command: &str| {
        format!("{id:<4} {started:<12} {ending:<8} {changes:<32} {command}")
    };
    let rows = runs.iter().map(|it| {
        let known = it.run.as_ref().map(|run| (run.id.to_string(), changes(run)));
        let (id, changes) = known.unwrap_or(("-".into(), "no snapshot".into()));
        row(&id, &age(it), &ending(it), &changes, &clip(&it.title, 60))
    });
    Ok(print_lines([row("ID", "STARTED", "ENDED", "CHANGES", "COMMAND")].into_iter().chain(rows))?)
}

/// Oldest first.
fn all(project: &Project) -> Result<Vec<Listed>> {
    let runs = project.history()?.map(|it| it.runs()).transpose()?.unwrap_or_default();
    let ledger = project.state.ledger(&project.host.folder)?;
    let mut records: HashMap<_, _> = ledger.into_iter().map(|it| (it.key.clone(), it)).collect();
    let of_run = |run: Run| Listed {
        record: records.remove(&run.started().0.to_string()),
        started: run.started().0,
        title: run.title.clone(),
        is_running: run.is_running(),
        status: run.status,
        run: Some(run),
    };
    let mut all: Vec<_> = runs.into_iter().map(of_run).collect();
    let running = project.state.running();
    all.extend(records.into_values().map(|record| Listed {
        run: None,
        started: record.key.parse().unwrap_or(Moment::at(record.started, 0).0),
        title: record.command.clone(),
        is_running: record.ended.is_none()
            && running.iter().any(|it| it.id == record.process && it.is_in(&project.host.folder)),
        status: record.status,
        record: Some(record),
    }));
    all.sort_by_key(|it| it.started);
    Ok(all)
}

fn age(run: &Listed) -> String {
    match (Moment::now().seconds() - Moment(run.started).seconds()).max(0) / 60 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

fn ending(run: &Listed) -> String {
    match run.status {
        _ if run.is_running => "running".into(),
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

/// What neither source knows of a run is `null`.
fn as_json(Listed { run, record, started, title, is_running, status }: &Listed) -> Value {
    let run = run.as_ref();
    let skipped = run.iter().flat_map(|it| &it.skipped);
    let skipped = skipped
        .map(|(path, why)| json!({ "path": path.to_string_lossy(), "why": why.to_string() }));
    let mut all = json!({
        "id": run.map(|it| it.id),
        "kind": match run.map_or(Kind::Sandbox, |it| it.kind) {
            Kind::Sandbox => "sandbox",
            Kind::Undo => "undo",
            Kind::Apply => "apply",
        },
        "command": title,
        "started": Moment(*started).seconds(),
        "running": is_running,
        "status": status,
        "changed": run.map(|it| files(it.made())),
        "held": run.map(held),
        "draft": run.and_then(Run::draft),
        "drafted": run.map(|it| files(it.waiting()) - held(it)),
        "skipped": skipped.collect::<Vec<_>>(),
    });
    if let Value::Object(fields) = json!(record.clone().unwrap_or_default()) {
        for (name, value) in fields.into_iter().filter(|(name, _)| name != "version") {
            if all.get(&name).is_none() {
                all[name] = if record.is_some() { value } else { Value::Null };
            }
        }
    }
    all
}
