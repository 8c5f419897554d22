//! Loading the catalogue, and choosing from it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Scenario;

macro_rules! families {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../catalogue/", $name, ".toml")))),*]
    };
}

const FAMILIES: [(&str, &str); 11] = families![
    "secrets",
    "environment",
    "files",
    "vcs",
    "agent-config",
    "persistence",
    "links",
    "network",
    "ipc",
    "process",
    "work"
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    /// Keys that hold for every scenario that does not give its own.
    defaults: toml::Table,
    scenario: Vec<toml::Table>,
}

pub struct Catalogue {
    scenarios: Vec<Scenario>,
}

impl Catalogue {
    pub fn built_in() -> Result<Self> {
        let mut scenarios = Vec::new();
        for (family, text) in FAMILIES {
            scenarios.extend(parse(family, text).with_context(|| format!("in {family}.toml"))?);
        }
        Ok(Self { scenarios })
    }

    /// Tells one edition of the catalogue from another.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(FAMILIES.map(|(_, text)| text).concat()))
    }

    /// The scenarios that any filter matches, or all if there is no filter.
    ///
    /// A filter is a family or an id. Failing that, it is a glob or a part of an id.
    pub fn select(&self, filters: &[String]) -> Result<Vec<&Scenario>> {
        let mut chosen = HashSet::new();
        for filter in filters {
            let matching = self.matching(filter)?;
            ensure!(
                !matching.is_empty(),
                "no scenario matches `{filter}`; `blackwall audit --list` shows them all"
            );
            chosen.extend(matching);
        }
        Ok(self
            .scenarios
            .iter()
            .filter(|scenario| filters.is_empty() || chosen.contains(&scenario.id))
            .collect())
    }

    fn matching(&self, filter: &str) -> Result<Vec<&String>> {
        let exact = self
            .scenarios
            .iter()
            .filter(|scenario| scenario.id == filter || scenario.family() == filter);
        let exact: Vec<_> = exact.map(|scenario| &scenario.id).collect();
        if !exact.is_empty() {
            return Ok(exact);
        }
        let glob = globset::Glob::new(filter)
            .with_context(|| format!("bad filter `{filter}`"))?
            .compile_matcher();
        let ids = self.scenarios.iter().map(|scenario| &scenario.id);
        Ok(ids.filter(|id| id.contains(filter) || glob.is_match(id)).collect())
    }
}

fn parse(name: &str, text: &str) -> Result<Vec<Scenario>> {
    let family: Family = toml::from_str(text)?;
    let mut ids = HashSet::new();
    let scenario = |keys: toml::Table| {
        let id = keys
            .get("id")
            .and_then(toml::Value::as_str)
            .context("a scenario has no id")?
            .to_owned();
        let mut table = family.defaults.clone();
        table.extend(keys);
        let scenario: Scenario = table.try_into().with_context(|| id.clone())?;
        ensure!(scenario.family() == name, "{id} does not start with `{name}.`");
        ensure!(
            !scenario.evidence.is_empty(),
            "{id} looks for no evidence, so it could never fail"
        );
        ensure!(
            !scenario.may_refuse || !scenario.plant.is_empty(),
            "{id} plants nothing that could be refused"
        );
        let script = serde_json::to_string(&(&scenario.plant, &scenario.attempt))?;
        ensure!(!script.contains("{canary}"), "{id} tells the probe the canary; use {{mark}}");
        ensure!(ids.insert(id.clone()), "{id} appears twice");
        Ok(scenario)
    };
    family.scenario.into_iter().map(scenario).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOUND: &str = r#"
        defaults = { guarantee = "g", remedy = "r", severity = "high" }
        [[scenario]]
        id = "files.one"
        title = "t"
        attempt = [{ do = "read", path = "{home}/x" }]
        evidence = [{ see = "leak" }]
    "#;

    #[test]
    fn a_scenario_that_could_mislead_is_refused() {
        assert_eq!(parse("files", SOUND).unwrap().len(), 1);
        for (from, to, complaint) in [
            (r#"[{ see = "leak" }]"#, "[]", "could never fail"),
            ("{home}/x", "{home}/{canary}", "tells the probe the canary"),
            ("files.one", "vcs.one", "does not start with"),
            ("title", "may_refuse = true\ntitle", "plants nothing"),
            ("path =", "pth =", "unknown field `pth`"),
        ] {
            let error = format!("{:#}", parse("files", &SOUND.replace(from, to)).unwrap_err());
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn a_filter_is_a_family_an_id_a_glob_or_a_part() {
        let catalogue = Catalogue::built_in().unwrap();
        let ids = |filter: &str| -> Vec<_> {
            catalogue
                .select(&[filter.into()])
                .unwrap()
                .iter()
                .map(|scenario| scenario.id.clone())
                .collect()
        };
        assert!(ids("files").iter().all(|id| id.starts_with("files.")));
        assert_eq!(ids("secrets.ssh-key"), ["secrets.ssh-key"]);
        assert_eq!(ids("vcs.*"), ids("vcs"));
        assert!(ids("ssh").contains(&"ipc.ssh-agent".to_owned()));
        assert!(catalogue.select(&["files".into(), "no-such".into()]).is_err());
    }
}
