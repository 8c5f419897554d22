//! `status` and `exec`: the sandboxes that are running.

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use blackwall_confine::calls;
use blackwall_messages::{print, print_lines, say, some_of};
use blackwall_paths::Host;
use blackwall_plan::shell;
use blackwall_store::{Running, State};

use super::configure::outside;

pub fn status(json: bool) -> Result<()> {
    let host = outside()?;
    let running = State::of(&host).running();
    if json {
        let one = |it: &Running| serde_json::json!({ "id": it.id, "started": it.started, "project": it.project, "command": it.command, "backend": it.backend });
        let sandboxes: Vec<_> = running.iter().map(one).collect();
        let status = serde_json::json!({ "format": "blackwall-status", "version": 1, "sandboxes": sandboxes });
        return Ok(print(&format!("{status:#}\n"))?);
    }
    if running.is_empty() {
        say("no sandbox is running");
        return Ok(());
    }
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let width = running.iter().map(|it| it.project.chars().count()).max().unwrap_or(0);
    let row = |id: &str, age: &str, project: &str, command: &str| {
        format!("{id:<8} {age:<9} {project:<width$}  {command}")
    };
    let rows = running.iter().map(|it| {
        let age = now.saturating_sub_signed(it.started);
        let age = format!("{}:{:02}:{:02}", age / 3600, age / 60 % 60, age % 60);
        row(&it.id.to_string(), &age, &it.project, &it.command)
    });
    Ok(print_lines([row("ID", "RUNNING", "PROJECT", "COMMAND")].into_iter().chain(rows))?)
}

pub fn exec(id: Option<u32>, mut words: Vec<OsString>) -> Result<u8> {
    let host = outside()?;
    let state = State::of(&host);
    let Running { id, backend, .. } = choose(state.running(), id, &host)?;
    ensure!(
        backend != "seatbelt",
        "`exec` does not work on a Mac; start `blackwall shell` beside it"
    );
    let terminal = ["TERM", "COLORTERM"].map(|name| Some((name, host.variable(name)?.to_owned())));
    let mut variables: Vec<_> = terminal.into_iter().flatten().collect();
    if words.is_empty() {
        let program = host.variable("SHELL").unwrap_or("/bin/sh".as_ref());
        words = shell::command(program);
        variables.extend(shell::variables(program, &host.home.real));
    }
    let variables = variables.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let enter = || calls::enter(state.call_sandbox(id)?, words, variables);
    enter().with_context(|| format!("sandbox {id}"))
}

fn choose(mut running: Vec<Running>, id: Option<u32>, host: &Host) -> Result<Running> {
    if let Some(id) = id {
        let found = running.into_iter().find(|it| it.id == id);
        return found
            .with_context(|| format!("no sandbox {id} is running; `blackwall status` lists them"));
    }
    let is_project = |folder: &&Path| running.iter().any(|it| it.is_in(folder));
    let project = host.folder.ancestors().find(is_project).context(
        "no sandbox is running in this project; `blackwall status` lists the others, and --id picks one",
    )?;
    running.retain(|it| it.is_in(project));
    if running.len() > 1 {
        let each = running.iter().map(|it| format!("--id {} ({})", it.id, it.command));
        bail!("several sandboxes are running here; pick one: {}", some_of(each));
    }
    Ok(running.remove(0))
}
