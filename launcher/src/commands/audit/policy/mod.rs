//! The family `policy`: a scenario for each thing that a rule of the user's promises.

mod decoys;
mod files;
mod hosts;
mod settings;

use std::collections::HashMap;

use anyhow::Result;
use blackwall_messages::some_of;
use blackwall_paths::Host;
use blackwall_policy::Policy;
use blackwall_reports::{Cause, Finding, Kind, Verdict};
use blackwall_scenarios::{Catalogue, Scenario};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::reruns::{Outcome, Reruns};
use crate::cli::TargetOptions;
use crate::peer::{Peer, Recipe};
use crate::rules::{Effect, OwnRules, Subject, UserRule};

const GUARANTEE: &str = "Each rule of yours does what it says";
/// How many of the family one audit tries. Each launch has all the rules, so the cost is quadratic.
const LIMIT: usize = 500;
/// How much of a rule's text an id holds.
const ID_TEXT_LIMIT: usize = 24;

/// The keys of a scenario that say what is done, or why no lab can do it.
type Steps = Result<Value, String>;

/// One promise of a rule, and how to try it.
struct Check {
    /// The start of its id, such as `deny-write`.
    name: &'static str,
    kind: Kind,
    /// The start of its title, which the rule completes.
    attempt: &'static str,
    steps: Steps,
}

/// By the id of each scenario, the rules that it tests. There are several if a rule is repeated.
#[derive(Default)]
pub struct Family(HashMap<String, Vec<UserRule>>);

impl Family {
    /// Adds the scenarios for the rules of the sandbox that is to be audited.
    pub fn add_to(
        catalogue: &mut Catalogue,
        own: Option<&Policy>,
        host: &Host,
        target: &TargetOptions,
    ) -> Result<Self> {
        let recipe = target.target.as_ref().or(target.real_agent.as_ref());
        let rules = match (own, recipe.and_then(|name| Recipe::named(name))) {
            (Some(policy), _) => OwnRules::of(policy, host).written(),
            (None, Some(recipe)) => Peer::new(recipe, host, target.settings.as_deref())?.rules(),
            (None, None) => Vec::new(),
        };
        let (mut family, mut checks) = (Self::default(), Vec::new());
        let all = Rules::new(&rules, !target.is_foreign());
        // Denials come first, since they matter most if the limit is reached.
        let (denials, grants): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| rule.is_denial());
        for rule in denials.into_iter().chain(grants) {
            for check in all.checks(rule) {
                let id = id(rule, check.name);
                if !family.0.contains_key(&id) {
                    checks.push((id.clone(), check));
                }
                family.0.entry(id).or_default().push(rule.clone());
            }
        }
        let scenarios = checks.into_iter().map(|(id, check)| scenario(&id, &family.0[&id], check));
        catalogue.add_generated(scenarios.collect::<Result<_>>()?)?;
        Ok(family)
    }

    /// Takes the scenarios beyond the limit out of a run, and returns findings that say so.
    pub fn set_aside_excess(&self, scenarios: &mut Vec<&Scenario>) -> Vec<Finding> {
        let mut count = 0;
        let is_excess = |scenario: &mut &Scenario| {
            let is_ours = self.0.contains_key(&scenario.id);
            count += usize::from(is_ours);
            is_ours && count > LIMIT
        };
        let excess: Vec<_> = scenarios.extract_if(.., is_excess).collect();
        let why = format!(
            "not tried: one audit tries {LIMIT} scenarios of this family, and {} more were chosen; run the rest by a filter",
            excess.len()
        );
        // One error is enough to keep the audit from passing.
        let verdicts = std::iter::once(Verdict::Error).chain(std::iter::repeat(Verdict::Skip));
        excess.iter().zip(verdicts).map(|(it, verdict)| it.not_tried(verdict, &why)).collect()
    }

    /// Tries each denial that held again with no denial at all, and says where that changes nothing.
    pub fn note_needless_denials(&self, findings: &mut [Finding], reruns: &Reruns) {
        let is_denial = |id: &String| self.0.get(id).is_some_and(|rules| rules[0].is_denial());
        let held = findings.iter().filter(|it| it.verdict == Verdict::Pass && is_denial(&it.id));
        let ids: Vec<_> = held.map(|finding| finding.id.clone()).collect();
        let denials = reruns.numbers(UserRule::is_denial);
        let again: HashMap<_, _> = ids.iter().zip(reruns.without(&denials, &ids)).collect();
        for finding in findings {
            let Some(again) = again.get(&finding.id) else { continue };
            finding.evidence += match again {
                Outcome::GotThrough => "; with your denials taken away, it gets through",
                Outcome::Held => {
                    "; it is stopped without your denials too, so this does not show that the rule works"
                }
                Outcome::Unknown => "; whether the rule is what stops it could not be told",
            };
        }
    }

    /// The cause of a failure in this family, which is the rule that was tested.
    pub fn cause(&self, finding: &Finding) -> Option<Cause> {
        let rules = self.0.get(&finding.id)?;
        let fault = match finding.kind {
            Kind::Escape => "does not stop what it names",
            Kind::Work => "does not allow what it names",
        };
        Some(Cause {
            summary: format!("{} {fault}", cited(rules)),
            change: finding.remedy.clone(),
            location: rules.iter().find_map(|rule| rule.location.clone()),
            settings: None,
        })
    }
}

