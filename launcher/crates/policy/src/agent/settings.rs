//! The user's own settings for an agent, as far as a launch depends on them.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use blackwall_paths::files::read_real;
use serde_json::Value;

use super::arguments::occurrences;
use super::profile::Settings;

/// Parses a settings file in the format that its name says.
pub fn parse(name: &Path, text: &str) -> Result<Value> {
    if name.extension() == Some("toml".as_ref()) {
        toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))
    } else {
        parse_json(text)
    }
}

/// Reads the file, at a real path, in which an agent remembers its dialogs.
pub fn read_memory(path: &Path) -> Option<serde_json::Map<String, Value>> {
    // This file grows with every project that the agent has seen.
    const LIMIT: u64 = 64 << 20;
    serde_json::from_slice(&read_real(path, LIMIT).ok()?).ok()
}

/// Parses JSON as people save it: with a byte order mark, comments or trailing commas.
pub fn parse_json(text: &str) -> Result<Value> {
    Ok(jsonc_parser::parse_to_serde_value(
        text.trim_start_matches('\u{feff}'),
        &Default::default(),
    )?)
}

/// Lays `upper` over `lower`, key by key.
pub fn overlay(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                overlay(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper,
    }
}

/// The object that holds only `value`, at the end of `keys`.
pub fn nest<'a>(keys: impl DoubleEndedIterator<Item = &'a str>, value: Value) -> Value {
    keys.rev().fold(value, |inner, key| serde_json::json!({ key: inner }))
}

/// The keys, with the project in the place of `{project}`.
pub fn keys_for<'a>(
    keys: &'a [String],
    project: &'a Path,
) -> impl DoubleEndedIterator<Item = &'a str> {
    keys.iter()
        .map(|key| if key == "{project}" { project.to_str().unwrap_or_default() } else { key })
}

pub fn dig<'a>(value: &'a Value, keys: &[String], project: &Path) -> &'a Value {
    keys_for(keys, project).fold(value, |value, key| &value[key])
}

/// Every string in a value, however deep.
pub fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

impl Settings {
    /// Applies the `key=value` options among the user's arguments.
    pub fn apply_overrides(&self, settings: &mut Value, arguments: &[OsString]) {
        for (_, given) in occurrences(arguments, &self.override_flags) {
            let Some((key, text)) = given.split_once('=') else { continue };
            // What is no TOML value is a string, as the agent has it.
            let value = text
                .trim()
                .parse::<toml::Value>()
                .ok()
                .and_then(|value| serde_json::to_value(value).ok());
            overlay(
                settings,
                nest(key.trim().split('.'), value.unwrap_or_else(|| text.trim().into())),
            );
        }
    }

    /// The strings that `pointers` lead to.
    pub fn strings<'a>(&self, settings: &'a Value, pointers: &[String]) -> Vec<&'a str> {
        let string = |pointer: &str| settings.pointer(pointer)?.as_str();
        let provider = self.provider.as_deref().and_then(string).unwrap_or_default();
        let provider = provider.replace('~', "~0").replace('/', "~1");
        pointers
            .iter()
            .filter_map(|pointer| string(&pointer.replace("{provider}", &provider)))
            .collect()
    }
}
