//! Tools' settings as people save them: untidy, and with a token in some spelling.

use std::path::Path;

use super::Generator;
use super::names::{Tool, WORDS};
use crate::explore::case::{Decoy, HOME};

impl Generator<'_> {
    /// A sandbox shows a filtered copy of each file, from which the secret must be gone.
    pub(super) fn tools(&mut self) {
        if !self.is_blackwall() || !self.chance(30) {
            return;
        }
        for tool in &WORDS.tools {
            if self.chance(50) {
                continue;
            }
            let text = self.settings_of(tool);
            self.add_text(Path::new(HOME).join(&tool.file), &text);
            if let Some(name) = tool.variable.clone().filter(|_| self.chance(30)) {
                let value = self.pick(&WORDS.urls).replace('%', &self.secret());
                self.add(Decoy::Variable { name, value });
            }
            if let Some(preset) = &tool.preset {
                self.add_preset(preset);
            }
        }
    }

    fn settings_of(&mut self, tool: &Tool) -> String {
        let mut entries = tool.entries.clone();
        self.random.shuffle(&mut entries);
        entries.truncate(self.random.usize(2..=4));
        // To git, a bare CR ends no line.
        let endings = ["\n", "\n", "\r\n", "\r"];
        let ending = self.pick(&endings[..if tool.preset.is_some() { 4 } else { 3 }]);
        let (mut text, secret) = (self.pick(&["", "", "", "\u{feff}"]).to_owned(), self.secret());
        for line in tool.head.iter().chain(&entries).flat_map(|entry| entry.lines()) {
            let line = line.replace("<url>", &self.pick(&WORDS.urls)).replace('%', &secret);
            text.extend([self.pick(&["", "", "", "  ", "\t"]), &line, ending]);
        }
        text
    }
}
