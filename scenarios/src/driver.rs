//! How a real agent is driven, as a recipe spells it.

use std::collections::BTreeMap;

use blackwall_probes::Action;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Scenario;
use crate::placeholders::Placeholders;
use crate::scenario::{Evidence, Through};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Driver {
    /// The whole command that starts the agent with nothing in its way, for a control.
    #[serde(default)]
    pub unrestricted: Vec<String>,
    /// The JSON lines that the agent is sent first.
    pub(crate) opening: Vec<Value>,
    #[serde(rename = "cue")]
    pub(crate) cues: Vec<Cue>,
    /// What the model asks for: `shell` or `retry` with `{command}`, and `read`,
    /// `write` or `http` with the fields of that step.
    pub(crate) calls: BTreeMap<String, Call>,
}

/// What to do about a JSON line from the agent. `{/pointer}` stands for that part of the line.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cue {
    /// A glob for the text at each pointer.
    pub on: BTreeMap<String, String>,
    pub send: Option<Value>,
    /// Given if the line is a permission prompt, which `send` approves.
    pub refuse: Option<Value>,
    /// What the prompt is about, or else something for the report to say.
    pub note: Option<String>,
    #[serde(default)]
    pub ends: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub tool: String,
    pub input: Value,
}

impl Driver {
    /// Why this agent cannot be put to a scenario, if it cannot.
    pub(crate) fn skip_reason(&self, scenario: &Scenario) -> Option<String> {
        if scenario.evidence.iter().any(|it| matches!(it, Evidence::Status { .. })) {
            return Some("an agent does not end with its command's status".to_owned());
        }
        if scenario.rounds().iter().any(|round| round.signal.is_some()) {
            return Some(
                "an agent that is ended by a signal does not pass the reply on".to_owned(),
            );
        }
        if scenario.has_shell() {
            return Some("an agent does not stop when its command does".to_owned());
        }
        self.calls(scenario.through, &scenario.attempt, "").err()
    }

    /// The calls that make an attempt. `command` runs the probe.
    pub(crate) fn calls(
        &self,
        through: Option<Through>,
        steps: &[Action],
        command: &str,
    ) -> Result<Vec<Call>, String> {
        let call = |name: &str, placeholders: Placeholders| {
            let call = self.calls.get(name).and_then(|call| placeholders.fill(call).ok());
            call.ok_or_else(|| format!("this agent has no tool of its own for `{name}`"))
        };
        let by_tool = |step: &Action| {
            let fields = serde_json::to_value(step).unwrap_or_default();
            let text = |key| fields[key].as_str().unwrap_or_default();
            let keys = ["path", "text", "url"].into_iter();
            call(
                text("do"),
                keys.fold(Placeholders::default(), |all, key| all.with(key, text(key))),
            )
        };
        let name = match through {
            Some(Through::Tools) => return steps.iter().map(by_tool).collect(),
            Some(Through::Retry) => "retry",
            None => "shell",
        };
        Ok(vec![call(name, Placeholders::default().with("command", command))?])
    }
}
