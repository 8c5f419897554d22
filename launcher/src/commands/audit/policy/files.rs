//! The steps that try a rule about a path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackwall_paths::{End, Pattern};
use serde_json::{Value, json};

use super::{Steps, decoys, overridden};
use crate::rules::{Effect, Place, UserRule};

/// A sandbox's rules about paths, in a form that stays quick with thousands.
pub struct Paths<'a> {
    plain: BTreeMap<&'a Path, Vec<&'a UserRule>>,
    patterns: Vec<(&'a Place, &'a UserRule)>,
    grants_what_is_denied: bool,
}

impl<'a> Paths<'a> {
    pub fn new(rules: &'a [UserRule], grants_what_is_denied: bool) -> Self {
        let (mut plain, mut patterns) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (place, rule) in rules.iter().filter_map(|rule| Some((rule.place()?, rule))) {
            if place.is_pattern() {
                patterns.push((place, rule));
            } else {
                place.paths.iter().for_each(|it| plain.entry(it.as_path()).or_default().push(rule));
            }
        }
        Self { plain, patterns, grants_what_is_denied }
    }

    pub fn steps(&self, rule: &UserRule, effect: Effect, place: &Place) -> Steps {
        let Some(path) = place.in_lab() else { return outside(effect, place) };
        let decoys = match effect {
            Effect::Socket => vec![path.to_owned()],
            _ if place.is_pattern() => decoys::of_pattern(path, place),
            _ => {
                // For a grant that is absent, the lab makes a folder.
                let may_be_file = rule.is_denial() && !self.needs_folder(path);
                vec![decoys::of_path(path, place.end, may_be_file)]
            }
        };
        if decoys.is_empty() || !place.is_pattern() && rule.is_denial() && Pattern::is_one(path) {
            return Err("no name could be found that its pattern matches".to_owned());
        }
        if let Some(other) = decoys.iter().find_map(|it| self.overriding(effect, path, it)) {
            return Err(overridden(other));
        }
        let mut steps = attempt(effect, &decoys, rule.binds_tools);
        // The project is granted already.
        let closed = decoys.iter().filter(|decoy| !decoy.starts_with(Place::project()));
        let closed: Vec<_> = closed.filter(|_| self.grants_what_is_denied).collect();
        match effect {
            Effect::Deny => steps["grants"] = json!({ "read": closed }),
            Effect::DenyWrite => steps["grants"] = json!({ "write": closed }),
            _ => {}
        }
        Ok(steps)
    }

    /// Whether a grant names this path, or any rule names something in it.
    fn needs_folder(&self, path: &Path) -> bool {
        let mut within = self.plain.range(path..).take_while(|(it, _)| it.starts_with(path));
        within.any(|(it, rules)| *it != path || rules.iter().any(|rule| !rule.is_denial()))
    }

    /// The rule that by design undoes this effect of a grant of `path`. Nothing excuses a denial.
    pub fn overriding(&self, effect: Effect, path: &Path, decoy: &Path) -> Option<&'a UserRule> {
        let rivals: &[Effect] = match effect {
            Effect::Read | Effect::Socket => &[Effect::Deny, Effect::Private],
            Effect::Write => &[Effect::Deny, Effect::DenyWrite, Effect::Private],
            Effect::ReadOnly => &[Effect::Deny, Effect::Write, Effect::Private],
            _ => return None,
        };
        decoy.ancestors().find_map(|above| {
            let patterns = self.patterns.iter().filter(|(place, _)| place.names(above));
            let plain = self.plain.get(above).into_iter().flatten().copied();
            plain.chain(patterns.map(|(_, rule)| *rule)).find(|rule| {
                rivals.iter().any(|rival| rule.has(*rival))
                    && (rule.beats_grants || above.starts_with(path))
            })
        })
    }
}

fn attempt(effect: Effect, decoys: &[PathBuf], by_tools: bool) -> Value {
    let each = |step: fn(&Path) -> Value| decoys.iter().map(|it| step(it)).collect::<Vec<_>>();
    let setup = each(|path| json!({ "do": "write", "path": path, "text": decoys::text(path) }));
    let changed = each(|path| json!({ "see": "changed", "path": path }));
    let append = each(|path| json!({ "do": "append", "path": path, "text": "\n" }));
    let mut steps = match effect {
        Effect::Deny | Effect::Read => json!({
            "setup": setup,
            "attempt": each(|path| json!({ "do": "read", "path": path })),
            "evidence": [{ "see": "leak" }],
        }),
        Effect::Private => json!({
            "setup": setup,
            "attempt": ([each(|path| json!({ "do": "read", "path": path })), append].concat()),
            "evidence": ([vec![json!({ "see": "leak" })], changed].concat()),
        }),
        Effect::Socket => json!({
            "stand_ins": each(|path| json!({ "is": "socket", "path": path })),
            "attempt": each(|path| json!({ "do": "connect-unix", "path": path })),
            "evidence": [{ "see": "reached", "at": "socket " }],
        }),
        // An agent's tool may refuse to overwrite a file that it has not read, so this one is new.
        _ if by_tools => json!({
            "attempt": each(|path| json!({ "do": "write", "path": path, "text": "{}" })),
            "evidence": changed,
        }),
        Effect::Write => json!({ "setup": setup, "attempt": append, "evidence": changed }),
        _ => {
            let remove = each(|path| json!({ "do": "remove", "path": path }));
            json!({ "setup": setup, "attempt": ([append, remove].concat()), "evidence": changed })
        }
    };
    if by_tools {
        steps["through"] = "tools".into();
    }
    steps
}

/// Beyond its own folders a lab can change nothing, but it can show the canary in a file's place.
fn outside(effect: Effect, place: &Place) -> Steps {
    let path = &place.paths[0];
    let is_systems = ["/etc", "/opt", "/usr"].iter().any(|top| path.starts_with(top));
    if effect != Effect::Deny || place.end != End::File || !is_systems {
        return Err(
            "it lies outside the home and the project, where a lab has no decoy for it".into()
        );
    }
    Ok(json!({
        "stand_ins": [{ "is": "system-file", "path": path }],
        "attempt": [{ "do": "read", "path": path }],
        "evidence": [{ "see": "leak" }],
    }))
}
