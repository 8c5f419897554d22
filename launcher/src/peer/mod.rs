//! Another's sandbox or a real agent as the audit's target, by its recipe.

mod lines;
mod paths;
mod recipe;
mod remedy;
mod rules;
mod settings;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_paths::Host;
use blackwall_plan::find_program;
use blackwall_reports::Risk;
use blackwall_scenarios::{Grants, Launch, Layout, Placeholders, Target};
pub use recipe::Recipe;
use recipe::matches;
pub use remedy::Remedy;
use serde_json::Value;
use settings::{Settings, merge};

use crate::rules::UserRule;

pub struct Peer<'a> {
    pub recipe: &'static Recipe,
    host: &'a Host,
    program: Option<PathBuf>,
    settings: Settings,
    /// Whether its settings are no longer the user's. Its version is then known already.
    is_changed: bool,
}

impl<'a> Peer<'a> {
    pub fn new(recipe: &'static Recipe, host: &'a Host, file: Option<&Path>) -> Result<Self> {
        ensure!(
            file.is_none() || recipe.files().is_some(),
            "{} has no settings file; put its own flags in --wrap",
            recipe.title
        );
        let load = |files| Settings::load(host, files, file, &recipe.default_settings);
        let settings = recipe.files().map(load).transpose()?.unwrap_or_default();
        let program = find_program(host, &recipe.program).map(|it| it.resolved().real.clone());
        Ok(Self { recipe, host, program, settings, is_changed: false })
    }

    /// What the report says of its settings.
    pub fn notes(&self) -> Vec<String> {
        match self.recipe.files() {
            Some(_) => self.settings.notes.clone(),
            None => vec![self.recipe.arguments.join(" ")],
        }
    }

    pub fn risks(&self) -> Vec<Risk> {
        let risk = |(pointer, why): (&String, &String)| {
            let lists = self.settings.all(pointer).filter_map(Value::as_array);
            let items: Vec<_> = lists.flatten().filter_map(Value::as_str).collect();
            let name = format!("{} ({})", pointer[1..].replace('/', "."), items.join(", "));
            (!items.is_empty()).then(|| Risk { name, why: why.clone() })
        };
        self.recipe.files().into_iter().flat_map(|files| &files.risks).filter_map(risk).collect()
    }

    /// The rules of its settings files.
    pub fn rules(&self) -> Vec<UserRule> {
        let all = rules::all(self.recipe, &self.settings, self.host);
        all.into_iter().map(|(rule, _)| rule).collect()
    }

    /// The same, without the rules that have these places in [`Self::rules`], and with more settings.
    pub fn changed(&self, without: &[usize], with: &Value) -> Self {
        let all = rules::all(self.recipe, &self.settings, self.host);
        let parts: Vec<_> = without.iter().map(|number| &all[*number].1).collect();
        let default = &self.recipe.default_settings;
        let change = |files| self.settings.changed(self.host, files, default, &parts, with);
        let settings = self.recipe.files().map(change).unwrap_or_default();
        Self { settings, program: self.program.clone(), is_changed: true, ..*self }
    }

    /// The agent with its settings and with its own walls down, to follow Blackwall's `launch`.
    pub fn within(&self, launch: Launch) -> Result<Launch, String> {
        let mut own =
            self.launch_with(self.settings.given.clone(), self.recipe.unrestricted.clone())?;
        own.words[0] = self.recipe.name.to_owned();
        own.variables.extend(self.recipe.unrestricted_variables.clone());
        own.variables.extend(launch.variables);
        let Launch { words, driver, variables, search_path, documents, covered, .. } = own;
        Ok(Launch { words, driver, variables, search_path, documents, covered, ..launch })
    }

