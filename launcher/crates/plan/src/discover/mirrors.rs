//! The user's own settings for a package manager: its mirrors carry over, and its tokens do not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use blackwall_messages::some_of;
use blackwall_policy::preset::{Format, Settings};
use blackwall_policy::{HostPattern, Origin, Preset, Rule};
use configparser::ini::{Ini, IniDefault};
use toml::Value;
use url::Url;
use xmltree::{Element, XMLNode};

use super::Scope;
use super::credentials::registries::Tokens;
use super::presets::{locate, made_file};
use super::urls::{holds_credentials, without_credentials};
use crate::facts::Findings;
use crate::network::service_at;

pub fn of(scope: &Scope, preset: &Preset, origin: &Origin) -> Findings {
    let mut found = Findings::default();
    let is_brokering = preset.brokers_tokens && scope.policy.has_network();
    let mut tokens = is_brokering.then(|| Tokens { scope, origin, found: Findings::default() });
    for name in &preset.mirror_variables {
        let Some(value) = scope.host.variable(name).and_then(|value| value.to_str()) else {
            continue;
        };
        let Some((value, urls)) = cleaned(value, tokens.as_mut()) else {
            found.notes.push(unclear(&format!("${name}")));
            continue;
        };
        found.set_variable(name, value, origin.clone());
        found.hosts.extend(hosts(&urls, &format!("${name}")));
    }
    for settings in &preset.settings {
        let Some(path) = locate(scope, &settings.from) else { continue };
        let Some(file) = scope.users_settings(&path, &mut found) else { continue };
        let inside = settings.to.as_ref().and_then(|place| locate(scope, place));
        // Where the user shows the file itself, its tokens are inside.
        let tokens = tokens.as_mut().filter(|_| !scope.is_granted_by_name(&file.resolved().real));
        let mut filter = Filter {
            settings,
            path: &path,
            tokens,
            mirrors: Vec::new(),
            left_out: BTreeSet::new(),
            unclear: BTreeSet::new(),
            with_variables: BTreeSet::new(),
        };
        match file.read_text().map_err(Into::into).and_then(|text| filter.file(&text)) {
            Ok(text) => {
                found.merge(made_file(scope, inside.as_ref().unwrap_or(&path), text, origin))
            }
            Err(error) => found.notes.push(format!("{} is left out: {error:#}", path.display())),
        }
        let place = |key| format!("{key} in {}", scope.host.short(&path));
        found.notes.extend(filter.unclear.iter().map(|key| unclear(&place(key))));
        found.once.extend(filter.with_variables.iter().map(|key| {
            format!(
                "{} names a variable; pass that with --env, and allow the mirror's host",
                place(key)
            )
        }));
        if !filter.left_out.is_empty() {
            found.once.push(format!(
                "these settings in {} do not carry over, since they may hold secrets: {}",
                scope.host.short(&path),
                some_of(&filter.left_out)
            ));
        }
        found.hosts.extend(hosts(&filter.mirrors, &scope.host.short(&file.resolved().real)));
    }
    tokens.into_iter().for_each(|it| found.merge(it.found));
    found
}

fn hosts(urls: &[Url], source: &str) -> Vec<Rule<HostPattern>> {
    let origin = Origin::Profile(format!("a mirror in {source}"));
    let patterns = urls.iter().filter_map(|url| service_at(url.as_str()));
    patterns.map(|value| Rule { value, origin: origin.clone() }).collect()
}

/// With `tokens`, a stand-in takes the place of a user and a password.
fn cleaned(text: &str, mut tokens: Option<&mut Tokens>) -> Option<(String, Vec<Url>)> {
    without_credentials(text, |real, url| tokens.iter_mut().for_each(|it| it.in_url(real, url)))
}

/// It is said at every launch, since the tool may now fetch from a public registry.
fn unclear(mirror: &str) -> String {
    format!(
        "{mirror} is left out, since a password could not be told from the rest of it; give only URLs there, and percent-encode the password"
    )
}

