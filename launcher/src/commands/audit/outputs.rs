//! Where an audit's reports go.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Report, html, json, junit, terminal};

use crate::cli::AuditOptions;
use crate::files;
use crate::host::Host;
use crate::message::print;
use crate::plan::{End, trace_unbent};

type Render = fn(&Report) -> String;

pub struct Outputs {
    files: BTreeMap<PathBuf, Render>,
    colour: bool,
}

impl Outputs {
    /// Finds out before the audit runs whether its reports can be written.
    pub fn check(host: &Host, options: &AuditOptions) -> Result<Self> {
        let formats: [(_, Render); 3] = [
            (&options.junit, junit::render),
            (&options.json, json::render),
            (&options.html, html::render),
        ];
        let mut files = BTreeMap::new();
        for (path, render) in formats {
            let Some(path) = path else { continue };
            let real = real_path(host, path)
                .with_context(|| format!("cannot write a report to {}", path.display()))?;
            ensure!(
                files.insert(real, render).is_none(),
                "two reports name the same file, {}; give each its own",
                path.display()
            );
        }
        let colour = std::io::stdout().is_terminal() && host.variable("NO_COLOR").is_none();
        Ok(Self { files, colour })
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        print(&terminal::render(report, self.colour))?;
        self.files.iter().try_for_each(|(file, render)| {
            files::save(file, render(report).as_bytes(), 0o666)
                .with_context(|| format!("cannot write {}", file.display()))
        })
    }
}

fn real_path(host: &Host, path: &Path) -> Result<PathBuf> {
    ensure!(!host.folder.join(path).is_symlink(), "it is a link; name the file itself");
    let route = trace_unbent(host, path)?;
    ensure!(
        route.end == End::Missing || route.real.is_file(),
        "it is not a regular file; name one"
    );
    let folder = route.real.parent().context("it has no folder")?;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)
        .context("choose a folder that exists and that you can write")?;
    Ok(route.real)
}
