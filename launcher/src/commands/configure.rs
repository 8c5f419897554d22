//! `init` and `import`: the commands that write a policy.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_messages::{print, say};
use blackwall_paths::Host;
use blackwall_paths::files::{is_stream, open_real, read_stream, read_text, temp_file_in};
use blackwall_policy::{PROJECT_FILE, config};
use blackwall_store::placeholder;
use rustix::fs::OFlags;

const TEMPLATE: &[u8] = include_bytes!("../../profiles/template.toml");

/// The host, for a command that decides what sandboxes may do.
pub fn outside() -> Result<Host> {
    let host = Host::current()?;
    ensure!(
        host.variable("BLACKWALL").is_none()
            && !std::path::Path::new(blackwall_plan::OWN_FOLDER).exists(),
        "this has no effect inside a sandbox; run it outside"
    );
    Ok(host)
}

pub fn init(user: bool) -> Result<()> {
    let host = outside()?;
    let path = if user { blackwall_plan::user_file(&host) } else { host.folder.join(PROJECT_FILE) };
    let name = host.short(&path);
    ensure!(
        !path.is_dir(),
        "{name} is a folder, as it is while a sandbox runs here; end that, or run `blackwall clean`"
    );
    ensure!(placeholder::is_no_file(&path), "{name} exists already; edit it");
    let write = || {
        // A running sandbox's seal stays on a placeholder that is written in place.
        if let Ok(file) = open_real(&path, OFlags::WRONLY) {
            return Ok(std::fs::File::from(file).write_all(TEMPLATE)?);
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut temporary = temp_file_in(folder, 0o666)?;
        temporary.write_all(TEMPLATE)?;
        anyhow::Ok(temporary.persist_noclobber(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {name}"))?;
    say(format_args!("wrote {name}"));
    Ok(())
}

pub fn import(file: &Path, as_ceiling: bool) -> Result<()> {
    let host = Host::current()?;
    let import =
        || blackwall_policy::import::translate(&host, file, &read_named(file)?, as_ceiling);
    let mut imported = import().with_context(|| format!("cannot import {}", file.display()))?;
    let text =
        if as_ceiling { imported.as_ceiling()? } else { config::render(&imported.settings)? };
    imported.remarks.iter().for_each(say);
    Ok(print(&text)?)
}

/// Reads a file that is only to be looked at. It may be a pipe, or `/dev/null`.
pub fn read_named(file: &Path) -> std::io::Result<String> {
    if is_stream(file) || file == "/dev/null" {
        read_stream(file)
    } else {
        read_text(&file.canonicalize()?)
    }
}
