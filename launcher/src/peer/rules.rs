//! The rules in another sandbox's settings, found where its recipe says that they are kept.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use blackwall_paths::Host;
use serde_json::Value;

use super::lines::below;
use super::paths;
use super::recipe::{Recipe, RuleList, matches};
use super::settings::{Part, Settings, Source};
use crate::rules::{Effect, Place, Subject, UserRule};

/// How many profiles may extend each other.
const PROFILE_LIMIT: usize = 16;

/// Each rule, and the part of the settings that it is.
pub fn all(recipe: &'static Recipe, settings: &Settings, host: &Host) -> Vec<(UserRule, Part)> {
    let lists = recipe.lineage().flat_map(|recipe| &recipe.rules);
    let lists = lists.filter(|list| settings.fit(list.when.as_ref(), list.unless.as_ref()));
    let lists: Vec<_> = lists.collect();
    let (mut rules, mut taken, mut keys) = (Vec::new(), HashSet::new(), HashSet::new());
    for profile in profiles(recipe, settings) {
        for (number, source) in settings.sources.iter().enumerate() {
            let mut own_keys = Vec::new();
            for list in &lists {
                let at = list.at.replace("{profile}", &profile);
                for Entry { pointer, text, value } in entries(&source.document, &at) {
                    // A key of a table counts only in the first file and profile that has it.
                    let key = value.map(|_| (&list.at, text.to_owned()));
                    let is_overridden = key.as_ref().is_some_and(|key| keys.contains(key));
                    own_keys.extend(key);
                    let is_of_list = list.value.as_deref() == value
                        && list.form.as_ref().is_none_or(|form| inner(form, text).is_some());
                    if is_of_list && !is_overridden && taken.insert((number, pointer.clone())) {
                        let rule = describe(list, &at, text, (source, &pointer), host);
                        rules.push((rule, Part { source: number, pointer }));
                    }
                }
            }
            keys.extend(own_keys);
        }
    }
    rules
}

/// The profile that is in use, and then each that it extends.
fn profiles(recipe: &'static Recipe, settings: &Settings) -> Vec<String> {
    let extends = recipe.files().and_then(|files| files.extends.as_ref());
    let parent = |profile: &String| {
        Some(settings.all(&extends?.replace("{profile}", profile)).next()?.as_str()?.to_owned())
    };
    std::iter::successors(Some(settings.profile().to_owned()), parent).take(PROFILE_LIMIT).collect()
}

/// A text in a list, or a key of a table with the text that it holds.
struct Entry<'a> {
    pointer: String,
    text: &'a str,
    value: Option<&'a str>,
}

fn entries<'a>(document: &'a Value, at: &str) -> Vec<Entry<'a>> {
    let item = |(index, item): (usize, &'a Value)| {
        Some(Entry { pointer: below(at, &index.to_string()), text: item.as_str()?, value: None })
    };
    let field = |(key, value): (&'a String, &'a Value)| {
        Some(Entry { pointer: below(at, key), text: key, value: Some(value.as_str()?) })
    };
    match document.pointer(at) {
        Some(Value::Array(items)) => items.iter().enumerate().filter_map(item).collect(),
        Some(Value::Object(fields)) => fields.iter().filter_map(field).collect(),
        _ => Vec::new(),
    }
}

/// What `{it}` stands for, if a text has a form such as `Read({it})`.
fn inner<'a>(form: &str, text: &'a str) -> Option<&'a str> {
    let (before, after) = form.split_once("{it}")?;
    text.strip_prefix(before)?.strip_suffix(after)
}

fn describe(
    list: &RuleList,
    at: &str,
    text: &str,
    place: (&Source, &str),
    host: &Host,
) -> UserRule {
    let (source, pointer) = place;
    let key = at[1..].replace('/', ".");
    let value = list.form.as_ref().and_then(|form| inner(form, text)).unwrap_or(text);
    let meant = list.names.get(value).map_or(value, String::as_str);
    let subject = match list.means.first() {
        None => Err("a lab has no way to try this kind of rule".to_owned()),
        Some(Effect::AllowHost | Effect::DenyHost) => hosts(meant),
        _ if list.special.as_ref().is_some_and(|glob| matches(glob, meant)) => {
            Err("it is a name of the sandbox's own, for which a lab has no decoy".to_owned())
        }
        _ => Ok(Subject::Path(path(list, meant, source, host))),
    };
    let location = source.location(host, pointer);
    let line = location.as_ref().map(|it| format!(" at {}:{}", it.file, it.line));
    UserRule {
        words: format!("{key}: {text}"),
        value: value.to_owned(),
        removal: format!("Remove `{text}` from `{key}`{}", line.unwrap_or_default()),
        location,
        effects: list.means.clone(),
        subject: subject.unwrap_or_else(Subject::Untestable),
        beats_grants: list.beats_grants,
        binds_tools: list.binds_tools,
    }
}

fn hosts(text: &str) -> Result<Subject, String> {
    if text == "*" {
        return Ok(Subject::Hosts(None));
    }
    let pattern = text.replacen("**.", "*.", 1).parse();
    pattern
        .map(|it| Subject::Hosts(Some(it)))
        .map_err(|_| "no host could be found that it names".into())
}

fn path(list: &RuleList, text: &str, source: &Source, host: &Host) -> Place {
    let (text, starts_at_file) = match (list.slash_is_relative, text.strip_prefix('/')) {
        (true, Some(rest)) => (rest, !rest.starts_with('/')),
        (true, None) => (text, false),
        (false, _) => (text, true),
    };
    let real: PathBuf = match paths::real(host, Path::new(text)) {
        Some(real) => real,
        None if starts_at_file && list.relative_to_file.contains(&source.scope) => {
            source.name.with_file_name(text).components().collect()
        }
        None => return Place::from_project(text.as_ref(), host.resolve(text.as_ref()).end),
    };
    Place::of_real(host, std::slice::from_ref(&real), host.resolve(&real).end, true)
}
