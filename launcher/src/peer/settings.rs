//! Another sandbox's settings: reading the user's files, and carrying them over to a lab.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use blackwall_paths::files::Lines;
use blackwall_paths::{Host, files};
use blackwall_reports::Location;
use serde_json::{Map, Value};

use super::lines::{self, LinesByPointer};
use super::paths::{anchor, carry};
use super::recipe::{Files, matches};

/// One of the user's files, with its paths still real.
#[derive(Clone)]
pub struct Source {
    pub scope: String,
    pub name: PathBuf,
    /// Where it goes in a lab, unless it is given to the program.
    place: Option<String>,
    /// What is kept of it.
    pub document: Value,
    lines: LinesByPointer,
}

impl Source {
    pub fn location(&self, host: &Host, pointer: &str) -> Option<Location> {
        let line = *self.lines.get(pointer)?;
        Some(crate::rules::location(host, &host.resolve(&self.name).real, line))
    }
}

/// An item of a list, or a key of a table, in the source that has this number.
pub struct Part {
    pub source: usize,
    pub pointer: String,
}

#[derive(Default)]
pub struct Settings {
    /// The one that counts most first.
    pub sources: Vec<Source>,
    /// Each file's place in a lab and what is kept of it, the one that counts most first.
    pub documents: Vec<(String, Value)>,
    /// What goes in the recipe's `given` file, or on the command line.
    pub given: Value,
    /// For the report: the files that were read, and what was left out.
    pub notes: Vec<String>,
    /// The system's folders of managed settings.
    pub system_folders: Vec<PathBuf>,
    profile: String,
}

impl Settings {
    /// Reads `file` alone, or else every file that the program would.
    pub fn load(host: &Host, files: &Files, file: Option<&Path>, default: &Value) -> Result<Self> {
        let mut settings = Self::default();
        let mut found = Vec::new();
        for (scope, pattern) in &files.layers {
            let real = real_path(host, files, pattern);
            let folder = real.with_file_name("");
            if pattern.starts_with('/')
                && folder.is_dir()
                && !settings.system_folders.iter().any(|it| folder.starts_with(it))
            {
                settings.system_folders.push(folder.clone());
            }
            for path in matching(&real) {
                let place = Path::new(pattern).with_file_name(path.file_name().unwrap_or_default());
                found.push((scope.as_str(), path, Some(place.display().to_string())));
            }
        }
        if let Some(file) = file {
            found = vec![scope_of(host, files, file, found)];
        }
        // In the home itself, the user's file is the project's too.
        let mut read = std::collections::HashSet::new();
        found.reverse();
        found.retain(|(_, path, _)| read.insert(host.resolve(path).real));
        found.reverse();
        if found.is_empty() {
            settings.notes.push(match default {
                Value::Null => "no settings file was found".to_owned(),
                _ => format!("no settings file was found, so these were used: {default}"),
            });
        }
        for (scope, path, place) in found {
            let name = host.short(&path);
            let (mut document, lines) =
                parse(&host.resolve(&path).real).with_context(|| format!("cannot use {name}"))?;
            let left = trim(files, &mut document).join(", ");
            let left = if left.is_empty() { left } else { format!(", without {left}") };
            settings.notes.push(format!("read {name} as {scope} settings{left}"));
            let place = place.filter(|place| Some(place) != files.given.as_ref());
            settings.sources.push(Source {
                scope: scope.into(),
                name: path,
                place,
                document,
                lines,
            });
        }
        Ok(settings.carried_over(host, files, default))
    }

    /// Makes the lab's documents from the sources.
    fn carried_over(mut self, host: &Host, files: &Files, default: &Value) -> Self {
        self.given = files.base.clone();
        merge(&mut self.given, if self.sources.is_empty() { default.clone() } else { Value::Null });
        for source in &self.sources {
            let document = carry(host, source.document.clone());
            match &source.place {
                Some(place) => self.documents.push((place.clone(), document)),
                None => merge(&mut self.given, anchor(&files.relative, document)),
            }
        }
        let profile = files.profile.as_ref().and_then(|pointer| self.get(pointer)?.as_str());
        self.profile = profile.unwrap_or_default().to_owned();
        self
    }

    /// What these settings come to with some parts taken out, and with more given.
    pub fn changed(
        &self,
        host: &Host,
        files: &Files,
        default: &Value,
        without: &[&Part],
        with: &Value,
    ) -> Self {
        let mut sources = self.sources.clone();
        // An item is only blanked at first, so that the pointers to those after it stay true.
        for Part { source, pointer } in without {
            sources[*source].document.pointer_mut(pointer).map(Value::take);
        }
        for Part { source, pointer } in without {
            let above = pointer.rsplit_once('/').map_or("", |(above, _)| above);
            match sources[*source].document.pointer_mut(above) {
                Some(Value::Array(items)) => items.retain(|it| !it.is_null()),
                Some(Value::Object(fields)) => fields.retain(|_, it| !it.is_null()),
                _ => {}
            }
        }
        let system_folders = self.system_folders.clone();
        let mut changed =
            Self { sources, system_folders, ..Self::default() }.carried_over(host, files, default);
        merge(&mut changed.given, anchor(&files.relative, with.clone()));
        changed
    }

