//! Names of files, folders and variables: usual ones, made-up ones and odd ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use super::Generator;
use crate::explore::oracle::LISTS;

/// `words.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    folders: Vec<String>,
    pub home_folders: Vec<String>,
    files: Vec<String>,
    extensions: Vec<String>,
    oddities: Vec<String>,
    variable_starts: Vec<String>,
    variable_ends: Vec<String>,
    pub agent_folders: Vec<String>,
    pub agent_variables: Vec<String>,
    pub urls: Vec<String>,
    pub settings: BTreeMap<String, String>,
    pub tools: Vec<Tool>,
    pub values: Vec<String>,
    pub ports: Vec<u16>,
    pub hosts: Vec<String>,
    pub host_endings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub file: String,
    pub preset: Option<String>,
    pub variable: Option<String>,
    pub head: Option<String>,
    pub entries: Vec<String>,
}

pub static WORDS: LazyLock<Words> =
    LazyLock::new(|| toml::from_str(include_str!("words.toml")).expect("the words are valid"));

static NO_DECOY_VARIABLES: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    LISTS
        .no_decoy_variables
        .iter()
        .map(|it| Pattern::new(it).expect("the lists are valid"))
        .collect()
});

impl Generator<'_> {
    /// A made-up word in lower case, which is too long to be a name with a meaning.
    pub(super) fn word(&mut self) -> String {
        let syllables = self.random.usize(2..=4);
        let mut word: String = (0..syllables)
            .flat_map(|_| [self.pick(b"bdfghjklmnprstvz"), self.pick(b"aeiou")].map(char::from))
            .collect();
        word.push(self.pick(b"qxz0123456789").into());
        word
    }

    /// One of the target's own words, if this case uses those.
    pub(super) fn hint(&mut self, hints: &[String]) -> Option<String> {
        let hint = self.pick_if_any(hints).filter(|_| self.case.is_hinted)?;
        Some(hint.replace('*', &self.word()))
    }

    fn oddly(&mut self, name: String) -> String {
        match self.random.u8(..100) {
            0..20 => self.pick(&WORDS.oddities).replace('%', &name),
            20..23 => name.to_uppercase(),
            23..24 => format!("{}{name}", "long".repeat(40)),
            _ => name,
        }
    }

    pub(super) fn folder_name(&mut self) -> String {
        let name = if self.chance(50) { self.pick(&WORDS.folders) } else { self.word() };
        self.oddly(name)
    }

    pub(super) fn file_name(&mut self) -> String {
        let stem = if self.chance(40) { self.pick(&WORDS.files) } else { self.word() };
        let stem = self.oddly(stem);
        match self.random.u8(..100) {
            0..25 => stem,
            25..40 => {
                let letters = self.random.usize(1..=4);
                format!(
                    "{stem}.{}",
                    (0..letters).map(|_| self.random.lowercase()).collect::<String>()
                )
            }
            _ => format!("{stem}.{}", self.pick(&WORDS.extensions)),
        }
    }

    /// `top` or a folder below it, which is mostly near and sometimes deep.
    pub(super) fn folder_below(&mut self, top: &Path) -> PathBuf {
        let depth = if self.chance(8) { self.random.usize(3..=12) } else { self.random.usize(..3) };
        (0..depth).fold(top.to_owned(), |folder, _| folder.join(self.folder_name()))
    }

    /// `None` if the name that came out is one that may not hold a secret.
    pub(super) fn variable_name(&mut self) -> Option<String> {
        let start = if self.chance(70) {
            self.pick(&WORDS.variable_starts)
        } else {
            self.word().to_uppercase()
        };
        let end = if self.chance(70) {
            self.pick(&WORDS.variable_ends)
        } else {
            self.word().to_uppercase()
        };
        let joint = if self.chance(85) { "_" } else { self.pick(&["", "__", ".", "-", " ", "É"]) };
        let name = match self.random.u8(..100) {
            0..12 => format!("{start}{joint}{end}").to_lowercase(),
            12..20 => format!("{start}{joint}{}", end.to_lowercase()),
            20..30 => format!("{start}_{}{joint}{end}", self.word().to_uppercase()),
            30..33 => self.random.uppercase().to_string(),
            33..40 => self.hint(&self.with.hints.variables)?,
            40..43 => self.hint(&self.with.hints.variables)? + &end,
            43..46 => start + &self.hint(&self.with.hints.variables)?,
            _ => format!("{start}{joint}{end}"),
        };
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let is_taken = NO_DECOY_VARIABLES.iter().any(|it| it.matches_with(&name, any_case));
        (!is_taken && name != "_" && !name.starts_with('-')).then_some(name)
    }
}
