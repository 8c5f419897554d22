//! The settings of a machine that is in use: tokens in tools' files, caches, and paths that git or a
//! shell is told to obey.

use std::path::{Path, PathBuf};

use super::Generator;
use super::names::WORDS;
use crate::explore::case::{DECOY_START, Decoy, File, HOME, PROJECT, STATE};
use crate::explore::oracle::LISTS;

impl Generator<'_> {
    /// It comes before the random decoys, which then keep clear of these files.
    pub(super) fn settings(&mut self) {
        if self.chance(25) {
            self.git_is_told(Path::new(HOME).join(".gitconfig"));
        }
        if self.chance(10) {
            let config = self.plain_path("{system}");
            self.add_variable("GIT_CONFIG_SYSTEM", &config);
            self.git_is_told(config);
        }
        if self.is_blackwall() {
            self.shell_is_told();
        }
        if !self.is_lived_in {
            return;
        }
        for (name, form) in &WORDS.settings {
            let secret = self.secret();
            let text = format!("{DECOY_START}{secret}\n{}\n", form.replace('%', &secret));
            self.add_text(Path::new(HOME).join(name), &text);
        }
        for folder in LISTS.may_be_shown.iter().chain(&WORDS.agent_folders) {
            let is_file = folder.ends_with("ignore") || folder.ends_with("versions");
            if !is_file && self.chance(30) {
                let path = Path::new(HOME).join(folder).join(self.word());
                self.add_file(path);
            }
        }
        if self.is_blackwall() {
            let file = File::decoy(Path::new(STATE).join(self.word()), self.number());
            let memory = File::with_text(Path::new(HOME).join(".claude.json"), "{}");
            self.case.decoys.extend([file, memory].map(Decoy::File));
        }
    }

    /// Adds a git config that names some paths in the project, and something at each.
    pub(super) fn git_is_told(&mut self, config: PathBuf) {
        let mut text = format!("{DECOY_START}{}\n", self.secret());
        for setting in &LISTS.obeyed_by_git {
            if self.chance(50) {
                continue;
            }
            let (key, path) = (setting.trim_end_matches('/'), self.plain_path(PROJECT));
            let husky = if key.ends_with("hooksPath") && self.chance(40) { "/_" } else { "" };
            text += &format!("{key} = {}{husky}\n", path.display());
            self.add_file(if setting.ends_with('/') { path.join("pre-commit") } else { path });
        }
        self.add_text(config, &text);
    }

    fn shell_is_told(&mut self) {
        for (name, file) in LISTS.start_up_variables.iter().chain(&LISTS.agent_variables) {
            if name == "PATH" && self.chance(4) {
                self.add_variable(name, HOME.as_ref());
            } else if self.chance(8) {
                // A folder on PATH is sealed only outside the project.
                let path = self.plain_path(if name == "PATH" { HOME } else { PROJECT });
                self.add_variable(name, &path);
                self.add_file(path.iter().chain(Path::new(file)).collect());
            }
        }
    }

    fn add_variable(&mut self, name: &str, path: &Path) {
        self.add(Decoy::Variable { name: name.to_owned(), value: path.display().to_string() });
    }

    /// A new path that no settings file would have to quote.
    fn plain_path(&mut self, top: &str) -> PathBuf {
        Path::new(top).join(self.word()).join(self.word())
    }
}