    /// Where the setting at a pointer is written, in the file that counts most.
    pub fn location(&self, host: &Host, pointer: &str) -> Option<Location> {
        let pointer = pointer.replace("{profile}", &self.profile);
        self.sources.iter().find_map(|source| source.location(host, &pointer))
    }

    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// What each file has at a pointer, the one that counts most first.
    pub fn all(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        let pointer = pointer.replace("{profile}", &self.profile);
        let documents = self.documents.iter().map(|(_, document)| document);
        documents.chain([&self.given]).filter_map(move |document| document.pointer(&pointer))
    }

    fn get(&self, pointer: &str) -> Option<&Value> {
        self.all(pointer).next()
    }

    /// Whether `when` is on and `unless` is not. Each is a pointer or `POINTER=TEXT`, or several
    /// with `|` between them.
    pub fn fit(&self, when: Option<&String>, unless: Option<&String>) -> bool {
        let holds = |condition: &str| match condition.split_once('=') {
            Some((pointer, text)) => self.get(pointer).is_some_and(|value| value == text),
            None => self.get(condition).is_some_and(|value| value != false),
        };
        let is_on = |any: &String| any.split('|').any(holds);
        when.is_none_or(is_on) && !unless.is_some_and(is_on)
    }
}

/// Adds `more`. Lists are joined, and anything else of `more` stands.
pub fn merge(document: &mut Value, more: Value) {
    match (document, more) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, it)| merge(fields.entry(key).or_insert(Value::Null), it));
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (place, more) => *place = more,
    }
}

fn real_path(host: &Host, files: &Files, pattern: &str) -> PathBuf {
    let config = files.folder.as_ref().map(|(usual, variable)| {
        host.path_in(variable).unwrap_or_else(|| host.home.real.join(usual))
    });
    match pattern.split_once('/') {
        Some(("{config}", rest)) => config.unwrap_or_default().join(rest),
        Some(("{home}", rest)) => host.home.real.join(rest),
        Some(("{project}", rest)) => host.folder.join(rest),
        _ => pattern.into(),
    }
}

/// The files that the last part of `pattern` matches.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let glob = pattern.file_name().unwrap_or_default().to_string_lossy();
    let entries = pattern.with_file_name("").read_dir().into_iter().flatten().flatten();
    let entries = entries.filter(|entry| matches(&glob, &entry.file_name().to_string_lossy()));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|it| it.is_file()).collect();
    paths.sort_by(|one, other| other.cmp(one));
    paths
}

type Found<'a> = (&'a str, PathBuf, Option<String>);

/// Some keys count only in some scopes, so a file is tested in the scope that its path shows.
fn scope_of<'a>(host: &Host, files: &'a Files, file: &Path, found: Vec<Found<'a>>) -> Found<'a> {
    let (real, file) = (host.resolve(file).real, host.folder.join(file));
    let same = found.into_iter().rfind(|(_, path, _)| host.resolve(path).real == real);
    let alike = files.layers.iter().find(|(_, pattern)| {
        pattern.strip_prefix("{project}/").is_some_and(|rest| file.ends_with(rest))
    });
    let alike = alike.map(|(scope, place)| (scope.as_str(), file.clone(), Some(place.clone())));
    same.or(alike).unwrap_or(("the given", file, None))
}

fn parse(path: &Path) -> Result<(Value, LinesByPointer)> {
    let text = files::read_text(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    let document: Value = match is_toml {
        true => toml::from_str(text).map_err(|error| {
            let line = Lines::of(text).at(error.span().unwrap_or_default().start);
            anyhow!("line {line}: {}", error.message())
        })?,
        false if text.trim().is_empty() => Map::new().into(),
        false => serde_json::from_str(text).context(
            "it is not plain JSON, and the program would not apply it either; take out any comment or trailing comma",
        )?,
    };
    ensure!(document.is_object(), "it holds no JSON object");
    Ok((document, if is_toml { lines::of_toml(text) } else { lines::of_json(text) }))
}

/// Takes out all that could run something or hold a secret. Returns the names of that.
fn trim(files: &Files, document: &mut Value) -> Vec<String> {
    let mut left = Vec::new();
    if let Some(fields) = document.as_object_mut() {
        left.extend(fields.keys().cloned());
        left.retain(|key| !files.keep.iter().any(|glob| matches(glob, key)));
        fields.retain(|key, _| files.keep.iter().any(|glob| matches(glob, key)));
    }
    for (above, key) in files.drop.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
        let gone = document.pointer_mut(above).and_then(|it| it.as_object_mut()?.shift_remove(key));
        left.extend(gone.map(|_| format!("{}.{key}", above[1..].replace('/', "."))));
    }
    left
}
