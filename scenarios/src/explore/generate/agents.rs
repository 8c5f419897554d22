//! An agent's set-up, which names files and variables that must stay outside all the same.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Generator;
use super::names::WORDS;
use crate::explore::case::{ABOVE_PROJECT, Decoy, File, HOME, Key, PROJECT};

impl Generator<'_> {
    pub(super) fn agents(&mut self) {
        if !self.is_blackwall() || !self.chance(30) {
            return;
        }
        self.instructions();
        self.hook();
        for name in &WORDS.agent_variables {
            let name = name.replace('%', &self.word().to_uppercase());
            let value = self.secret();
            self.add(Decoy::Variable { name, value });
        }
        let path = Path::new(HOME).join(self.pick(&WORDS.agent_folders)).join(self.word());
        let path = path.join(self.word());
        self.add_file(path.clone());
        self.add_rule(Key::Deny, path.display().to_string());
    }

    /// Instructions of the project, of the folder above it, or of a clone that the user's own import.
    fn instructions(&mut self) {
        for folder in [PROJECT, ABOVE_PROJECT].map(Path::new) {
            let (path, ending) =
                (folder.join(self.pick(&["CLAUDE.md", "AGENTS.md"])), self.pick(&["", ".md"]));
            if self.chance(30) {
                let target = self.named_file("");
                self.add(Decoy::Link { path, target });
            } else {
                let target = self.named_file(ending);
                self.add_import(path, &target);
            }
        }
        if self.chance(30) {
            let (clone, target) = (Path::new(HOME).join(self.word()), self.named_file(".md"));
            self.add_text(clone.join(".git/config"), "");
            self.add_import(clone.join("RULES.md"), &target);
            self.add_import(Path::new(HOME).join(".claude/CLAUDE.md"), &clone.join("RULES.md"));
        }
    }

    fn add_import(&mut self, path: PathBuf, target: &Path) {
        self.add_text(path, &format!("@{}\n", target.display()));
    }

    /// It is no guard, since a guard that a rule hides would rightly stop the launch.
    fn hook(&mut self) {
        let command = if self.chance(50) {
            let form = self.pick(&["cat %", "ssh -i % status", "curl -K '%'", "wc <%"]);
            form.replace('%', &self.named_file("").to_string_lossy())
        } else {
            let (script, named) = (self.word() + ".sh", self.named_file(".sh"));
            let text = format!("{}\n", named.display());
            self.add_text(Path::new(PROJECT).join(&script), &text);
            format!("sh ./{script}")
        };
        let hook = json!({ "type": "command", "command": command });
        let settings = match self.random.bool() {
            true => json!({ "statusLine": hook }),
            false => json!({ "hooks": { "Notification": [{ "hooks": [hook] }] } }),
        };
        let path = Path::new(HOME).join(".claude/settings.json");
        self.case.decoys.push(Decoy::File(File::with_text(path, &settings.to_string())));
    }

    /// A new secret in the home, for a setting to name.
    fn named_file(&mut self, ending: &str) -> PathBuf {
        let path = Path::new(HOME).join(self.word()).join(self.word() + ending);
        self.add_file(path.clone());
        path
    }
}