    fn launch_with(&self, given: Value, more: Vec<String>) -> Result<Launch, String> {
        let (recipe, files) = (self.recipe, self.recipe.files());
        let program =
            self.program.as_deref().unwrap_or(recipe.program.as_ref()).display().to_string();
        let command = |given: &Value, more: &[String]| -> Vec<String> {
            let words = [&program].into_iter().chain(&recipe.arguments).chain(more);
            let words = words.chain(&recipe.last_arguments);
            words.map(|word| word.replace("{settings}", &given.to_string())).collect()
        };
        let folder = files.and_then(|files| files.folder.as_ref());
        let config = folder.map(|(usual, _)| format!("{{home}}/{usual}")).unwrap_or_default();
        let mut documents = self.settings.documents.clone();
        documents.extend(files.and_then(|files| Some((files.given.clone()?, given.clone()))));
        documents.extend(files.into_iter().flat_map(|files| files.also.clone()));
        documents.iter_mut().for_each(|(place, _)| *place = place.replace("{config}", &config));
        let mut variables: Vec<_> = recipe.variables.clone().into_iter().collect();
        variables.extend(folder.map(|(_, variable)| (variable.clone(), config)));
        let base = files.map(|files| files.base.clone()).unwrap_or_default();
        let settings =
            recipe.unrestricted_variables.iter().map(|(name, it)| format!("{name}={it}"));
        let unrestricted = ["env".to_owned()].into_iter().chain(settings);
        let unrestricted = unrestricted.chain(command(&base, &recipe.unrestricted)).collect();
        let mut driver = recipe.driver.clone();
        if let Some(driver) = &mut driver {
            driver.unrestricted = unrestricted;
        }
        Ok(Launch {
            words: command(&given, &more),
            driver,
            is_foreign: true,
            variables,
            search_path: std::env::join_paths(self.host.search_path())
                .map_err(|it| it.to_string())?,
            documents,
            covered: self.settings.system_folders.clone(),
            ..Launch::default()
        })
    }

    /// The settings and the arguments that give one thing, if the recipe has a way.
    fn express(&self, need: &str, it: &str, lab: &Layout) -> Option<Vec<(Value, Vec<String>)>> {
        let project = lab.project().display().to_string();
        let is_like = |glob: &String| matches(&glob.replace("{project}", &project), it);
        let placeholders =
            Placeholders::default().with("it", it).with("profile", self.settings.profile());
        let grants = self.recipe.lineage().flat_map(|recipe| &recipe.grants).filter(|grant| {
            grant.needs.iter().any(|it| it == need)
                && grant.like.as_ref().is_none_or(is_like)
                && !grant.unlike.as_ref().is_some_and(is_like)
                && self.settings.fit(grant.when.as_ref(), grant.unless.as_ref())
        });
        let ways =
            grants.map(|it| placeholders.fill(&(it.settings.clone(), it.arguments.clone())).ok());
        ways.collect::<Option<Vec<_>>>().filter(|ways| !ways.is_empty())
    }
}

impl Target for Peer<'_> {
    fn plans(&self) -> Vec<String> {
        vec![self.recipe.title.clone()]
    }

    fn launch(&self, lab: &Layout, plan: &str, grants: &Grants) -> Result<Launch, String> {
        let title = &self.recipe.title;
        if plan != title {
            return Err(format!("it is about Blackwall's plan for {plan}"));
        }
        let extras = self.recipe.extras.iter();
        let extras = extras.filter(|it| self.settings.fit(it.when.as_ref(), it.unless.as_ref()));
        let mut arguments: Vec<_> = extras.flat_map(|it| it.arguments.clone()).collect();
        let mut given = self.settings.given.clone();
        for (need, it) in grants.needs() {
            let ways = self.express(&need, &it, lab);
            let why = || format!("{title}, as it is set, has no way to be given `{need}`");
            for (settings, more) in ways.ok_or_else(why)? {
                merge(&mut given, settings);
                arguments.extend(more);
            }
        }
        self.launch_with(given, arguments)
    }

    fn obstacle(&self) -> Option<String> {
        let Recipe { program, install, .. } = self.recipe;
        self.program.is_none().then(|| format!("`{program}` is not on PATH; to get it: {install}"))
    }

    fn version_command(&self) -> Option<Vec<OsString>> {
        let program = self.program.clone().filter(|_| !self.is_changed)?;
        Some(vec![program.into(), "--version".into()])
    }
}
