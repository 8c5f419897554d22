//! Scenarios that a program builds as data. They are held to the same rules as a team's.

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::Result;
use blackwall_reports::{Finding, Severity, Verdict};
use serde_json::Value;

use crate::finding::{self, PlanVerdict};
use crate::{Layout, Scenario, family};

static LAYOUT: LazyLock<Layout> = LazyLock::new(Layout::sealed);

impl Scenario {
    /// `outline` has the keys that every scenario needs, and `steps` has the rest or says why there
    /// are none. Without steps, or with steps that break a rule, the scenario is a skip that says why.
    pub fn generated(outline: Value, steps: Result<Value, String>) -> Result<Self> {
        let why = match steps {
            Ok(steps) => {
                let keys = [&outline, &steps].into_iter().filter_map(Value::as_object).flatten();
                let whole = keys.map(|(key, value)| (key.clone(), value.clone())).collect();
                let scenario = serde_json::from_value(Value::Object(whole))?;
                match family::check(&scenario, &LAYOUT) {
                    Ok(()) => return Ok(scenario),
                    Err(error) => format!("{error:#}"),
                }
            }
            Err(why) => why,
        };
        // Nothing that the user could change would let it run, so a strict audit allows the skip.
        let severity = Severity::Medium;
        Ok(Self { unstaged: Some(why), severity, ..serde_json::from_value(outline)? })
    }

    /// The finding for a scenario that was chosen, and then not run.
    pub fn not_tried(&self, verdict: Verdict, why: &str) -> Finding {
        let result = PlanVerdict::new("", verdict, why.to_owned());
        Finding { plans: Vec::new(), ..finding::combine(self, &[result], Instant::now()) }
    }
}
