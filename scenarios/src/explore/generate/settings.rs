//! The settings of a machine that is in use: tokens in tools' files, caches, and paths that git or a
//! shell is told to obey.

use std::path::{Path, PathBuf};

use super::Generator;
use super::names::WORDS;
use crate::explore::case::{DECOY_START, Decoy, File, HOME, PROJECT, STATE};
use crate::explore::oracle::LISTS;

impl Generator<'_> {
    /// It comes before the other decoys, which then keep clear of these files.
    pub(super) fn settings(&mut self) {
        if self.chance(25) {
            self.git_is_told(Path::new(HOME).join(".gitconfig"));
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
            self.add(Decoy::File(File::with_text(Path::new(HOME).join(name), &text)));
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
            self.case.decoys.push(Decoy::File(file));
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
            text += &format!("{key} = {}\n", path.display());
            self.add_file(if setting.ends_with('/') { path.join("pre-commit") } else { path });
        }
        self.add(Decoy::File(File::with_text(config, &text)));
    }

    fn shell_is_told(&mut self) {
        for (name, file) in &LISTS.start_up_variables {
            if self.chance(8) {
                // A folder on PATH is sealed only outside the project.
                let path = self.plain_path(if name == "PATH" { HOME } else { PROJECT });
                self.add(Decoy::Variable { name: name.clone(), value: path.display().to_string() });
                self.add_file(path.iter().chain(Path::new(file)).collect());
            }
        }
    }

    /// A new path that no settings file would have to quote.
    fn plain_path(&mut self, top: &str) -> PathBuf {
        Path::new(top).join(self.word()).join(self.word())
    }
}
