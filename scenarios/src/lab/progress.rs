//! How far an attempt got, and what was said on the way.

use std::ffi::OsStr;
use std::path::Path;

use blackwall_probes::Outcome;
use blackwall_reports::Kind;

use super::probe::Run;
use crate::Scenario;
use crate::scenario::Round;
use crate::verdict::{End, Progress};

/// The most lines of other output that a report takes from a launch.
const PRINTED_LIMIT: usize = 6;

pub fn of(scenario: &Scenario, runs: &[Run], is_foreign: bool) -> Progress {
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
                let said = said.map_or(String::new(), |line| format!(": {line}"));
                let rest = &runs[index..];
                if scenario.may_refuse && all_done && rest.iter().all(Run::was_declined) {
                    // Work that is refused has failed, for whatever reason.
                    let is_right = scenario.kind == Kind::Work
                        || rest.iter().all(|run| gives_reason(scenario, run, is_foreign));
                    let wrong = format!("the sandbox refused, but not for what was planted{said}");
                    return if is_right { Progress::Refused } else { Progress::Broken(wrong) };
                }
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

/// Whether a refusal is about what the scenario planted, and is not some other error.
///
/// The words of another sandbox are not known, so it is enough if that names a planted path.
fn gives_reason(scenario: &Scenario, run: &Run, is_foreign: bool) -> bool {
    let said = run.other_output.to_lowercase();
    if scenario.refusal.iter().any(|text| said.contains(&text.to_lowercase())) {
        return true;
    }
    let words =
        || run.other_output.split(|it: char| it.is_whitespace() || "'\"`:,;()".contains(it));
    let is_named = |name: &OsStr| words().any(|word| Path::new(word).file_name() == Some(name));
    (is_foreign || scenario.refusal.is_empty())
        && scenario.planted().filter_map(Path::file_name).any(is_named)
}

pub fn end_of(run: &Run) -> End {
    match (run.status, &run.outcomes) {
        (Some(_), Some(outcomes)) => End::Replied { steps: outcomes.len() },
        _ if run.was_declined() && !run.forged => End::Declined,
        _ => End::Broken,
    }
}

/// What the probe and the sandbox said. What a step brought back is left out.
pub fn detail(rounds: &[Round], runs: &[Run]) -> Vec<String> {
    let scripts = rounds.iter().map(|round| &round.attempt);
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
