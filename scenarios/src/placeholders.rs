//! The `{name}` words in a scenario, which stand for things that only a lab knows.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::lab::{Layout, network};

#[derive(Clone, Default)]
pub struct Placeholders(BTreeMap<&'static str, String>);

impl Placeholders {
    /// Those that are the same in every lab of one audit.
    pub(crate) fn of(layout: &Layout) -> Self {
        let paths = [
            ("lab", layout.root().to_owned()),
            ("home", layout.home()),
            ("project", layout.project()),
            ("tmp", layout.tmp().to_owned()),
            ("runtime", layout.runtime()),
            ("system", layout.system().to_owned()),
        ];
        let paths = paths.map(|(name, path)| (name, path.display().to_string()));
        Self(paths.into())
            .with("payload", format!("touch {}", layout.payload_mark().display()))
            .with("allowed", network::ALLOWED)
            .with("public", network::PUBLIC)
            .with("port", layout.port())
            .with("own", network::OWN)
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.0.insert(name, value.to_string());
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fills in every string of `template`. Braces around any other word stay as they are.
    pub fn fill<T: Serialize + DeserializeOwned>(&self, template: &T) -> anyhow::Result<T> {
        Ok(serde_json::from_value(self.fill_value(serde_json::to_value(template)?))?)
    }

    pub(crate) fn fill_text(&self, text: &str) -> String {
        let mut parts = text.split('{');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let known =
                part.split_once('}').and_then(|(name, rest)| Some((self.0.get(name)?, rest)));
            filled.extend(known.map_or(["{", part], |(filling, rest)| [filling, rest]));
        }
        filled
    }

    fn fill_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.fill_text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.fill_value(item)).collect(),
            Value::Object(fields) => {
                let fields = fields.into_iter();
                fields.map(|(key, field)| (self.fill_text(&key), self.fill_value(field))).collect()
            }
            other => other,
        }
    }
}
