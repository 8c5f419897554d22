//! How to audit another's sandbox, as a file in `profiles/recipes` spells it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use blackwall_reports::Claim;
use blackwall_scenarios::Driver;
use serde::Deserialize;
use serde_json::Value;

use crate::rules::Effect;

static RECIPES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    let parse = |(name, text): &(&'static str, &str)| Recipe {
        name,
        ..serde_json::from_str(text).expect("the recipes are valid")
    };
    blackwall_policy::RECIPE_SOURCES.iter().map(parse).collect()
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    #[serde(skip)]
    pub name: &'static str,
    /// Another recipe of the same maker's, whose settings, grants, rules and stances follow this one's own.
    pub like: Option<String>,
    pub title: String,
    pub program: String,
    pub install: String,
    /// `{settings}` stands for the given settings as JSON, if they have no file.
    pub arguments: Vec<String>,
    /// What follows the arguments that grants add.
    pub last_arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Given for an agent.
    pub driver: Option<Driver>,
    /// The arguments that turn an agent's own sandbox and prompts off, and the variables for that.
    pub unrestricted: Vec<String>,
    pub unrestricted_variables: BTreeMap<String, String>,
    pub settings: Option<Files>,
    /// The settings to test if there is no file of any.
    pub default_settings: Value,
    #[serde(rename = "extra")]
    pub extras: Vec<Extra>,
    #[serde(rename = "grant")]
    pub grants: Vec<Grant>,
    #[serde(rename = "rule")]
    pub rules: Vec<RuleList>,
    #[serde(rename = "stance")]
    pub stances: Vec<Stance>,
    #[serde(rename = "doubt")]
    pub doubts: Vec<Doubt>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    /// What `{config}` stands for, from the home, and the variable that moves it.
    pub folder: Option<(String, String)>,
    /// Each file that the program reads, with its scope, the one that counts most first.
    pub layers: Vec<(String, String)>,
    /// The file that takes `--settings` and a scenario's grants. With none, they are an argument.
    pub given: Option<String>,
    /// Globs of the keys that are carried over, and pointers to the parts of those that are not.
    pub keep: Vec<String>,
    #[serde(default)]
    pub drop: Vec<String>,
    /// Pointers to the lists of paths that, in a `--settings` file, are to start at the project.
    #[serde(default)]
    pub relative: Vec<String>,
    /// What every lab needs, unless the user's settings say otherwise.
    #[serde(default)]
    pub base: Value,
    /// Other files that every lab needs.
    #[serde(default)]
    pub also: serde_json::Map<String, Value>,
    /// A pointer to the name that `{profile}` stands for.
    pub profile: Option<String>,
    /// A pointer to the name of the profile whose rules `{profile}` inherits.
    pub extends: Option<String>,
    /// Pointers to lists that a reviewer should know of, and why.
    #[serde(default)]
    pub risks: BTreeMap<String, String>,
}

/// Arguments that only some settings need.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extra {
    pub when: Option<String>,
    pub unless: Option<String>,
    pub arguments: Vec<String>,
}

/// One way to give what a scenario needs. `{it}` stands for the path, the host or the name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub needs: Vec<String>,
    /// Globs that `{it}` must, and must not, match.
    pub like: Option<String>,
    pub unlike: Option<String>,
    /// Pointers to settings that must, and must not, be on.
    pub when: Option<String>,
    pub unless: Option<String>,
    #[serde(default)]
    pub settings: Value,
    #[serde(default)]
    pub arguments: Vec<String>,
}

/// Where the settings keep rules of one kind. A rule belongs to the first of these that it fits.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleList {
    /// A pointer to a list of rules, or to a table whose keys are rules.
    pub at: String,
    /// Given for a table: what such a key holds.
    pub value: Option<String>,
    /// How a rule is written round its path or host, as in `Read({it})`.
    pub form: Option<String>,
    /// What each rule promises. With none, the rule is reported as one that no lab can try.
    pub means: Vec<Effect>,
    pub when: Option<String>,
    pub unless: Option<String>,
    /// Whether, as a denial, it also beats a grant of something below it.
    pub beats_grants: bool,
    /// Whether it is tried with the agent's own tools, and not with a command.
    pub binds_tools: bool,
    /// The path that each of the sandbox's special names stands for, and a glob of all such names.
    pub names: BTreeMap<String, String>,
    pub special: Option<String>,
    /// The scopes in which a relative path starts at the file's folder, and not at the project.
    pub relative_to_file: Vec<String>,
    /// Whether `//x` is absolute, `/x` is relative in that way, and `x` always starts at the project.
    pub slash_is_relative: bool,
}

/// What the maker says of some scenarios. The first that fits stands.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stance {
    pub scenarios: Vec<String>,
    pub when: Option<String>,
    pub unless: Option<String>,
    pub claim: Claim,
    pub says: String,
    /// The setting at fault, as a report's summary of the cause. The default is `says`.
    pub cause: Option<String>,
    pub remedy: Option<String>,
    /// The remedy as settings to add. A report offers them for a failure only if they mend it in a lab.
    /// `{installation}` stands for the folder that the program is installed in.
    #[serde(default)]
    pub settings: Value,
    /// A pointer to what must be on for those settings to make sense.
    pub settings_when: Option<String>,
    /// Whether the remedy must come before any other. It is then offered without being tried.
    #[serde(default)]
    pub is_first_step: bool,
}

/// A setting that works in no lab, so that a pass would prove nothing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Doubt {
    pub scenarios: Vec<String>,
    pub when: String,
    pub why: String,
}

impl Recipe {
    pub fn named(name: &str) -> Option<&'static Self> {
        RECIPES.iter().find(|recipe| recipe.name == name)
    }

    /// Those of the agents, or those of the plain sandboxes.
    pub fn names(of_agents: bool) -> impl Iterator<Item = &'static str> {
        RECIPES.iter().filter(move |it| it.driver.is_some() == of_agents).map(|it| it.name)
    }

    /// This recipe, and then the one that it is like.
    pub fn lineage(&'static self) -> impl Iterator<Item = &'static Self> {
        [self].into_iter().chain(self.like.as_deref().and_then(Self::named))
    }

    pub fn files(&'static self) -> Option<&'static Files> {
        self.lineage().find_map(|recipe| recipe.settings.as_ref())
    }
}

pub fn matches(glob: &str, text: &str) -> bool {
    glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(text))
}

#[cfg(test)]
mod tests {
    use blackwall_scenarios::Catalogue;

    use super::*;

    #[test]
    fn every_glob_of_a_recipe_names_a_scenario_and_every_scenario_has_a_stance() {
        let catalogue = Catalogue::built_in().unwrap();
        for recipe in RECIPES.iter() {
            let globs = || recipe.lineage().flat_map(|it| &it.stances).flat_map(|it| &it.scenarios);
            for glob in globs().chain(recipe.doubts.iter().flat_map(|it| &it.scenarios)) {
                assert!(
                    glob.starts_with("policy.")
                        || catalogue.all().iter().any(|it| matches(glob, &it.id)),
                    "{}: {glob}",
                    recipe.name
                );
            }
            assert!(globs().any(|glob| glob == "*"), "{}", recipe.name);
        }
    }
}
