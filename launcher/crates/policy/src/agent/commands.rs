//! What a hook's command, or a script, seems to name. No shell is run, so this is a guess.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Setup;

const SCRIPT_ENDINGS: [&str; 16] = [
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "lua", "php",
    "jq", "awk",
];

/// A word that has a slash, with its variables filled in.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word {
    pub path: PathBuf,
    pub variables: Vec<String>,
    /// Whether the command starts with it.
    pub is_first: bool,
}

/// `project` stands for a variable such as `CLAUDE_PROJECT_DIR`, which the agent sets itself.
pub fn named_by(command: &str, setup: &Setup, project: &Path) -> BTreeSet<Word> {
    // A word in quotes may be a path with a space in it, or a command for `sh -c`.
    let quoted: Vec<_> = shlex::Shlex::new(command).collect();
    let words = quoted.iter().flat_map(|it| pieces(it).chain([it.as_str()])).chain(pieces(command));
    let one = |word: &str| {
        let mut variables = Vec::new();
        let look_up = |name: &str| {
            if name.ends_with("_PROJECT_DIR") {
                return project.to_str().map(Some).ok_or(());
            }
            variables.push(name.to_owned());
            setup.variable(name).map(Some).ok_or(())
        };
        let text =
            shellexpand::env_with_context(word.trim_start_matches("file://"), look_up).ok()?;
        let is_first = quoted.first().is_some_and(|it| it == word);
        text.contains('/').then(|| Word { path: PathBuf::from(&*text), variables, is_first })
    };
    words.collect::<BTreeSet<_>>().into_iter().filter_map(one).collect()
}

/// The text's words, as far as they could be names of files.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || "\"'`;|&()<>=,!".contains(it))
}

/// Whether its name marks it as a script. A hidden one, such as `.env.sh`, more likely holds secrets.
pub fn has_script_name(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    !is_hidden
        && path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|it| ending == *it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_however_the_command_spells_it() {
        let setup = Setup { variables: [("HOME".into(), "/h".into())].into(), ..Setup::default() };
        for (command, path) in [
            ("~/g.sh", "~/g.sh"),
            ("python3 \"$HOME/my guard/g.py\" -v", "/h/my guard/g.py"),
            ("cat|${HOME}/g;true", "/h/g"),
            ("sh -c 'jq . | ${XDG_CONFIG_HOME:-/h/.config}/g.sh'", "/h/.config/g.sh"),
            ("\"$CLAUDE_PROJECT_DIR\"/g.sh", "/p/g.sh"),
            ("run --script=/g.js", "/g.js"),
        ] {
            let named = named_by(command, &setup, "/p".as_ref());
            assert!(named.iter().any(|it| it.path == *path), "{command}: {named:?}");
        }
    }
}
