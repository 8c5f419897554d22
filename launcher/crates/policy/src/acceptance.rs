//! A scenario that the user knows to get through.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub const KEYS: [&str; 3] = ["id", "reason", "expires"];

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub id: String,
    #[serde(deserialize_with = "some_words")]
    #[cfg_attr(test, schemars(pattern(r"\S")))]
    pub reason: String,
    /// The last day on which it holds, in UTC.
    #[serde(default, deserialize_with = "day")]
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date")))]
    #[cfg_attr(test, schemars(skip_serializing_if = "Option::is_none"))]
    pub expires: Option<time::Date>,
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
