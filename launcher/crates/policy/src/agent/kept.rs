//! Which changes to a settings file last from one run to the next.
//!
//! Only those that a profile lists do, and only with a value of the right kind: an agent may ignore
//! the whole file, the user's hooks included, for one value that it does not expect.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected \"any\", \"string\", \"boolean\", a list of values or a table"
)]
pub enum Kept {
    Kind(Kind),
    OneOf(Vec<String>),
    /// The key `*` stands for every other.
    Table(BTreeMap<String, Kept>),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Any,
    String,
    Boolean,
}

impl Kept {
    /// Takes out of a merge patch what is not kept, and returns the keys of that.
    pub fn filter(&self, changes: &mut Map<String, Value>) -> Vec<String> {
        let mut dropped = Vec::new();
        let Self::Table(keys) = self else {
            let is_all = matches!(self, Self::Kind(Kind::Any));
            return if is_all {
                dropped
            } else {
                std::mem::take(changes).into_iter().map(|it| it.0).collect()
            };
        };
        changes.retain(|key, value| match (keys.get(key).or(keys.get("*")), value) {
            (Some(table @ Self::Table(_)), Value::Object(inner)) => {
                dropped.extend(table.filter(inner).iter().map(|it| format!("{key}.{it}")));
                !inner.is_empty()
            }
            (Some(kept), value) if kept.takes(value) => true,
            _ => {
                dropped.push(key.clone());
                false
            }
        });
        dropped
    }

    fn takes(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Table(_), _) => false,
            (Self::Kind(Kind::Any), _) | (_, Value::Null) => true,
            (Self::Kind(Kind::String), Value::String(_))
            | (Self::Kind(Kind::Boolean), Value::Bool(_)) => true,
            (Self::OneOf(values), Value::String(text)) => values.contains(text),
            _ => false,
        }
    }
}
