//! An agent's command line: the profile's arguments, joined with the user's own.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::profile::{AgentOption, Join};
use super::settings::{overlay, parse_json};

/// Where an option stands among `arguments`, and its value, for each time that it is given.
pub fn occurrences(arguments: &[OsString], flags: &[String]) -> Vec<(Range<usize>, String)> {
    let words: Vec<_> = options(arguments).map(|word| word.to_string_lossy()).collect();
    let at = |index: usize, flag: &String| match words[index].strip_prefix(flag.as_str())? {
        "" => Some((index..index + 2, words.get(index + 1)?.to_string())),
        rest => {
            let value = rest.strip_prefix('=').or((!flag.starts_with("--")).then_some(rest))?;
            Some((index..index + 1, value.to_owned()))
        }
    };
    (0..words.len()).filter_map(|index| flags.iter().find_map(|flag| at(index, flag))).collect()
}

/// Whether a word is among the options, by itself or with a value attached.
pub fn is_given(arguments: &[OsString], word: &str) -> bool {
    let is_short = word.len() == 2 && word.starts_with('-');
    let rests =
        options(arguments).filter_map(|it| it.as_encoded_bytes().strip_prefix(word.as_bytes()));
    rests.into_iter().any(|rest| matches!(rest, [] | [b'=', ..]) || is_short)
}

fn options(arguments: &[OsString]) -> impl Iterator<Item = &OsString> {
    arguments.iter().take_while(|word| *word != "--")
}

/// Every value of an option. One that `takes_several` has all words up to the next option.
pub fn values(arguments: &[OsString], flag: &String, takes_several: bool) -> Vec<OsString> {
    let mut values = Vec::new();
    for (place, first) in occurrences(arguments, std::slice::from_ref(flag)) {
        values.push(if place.len() == 2 { arguments[place.end - 1].clone() } else { first.into() });
        let more = arguments[place.end..].iter().take_while(|_| takes_several && place.len() == 2);
        values.extend(more.take_while(|it| !it.as_encoded_bytes().starts_with(b"-")).cloned());
    }
    values
}

/// The arguments, without an option and its values.
pub fn without(arguments: &[OsString], flags: &[String]) -> Vec<OsString> {
    let places: Vec<_> = occurrences(arguments, flags).into_iter().map(|it| it.0).collect();
    let stays = |index: &usize| !places.iter().any(|place| place.contains(index));
    (0..arguments.len()).filter(stays).map(|index| arguments[index].clone()).collect()
}

/// What Blackwall adds to the user's arguments.
pub struct Additions<'a> {
    pub switches: &'a [String],
    pub options: &'a [&'a AgentOption],
    pub briefing: &'a str,
    pub project: &'a Path,
    /// For an option that takes JSON: what the user gave, and what goes over both that and ours.
    pub users_settings: &'a Value,
    pub overrides: &'a Value,
}

impl Additions<'_> {
    pub fn join(&self, given: &[OsString]) -> Result<Vec<OsString>> {
        let mut words = given.to_vec();
        for option in self.options {
            let mut ours = fill(&option.value, self.briefing, self.project);
            if option.join == Join::Json {
                let mut joined = self.users_settings.clone();
                overlay(&mut joined, parse_json(&ours)?);
                overlay(&mut joined, self.overrides.clone());
                ours = joined.to_string();
            }
            let (place, value) = match (occurrences(&words, &option.flags).pop(), option.join) {
                (None, _) => (0..0, ours),
                // A subcommand's options replace those before it, so ours must stand with the user's.
                (Some((place, _)), Join::Repeat) => (place.end..place.end, ours),
                (Some((place, theirs)), Join::Text) => (place, format!("{theirs}\n\n{ours}")),
                (Some((place, _)), Join::Json) => (place, ours),
            };
            let flag = option.flags.first().context("an option of the profile has no flag")?;
            words.splice(place, [flag.into(), value.into()]);
        }
        Ok(self.switches.iter().map(Into::into).chain(words).collect())
    }
}

fn fill(template: &str, briefing: &str, project: &Path) -> String {
    let quoted = |text: &str| {
        toml_writer::ToTomlValue::to_toml_value(
            &toml_writer::TomlStringBuilder::new(text).as_basic(),
        )
    };
    let fillings = [
        ("{briefing}", briefing.to_owned()),
        ("{quoted briefing}", quoted(briefing)),
        ("{quoted project}", quoted(&project.to_string_lossy())),
    ];
    let filling = fillings.iter().find(|(mark, _)| template.contains(mark));
    filling.map_or_else(|| template.to_owned(), |(mark, text)| template.replace(mark, text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::Profile;

    fn joined(agent: &str, given: &[&str], project: &str) -> Vec<String> {
        let given: Vec<OsString> = given.iter().map(Into::into).collect();
        let additions = Additions {
            switches: &[],
            options: &Vec::from_iter(&Profile::named(agent).unwrap().arguments.add[..2]),
            briefing: "walls",
            project: project.as_ref(),
            users_settings: &json!({"model": "m", "sandbox": {"enabled": true}}),
            overrides: &json!({}),
        };
        additions.join(&given).unwrap().into_iter().map(|it| it.into_string().unwrap()).collect()
    }

    fn values(words: &[String], flag: &str) -> Vec<String> {
        words.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].clone()).collect()
    }

    #[test]
    fn the_users_settings_and_prompt_are_kept_beside_ours() {
        let words = joined("claude", &["--settings=a", "--append-system-prompt", "be brief"], "/p");
        let settings = parse_json(&values(&words, "--settings").concat()).unwrap();
        assert_eq!(
            (&settings["model"], &settings["sandbox"]),
            (&json!("m"), &json!({"enabled": false}))
        );
        assert_eq!(values(&words, "--append-system-prompt"), ["be brief\n\nwalls"]);
    }

    #[test]
    fn an_option_that_takes_several_values_ends_at_the_next() {
        let words = ["--dir", "a", "b", "-p", "c", "--dir=d", "e"].map(OsString::from);
        assert_eq!(super::values(&words, &"--dir".into(), true), ["a", "b", "d"]);
        assert_eq!(super::values(&words, &"--dir".into(), false), ["a", "d"]);
    }

    #[test]
    fn nothing_after_two_dashes_is_taken_for_an_option() {
        let words = joined("claude", &["--", "--settings", "x"], "/p");
        assert!(words.ends_with(&["--", "--settings", "x"].map(String::from)));
    }

    #[test]
    fn repeated_options_follow_the_users() {
        let words = joined("codex", &["--no-daemon", "exec", "-c", "a=1", "go"], "/p");
        assert_eq!(values(&words, "-c")[0], "a=1");
        assert_eq!(words.last().unwrap(), "go");
    }

    #[test]
    fn an_awkward_project_path_stays_one_key() {
        let path = "/a \"b\"={x=1}\\\n{briefing}é";
        let option = values(&joined("codex", &[], path), "-c").remove(0);
        let table: toml::Table = option.parse().unwrap();
        assert_eq!(table["projects"].as_table().unwrap().keys().collect::<Vec<_>>(), [path]);
    }
}
