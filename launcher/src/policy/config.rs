//! The user's config file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::files::{SETTINGS_LIMIT, read_real};
use crate::host::Host;
use crate::message::say;
use crate::plan::{End, Route};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "known_version")]
    version: (),
    pub accept: Vec<Acceptance>,
}

/// A scenario that the user knows to get through.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub id: String,
    #[serde(deserialize_with = "some_words")]
    pub reason: String,
    /// The last day on which it holds, in UTC.
    #[serde(default, deserialize_with = "day")]
    pub expires: Option<time::Date>,
}

impl Config {
    pub fn of_user(host: &Host) -> Result<Self> {
        let path = host.config_folder().join("blackwall/config.toml");
        let route = Route::to(&path);
        if route.end == End::Missing {
            return Ok(Self::default());
        }
        if route.real.starts_with(&host.folder) && !host.is_home_or_above(&host.folder) {
            say(format_args!("{} lies in the project, and so is not believed", path.display()));
            return Ok(Self::default());
        }
        let read = || anyhow::Ok(String::from_utf8(read_real(&route.real, SETTINGS_LIMIT)?)?);
        Self::parse(&path, &read().with_context(|| format!("cannot read {}", path.display()))?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().unwrap_or_default().start);
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            anyhow!("{}:{line}: {}", path.display(), error.message())
        })?;
        let mut ids = std::collections::HashSet::new();
        for Acceptance { id, .. } in &config.accept {
            ensure!(ids.insert(id), "{} accepts {id} twice; keep one", path.display());
        }
        Ok(config)
    }
}

fn known_version<'de, D: Deserializer<'de>>(source: D) -> Result<(), D::Error> {
    match u32::deserialize(source)? {
        1 => Ok(()),
        _ => Err(D::Error::custom("this Blackwall reads only version 1; upgrade it")),
    }
}

fn some_words<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    let text = Some(String::deserialize(source)?).filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| D::Error::custom("an acceptance needs a reason"))
}

/// A TOML date, with or without quotes.
fn day<'de, D: Deserializer<'de>>(source: D) -> Result<Option<time::Date>, D::Error> {
    let value = toml::Value::deserialize(source)?;
    let moment = value.as_datetime().copied().or_else(|| value.as_str()?.parse().ok());
    let day = moment.and_then(|moment| moment.date).and_then(|date| {
        time::Date::from_calendar_date(date.year.into(), date.month.try_into().ok()?, date.day).ok()
    });
    day.map(Some).ok_or_else(|| D::Error::custom("write the last day as in 2030-12-31"))
}
