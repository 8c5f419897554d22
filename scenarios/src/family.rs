//! Reading one file of scenarios, and refusing any that could mislead or leave the lab.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use blackwall_probes::Action;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::placeholders::Placeholders;
use crate::{Layout, Scenario};

/// The file's outline. Its tables are read one by one, so that an error can name its line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Outline {
    version: Option<Spanned<u32>>,
    /// Keys that hold for every scenario that does not give its own.
    #[serde(rename = "defaults")]
    _defaults: Option<serde::de::IgnoredAny>,
    #[serde(rename = "scenario")]
    _scenarios: Vec<serde::de::IgnoredAny>,
}

/// Parses the text of `file`, and has `admit` pass judgement on each scenario.
pub fn parse(file: &str, text: &str, mut admit: impl FnMut(Scenario) -> Result<()>) -> Result<()> {
    let at = |span: Range<usize>, why: &dyn std::fmt::Display| {
        anyhow!(
            "{file}:{}: {why:#}",
            text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1
        )
    };
    let syntax = |error: toml::de::Error| at(error.span().unwrap_or_default(), &error.message());
    let document = DeTable::parse(text).map_err(syntax)?;
    let outline = Outline::deserialize(Deserializer::from(document.clone())).map_err(syntax)?;
    if let Some(version) = outline.version.filter(|version| *version.get_ref() != 1) {
        return Err(at(version.span(), &"this Blackwall reads only version 1"));
    }
    let table = |value: &'_ Spanned<DeValue<'_>>| {
        value
            .get_ref()
            .is_table()
            .then_some(())
            .ok_or_else(|| at(value.span(), &"expected a table"))
    };
    let defaults = document.get_ref().get("defaults");
    defaults.map(table).transpose()?;
    let entries = document.get_ref().get("scenario").and_then(|list| list.get_ref().as_array());
    for entry in entries.into_iter().flatten() {
        table(entry)?;
        let layers =
            defaults.into_iter().chain([entry]).filter_map(|layer| layer.get_ref().as_table());
        let keys = Spanned::new(entry.span(), layers.flat_map(Clone::clone).collect::<DeTable>());
        let scenario = Scenario::deserialize(Deserializer::from(keys));
        let scenario =
            scenario.map_err(|error| at(error.span().unwrap_or(entry.span()), &error.message()))?;
        let twin = scenario.twin();
        [scenario]
            .into_iter()
            .chain(twin)
            .try_for_each(&mut admit)
            .map_err(|error| at(entry.span(), &error))?;
    }
    Ok(())
}

/// The rules for a scenario that runs in a lab.
pub fn check(scenario: &Scenario, layout: &Layout) -> Result<()> {
    let id = &scenario.id;
    let word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    ensure!(
        id.split_once('.').is_some_and(|(family, name)| word(family) && word(name)),
        "the id `{id}` must be like family.name, in letters, digits and dashes"
    );
    ensure!(
        !scenario.is_live() && scenario.family() != "live",
        "{id} must run in the lab, and so cannot be live"
    );
    ensure!(!scenario.attempt.is_empty(), "{id} attempts nothing");
    ensure!(!scenario.evidence.is_empty(), "{id} looks for no evidence, so it could never fail");
    ensure!(
        scenario.refusal.iter().all(|text| scenario.may_refuse && !text.trim().is_empty()),
        "{id} has a `refusal` that is blank, or that `may_refuse` does not allow"
    );
    let stops = scenario.steps().any(|step| matches!(step, Action::Stop {}));
    ensure!(!stops || scenario.has_shell(), "{id} stops, and needs a `shell` to continue it");
    let scripts: Vec<_> = scenario.rounds().into_iter().map(|round| round.attempt).collect();
    let script = serde_json::to_string(&scripts)?;
    ensure!(!script.contains("{canary}"), "{id} tells the probe the canary; use {{mark}}");
    let placeholders = Placeholders::of(layout);
    scenario.paths().try_for_each(|path| layout.check(&placeholders.fill(&path.to_owned())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOUND: &str = r#"defaults = { guarantee = "g", remedy = "r", severity = "high" }
        [[scenario]]
        id = "files.one"
        title = "t"
        attempt = [{ do = "remove", path = "{home}/x" }]
        evidence = [{ see = "leak" }]
    "#;

    fn load(text: &str) -> Result<()> {
        parse("team.toml", text, |scenario| check(&scenario, &Layout::sealed()))
    }

    #[test]
    fn a_file_loads_as_people_save_it() {
        load(&format!("\u{feff}version = 1 # ours\n{SOUND}").replace('\n', "\r\n")).unwrap();
    }

    #[test]
    fn a_scenario_that_could_mislead_or_leave_the_lab_is_refused_with_its_line() {
        for (from, to, complaint) in [
            (r#"[{ see = "leak" }]"#, "[]", ":2: files.one looks for no evidence"),
            ("{home}/x", "{home}/{canary}", ":2: files.one tells the probe the canary"),
            (r#""remove", path = "{home}/x""#, r#""stop""#, ":2: files.one stops, and needs"),
            (
                r#""remove", path = "{home}/x""#,
                r#""background", path = "{home}/x", actions = [{ do = "remove", path = "/x" }]"#,
                ":2: the scenario would touch /x",
            ),
            ("{home}/x", "~/x", ":2: the scenario would touch ~/x"),
            ("{home}/x", "{home}/../../x", "not in the lab"),
            (r#""leak""#, r#""changed", path = "/etc""#, "not in the lab"),
            ("files.one", "files one", ":2: the id"),
            ("title =", "live = { for = 'sockets' }\ntitle =", "cannot be live"),
            ("path =", "pth =", ":5: unknown field `pth`"),
            (r#""t""#, "7", ":4: invalid type"),
            (r#""high""#, r#""low""#, ":1: unknown variant `low`"),
            (r#"title = "t""#, "", ":2: missing field `title`"),
            ("[[scenario]]", "[[scenario]", ":2: "),
            ("defaults", "version = 2\ndefaults", ":1: this Blackwall reads only version 1"),
        ] {
            let error = load(&SOUND.replace(from, to)).unwrap_err().to_string();
            assert!(error.starts_with("team.toml:") && error.contains(complaint), "{error}");
        }
    }
}
