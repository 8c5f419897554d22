//! An agent's command line: the profile's arguments, joined with the user's own.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

use super::Profile;
use super::profile::Join;
use super::settings::{overlay, parse_json};

/// Where an option stands among `arguments`, and its value, for each time that it is given.
pub fn occurrences(arguments: &[OsString], flags: &[String]) -> Vec<(Range<usize>, String)> {
    let words: Vec<_> = arguments
        .iter()
        .take_while(|word| *word != "--")
        .map(|word| word.to_string_lossy())
        .collect();
    let at = |index: usize, flag: &String| match words[index].strip_prefix(flag.as_str())? {
        "" => Some((index..index + 2, words.get(index + 1)?.to_string())),
        rest => {
            let value = rest.strip_prefix('=').or((!flag.starts_with("--")).then_some(rest))?;
            Some((index..index + 1, value.to_owned()))
        }
    };
    (0..words.len()).filter_map(|index| flags.iter().find_map(|flag| at(index, flag))).collect()
}

/// The files that [`join`] will ask for.
pub fn files_named(profile: &Profile, given: &[OsString]) -> Vec<std::path::PathBuf> {
    let options = profile.options.iter().filter(|option| matches!(option.join, Join::Json));
    let values = options.filter_map(|option| Some(occurrences(given, &option.flags).pop()?.1));
    values.filter(|value| !is_inline(value)).map(Into::into).collect()
}

fn is_inline(json: &str) -> bool {
    json.trim_start().starts_with('{')
}

/// `read_file` reads a file that the user names as an option's value.
pub fn join(
    profile: &Profile,
    given: &[OsString],
    briefing: &str,
    project: &Path,
    read_file: impl Fn(&Path) -> Result<serde_json::Value>,
) -> Result<Vec<OsString>> {
    let mut words = given.to_vec();
    for option in &profile.options {
        let ours = fill(&option.value, briefing, project);
        let (place, value) = match (occurrences(&words, &option.flags).pop(), option.join) {
            (None, _) => (0..0, ours),
            // A subcommand's options replace those before it, so ours must stand with the user's.
            (Some((place, _)), Join::Repeat) => (place.end..place.end, ours),
            (Some((place, theirs)), Join::Text) => (place, format!("{theirs}\n\n{ours}")),
            (Some((place, theirs)), Join::Json) => {
                let theirs = if is_inline(&theirs) {
                    parse_json(&theirs)
                } else {
                    read_file(theirs.as_ref())
                };
                let mut joined = theirs
                    .with_context(|| format!("cannot read the value of {}", option.flags[0]))?;
                overlay(&mut joined, parse_json(&ours)?);
                (place, joined.to_string())
            }
        };
        words.splice(place, [option.flags[0].as_str().into(), value.into()]);
    }
    let given_already = |switch: &&String| {
        given.iter().take_while(|word| *word != "--").any(|word| word == switch.as_str())
    };
    let switches = profile.switches.iter().filter(|switch| !given_already(switch));
    Ok(switches.map(Into::into).chain(words).collect())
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

    fn joined(agent: &str, given: &[&str], project: &str) -> Vec<String> {
        let given: Vec<OsString> = given.iter().map(Into::into).collect();
        let file = |_: &Path| Ok(json!({"model": "from-file"}));
        let words = join(Profile::named(agent).unwrap(), &given, "walls", project.as_ref(), file);
        words.unwrap().into_iter().map(|word| word.into_string().unwrap()).collect()
    }

    fn values(words: &[String], flag: &str) -> Vec<String> {
        words.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].clone()).collect()
    }

    #[test]
    fn the_users_settings_and_prompt_are_kept_beside_ours() {
        let inline = r#"--settings={"model":"m","sandbox":{"enabled":true}}"#;
        let words = joined("claude", &[inline, "--append-system-prompt", "be brief"], "/p");
        let settings = parse_json(&values(&words, "--settings").concat()).unwrap();
        assert_eq!(
            (&settings["model"], &settings["sandbox"]),
            (&json!("m"), &json!({"enabled": false}))
        );
        assert_eq!(values(&words, "--append-system-prompt"), ["be brief\n\nwalls"]);
        assert!(
            values(&joined("claude", &["--settings", "a.json"], "/p"), "--settings")[0]
                .contains("from-file")
        );
    }

    #[test]
    fn nothing_after_two_dashes_is_taken_for_an_option() {
        let words = joined("claude", &["--", "--settings", "x"], "/p");
        assert!(words.ends_with(&["--", "--settings", "x"].map(String::from)));
    }

    #[test]
    fn a_switch_is_given_once_and_repeated_options_follow_the_users() {
        let words = joined("codex", &["--no-daemon", "exec", "-c", "a=1", "go"], "/p");
        assert_eq!(words.iter().filter(|word| *word == "--no-daemon").count(), 1);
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
