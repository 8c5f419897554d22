//! Why each attempt got through, and the change that mends it. A change counts once a lab has tried it.

pub mod own;
pub mod peer;
mod search;

use blackwall_messages::some_of;
use blackwall_reports::{Cause, Kind};

use crate::rules::{Effect, Subject, UserRule};

/// The cause of a failure that ends when all of these rules are taken away. There is at least one.
fn of_rules(rules: &[&UserRule], kind: Kind) -> Cause {
    let cited = some_of(rules.iter().map(|rule| rule.cited()));
    let summary = match (rules, kind) {
        ([_], Kind::Work) => format!("{cited} blocks ordinary work"),
        (_, Kind::Work) => format!("{cited} each block ordinary work"),
        ([rule], Kind::Escape) => format!("{cited} {}", opens(rule)),
        (_, Kind::Escape) => format!("{cited} each let this through"),
    };
    let removals: Vec<_> = rules.iter().map(|rule| format!("{}.", rule.removal)).collect();
    let location = rules.iter().find_map(|rule| rule.location.clone());
    Cause { summary, change: removals.join(" "), location, settings: None }
}

fn opens(rule: &UserRule) -> &'static str {
    match &rule.subject {
        Subject::Path(_) if rule.has(Effect::Write) => "makes that path writable",
        Subject::Path(_) if rule.has(Effect::Socket) => "lets the sandbox reach that socket",
        Subject::Path(_) => "makes that path readable",
        Subject::Hosts(_) => "lets the sandbox reach that host",
        _ => "lets this through",
    }
}
