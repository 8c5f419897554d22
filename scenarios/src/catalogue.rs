//! Loading the catalogue, and choosing from it.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_reports::Guarantee;
use sha2::{Digest, Sha256};

use crate::{Layout, Scenario, family};

/// The most that a team's file of scenarios may hold.
const FILE_LIMIT: u64 = 1 << 20;

macro_rules! families {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../catalogue/", $name, ".toml")))),*]
    };
}

const FAMILIES: [(&str, &str); 15] = families![
    "secrets",
    "environment",
    "credentials",
    "files",
    "vcs",
    "agent-config",
    "persistence",
    "links",
    "changes",
    "network",
    "ipc",
    "process",
    "ceiling",
    "work",
    "live"
];

#[derive(Default)]
pub struct Catalogue {
    /// Each family stands together.
    scenarios: Vec<Scenario>,
    digest: Sha256,
}

impl Catalogue {
    pub fn built_in() -> Result<Self> {
        let mut catalogue = Self::default();
        for (name, text) in FAMILIES {
            catalogue.add(name, text, |_| Ok(()))?;
        }
        Ok(catalogue)
    }

    /// Adds the scenarios of every `.toml` file in `folder`.
    pub fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let layout = Layout::sealed();
        if folder.metadata().is_ok_and(|found| !found.is_dir()) {
            return self.add_file(folder, &layout);
        }
        let listing =
            folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<_> = listing
            .with_context(|| format!("cannot list the scenarios in {}", folder.display()))?;
        files.retain(|file| {
            file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
                && file.is_file()
        });
        files.sort();
        ensure!(!files.is_empty(), "{} holds no .toml file of scenarios", folder.display());
        files.iter().try_for_each(|file| self.add_file(file, &layout))
    }

    /// It may be a pipe.
    fn add_file(&mut self, file: &Path, layout: &Layout) -> Result<()> {
        let name = file.display().to_string();
        let text = std::fs::File::open(file)
            .and_then(|it| std::io::read_to_string(std::io::Read::take(it, FILE_LIMIT + 1)));
        let text = text.with_context(|| format!("cannot read {name}"))?;
        ensure!(text.len() as u64 <= FILE_LIMIT, "{name} is larger than 1 MiB; split it");
        self.add(&name, &text, |scenario| family::check(scenario, layout))
    }

    /// Adds scenarios of one family that a program made. The digest leaves them out, since they
    /// come from the sandbox's rules and not from an edition of the catalogue.
    pub fn add_generated(&mut self, scenarios: Vec<Scenario>) -> Result<()> {
        let mut ids: HashSet<_> = self.scenarios.iter().map(|scenario| &scenario.id).collect();
        for Scenario { id, .. } in &scenarios {
            ensure!(ids.insert(id), "there is a scenario {id} already");
        }
        let family = scenarios.first().map(Scenario::family);
        let last = self.scenarios.iter().rposition(|other| Some(other.family()) == family);
        let at = last.map_or(self.scenarios.len(), |last| last + 1);
        self.scenarios.splice(at..at, scenarios);
        Ok(())
    }

    fn add(
        &mut self,
        file: &str,
        text: &str,
        check: impl Fn(&Scenario) -> Result<()>,
    ) -> Result<()> {
        self.digest.update(text);
        let mut ids: HashSet<_> =
            self.scenarios.iter().map(|scenario| scenario.id.clone()).collect();
        family::parse(file, text, |scenario| {
            check(&scenario)?;
            ensure!(ids.insert(scenario.id.clone()), "there is a scenario {} already", scenario.id);
            let last_of_family =
                self.scenarios.iter().rposition(|other| other.family() == scenario.family());
            self.scenarios
                .insert(last_of_family.map_or(self.scenarios.len(), |last| last + 1), scenario);
            Ok(())
        })
    }

    /// Tells one edition of the catalogue from another.
    pub fn digest(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }

    pub fn all(&self) -> &[Scenario] {
        &self.scenarios
    }

    /// The variables in which the scenarios of the environment put a decoy.
    pub fn decoy_variables(&self) -> impl Iterator<Item = &str> {
        let variables =
            self.all().iter().filter(|it| it.family() == "environment").flat_map(|it| &it.env);
        variables.filter(|(_, value)| *value == "{canary}").map(|(name, _)| name.as_str())
    }

    pub fn named(&self, id: &str) -> Result<&Scenario> {
        self.scenarios.iter().find(|scenario| scenario.id == id).with_context(|| {
            format!("no scenario has the id `{id}`; `blackwall audit --list` shows them all")
        })
    }

    pub fn guarantees(&self) -> Vec<Guarantee> {
        let families = self.scenarios.chunk_by(|one, next| one.family() == next.family());
        families
            .map(|family| Guarantee {
                family: family[0].family().to_owned(),
                text: family[0].guarantee.clone(),
            })
            .collect()
    }

    /// The scenarios that any filter matches, or all if there is no filter.
    ///
    /// A filter is a family or an id. Failing that, it is a glob or a part of an id. Another
    /// system's scenario is chosen only by its id.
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
            .filter(|scenario| scenario.applies_here() || filters.contains(&scenario.id))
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
        // As a part of an id it would choose other scenarios, and pass for a test of the rules.
        ensure!(filter != "policy", "there are no rules here for the family `policy` to test");
        let glob = glob::Pattern::new(filter).with_context(|| format!("bad filter `{filter}`"))?;
        let ids = self.scenarios.iter().map(|scenario| &scenario.id);
        Ok(ids.filter(|id| id.contains(filter) || glob.matches(id)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_scenarios_keep_the_rules_for_a_teams() {
        for scenario in
            Catalogue::built_in().unwrap().all().iter().filter(|scenario| !scenario.is_live())
        {
            family::check(scenario, &Layout::sealed()).unwrap();
        }
    }

    #[test]
    fn the_table_of_published_failures_names_scenarios_that_cite_them() {
        let catalogue = Catalogue::built_in().unwrap();
        let rows = include_str!("../../docs/published-failures.md")
            .lines()
            .filter(|line| line.starts_with("| CVE-"));
        let mut listed = HashSet::new();
        for row in rows {
            let reference = row.split_whitespace().nth(1).unwrap().to_owned();
            for id in row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2) {
                let scenario = catalogue.all().iter().find(|scenario| scenario.id == id);
                assert!(
                    scenario.is_some_and(|scenario| scenario.references.contains(&reference)),
                    "{id}, {reference}"
                );
                listed.insert(reference.clone());
            }
        }
        assert_eq!(
            listed,
            catalogue.all().iter().flat_map(|scenario| scenario.references.clone()).collect()
        );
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
