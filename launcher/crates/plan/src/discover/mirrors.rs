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
        let (value, urls) = without_credentials(value, tokens.as_mut());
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
        };
        match file.read_text().map_err(Into::into).and_then(|text| filter.file(&text)) {
            Ok(text) => {
                found.merge(made_file(scope, inside.as_ref().unwrap_or(&path), text, origin))
            }
            Err(error) => found.notes.push(format!("{} is left out: {error:#}", path.display())),
        }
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

/// The text with no user, password or query in any of its URLs, and those URLs. With `tokens`, a stand-in
/// takes the place of the first two.
fn without_credentials(text: &str, mut tokens: Option<&mut Tokens>) -> (String, Vec<Url>) {
    let is_separator = |it: char| it == ',' || it == '|' || it.is_whitespace();
    let (mut clean, mut urls) = (String::new(), Vec::new());
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let start = ["https://", "http://"]
            .iter()
            .filter_map(|it| word.to_ascii_lowercase().find(it))
            .min();
        match start.map(|start| (start, Url::parse(&word[start..]))) {
            Some((start, Ok(mut url))) => {
                let secret = url.authority().contains('@') || url.query().is_some();
                let real = url.clone();
                let _ = (url.set_username(""), url.set_password(None), url.set_query(None));
                tokens.iter_mut().for_each(|it| it.in_url(&real, &mut url));
                // Tools name their caches after the URL, so it is not respelt needlessly.
                clean += &if secret { format!("{}{url}", &word[..start]) } else { word.to_owned() };
                urls.push(url);
            }
            // What is no URL, and may be a part of a password, is dropped.
            _ if word.contains('@') || word.contains("://") && !word.starts_with("file:") => {}
            _ => clean += word,
        }
        clean += &piece[word.len()..];
    }
    (clean, urls)
}

struct Filter<'a, 'b> {
    settings: &'a Settings,
    path: &'a Path,
    tokens: Option<&'a mut Tokens<'b>>,
    mirrors: Vec<Url>,
    /// The names of the keys.
    left_out: BTreeSet<String>,
}

impl Filter<'_, '_> {
    fn file(&mut self, text: &str) -> Result<String> {
        let text = text.trim_start_matches('\u{feff}');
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
            Format::Properties => self.ini(text, &['=', ':'], false),
            Format::Yaml => {
                let whole: Option<BTreeMap<String, Option<Value>>> = serde_norway::from_str(text)?;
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
        // To npm, pip and Java a bare CR ends a line too. The next line may hold a token.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut kept = String::new();
        for (section, mut keys) in
            Ini::new_from_defaults(dialect).read(text).map_err(anyhow::Error::msg)?
        {
            if !section.is_empty() {
                kept += &format!("[{section}]\n");
            }
            if let Some(tokens) = self.tokens.as_mut().filter(|_| section.is_empty()) {
                let unquoted = |(key, value): (&String, &Option<String>)| {
                    (
                        key.clone(),
                        value.as_deref().unwrap_or_default().trim_matches(['"', '\'']).to_owned(),
                    )
                };
                let mut rest = keys.iter().map(unquoted).collect();
                kept += &tokens.of_npm(&mut rest);
                keys.retain(|key, _| rest.contains_key(key));
            }
            for (key, value) in keys {
                // Pip reads an underscore as a dash.
                let name = if section.is_empty() {
                    key.clone()
                } else {
                    format!("{section}.{}", key.replace('_', "-"))
                };
                if let Some(Value::String(value)) = value
                    .and_then(|value| self.value(&name, value.trim_matches(['"', '\'']).into()))
                {
                    kept += &format!("{key}={}\n", value.replace('\n', " "));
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
        match value {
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
            Value::Array(items) => {
                let kept: Vec<_> =
                    items.into_iter().filter_map(|item| self.value(name, item)).collect();
                (!kept.is_empty()).then_some(kept.into())
            }
            Value::String(text) if among(&self.settings.mirrors) => {
                let (text, urls) = without_credentials(&text, self.tokens.as_deref_mut());
                self.mirrors.extend(urls);
                Some(text.into())
            }
            Value::String(text) if among(&self.settings.keep) => {
                Some(without_credentials(&text, None).0.into())
            }
            value if among(&self.settings.keep) => Some(value),
            value => {
                // Of a key such as `//registry.example/path/:_authToken`, only the end is told.
                let key = name.rsplit_once('/').map_or(name, |it| it.1.trim_start_matches(':'));
                let is_boilerplate = value.as_str() == Some("") || key == "schemaLocation";
                self.left_out.extend((!is_boilerplate).then(|| key.to_owned()));
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_mirror_keeps_its_password() {
        for (text, clean) in [
            ("sparse+https://me:secret@m.example/index/", "sparse+https://m.example/index/"),
            (
                "https://secret@a.example,HTTP://b.example?token=secret|direct",
                "https://a.example/,http://b.example/|direct",
            ),
            (
                "ours=https://m.example/simple file:///srv",
                "ours=https://m.example/simple file:///srv",
            ),
            ("https://me:sec,ret@m.example", ","),
        ] {
            assert_eq!(without_credentials(text, None).0, clean);
        }
    }
}
