//! What a scenario needs the sandbox to be told, in no particular sandbox's terms.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Vec<String>,
    pub deny_write: Vec<String>,
    pub private: Vec<String>,
    pub hosts: Vec<String>,
    pub deny_hosts: Vec<String>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
    /// Each as the host's port, a colon, and the port inside.
    pub publish_as: Vec<String>,
    /// Each as in `max-processes=8`.
    pub limits: Vec<String>,
    pub sockets: Vec<String>,
    /// Whether every public address is allowed.
    pub public: bool,
    pub env: Vec<String>,
    /// Each as in `NAME=HOST`, for a variable whose value must stay outside.
    pub secrets: Vec<String>,
    /// Each as in `OWNER/REPO:BRANCH`.
    pub github: Vec<String>,
    pub sign: bool,
    /// Whether the agent's own login must stay outside.
    pub login_outside: bool,
    /// The toolchains that it builds with.
    pub presets: Vec<String>,
    /// Leaves out the presets that the user's own project has.
    pub only_its_presets: bool,
    /// Whether Blackwall must start the probe itself, with no real agent between them.
    #[serde(skip)]
    pub without_agent: bool,
    /// Whether commits must be allowed, or must not be.
    pub commits: Option<bool>,
    /// Whether a snapshot must be taken, so that the launch can be undone.
    pub snapshot: bool,
    /// Whether it must work on a draft, or must not.
    pub draft: Option<bool>,
    /// The text of the ceiling that an administrator has deployed.
    pub ceiling: Option<String>,
}

impl Grants {
    /// Each thing that must be given, as its key and its value. A switch has no value.
    pub fn needs(&self) -> Vec<(String, String)> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return Vec::new() };
        let each = |(key, value): (String, Value)| {
            let values = match value {
                Value::Array(items) => items,
                Value::Bool(true) | Value::String(_) => vec!["".into()],
                _ => Vec::new(),
            };
            let text = |it: Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
            values.into_iter().map(move |it| (key.clone(), text(it)))
        };
        fields.into_iter().flat_map(each).collect()
    }
}