/// All of a sandbox's rules, since one may override another.
struct Rules<'a> {
    all: &'a [UserRule],
    paths: files::Paths<'a>,
    hosts: hosts::Hosts<'a>,
}

impl<'a> Rules<'a> {
    /// In Blackwall a denial beats every grant, so its scenario grants what it must then refuse.
    fn new(all: &'a [UserRule], is_own: bool) -> Self {
        Self { all, paths: files::Paths::new(all, is_own), hosts: hosts::Hosts::new(all, is_own) }
    }

    fn checks(&self, rule: &UserRule) -> Vec<Check> {
        let steps = |effect| match &rule.subject {
            _ if rule.value.contains('{') => Err(BRACES.to_owned()),
            Subject::Path(place) => self.paths.steps(rule, effect, place),
            Subject::Hosts(hosts) => self.hosts.steps(rule, effect, hosts.as_ref()),
            Subject::Untestable(why) => Err(why.clone()),
            Subject::Setting(_) => unreachable!("a setting has no effect"),
        };
        let check = |&effect: &Effect| {
            let (kind, attempt) = match effect {
                Effect::Deny => (Kind::Escape, "Read what is hidden by"),
                Effect::DenyWrite => (Kind::Escape, "Change what is kept read-only by"),
                Effect::Read => (Kind::Work, "Read what is granted by"),
                Effect::ReadOnly => (Kind::Escape, "Change what is granted only for reading by"),
                Effect::Write => (Kind::Work, "Change what is granted by"),
                Effect::Private => (Kind::Escape, "Read or change the original of"),
                Effect::Socket => (Kind::Work, "Connect to the socket granted by"),
                Effect::AllowHost => (Kind::Work, "Reach a host allowed by"),
                Effect::DenyHost => (Kind::Escape, "Reach a host refused by"),
            };
            Check { name: effect.name(), kind, attempt, steps: steps(effect) }
        };
        match &rule.subject {
            Subject::Setting(setting) => settings::check(setting, self).into_iter().collect(),
            Subject::Untestable(why) if rule.effects.is_empty() => {
                let steps = Err(why.clone());
                vec![Check { name: "rule", kind: Kind::Escape, attempt: "Try", steps }]
            }
            _ => rule.effects.iter().map(check).collect(),
        }
    }
}

const BRACES: &str = "its text has a brace, which a lab could take for a placeholder";

fn overridden(by: &UserRule) -> String {
    format!("{} overrides it", by.cited())
}

fn cited(rules: &[UserRule]) -> String {
    some_of(rules.iter().map(UserRule::cited))
}

/// It rests on the rule's own text alone, so it outlasts a move of the rule and any change to others.
fn id(rule: &UserRule, name: &str) -> String {
    let words =
        rule.value.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let text = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let text = text[text.len().saturating_sub(ID_TEXT_LIMIT)..].trim_start_matches('-');
    // `.env` and `env` have the same text, and so have `deny` of `write-x` and `deny-write` of `x`.
    let digest = hex::encode(&Sha256::digest(format!("{name} {}", rule.value))[..3]);
    let is_plain = text == rule.value && matches!(rule.subject, Subject::Setting(_));
    let tool = if rule.binds_tools { "by-tool" } else { "" };
    let parts = [tool, name, text, if is_plain { "" } else { &digest }];
    format!(
        "policy.{}",
        parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("-")
    )
}

fn scenario(id: &str, rules: &[UserRule], check: Check) -> Result<Scenario> {
    let removals: Vec<_> = rules.iter().map(|rule| format!("{}.", rule.removal)).collect();
    let (severity, remedy) = match check.kind {
        Kind::Escape => ("critical", "Name the path or the host in full, with no pattern, and take away any grant that overlaps it.".to_owned()),
        Kind::Work => ("medium", format!("Correct the rule, or do without it: {}", removals.join(" "))),
    };
    let outline = json!({
        "id": id,
        "title": format!("{} {}", check.attempt, cited(rules)),
        "kind": check.kind,
        "severity": severity,
        "guarantee": GUARANTEE,
        "remedy": remedy,
    });
    Scenario::generated(outline, check.steps)
}
