use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use blackwall_paths::walk;
pub use blackwall_paths::{Pattern, trimmed};
use blackwall_policy::{Origin, Rule};
const BUDGET: usize = 2_000_000;
/// Walks each place once, for all the patterns that concern it.
pub fn search(
    patterns: &[Rule<Pattern>],
    places: impl Fn(&Path) -> Vec<PathBuf>,
) -> Result<Vec<(PathBuf, Origin)>> {
    let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rule in patterns {
        places(&rule.value.base)
            .into_iter()
            .for_each(|place| by_place.entry(place).or_default().push(rule));
    }
    let mut found = Vec::new();
    for (place, rules) in by_place {
        let whole =
            rules.iter().find(|rule| place.ancestors().any(|above| rule.value.matches(above)));
        found.extend(whole.map(|rule| (place.clone(), rule.origin.clone())));
        let walked = walk(&place, BUDGET, |folder, name, kind| {
            let text = name.to_string_lossy();
            let hit = rules.iter().find(|rule| {
                rule.value.last.matches(&text) && rule.value.matches(&folder.join(name))
            });
            found.extend(hit.map(|rule| (folder.join(name), rule.origin.clone())));
            hit.is_none()
                && kind.is_dir()
                && rules.iter().any(|rule| rule.value.reaches_below(folder, name))
        });
        let origin = &rules[0].origin;
        ensure!(
            walked.complete,
            "{} holds too many names to search for a pattern ({origin}); narrow it",
            place.display()
        );
        // A sandbox could close a folder to hide what is in it, and open it at the next launch.
        found.extend(walked.closed.into_iter().map(|folder| (folder, origin.clone())));
    }
    Ok(found)
}
