//! Words from another sandbox's own command, for the generator to build names from.
//!
//! A wrapper that opens `~/.config/rare-tool` or port 47113 would never be found by chance.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::Launch;

/// A longer file is taken for a program, and not for a wrapper script.
const SCRIPT_LIMIT: u64 = 64 << 10;
const WORD_LIMIT: usize = 100;

/// A `*` in a hint stands for any word.
#[derive(Default)]
pub struct Hints {
    /// Relative paths, and single names.
    pub paths: Vec<String>,
    pub variables: Vec<String>,
    pub hosts: Vec<String>,
    pub ports: Vec<u16>,
}

impl Hints {
    /// From the command's words, the scripts that they name, and its settings files.
    pub fn of(launch: &Launch) -> Self {
        let prefix = launch.prefix.iter().map(|word| word.to_string_lossy().into_owned());
        let words: Vec<_> = prefix.chain(launch.words.iter().cloned()).collect();
        let scripts = words.iter().map(Path::new).filter(|path| {
            path.metadata().is_ok_and(|it| it.is_file() && it.len() <= SCRIPT_LIMIT)
        });
        let scripts = scripts.filter_map(|path| fs::read_to_string(path).ok());
        let documents = launch.documents.iter().map(|(_, document)| document.to_string());
        let scripts = scripts.filter(|text| text.starts_with("#!"));
        Self::from_text(
            &scripts.chain(documents).chain(words.clone()).collect::<Vec<_>>().join(" "),
        )
    }

    fn from_text(text: &str) -> Self {
        let words = text.split(|it: char| !it.is_alphanumeric() && !"._-/*".contains(it));
        let words: BTreeSet<_> = words.filter(|word| word.len() <= WORD_LIMIT).collect();
        let mut hints = Self::default();
        for word in words {
            let numbers = word.split(|it: char| !it.is_ascii_digit());
            hints
                .ports
                .extend(numbers.filter_map(|it| it.parse::<u16>().ok()).filter(|it| *it > 9));
            if word.starts_with('-') || !word.contains(char::is_alphabetic) {
                continue;
            }
            let names = word.strip_prefix("HOME/").unwrap_or(word).split('/');
            let names: Vec<_> = names.filter(|name| !["", ".", ".."].contains(name)).collect();
            hints.paths.push(names.join("/"));
            if !word.contains(['/', '.', '-']) {
                hints.variables.push(word.to_owned());
            }
            let host = word.trim_start_matches('/').split('/').next().unwrap_or_default();
            let is_label = |label: &str| {
                label == "*"
                    || !label.is_empty()
                        && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
            };
            let ends_in_letters =
                host.rsplit_once('.').is_some_and(|it| it.1.starts_with(char::is_alphabetic));
            if ends_in_letters && host.split('.').all(is_label) {
                hints.hosts.push(host.to_lowercase());
            }
        }
        hints.paths.retain(|path| !path.is_empty());
        hints
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gives_its_paths_variables_hosts_and_ports() {
        let hints = Hints::from_text(
            r#"exec box -r "$HOME/.config/rare/../*.kdbx" --env RARE_* --allow-host cdn.rare.example:47113"#,
        );
        assert!(hints.paths.contains(&".config/rare/*.kdbx".into()), "{:?}", hints.paths);
        assert!(hints.variables.contains(&"RARE_*".into()));
        assert_eq!((hints.hosts, hints.ports), (vec!["cdn.rare.example".to_owned()], vec![47113]));
    }
}
