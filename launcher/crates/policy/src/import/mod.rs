//! Turning Claude Code's or sandbox-runtime's settings into a policy.
//!
//! Whatever is not carried over as it stands gets a remark. Where the two differ, the result is
//! the stricter.

mod ceiling;
mod keys;
mod rules;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use blackwall_paths::Host;
use blackwall_paths::files::Lines;
use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use keys::Meaning;

use super::Setting;
use super::config::nearest;

#[derive(Default)]
pub struct Imported {
    pub settings: Vec<Setting>,
    pub remarks: Vec<String>,
    is_for_ceiling: bool,
    locks: ceiling::Locks,
}

struct Importer<'a> {
    host: &'a Host,
    /// What a path in the file may start from: the project, or the user's own `~/.claude`.
    source: PathBuf,
    lines: Lines,
    /// The key and the line that are being read.
    place: String,
    imported: Imported,
}

pub fn translate(host: &Host, file: &Path, text: &str, is_for_ceiling: bool) -> Result<Imported> {
    let text = text.trim_start_matches('\u{feff}');
    // A plain value would keep only the last of two keys with one name, and so could lose a denial.
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
        .map_err(|error| anyhow!("{error}"))?;
    let top =
        parsed.value.as_ref().and_then(Value::as_object).context("it holds no JSON object")?;
    let has = |keys: [&str; 2]| keys.iter().any(|key| top.get(key).is_some());
    let is_claudes = has(["sandbox", "permissions"]);
    ensure!(
        is_claudes || has(["filesystem", "network"]),
        "it has none of the keys sandbox, permissions, filesystem and network"
    );
    let users_folder = host.path_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| "~/.claude".into());
    let is_users =
        host.resolve(file).real == host.resolve(&users_folder.join("settings.json")).real;
    let source = if is_claudes && is_users { users_folder } else { PathBuf::new() };
    let mut importer = Importer {
        host,
        source,
        lines: Lines::of(text),
        place: String::new(),
        imported: Imported { is_for_ceiling, ..Imported::default() },
    };
    importer.object(top, if is_claudes { "" } else { "sandbox" }, "");
    if top
        .get_object("sandbox")
        .is_some_and(|sandbox| sandbox.get_boolean("enabled").is_none_or(|it| !it.value))
    {
        importer.imported.remarks.push(
            "sandbox.enabled is not true, so these rules did nothing; in Blackwall they will"
                .to_owned(),
        );
    }
    importer.sum_up();
    Ok(importer.imported)
}

impl Importer<'_> {
    fn remark(&mut self, words: impl std::fmt::Display) {
        self.imported.remarks.push(format!("{}: {words}", self.place));
    }

    fn add(&mut self, setting: Setting) {
        self.imported.settings.push(setting);
    }

    /// `kind` names the object as Claude Code's settings would, and `path` as this file does.
    fn object(&mut self, object: &Object, kind: &str, path: &str) {
        let join =
            |outer: &str, key: &str| format!("{outer}.{key}").trim_start_matches('.').to_owned();
        for property in &object.properties {
            let (key, value) = (property.name.as_str(), &property.value);
            let path = join(path, key);
            self.place = format!("line {}, {path}", self.lines.at(property.start()));
            let is_off = matches!(value, Value::BooleanLit(it) if !it.value)
                || value.as_array().is_some_and(|it| it.elements.is_empty());
            match keys::of(kind)
                .iter()
                .find(|(known, _)| *known == key)
                .map(|(_, meaning)| *meaning)
            {
                Some(Meaning::Holds) => match value.as_object() {
                    Some(inner) => self.object(inner, &join(kind, key), &path),
                    None => self.remark("it is no object, so nothing of it is imported"),
                },
                Some(Meaning::List(take)) => self.list(value, &path, take),
                Some(Meaning::Met) => {}
                Some(_) if is_off => {}
                Some(Meaning::Lock(lock)) if self.imported.is_for_ceiling => lock(&mut self.imported),
                Some(Meaning::Lock(_)) => self.remark(
                    "no equivalent: a config cannot bind its user; `import --ceiling` carries it over",
                ),
                Some(Meaning::NoEquivalent(why)) => {
                    self.remark(format_args!("no equivalent: {why}"))
                }
                Some(Meaning::Dangerous(why)) => {
                    self.remark(format_args!("dangerous, and left out: {why}"))
                }
                None if key == "$schema" => {}
                None if kind.is_empty()
                    && !key.starts_with("sand")
                    && !key.starts_with("perm")
                    && !["filesystem", "network"].contains(&key) =>
                {
                    self.remark("not about the sandbox, and left to the agent");
                }
                None => {
                    let nearest = nearest(key, keys::of(kind).iter().map(|(known, _)| *known));
                    self.remark(format_args!(
                        "unknown, so nothing of it is imported; the nearest key is `{nearest}`"
                    ));
                }
            }
        }
    }

    fn list(&mut self, value: &Value, path: &str, take: fn(&mut Importer, &str)) {
        for item in value.as_array().map_or(std::slice::from_ref(value), |list| &list.elements) {
            self.place = format!("line {}, {path}", self.lines.at(item.start()));
            // A credential is an object that names a path or a variable.
            let named = item
                .as_object()
                .filter(|_| path.contains("credentials"))
                .and_then(|it| it.get_string("path").or(it.get_string("name")));
            match item.as_string_lit().or(named).map(|text| text.value.trim()) {
                Some(text) if !text.is_empty() && !text.contains('\0') => take(self, text),
                _ => self.remark("an entry is no usable text, and is not imported"),
            }
        }
    }

    /// What holds for the file as a whole.
    fn sum_up(&mut self) {
        let Imported { settings, remarks, .. } = &mut self.imported;
        let denials = settings.iter().filter_map(|it| {
            if let Setting::Deny(path) = it { Some(path.as_path()) } else { None }
        });
        let denials: std::collections::HashSet<_> = denials.collect();
        for setting in settings.iter() {
            if let Setting::Read(path) | Setting::Write(path) = setting
                && let Some(denied) = path.ancestors().find(|above| denials.contains(above))
            {
                remarks.push(format!(
                    "{} stays hidden: in Blackwall the denial of {} beats a narrower grant",
                    path.display(),
                    denied.display()
                ));
            }
        }
        if settings.iter().any(|it| matches!(it, Setting::AllowHost(host) if !host.has_port())) {
            remarks.push("an allowed host with no port now means ports 80 and 443; write HOST:PORT for another".to_owned());
        }
    }
}
