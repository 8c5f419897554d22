//! `report`: render saved results again. The audit's own reports go the same way.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use blackwall_messages::print;
use blackwall_paths::{End, Host, files};
use blackwall_plan::resolve_named;
use blackwall_reports::{Report, SideBySide, html, json, junit, markdown, sarif, terminal};

use crate::cli::OutputOptions;

const SIZE_LIMIT: u64 = 64 << 20;
const COLUMN_LIMIT: usize = 26;

#[derive(Clone, Copy)]
enum Format {
    Junit,
    Json,
    Html,
    Markdown,
    Sarif,
}

pub struct Outputs {
    files: BTreeMap<PathBuf, Format>,
    colour: bool,
}

pub fn run(saved: &[PathBuf], options: &OutputOptions) -> Result<()> {
    ensure!(saved.len() <= COLUMN_LIMIT, "at most {COLUMN_LIMIT} reports fit side by side");
    let host = Host::current()?;
    let outputs = Outputs::check(&host, options)?;
    if let Some(file) =
        saved.iter().find(|file| outputs.files.contains_key(&host.resolve(file).real))
    {
        anyhow::bail!("{} would be written over; name another file to write", file.display());
    }
    let reports = saved.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?;
    if let [report] = &reports[..] {
        return outputs.write(report);
    }
    ensure!(
        options.junit.is_none() && options.json.is_none() && options.sarif.is_none(),
        "JUnit, JSON and SARIF hold one audit each; for a table of several, use --html or --markdown"
    );
    let stem = |file: &PathBuf| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut names: Vec<_> = saved.iter().map(stem).collect();
    if names.iter().collect::<std::collections::HashSet<_>>().len() < names.len() {
        names = saved.iter().map(|file| file.display().to_string()).collect();
    }
    let table = SideBySide::new(names.into_iter().zip(&reports).collect());
    outputs.write_each(terminal::side_by_side(&table, outputs.colour), |format| match format {
        Format::Html => html::side_by_side(&table),
        _ => markdown::side_by_side(&table),
    })
}

pub fn read(path: &Path) -> Result<Report> {
    let read = || -> Result<Report> {
        let contents = files::read_real(&path.canonicalize()?, SIZE_LIMIT)?;
        Ok(json::parse(&String::from_utf8(contents).context("it is not UTF-8")?)?)
    };
    read().with_context(|| format!("cannot use {} as a report", path.display()))
}

impl Outputs {
    /// Finds out before the audit runs whether its reports can be written.
    pub fn check(host: &Host, options: &OutputOptions) -> Result<Self> {
        let formats = [
            (&options.junit, Format::Junit),
            (&options.json, Format::Json),
            (&options.html, Format::Html),
            (&options.markdown, Format::Markdown),
            (&options.sarif, Format::Sarif),
        ];
        let mut files = BTreeMap::new();
        for (path, format) in formats {
            let Some(path) = path else { continue };
            let real = real_path(host, path)
                .with_context(|| format!("cannot write a report to {}", path.display()))?;
            ensure!(
                files.insert(real, format).is_none(),
                "two reports name the same file, {}; give each its own",
                path.display()
            );
        }
        let colour = std::io::stdout().is_terminal() && host.variable("NO_COLOR").is_none();
        Ok(Self { files, colour })
    }

    /// Whether the JSON report is to take the place of `file`. No other format may.
    pub fn replaces_json(&self, host: &Host, file: &Path) -> Result<bool> {
        let format = self.files.get(&host.resolve(file).real);
        ensure!(
            format.is_none_or(|it| matches!(it, Format::Json)),
            "{} would be written over; name another file to write",
            file.display()
        );
        Ok(format.is_some())
    }

    pub fn drop_json(&mut self) {
        self.files.retain(|_, format| !matches!(format, Format::Json));
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        self.write_each(terminal::render(report, self.colour), |format| match format {
            Format::Junit => junit::render(report),
            Format::Json => json::render(report),
            Format::Html => html::render(report),
            Format::Markdown => markdown::render(report),
            Format::Sarif => sarif::render(report),
        })
    }

    fn write_each(&self, shown: String, render: impl Fn(Format) -> String) -> Result<()> {
        print(&shown)?;
        self.files.iter().try_for_each(|(file, format)| {
            files::save(file, render(*format).as_bytes(), 0o666)
                .with_context(|| format!("cannot write {}", file.display()))
        })
    }
}

fn real_path(host: &Host, path: &Path) -> Result<PathBuf> {
    ensure!(!host.folder.join(path).is_symlink(), "it is a link; name the file itself");
    let route = resolve_named(host, path)?;
    ensure!(
        route.end == End::Missing || route.real.is_file(),
        "it is not a regular file; name one"
    );
    let folder = route.real.parent().context("it has no folder")?;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)
        .context("choose a folder that exists and that you can write")?;
    Ok(route.real)
}