/// As much of a key as is safe to print. A line with the wrong delimiter has its value in its key.
fn printable(key: &str) -> String {
    // Of a key such as `//registry.example/path/:_authToken`, only the end is told.
    let end = key.find(":_").or(key.rfind(':').filter(|_| key.starts_with("//")));
    let rest = key[end.unwrap_or(0)..].trim_start_matches(':');
    rest.split(|it: char| it.is_whitespace() || ":/".contains(it)).next().unwrap_or_default().into()
}

/// The value of a line, without its comment and its quotes. A `;` or `#` within a word starts no comment.
fn plain_value(value: &str) -> String {
    let uncommented = |line: &'_ str| {
        let mut marks = line.match_indices([';', '#']).map(|it| it.0);
        let end = marks.find(|at| line[..*at].chars().last().is_none_or(char::is_whitespace));
        line[..end.unwrap_or(line.len())].trim().to_owned()
    };
    let value = value.trim().lines().map(uncommented).collect::<Vec<_>>().join(" ");
    let unquoted = ['"', '\''].iter().find_map(|it| value.strip_prefix(*it)?.strip_suffix(*it));
    unquoted.unwrap_or(&value).into()
}

struct Filter<'a, 'b> {
    settings: &'a Settings,
    path: &'a Path,
    tokens: Option<&'a mut Tokens<'b>>,
    mirrors: Vec<Url>,
    /// The names of the keys that may hold secrets, of ambiguous mirrors, and of mirrors that are not filled in.
    left_out: BTreeSet<String>,
    unclear: BTreeSet<String>,
    with_variables: BTreeSet<String>,
}

impl Filter<'_, '_> {
    fn file(&mut self, text: &str) -> Result<String> {
        // To these tools a bare CR ends a line too. The next line may hold a token.
        let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        match self.settings.format {
            Format::Toml => {
                let mut whole =
                    toml::from_str(text).map_err(|error| anyhow!("{}", error.message()))?;
                let credentials = self.path.with_file_name("credentials.toml");
                self.tokens.iter_mut().for_each(|it| it.of_cargo(&mut whole, &credentials));
                Ok(self
                    .value("", whole)
                    .map(|kept| toml::to_string(&kept))
                    .transpose()?
                    .unwrap_or_default())
            }
            Format::Ini => self.ini(text, &['='], false),
            Format::Pip => self.ini(text, &['=', ':'], true),
            Format::Properties => {
                self.ini(&text.replace("\\\n", ""), &['=', ':', ' ', '\t'], false)
            }
            Format::Yaml => {
                let whole: Option<BTreeMap<String, Option<Value>>> = serde_norway::from_str(text)
                    .map_err(|error| {
                    // Its own message may quote a token.
                    anyhow!(
                        "line {} is not a setting in YAML",
                        error.location().map_or(1, |it| it.line())
                    )
                })?;
                let given =
                    whole.into_iter().flatten().filter_map(|(key, value)| Some((key, value?)));
                let kept = self.value("", Value::Table(given.collect()));
                Ok(kept.map(|kept| serde_norway::to_string(&kept)).transpose()?.unwrap_or_default())
            }
            Format::Xml => {
                let (mut root, mut kept) = (Element::parse(text.as_bytes())?, Vec::new());
                self.element("", &mut root);
                root.write(&mut kept)?;
                Ok(String::from_utf8(kept)?)
            }
        }
    }

    /// Takes out what is not kept, and returns whether anything is left. An attribute counts as a child.
    fn element(&mut self, name: &str, element: &mut Element) -> bool {
        let below = |key: &str| format!("{name}.{key}").trim_start_matches('.').to_owned();
        let is_bare = element.attributes.is_empty() && element.children.is_empty();
        element.attributes.retain(|key, value| self.text(&below(key), value));
        element.children.retain_mut(|child| match child {
            XMLNode::Element(child) => self.element(&below(&child.name), child),
            XMLNode::Text(text) | XMLNode::CData(text) => self.text(name, text),
            _ => false,
        });
        let is_kept_bare = is_bare && self.text(name, &mut String::new());
        is_kept_bare || !element.attributes.is_empty() || !element.children.is_empty()
    }

