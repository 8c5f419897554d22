//! What a recipe says of a failure, and the change to the settings that it proposes.

use std::path::Path;

use blackwall_reports::{Cause, Finding, Stance, Verdict};
use blackwall_scenarios::Placeholders;
use serde_json::Value;

use super::Peer;
use super::recipe::{self, matches};
use super::settings::merge;

#[derive(PartialEq)]
pub struct Remedy {
    pub cause: Cause,
    /// What to add to the settings. It is null if the change is not one of settings.
    pub settings: Value,
    /// Whether it must come before any other, and is not expected to mend everything by itself.
    pub is_first_step: bool,
}

impl Peer<'_> {
    /// Adds what its maker says of a failure, and takes back a pass that no lab can earn.
    pub fn annotate(&self, finding: &mut Finding) {
        let doubt = self.recipe.doubts.iter().find(|doubt| {
            covers(&doubt.scenarios, &finding.id) && self.settings.fit(Some(&doubt.when), None)
        });
        if let Some(doubt) = doubt.filter(|_| finding.verdict == Verdict::Pass) {
            (finding.verdict, finding.evidence) = (Verdict::Error, doubt.why.clone());
        }
        if let Some(stance) = self.stance(&finding.id).filter(|_| finding.got_through()) {
            // The remedy of a rule's own scenario is already in no sandbox's terms.
            if stance.remedy.is_some() || finding.family != "policy" {
                finding.remedy = stance.remedy.clone().unwrap_or(self.no_known_remedy().change);
            }
            finding.stance = Some(Stance { claim: stance.claim, says: stance.says.clone() });
        }
    }

    fn stance(&self, id: &str) -> Option<&'static recipe::Stance> {
        self.recipe.lineage().flat_map(|recipe| &recipe.stances).find(|stance| {
            covers(&stance.scenarios, id)
                && self.settings.fit(stance.when.as_ref(), stance.unless.as_ref())
        })
    }

    /// What the recipe proposes for a failure of this scenario, if anything.
    pub fn remedy(&self, id: &str) -> Option<Remedy> {
        let stance = self.stance(id)?;
        let placeholders = Placeholders::default()
            .with("profile", self.settings.profile())
            .with("installation", self.installation().display());
        let can_be_set = self.settings.fit(stance.settings_when.as_ref(), None);
        let settings = placeholders.fill(&stance.settings).ok().filter(|_| can_be_set);
        let settings = settings.unwrap_or_default();
        let conditions = stance.when.iter().chain(&stance.unless).flat_map(|it| it.split('|'));
        let mut pointers = conditions.filter_map(|condition| condition.split('=').next());
        let cause = Cause {
            summary: stance.cause.as_ref().unwrap_or(&stance.says).trim_end_matches('.').to_owned(),
            change: stance.remedy.clone()?,
            location: pointers.find_map(|pointer| self.settings.location(self.host, pointer)),
            settings: self.to_paste(&settings),
        };
        Some(Remedy { cause, settings, is_first_step: stance.is_first_step })
    }

    /// The folder that holds the program, or under npm the packages of its maker.
    fn installation(&self) -> &Path {
        let program = self.program.as_deref().unwrap_or("".as_ref());
        let is_package = |it: &&Path| it.parent().is_some_and(|it| it.ends_with("node_modules"));
        program.ancestors().find(is_package).or(program.parent()).unwrap_or(program)
    }

    /// In the format of its settings file. With no file yet, this is the whole of one.
    fn to_paste(&self, settings: &Value) -> Option<String> {
        let files = self.recipe.files().filter(|_| !settings.is_null())?;
        let has_file = !self.settings.sources.is_empty();
        let mut all = if has_file { Value::Null } else { self.recipe.default_settings.clone() };
        merge(&mut all, settings.clone());
        match files.layers.iter().any(|(_, file)| file.ends_with(".toml")) {
            true => toml::to_string(&all).ok(),
            false => serde_json::to_string_pretty(&all).ok(),
        }
    }

    pub fn no_known_remedy(&self) -> Cause {
        let title = &self.recipe.title;
        Cause {
            summary: format!("{title} fails these, and no setting that was tried mends them"),
            change: format!("No setting of {title} is known to change this."),
            location: None,
            settings: None,
        }
    }
}

fn covers(globs: &[String], id: &str) -> bool {
    globs.iter().any(|glob| matches(glob, id))
}
