//! The defences, and the scenarios that must miss each. `defences/README.md` has the format.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

const FILES: [&str; 5] = [
    include_str!("../defences/walls.toml"),
    include_str!("../defences/seals.toml"),
    include_str!("../defences/proxy.toml"),
    include_str!("../defences/grants.toml"),
    include_str!("../defences/lists.toml"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    defence: Vec<Defence>,
    #[serde(default)]
    layers: Vec<Layers>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defence {
    pub name: String,
    pub edits: Vec<Edit>,
    #[serde(default)]
    pub landlock: u32,
    #[serde(default)]
    red: Vec<String>,
    #[serde(default)]
    account: Account,
    #[serde(default)]
    each: Vec<String>,
}

/// A file of the launcher's, a text that it holds once, and what takes that text's place.
#[derive(Clone, Deserialize)]
pub struct Edit(pub PathBuf, String, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Layers {
    without: Vec<String>,
    red: Vec<String>,
    #[serde(default)]
    account: Account,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Account {
    #[default]
    Any,
    Root,
    User,
}

/// The scenarios of `red` fail with none of these defences, and pass with any one of them.
pub struct Proof {
    pub without: Vec<Defence>,
    pub red: Vec<String>,
    pub account: Account,
}

impl Proof {
    pub fn name(&self) -> String {
        self.without.iter().map(|defence| &*defence.name).collect::<Vec<_>>().join(" + ")
    }
}

impl Edit {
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

pub fn all() -> Result<Vec<Proof>> {
    let mut proofs = Vec::new();
    for text in FILES {
        let file: File = toml::from_str(text)?;
        let defences: Vec<_> = file.defence.into_iter().flat_map(Defence::spelt_out).collect();
        for defence in &defences {
            if defence.red.is_empty() {
                let layered = file.layers.iter().any(|it| it.without.contains(&defence.name));
                ensure!(layered, "no scenario misses {}", defence.name);
            } else {
                let (red, account) = (defence.red.clone(), defence.account);
                proofs.push(Proof { without: vec![defence.clone()], red, account });
            }
        }
        for Layers { without, red, account } in file.layers {
            let find = |name: &String| {
                let found = defences.iter().find(|defence| defence.name == *name);
                found.cloned().with_context(|| format!("no defence is called {name}"))
            };
            proofs.push(Proof {
                without: without.iter().map(find).collect::<Result<_>>()?,
                red,
                account,
            });
        }
    }
    Ok(proofs)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_edit_still_applies_and_every_scenario_exists() {
        let launcher = Path::new(env!("CARGO_MANIFEST_DIR")).join("../launcher");
        let catalogue = blackwall_scenarios::Catalogue::built_in().unwrap();
        let mut complaints = Vec::new();
        for proof in all().unwrap() {
            for edit in proof.without.iter().flat_map(|defence| &defence.edits) {
                complaints.extend(
                    edit.apply(&std::fs::read_to_string(launcher.join(&edit.0)).unwrap()).err(),
                );
            }
            complaints.extend(proof.red.iter().filter_map(|id| catalogue.named(id).err()));
        }
        assert!(complaints.is_empty(), "{complaints:#?}");
    }
}