    fn text(&mut self, name: &str, text: &mut String) -> bool {
        let Some(Value::String(kept)) = self.value(name, text.trim().into()) else { return false };
        *text = kept;
        true
    }

    fn ini(&mut self, text: &str, delimiters: &[char], multiline: bool) -> Result<String> {
        let mut dialect = IniDefault::default();
        (dialect.default_section, dialect.delimiters) = (String::new(), delimiters.to_vec());
        (dialect.case_sensitive, dialect.multiline) = (true, multiline);
        dialect.enable_inline_comments = false;
        let mut kept = String::new();
        let sections = Ini::new_from_defaults(dialect).read(text.into());
        for (section, keys) in sections.map_err(anyhow::Error::msg)? {
            if !section.is_empty() {
                kept += &format!("[{section}]\n");
            }
            // A key that stands alone is true. Where a space ends a key, another delimiter may follow.
            let spare = if delimiters.contains(&' ') { delimiters } else { &[] };
            let plain = |(key, value): (String, Option<String>)| {
                (key, plain_value(value.as_deref().unwrap_or("true").trim_start_matches(spare)))
            };
            let mut keys: Vec<_> = keys.into_iter().map(plain).collect();
            if let Some(tokens) = self.tokens.as_mut().filter(|_| section.is_empty()) {
                let mut rest = keys.iter().cloned().collect();
                kept += &tokens.of_npm(&mut rest);
                keys.retain(|(key, _)| rest.contains_key(key));
            }
            for (key, value) in keys {
                // Pip reads an underscore as a dash.
                let name = if section.is_empty() {
                    key.clone()
                } else {
                    format!("{section}.{}", key.replace('_', "-"))
                };
                if let Some(Value::String(value)) = self.value(&name, value.into()) {
                    kept += &format!("{key}={value}\n");
                }
            }
        }
        Ok(kept)
    }

    /// What is kept of the value that has this dotted name.
    fn value(&mut self, name: &str, value: Value) -> Option<Value> {
        let among = |globs: &[String]| {
            globs.iter().any(|glob| {
                let fits = |it| glob::Pattern::new(it).is_ok_and(|it| it.matches(name));
                // A final `$` keeps a `*` from matching the keys of a table there.
                glob.strip_suffix('$').map_or_else(
                    || fits(glob),
                    |it| fits(it) && it.matches('.').count() == name.matches('.').count(),
                )
            })
        };
        let is_secret = |it: &Value| it.as_str().is_some_and(holds_credentials);
        let is_mirror = among(&self.settings.mirrors);
        match value {
            // Cargo and Bundler name some settings after a URL.
            _ if holds_credentials(name) => self.leave_out(name),
            Value::Table(table) => {
                let keep = |(key, value): (String, Value)| {
                    let value =
                        self.value(format!("{name}.{key}").trim_start_matches('.'), value)?;
                    Some((key, value))
                };
                Some(table.into_iter().filter_map(keep).collect::<toml::Table>())
                    .filter(|kept| !kept.is_empty())
                    .map(Value::Table)
            }
            // A command with one word less would be another command.
            Value::Array(items) if !is_mirror && items.iter().any(is_secret) => {
                self.leave_out(name)
            }
            Value::Array(items) => {
                let kept: Vec<_> =
                    items.into_iter().filter_map(|item| self.value(name, item)).collect();
                (!kept.is_empty()).then_some(kept.into())
            }
            Value::String(text) if is_mirror => self.mirror(name, &text),
            value if is_secret(&value) => self.leave_out(name),
            value if among(&self.settings.keep) => Some(value),
            value if value.as_str() == Some("") || name.ends_with("schemaLocation") => None,
            _ => self.leave_out(name),
        }
    }

    fn mirror(&mut self, name: &str, text: &str) -> Option<Value> {
        let Some((text, urls)) = cleaned(text, self.tokens.as_deref_mut()) else {
            self.unclear.insert(printable(name));
            return None;
        };
        self.with_variables.extend(text.contains("${").then(|| printable(name)));
        self.mirrors.extend(urls);
        Some(text.into())
    }

    fn leave_out(&mut self, name: &str) -> Option<Value> {
        self.left_out.insert(printable(name));
        None
    }
}
