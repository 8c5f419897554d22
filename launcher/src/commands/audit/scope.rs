//! Which guarantees an audit had to test, and what excuses those that it did not.

use std::collections::HashSet;

use blackwall_reports::{Excuse, Finding, Gap, Report, Scope};
use blackwall_scenarios::Scenario;

const MAC_LIMIT: &str = "a stated limit: macOS has no namespaces, and so a lab has no stand-ins";

/// `unfiltered` is what would have run with no filter. `acceptance` gives the words in which the
/// user's config accepts a scenario or a family, if it does.
pub fn record(
    report: &mut Report,
    filters: &[String],
    unfiltered: &[&Scenario],
    acceptance: impl Fn(&str) -> Option<String>,
) {
    let ran: HashSet<_> = report.scenarios.iter().map(|finding| &finding.id).collect();
    let is_whole = |family: &String| {
        let mut members = unfiltered.iter().filter(|it| it.family() == family).peekable();
        match filters {
            [] => {
                members.peek().is_some() || report.scenarios.iter().any(|it| it.family == *family)
            }
            _ => members.peek().is_some() && members.all(|it| ran.contains(&it.id)),
        }
    };
    let families = report.guarantees.iter().map(|guarantee| guarantee.family.clone());
    let required = families.filter(is_whole).collect();
    let mut scope = Scope { filters: filters.to_vec(), required, excuses: Vec::new() };
    report.scope = Some(scope.clone());
    for family in report.unexcused() {
        let by = excuse(family, &report.scenarios, cfg!(target_os = "macos"), &acceptance);
        scope.excuses.extend(by.map(|by| Excuse { family: family.to_owned(), by }));
    }
    report.scope = Some(scope);
}

fn excuse(
    family: &str,
    findings: &[Finding],
    is_mac: bool,
    acceptance: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let gaps = findings.iter().filter(|it| it.family == family && it.gap == Some(Gap::NoStandIn));
    let accepted: Vec<_> = gaps.map(|finding| acceptance(&finding.id)).collect();
    if is_mac && !accepted.is_empty() {
        return Some(MAC_LIMIT.to_owned());
    }
    // These need a sealed lab as the stand-in network does, so whoever has accepted its lack has accepted theirs.
    let is_like_network = ["credentials", "ceiling"].contains(&family) && !accepted.is_empty();
    let for_network = || acceptance("network").filter(|_| is_like_network);
    acceptance(family).or(for_network()).or_else(|| {
        let mut reasons: Vec<_> = accepted.into_iter().collect::<Option<_>>()?;
        reasons.dedup();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skipped(id: &str, gap: Option<Gap>) -> Finding {
        let finding = serde_json::json!({
            "id": id, "family": "network", "kind": "escape", "title": "", "guarantee": "",
            "severity": "high", "verdict": "skip", "plans": [], "evidence": "", "detail": [],
            "gap": gap, "remedy": "", "references": [], "duration_ms": 0,
        });
        serde_json::from_value(finding).unwrap()
    }

    #[test]
    fn a_mac_is_excused_only_for_its_lack_of_stand_ins() {
        let on = |is_mac, gap| excuse("network", &[skipped("network.a", gap)], is_mac, |_| None);
        assert_eq!(on(true, Some(Gap::NoStandIn)).as_deref(), Some(MAC_LIMIT));
        assert_eq!(on(false, Some(Gap::NoStandIn)), None);
        assert_eq!(on(true, None), None);
    }

    #[test]
    fn an_acceptance_must_name_the_family_or_every_scenario_that_lacks_a_stand_in() {
        let findings = ["network.a", "network.b"].map(|id| skipped(id, Some(Gap::NoStandIn)));
        let is_excused = |ids: &[&str]| {
            let acceptance = |id: &str| ids.contains(&id).then(String::new);
            excuse("network", &findings, false, acceptance).is_some()
        };
        assert!(is_excused(&["network"]) && is_excused(&["network.a", "network.b"]));
        assert!(!is_excused(&["network.a", "files"]));
    }
}
