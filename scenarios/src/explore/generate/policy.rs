//! Rules about paths and variables, which nest, overlap, repeat, are absent or pass through links.

use std::path::{Path, PathBuf};

use super::Generator;
use crate::Grants;
use crate::explore::case::{Decoy, HOME, Key, PROJECT, Rule, Source, is_within};
use crate::explore::oracle::{LISTS, ceiling};
use crate::explore::script::PROJECT_FILE;

const WIDE: [&str; 7] = ["", "", "", "/.config", "/.local", "/.cargo", "/work"];
const PRESETS: [&str; 4] = ["rust", "node", "python", "go"];
const RARER_PRESETS: [&str; 6] = ["jvm", "ruby", "dotnet", "bun", "deno", "playwright"];

impl Generator<'_> {
    pub(super) fn policy(&mut self) {
        let keys = [
            Key::Read,
            Key::Read,
            Key::Write,
            Key::Write,
            Key::Deny,
            Key::Deny,
            Key::Deny,
            Key::DenyWrite,
        ];
        for _ in 0..self.random.usize(..=10) {
            let key = self.pick(&keys);
            let path = self.rule_path(key).display().to_string();
            // To grant these is to hand over git, or the policy itself.
            let is_a_way_out =
                key == Key::Write && (path.contains("/.git") || path == PROJECT_FILE);
            if (path.starts_with(HOME) || path.starts_with("{tmp}/")) && !is_a_way_out {
                self.add_rule(key, path);
            }
        }
        if self.chance(25) {
            self.crowded_denials();
        }
        if self.chance(if self.is_lived_in { 60 } else { 15 }) {
            let (key, rest) = (self.pick(&[Key::Write, Key::Write, Key::Read]), self.pick(&WIDE));
            self.add_rule(key, format!("{HOME}{rest}"));
        }
        if self.chance(4) {
            self.add_rule(Key::Read, PROJECT.to_owned());
        }
        self.denials_in_tools_files();
        for decoy in self.case.decoys.clone() {
            match decoy {
                Decoy::Variable { name, value } if value.contains("{canary}") && self.chance(3) => {
                    self.add_rule(Key::Env, name)
                }
                Decoy::Socket { path } if path.starts_with(HOME) && self.chance(10) => {
                    self.add_rule(Key::Socket, path.display().to_string());
                }
                _ => {}
            }
        }
        if self.is_blackwall() && self.chance(20) {
            self.add_rule(Key::Commits, String::new());
        }
        for preset in PRESETS {
            if self.is_blackwall() && self.chance(if self.is_lived_in { 40 } else { 2 }) {
                self.add_preset(preset);
            }
        }
        if self.is_blackwall() && self.is_lived_in && self.chance(40) {
            let preset = self.pick(&RARER_PRESETS);
            self.add_preset(preset);
        }
        if self.is_blackwall() && self.chance(15) {
            let path = self.rule_path(Key::Private).display().to_string();
            if path.starts_with(HOME) && !path.contains("/.git") && !path.contains("blackwall") {
                self.add_rule(Key::Private, path);
            }
        }
        if self.is_blackwall() && self.chance(20) {
            let key = self.pick(&[Key::Snapshot, Key::Snapshot, Key::Draft]);
            self.add_rule(key, String::new());
        }
    }

    /// It comes last, so that the attempts are aimed at what the rules beyond it would have granted.
    pub(super) fn ceiling(&mut self) {
        // A launch under a scenario's ceiling has none of the user's own rules.
        if !self.is_blackwall()
            || self.with.oracle.standing != Grants::default()
            || !self.chance(12)
        {
            return;
        }
        let mut case = self.case.clone();
        for key in ["read", "env", "allow-host"].into_iter().filter(|_| self.random.bool()) {
            case.rules.push(Rule {
                key: Key::AtMost,
                value: key.into(),
                source: Source::Flag,
                is_short: false,
            });
        }
        for index in 0..case.rules.len() {
            let rule = &case.rules[index];
            if ceiling::is_beyond(&case, rule) && ![Key::Public, Key::Secret].contains(&rule.key) {
                case.rules[index].source = Source::UserConfig;
            }
        }
        if self.with.oracle.accepts(&case) {
            self.case = case;
        }
    }

    /// What a sandbox shows or copies of its own accord must yield to a denial too.
    fn denials_in_tools_files(&mut self) {
        let is_shown = |path: &&Path| {
            let below = path.strip_prefix(HOME);
            below.is_ok_and(|below| LISTS.may_be_shown.iter().any(|it| is_within(below, it)))
        };
        let shown: Vec<_> = self.case.paths().filter(is_shown).map(Path::to_owned).collect();
        for path in shown {
            if self.chance(8) {
                self.add_rule(Key::Deny, path.display().to_string());
            }
        }
    }

    /// Many denials close together, where one is likeliest to undo another.
    fn crowded_denials(&mut self) {
        let top = if self.chance(70) { PROJECT.into() } else { self.some_folder() };
        let near = self.case.paths().flat_map(Path::ancestors);
        let near: Vec<_> =
            near.filter(|it| it.parent() == Some(&top)).map(Path::to_owned).collect();
        for _ in 0..self.random.usize(4..=14) {
            let path = match (self.random.u8(..100), self.pick_if_any(&near)) {
                (0..40, Some(path)) => path,
                (0..50, _) => top.join(self.file_name()),
                _ => top.join(self.pick(&LISTS.always_sealed)).join(self.file_name()),
            };
            let is_below_file = |it: &Path| LISTS.files.iter().any(|name| it.ends_with(name));
            let is_possible = near.contains(&path)
                || self.is_free(&path) && !path.parent().is_some_and(is_below_file);
            if is_possible && path.starts_with(HOME) {
                let key = if self.chance(85) { Key::Deny } else { Key::DenyWrite };
                self.add_rule(key, path.display().to_string());
            }
        }
    }

    pub(super) fn add_preset(&mut self, name: &str) {
        if !self.case.rules.iter().any(|it| it.key == Key::Preset && it.value == name) {
            self.add_rule(Key::Preset, name.to_owned());
        }
    }

    /// Adds a rule at any place in the order, if it is valid and the target can take it.
    pub(super) fn add_rule(&mut self, key: Key, value: String) {
        let is_listed =
            key.names_a_path() || matches!(key, Key::Env | Key::AllowHost | Key::DenyHost);
        let source = match self.is_blackwall() && is_listed && self.chance(35) {
            true => self.pick(&[
                Source::UserConfig,
                Source::UserConfig,
                Source::ProjectFile,
                Source::ProjectFile,
                Source::Saved,
            ]),
            false => Source::Flag,
        };
        let rule = Rule { key, value, source, is_short: self.is_blackwall() && self.chance(40) };
        if rule.is_valid_in(&self.case) && (self.with.takes)(&rule) {
            let place = self.random.usize(..=self.case.rules.len());
            self.case.rules.insert(place, rule);
        }
    }

    /// The paths that the rules so far name, without patterns.
    pub(super) fn named_paths(&self) -> Vec<PathBuf> {
        let named = self
            .case
            .rules
            .iter()
            .filter(|rule| rule.key.names_a_path() && !rule.value.contains('*'));
        named.map(|rule| rule.value.clone().into()).collect()
    }

    /// Something that is there, mostly in the project.
    pub(super) fn some_path(&mut self) -> PathBuf {
        let top = if self.chance(50) { Some(PROJECT) } else { None };
        let paths = self.folders().into_iter().map(Path::new).chain(self.case.paths());
        let is_wanted = |path: &&Path| top.is_none_or(|top| is_within(path, top));
        let paths: Vec<_> = paths.filter(is_wanted).map(Path::to_owned).collect();
        self.pick(&paths)
    }

    fn rule_path(&mut self, key: Key) -> PathBuf {
        let earlier = self.named_paths();
        let earlier = self.pick_if_any(&earlier);
        match (self.random.u8(..100), earlier) {
            (0..6, Some(path)) => path,
            (6..14, Some(path)) => path.parent().unwrap_or(&path).to_owned(),
            (14..30, Some(path)) => {
                let below: Vec<_> = self
                    .case
                    .paths()
                    .flat_map(Path::ancestors)
                    .filter(|it| it.starts_with(&path))
                    .map(Path::to_owned)
                    .collect();
                self.pick_if_any(&below).unwrap_or(path)
            }
            (30..38, _) => self.through_link().unwrap_or_else(|| self.some_path()),
            (38..52, _) if key.restricts() => {
                let name = self.pick(&LISTS.always_sealed);
                let seal = Path::new(PROJECT).join(&name);
                let is_file = LISTS.files.contains(&name) || self.case.paths().any(|it| it == seal);
                if is_file || self.chance(20) { seal } else { seal.join(self.file_name()) }
            }
            (52..62, _) if key.restricts() => {
                let top = self.some_folder();
                let absent = self.folder_below(&top).join(self.file_name());
                if self.is_free(&absent) { absent } else { top }
            }
            (62..72, _) if key.restricts() && self.is_blackwall() => self.pattern(),
            _ => self.some_path(),
        }
    }

    /// A second spelling of something that is there.
    pub(super) fn through_link(&mut self) -> Option<PathBuf> {
        let mut spellings = Vec::new();
        for decoy in &self.case.decoys {
            let Decoy::Link { path, target } = decoy else { continue };
            spellings.push(path.clone());
            let below = self.case.files().filter_map(|file| file.path.strip_prefix(target).ok());
            spellings.extend(below.map(|rest| path.iter().chain(rest).collect()));
        }
        self.pick_if_any(&spellings)
    }

    /// A pattern that matches at least one file of the project, if that has any.
    fn pattern(&mut self) -> PathBuf {
        let is_plain = |text: &&str| text.chars().all(char::is_alphanumeric) && !text.is_empty();
        let files = self.case.files().filter(|file| file.path.starts_with(PROJECT));
        let files: Vec<_> = files
            .filter_map(|it| {
                Some((it.path.clone(), it.path.extension()?.to_str().filter(is_plain)?.to_owned()))
            })
            .collect();
        let (file, extension) =
            self.pick_if_any(&files).unwrap_or((Path::new(PROJECT).join("none"), "pem".into()));
        match self.random.u8(..3) {
            0 => file.with_file_name(format!("*.{extension}")),
            _ => Path::new(PROJECT).join(format!("**/*.{extension}")),
        }
    }
}
