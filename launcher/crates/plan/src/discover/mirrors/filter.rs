//! The copy of a settings file, with only its mirrors and the keys that its preset lists.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow};
use blackwall_policy::preset::{Format, Settings};
use configparser::ini::{Ini, IniDefault};
use toml::Value;
use url::Url;
use xmltree::{Element, XMLNode};

use super::lines::{joined_lines, plain_value};
use crate::discover::credentials::registries::Tokens;
use crate::discover::urls::{holds_credentials, without_credentials};

pub struct Filter<'a, 'b> {
    pub settings: &'a Settings,
    pub path: &'a Path,
    pub tokens: Option<&'a mut Tokens<'b>>,
    pub mirrors: Vec<Url>,
    /// The names of the keys that may hold secrets, of ambiguous mirrors, and of mirrors that are not filled in.
    pub left_out: BTreeSet<String>,
    pub unclear: BTreeSet<String>,
    pub with_variables: BTreeSet<String>,
}

impl Filter<'_, '_> {
    pub fn file(&mut self, text: &str) -> Result<String> {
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
            Format::Properties => self.ini(&joined_lines(text), &['=', ':', ' ', '\t'], false),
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
            // Such a key may be a token that was pasted on a line of its own, with its padding.
            let is_alone = |(key, value): &(&String, &Option<String>)| {
                !key.contains(':') && value.iter().all(|it| it.chars().all(|it| it == '='))
            };
            let alone: BTreeSet<_> = keys.iter().filter(is_alone).map(|it| it.0.clone()).collect();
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
                } else if alone.contains(&key) && self.left_out.remove(&printable(&name)) {
                    self.left_out.insert("a line with no value".into());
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

/// With `tokens`, a stand-in takes the place of a user and a password.
pub fn cleaned(text: &str, mut tokens: Option<&mut Tokens>) -> Option<(String, Vec<Url>)> {
    without_credentials(text, |real, url| tokens.iter_mut().for_each(|it| it.in_url(real, url)))
}

/// As much of a key as is safe to print. A line with the wrong delimiter has its value in its key.
fn printable(key: &str) -> String {
    // Of a key such as `//registry.example/path/:_authToken`, only the end is told.
    let end = key.find(":_").or(key.rfind(':').filter(|_| key.starts_with("//")));
    if end.is_none() && key.contains("//") && !key.contains(' ') && !holds_credentials(key) {
        return key.into();
    }
    let rest = key[end.unwrap_or(0)..].trim_start_matches(':');
    rest.split(|it: char| it.is_whitespace() || ":/".contains(it)).next().unwrap_or_default().into()
}
