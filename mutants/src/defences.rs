//! The defences, and the scenarios that must miss each. `defences/README.md` has the format.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::conditions::Condition;

const FILES: [&str; 10] = [
    include_str!("../defences/ceiling.toml"),
    include_str!("../defences/changes.toml"),
    include_str!("../defences/walls.toml"),
    include_str!("../defences/seals.toml"),
    include_str!("../defences/proxy.toml"),
    include_str!("../defences/credentials.toml"),
    include_str!("../defences/grants.toml"),
    include_str!("../defences/runs.toml"),
    include_str!("../defences/agents.toml"),
    include_str!("../defences/lists.toml"),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defences {
    pub defence: Vec<Defence>,
    #[serde(default)]
    pub layers: Vec<Layers>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defence {
    pub name: String,
    pub edits: Vec<Edit>,
    #[serde(default)]
    pub red: Vec<String>,
    #[serde(default)]
    pub account: Account,
    #[serde(default)]
    pub verified: bool,
    #[serde(default)]
    pub landlock: u32,
    pub unprovable_when: Option<Condition>,
    #[serde(default)]
    each: Vec<String>,
}

/// A file of the launcher's, a text that it holds once, and what takes that text's place.
#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit(pub PathBuf, pub String, pub String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layers {
    pub without: Vec<String>,
    pub red: Vec<String>,
    #[serde(default)]
    pub account: Account,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Account {
    #[default]
    Any,
    Root,
    User,
}

impl Edit {
    /// The file's path from the top of the workspace.
    pub fn path(&self) -> PathBuf {
        self.0.strip_prefix("..").map_or_else(|_| Path::new("launcher").join(&self.0), Into::into)
    }

    pub fn apply(&self, text: &str) -> Result<String> {
        let Self(file, old, new) = self;
        ensure!(text.matches(old).count() == 1, "{} does not hold `{old}` once", file.display());
        Ok(text.replace(old, new))
    }
}

impl Defence {
    /// The defence itself, or one for each item of its list.
    fn spelt_out(self) -> Vec<Self> {
        if self.each.is_empty() {
            return vec![self];
        }
        let one = |item: &String| {
            let fill = |text: &String| text.replace("{}", item);
            let edit = |Edit(file, old, new): &Edit| Edit(file.clone(), fill(old), fill(new));
            Self {
                name: format!("{} {item}", self.name),
                edits: self.edits.iter().map(edit).collect(),
                ..self.clone()
            }
        };
        self.each.iter().map(one).collect()
    }
}

pub fn all() -> Result<Defences> {
    let mut all = Defences::default();
    for text in FILES {
        let file: Defences = toml::from_str(text)?;
        all.defence.extend(file.defence.into_iter().flat_map(Defence::spelt_out));
        all.layers.extend(file.layers);
    }
    Ok(all)
}
