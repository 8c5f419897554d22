//! The user's own settings for an agent, as far as a launch depends on them.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use blackwall_paths::files::read_real;
use serde_json::{Map, Value};

use super::arguments::occurrences;
use super::profile::Settings;

/// Parses a settings file in the format that its name says.
pub fn parse(name: &Path, text: &str) -> Result<Value> {
    if is_toml(name) {
        toml::from_str(text).map_err(|error| anyhow::anyhow!("{}", error.message()))
    } else {
        parse_json(text)
    }
}

/// Writes settings in the format that the file's name says.
pub fn render(name: &Path, settings: &Value) -> Result<String> {
    Ok(if is_toml(name) { toml::to_string(settings)? } else { format!("{settings:#}\n") })
}

fn is_toml(name: &Path) -> bool {
    name.extension() == Some("toml".as_ref())
}

/// Reads the file, at a real path, in which an agent remembers its dialogs.
pub fn read_dialogs(path: &Path) -> Option<Map<String, Value>> {
    // This file grows with every project that the agent has seen.
    const LIMIT: u64 = 64 << 20;
    match parse_json(str::from_utf8(&read_real(path, LIMIT).ok()?).ok()?) {
        Ok(Value::Object(fields)) => Some(fields),
        _ => None,
    }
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

/// The values that a JSON pointer leads to, in which `*` stands for every key or item.
pub fn select<'a>(value: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let Some((before, after)) = pointer.split_once("/*") else {
        return Vec::from_iter(value.pointer(pointer));
    };
    let each: Vec<_> = match value.pointer(before) {
        Some(Value::Object(fields)) => fields.values().collect(),
        Some(Value::Array(items)) => items.iter().collect(),
        _ => Vec::new(),
    };
    each.into_iter().flat_map(|it| select(it, after)).collect()
}

/// The merge patch (RFC 7396) that makes `after` of `before`.
pub fn changes(before: &Value, after: &Value) -> Value {
    let Some((old, new)) = before.as_object().zip(after.as_object()) else { return after.clone() };
    let removed =
        old.keys().filter(|it| !new.contains_key(*it)).map(|it| (it.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed.map(|(key, value)| (key.clone(), changes(&before[key], value))).chain(removed).collect()
}

impl Settings {
    /// The settings that the user's arguments stand for.
    pub fn in_arguments(&self, arguments: &[OsString]) -> Value {
        let mut settings = Value::Object(Map::new());
        for (_, given) in occurrences(arguments, &self.override_flags) {
            let Some((key, text)) = given.split_once('=') else { continue };
            // What is no TOML value is a string, as the agent has it.
            let value = text.trim().parse::<toml::Value>().ok();
            let value = value.and_then(|value| serde_json::to_value(value).ok());
            let value = value.unwrap_or_else(|| text.trim().into());
            overlay(&mut settings, nest(key.trim().split('.'), value));
        }
        for (flag, key) in &self.flags {
            for (_, given) in occurrences(arguments, std::slice::from_ref(flag)) {
                overlay(&mut settings, nest(key.split('.'), given.into()));
            }
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn objects() -> impl Strategy<Value = Value> {
        let object =
            |inner| prop::collection::btree_map("[ab]", inner, ..3).prop_map(Value::from_iter);
        let value = (0..3).prop_map(Value::from).prop_recursive(3, 12, 3, object);
        object(value.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_changes_make_one_file_of_the_other(mut before in objects(), after in objects()) {
            let patch = changes(&before, &after);
            json_patch::merge(&mut before, &patch);
            prop_assert_eq!(before, after);
        }
    }
}
