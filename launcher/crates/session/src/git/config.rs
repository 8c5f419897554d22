//! What git has set in its private copy of a sealed config.
//!
//! A branch's upstream is saved to the real one, since it makes git run nothing. A folder of hooks is
//! remembered for later sandboxes alone. The user is told of the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use anyhow::{Context, Result};
use blackwall_messages::{say, some_of};
use blackwall_plan::Plan;
use blackwall_plan::git::config::{self, File};
use blackwall_reports::text::clip;
use blackwall_store::State;

use super::{Lock, edit_in_place};

/// A section, its subsection, and a key.
type Key = (String, Option<String>, String);
/// A key that was removed has no value.
type Values = BTreeMap<Key, Vec<String>>;

fn values(config: &File) -> Values {
    let mut all = Values::new();
    for section in config.sections() {
        let name = section.header().name().to_string().to_lowercase();
        let below = section.header().subsection_name().map(ToString::to_string);
        for key in section.value_names().map(|it| it.to_lowercase()).collect::<BTreeSet<_>>() {
            let each = section.values(&key).into_iter().map(|it| it.to_string());
            all.entry((name.clone(), below.clone(), key)).or_default().extend(each);
        }
    }
    all
}

/// `texts` holds the config as it was, a NUL, and the copy as it is.
pub fn settle(path: &Path, texts: &[u8], plan: &Plan, state: &State) {
    let mut parts =
        texts.splitn(2, |byte| *byte == 0).map(|text| config::parse(text).map(|it| values(&it)));
    let (Some(Ok(old)), Some(Ok(new))) = (parts.next(), parts.next()) else {
        return say(format_args!(
            "{} is sealed, so what was written there lasted only for the run",
            path.display()
        ));
    };
    let keys = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    let mut changes: Values =
        keys.map(|key| (key.clone(), new.get(key).cloned().unwrap_or_default())).collect();

    // A rule of the user's may say that nothing is to change there.
    if plan.view.at(path).is_some_and(|rule| !rule.origin.is_asked_for()) {
        let upstreams: Values = changes
            .iter()
            .filter(|it| is_upstream(it.0, it.1, &old, &new))
            .map(|(key, values)| (key.clone(), values.clone()))
            .collect();
        match save(path, &upstreams) {
            Ok(()) => changes.retain(|key, _| !upstreams.contains_key(key)),
            Err(error) => {
                say(error
                    .context(format!("cannot save the branches' upstreams in {}", path.display())))
            }
        }
    }
    let hooks = ("core".to_owned(), None, "hookspath".to_owned());
    if let Some([folder]) =
        changes.get(&hooks).map(|it| &it[..]).filter(|_| !old.contains_key(&hooks))
        && remember_hooks(path, folder, plan, state).unwrap_or_else(|error| {
            say(error);
            false
        })
    {
        changes.remove(&hooks);
    }
    if !changes.is_empty() {
        let one = |((section, below, key), values): (&Key, &Vec<String>)| {
            let name = [section]
                .into_iter()
                .chain(below)
                .chain([key])
                .cloned()
                .collect::<Vec<_>>()
                .join(".");
            clip(&values.last().map_or(format!("no {name}"), |it| format!("{name} = {it}")), 120)
        };
        say(format_args!(
            "{} is sealed, so what git set there lasted only for the run ({}); if you want it, set it outside",
            path.display(),
            some_of(changes.iter().map(one))
        ));
    }
}

/// A remote can also be given as a URL, or as a program. Only one that the user has set up counts.
fn is_upstream(
    (section, branch, key): &Key,
    values: &[String],
    old: &Values,
    new: &Values,
) -> bool {
    let is_plain = |text: &str| {
        !text.contains(|it: char| {
            it.is_control() || it.is_whitespace() || "\\\"\u{fffd}".contains(it)
        })
    };
    let remote = new.get(&(section.clone(), branch.clone(), "remote".into())).map(|it| &it[..]);
    let is_known = |name: &String| {
        name == "." || old.contains_key(&("remote".into(), Some(name.clone()), "url".into()))
    };
    let is_harmless = match (&**key, values) {
        ("remote" | "merge" | "rebase", []) => true,
        ("remote", [_]) => true,
        ("merge", [name]) => name.starts_with("refs/heads/") && is_plain(name),
        ("rebase", [mode]) => mode == "true" || mode == "false",
        _ => false,
    };
    section == "branch"
        && branch.as_deref().is_some_and(is_plain)
        && remote.is_none_or(|it| matches!(it, [name] if is_known(name)))
        && is_harmless
}

fn save(path: &Path, upstreams: &Values) -> Result<()> {
    if upstreams.is_empty() {
        return Ok(());
    }
    let _lock = Lock::on(path)?;
    let (file, _) = edit_in_place(path, |text| {
        let mut config = config::parse(text)?;
        for ((section, branch, key), values) in upstreams {
            let branch = branch.as_deref().context("a branch has no name")?;
            let mut part = config.section_mut_or_create_new(section, branch)?;
            while part.remove(key).is_some() {}
            values.iter().try_for_each(|value| part.push(key, value.as_str()).map(drop))?;
            if part.value_names().next().is_none() {
                config.remove_section(section, branch);
            }
        }
        Ok(config.to_bstring().into())
    })?;
    Ok(file.sync_all()?)
}

/// Returns false unless the folder lies in the project's own work tree.
fn remember_hooks(config: &Path, folder: &str, plan: &Plan, state: &State) -> Result<bool> {
    let mut open =
        plan.open_repositories.iter().filter(|it| plan.project.starts_with(&it.work_tree));
    let is_inside = Path::new(folder).components().all(|it| matches!(it, Component::Normal(_)));
    let Some(own) = open.rfind(|it| config.parent() == Some(&it.common)).filter(|_| is_inside)
    else {
        return Ok(false);
    };
    let folders = BTreeSet::from([own.work_tree.join(folder)]);
    if state.hook_folders(&plan.project)? != folders {
        state.record_hook_folders(&plan.project, &folders)?;
        say(format_args!(
            "git now runs the hooks in {} in this project's sandboxes; to have them outside, install them there",
            clip(folder, 120)
        ));
    }
    Ok(true)
}
