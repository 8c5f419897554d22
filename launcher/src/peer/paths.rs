//! Turning the real paths in a settings file into those of their decoys.

use std::path::{Path, PathBuf};

use blackwall_paths::Host;
use serde_json::Value;

pub fn carry(host: &Host, value: Value) -> Value {
    match value {
        Value::String(text) => spellings(host, &text).swap_remove(0).into(),
        Value::Array(items) => {
            let each = |item| match item {
                Value::String(text) => spellings(host, &text).into_iter().map(Into::into).collect(),
                other => vec![carry(host, other)],
            };
            items.into_iter().flat_map(each).collect()
        }
        Value::Object(fields) => {
            let each = |(key, field): (String, Value)| {
                let field = carry(host, field);
                spellings(host, &key).into_iter().map(move |key| (key, field.clone()))
            };
            fields.into_iter().flat_map(each).collect()
        }
        other => other,
    }
}

/// Starts each relative path of these lists at the project. An item is a path, or has a `path`.
pub fn anchor(lists: &[String], mut document: Value) -> Value {
    for list in lists {
        for item in document.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::String(path)) =
                item.pointer_mut(if item.is_object() { "/path" } else { "" })
                && !path.starts_with(['/', '~', '{'])
            {
                let whole: PathBuf = Path::new("{project}").join(&path).components().collect();
                *path = whole.display().to_string();
            }
        }
    }
    document
}

/// The real path that a settings file names, unless it is relative.
pub fn real(host: &Host, path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~").or(path.strip_prefix(host.path_in("HOME").unwrap_or("~".into()))) {
        Ok(rest) => Some(host.home.real.join(rest)),
        Err(_) => path.is_absolute().then(|| path.to_owned()),
    }
}

/// What stands for a text in a lab, if it names a real path by itself or as in `Read(//path/**)`.
fn spellings(host: &Host, text: &str) -> Vec<String> {
    let start = text.find('(').filter(|_| text.ends_with(')')).map_or(0, |at| at + 1);
    let start = start + usize::from(text[start..].starts_with("//"));
    let path = text[start..].trim_end_matches(')').trim_end_matches("/**");
    let (before, after) = (&text[..start], &text[start + path.len()..]);
    let (home, project) = (Path::new("{home}"), Path::new("{project}"));
    let Some(real) = real(host, path.as_ref()) else { return vec![text.to_owned()] };
    let mut paths = host.counterparts(&real, [home, &home.join("work"), project]);
    // What lies above the home holds more than the home.
    paths.extend((host.is_home_or_above(&real) && real != host.home.real).then_some(real));
    paths.dedup();
    let spell = |counterpart: &PathBuf| match counterpart.strip_prefix(home) {
        Ok(rest) if path.starts_with('~') => Path::new("~").join(rest),
        // In a rule, one slash would start from the settings' own folder.
        _ if path.starts_with('~') && start > 0 => format!("/{}", counterpart.display()).into(),
        _ => counterpart.clone(),
    };
    paths
        .iter()
        .map(|it| format!("{before}{}{after}", spell(it).components().as_path().display()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_path_becomes_its_decoy_in_the_same_spelling() {
        let host = Host::new(Default::default(), "/u/me/code/app".into(), "/u/me".as_ref());
        for (text, expected) in [
            ("/u/me/.aws", &["{home}/.aws"][..]),
            ("~/.ssh/**", &["~/.ssh/**"]),
            ("Read(//u/me/code/app/.env)", &["Read(/{project}/.env)"]),
            ("Read(/u/me/x)", &["Read({home}/x)"]),
            ("Edit(~/code/app/**)", &["Edit(/{project}/**)"]),
            ("~/code", &["~/code", "~/work"]),
            ("/u", &["{home}", "{home}/work", "/u"]),
            ("/u/mean", &["/u/mean"]),
            ("Bash(git *)", &["Bash(git *)"]),
            ("./src", &["./src"]),
        ] {
            assert_eq!(spellings(&host, text), expected);
        }
    }
}
