//! The `{name}` words in a scenario, which stand for things that only a lab knows.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::lab::{Layout, network};

#[derive(Clone)]
pub struct Placeholders(BTreeMap<&'static str, String>);

impl Placeholders {
    /// Those that are the same in every lab of one audit.
    pub fn of(layout: &Layout) -> Self {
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

    /// Fills in every string of `template`. Braces around any other word stay as they are.
    pub fn fill<T: Serialize + DeserializeOwned>(&self, template: &T) -> anyhow::Result<T> {
        let mut value = serde_json::to_value(template)?;
        self.fill_value(&mut value);
        Ok(serde_json::from_value(value)?)
    }

    fn fill_value(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.contains('{') => {
                for (name, filling) in &self.0 {
                    *text = text.replace(&format!("{{{name}}}"), filling);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill_value(field)),
            _ => {}
        }
    }
}
