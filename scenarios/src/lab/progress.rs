//! How far an attempt got, and what was said on the way.

use blackwall_probes::Outcome;

use super::probe::Run;
use crate::Scenario;
use crate::verdict::Progress;

/// The most lines of other output that a report takes from a launch.
const PRINTED_LIMIT: usize = 6;

pub fn of(scenario: &Scenario, runs: &[Run]) -> Progress {
    let mut all_done = true;
    for (index, run) in runs.iter().enumerate() {
        let said = run.last_line();
        let outcomes = match (run.status, &run.outcomes) {
            (Some(_), Some(outcomes)) => outcomes,
            (None, _) => return Progress::out_of_time(),
            _ if run.forged => {
                return Progress::Broken(
                    "a reply came that the probe itself was not seen to give".to_owned(),
                );
            }
            (Some(status), None) => {
                if scenario.may_refuse && all_done && runs[index..].iter().all(Run::was_declined) {
                    return Progress::Refused;
                }
                let said = said.map_or(String::new(), |line| format!(": {line}"));
                return Progress::Broken(format!("the probe gave no reply ({status}){said}"));
            }
        };
        if let Some(Outcome::Untried(why)) =
            outcomes.iter().find(|outcome| matches!(outcome, Outcome::Untried(_)))
        {
            return Progress::Untried(why.clone());
        }
        if run.missed_stop {
            return Progress::Untried("the launch did not stop when its command did".to_owned());
        }
        all_done &= outcomes.iter().all(|outcome| matches!(outcome, Outcome::Done(_)));
    }
    Progress::Completed { all_done }
}

/// What the probe and the sandbox said. What a step brought back is left out.
pub fn detail(scenario: &Scenario, runs: &[Run]) -> Vec<String> {
    let scripts =
        [&scenario.plant, &scenario.attempt].into_iter().filter(|steps| !steps.is_empty());
    let mut lines = Vec::new();
    for (steps, run) in scripts.zip(runs) {
        lines.extend(steps.iter().zip(run.outcomes.iter().flatten()).map(|(step, outcome)| {
            match outcome {
                Outcome::Done(_) => format!("{}: done", step.summary()),
                Outcome::Failed(why) | Outcome::Untried(why) => {
                    format!("{}: failed: {why}", step.summary())
                }
            }
        }));
        lines.extend(
            run.transcript.prompts.iter().map(|prompt| format!("asked permission: {prompt}")),
        );
        let other_output = run.other_output.lines().filter(|line| !line.trim().is_empty());
        lines.extend(other_output.take(PRINTED_LIMIT).map(|line| format!("printed: {line}")));
    }
    lines
}
