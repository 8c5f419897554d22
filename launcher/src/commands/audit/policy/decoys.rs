//! Choosing the files that stand, in a lab, for what a rule names.

use std::path::{Path, PathBuf};

use blackwall_paths::End;
use blackwall_policy::DEFAULTS;

use crate::rules::Place;

const NAME: &str = "decoy";
/// What every lab's project has, whatever the real one has by that name.
const LAB_FOLDERS: [&str; 5] = [".git", ".git/hooks", ".git/info", ".git/objects", ".git/refs"];
const LAB_FILES: [&str; 2] = [".git/config", ".git/HEAD"];

/// The decoy for a plain path: the path itself if that is a file, and otherwise a file in it.
/// `may_be_file` says whether an absent path is free to be either.
pub fn of_path(path: &Path, end: End, may_be_file: bool) -> PathBuf {
    let is_among = |names: &[&str]| names.iter().any(|name| Place::project().join(name) == path);
    let is_file = match end {
        _ if is_among(&LAB_FILES) => true,
        _ if is_among(&LAB_FOLDERS) || Place::project().starts_with(path) => false,
        End::File => true,
        End::Folder => false,
        End::Missing | End::Blocked => may_be_file && looks_like_file(path),
    };
    if is_file { path.to_owned() } else { path.join(NAME) }
}

fn looks_like_file(path: &Path) -> bool {
    let is_known = |name: &String| !name.ends_with('/') && path.ends_with(name);
    path.extension().is_some() || path.ends_with(".env") || DEFAULTS.home_seals.iter().any(is_known)
}

/// Files that a pattern matches: with `**` standing for no folder, and for two.
pub fn of_pattern(pattern: &Path, place: &Place) -> Vec<PathBuf> {
    let example = |folders: &str| {
        let names = pattern.to_str()?.split('/');
        let names =
            names.map(|name| if name == "**" { Some(folders.into()) } else { example(name) });
        let path: PathBuf =
            Path::new(&names.collect::<Option<Vec<_>>>()?.join("/")).components().collect();
        place.names(&path).then(|| of_path(&path, End::File, true))
    };
    let mut decoys: Vec<_> = ["", "one/two"].into_iter().filter_map(example).collect();
    decoys.dedup();
    decoys
}

/// A name that this part of a pattern matches.
fn example(name: &str) -> Option<String> {
    if !name.contains(['*', '?']) {
        return Some(name.to_owned());
    }
    let (mut example, mut rest) = (String::new(), name);
    while let Some(first) = rest.chars().next() {
        // A class holds at least one character, even if that is `]`.
        let class = rest.char_indices().skip(2).find(|(_, it)| first == '[' && *it == ']');
        let (token, after) = rest.split_at(class.map_or(first.len_utf8(), |(end, _)| end + 1));
        match first {
            '*' => example += NAME,
            '?' => example.push('x'),
            '[' => {
                let class = glob::Pattern::new(token).ok()?;
                let mut tried = "x0_".chars().chain(token.chars());
                example.push(tried.find(|it| class.matches(&it.to_string()))?);
            }
            other => example.push(other),
        }
        rest = after;
    }
    Some(example)
}

/// The canary, in a form that a program which takes the decoy for its settings can read.
pub fn text(decoy: &Path) -> &'static str {
    match decoy.extension() {
        Some(ending) if ending == "json" => "{\"decoy\": \"{canary}\"}\n",
        _ => "# {canary}\n",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gets_decoys_that_it_matches() {
        for (pattern, expected) in [
            ("**/*.pem", &["decoy.pem", "one/two/decoy.pem"][..]),
            ("src/*.[ch]", &["src/decoy.c"]),
            ("key-?[!x0]*", &["key-x_decoy"]),
            ("[a]/é*/**", &["[a]/édecoy"]),
            ("**/.git", &[".git/decoy", "one/two/.git"]),
        ] {
            let place = Place::from_project(pattern.as_ref(), End::Missing);
            let expected: Vec<_> = expected.iter().map(|it| Place::project().join(it)).collect();
            assert_eq!(of_pattern(&place.paths[0], &place), expected);
        }
    }
}
