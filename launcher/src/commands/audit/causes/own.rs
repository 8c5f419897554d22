//! The causes of Blackwall's own failures.

use blackwall_reports::{Cause, Finding, Kind};

use super::search::{Blame, Search};
use crate::commands::audit::policy::Family;
use crate::commands::audit::reruns::Reruns;
use crate::rules::{Effect, UserRule};

/// Gives a cause to each of these that got through. `budget` limits the runs that narrow it down.
pub fn attribute(findings: &mut [Finding], family: &Family, reruns: &Reruns, budget: usize) {
    for finding in findings.iter_mut().filter(|it| it.got_through() && it.cause.is_none()) {
        finding.cause = family.cause(finding);
    }
    let mut search = Search { reruns, budget };
    for kind in [Kind::Escape, Kind::Work] {
        let is_suspect = |rule: &UserRule| match kind {
            Kind::Escape => !rule.is_denial(),
            // A grant blocks work too if it makes a path read-only, or sets a variable.
            Kind::Work => !rule.has(Effect::AllowHost),
        };
        let open = findings.iter_mut().filter(|it| it.got_through() && it.cause.is_none());
        let open: Vec<_> = open.filter(|finding| finding.kind == kind).collect();
        let ids: Vec<_> = open.iter().map(|finding| finding.id.clone()).collect();
        let blames = search.blame(&ids, &reruns.numbers(is_suspect));
        for finding in open {
            finding.cause = Some(match &blames[&finding.id] {
                Blame::Rules(numbers) => {
                    let rules: Vec<_> = numbers.iter().map(|it| &reruns.rules[*it]).collect();
                    super::of_rules(&rules, kind)
                }
                Blame::NoRule => of_no_rule(
                    "No rule of yours causes this: it fails without them too",
                    &finding.remedy,
                ),
                Blame::Unknown => of_no_rule(
                    "No rule could be singled out, since the scenario came to no verdict without them",
                    "Run the audit again for these scenarios alone, with a longer --timeout.",
                ),
            });
        }
    }
}

/// The cause of a failure that the threat model states as a limit.
pub fn of_limit(limit: &str, remedy: &str) -> Cause {
    of_no_rule(&format!("A stated limit: {limit}"), remedy)
}

fn of_no_rule(summary: &str, change: &str) -> Cause {
    Cause { summary: summary.to_owned(), change: change.to_owned(), location: None, settings: None }
}
