//! What proves a defence: a few audits, each of one mutant, and the result that each must have.

use anyhow::{Context, Result, ensure};
use blackwall_reports::{Finding, Verdict};

use crate::audit::Auditor;
use crate::conditions::Condition;
use crate::defences::{Account, Defence, Defences, Edit};

/// The defence that checks each plan before a launch, and a part of what it says when it refuses.
const VERIFIER: &str = "verifier";
const REFUSAL: &str = "the plan does not match the policy";

/// The edits that make one launcher. With none, it is the real one.
pub type Mutant = Vec<Edit>;

pub struct Proof {
    pub name: String,
    pub red: Vec<String>,
    pub trials: Vec<Trial>,
    pub account: Account,
    landlock: u32,
    unprovable_when: Vec<Condition>,
}

pub struct Trial {
    pub mutant: Mutant,
    description: String,
    expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Pass,
    Fail,
    /// The verifier refuses to start the sandbox.
    Refusal,
}

pub enum Outcome {
    Proved,
    /// The defence names a condition under which it cannot be proved, and this host meets it.
    Excused(String),
    Wrong(String),
}

pub fn from(defences: &Defences) -> Result<Vec<Proof>> {
    let Defences { defence: all, layers } = defences;
    let find = |name: &str| {
        let found = all.iter().find(|defence| defence.name == name);
        found.with_context(|| format!("no defence is called {name}"))
    };
    let verifier = all.iter().any(|it| it.verified).then(|| find(VERIFIER)).transpose()?;
    let mut proofs = Vec::new();
    for defence in all {
        if defence.red.is_empty() {
            let layered = layers.iter().any(|it| it.without.contains(&defence.name));
            let is_verifier = verifier.is_some_and(|it| it.name == defence.name);
            ensure!(layered || is_verifier, "no scenario misses {}", defence.name);
        } else {
            proofs.push(Proof::new(&[defence], verifier, &defence.red, defence.account));
        }
    }
    for layer in layers {
        let without: Vec<_> = layer.without.iter().map(|it| find(it)).collect::<Result<_>>()?;
        ensure!(without.len() > 1 && !layer.red.is_empty(), "{:?} is no layer", layer.without);
        proofs.push(Proof::new(&without, verifier, &layer.red, layer.account));
    }
    Ok(proofs)
}

impl Proof {
    /// The scenarios of `red` fail with none of the defences, and pass with any one of them.
    fn new(
        without: &[&Defence],
        verifier: Option<&Defence>,
        red: &[String],
        account: Account,
    ) -> Self {
        let verifier = verifier.filter(|_| without.iter().any(|it| it.verified));
        let trial = |description: &str, removed: Vec<&Defence>, expected| Trial {
            mutant: removed.iter().flat_map(|defence| defence.edits.clone()).collect(),
            description: description.to_owned(),
            expected,
        };
        let all = || without.iter().copied().chain(verifier);
        let mut trials = vec![
            trial("with every defence", Vec::new(), Expected::Pass),
            trial("without", all().collect(), Expected::Fail),
        ];
        if without.len() > 1 {
            trials.extend(without.iter().map(|kept| {
                let others = all().filter(|it| it.name != kept.name).collect();
                trial(&format!("with {} alone", kept.name), others, Expected::Pass)
            }));
        } else if verifier.is_some() {
            trials.push(trial("with the verifier alone", without.to_vec(), Expected::Refusal));
        }
        Self {
            name: without.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" + "),
            red: red.to_vec(),
            trials,
            account,
            landlock: without.iter().map(|it| it.landlock).max().unwrap_or(0),
            unprovable_when: without.iter().filter_map(|it| it.unprovable_when).collect(),
        }
    }

    /// The launcher that lacks all of its defences.
    pub fn without(&self) -> &Mutant {
        &self.trials[1].mutant
    }

    /// One line that tells this proof from every other.
    pub fn title(&self) -> String {
        format!("{}: {}", self.name, self.red.join(", "))
    }

    pub fn attempt(&self, auditor: &Auditor) -> Result<Outcome> {
        if Condition::LandlockBelow(self.landlock).holds() {
            return Ok(Outcome::Excused(format!("it needs Landlock {}", self.landlock)));
        }
        for trial in &self.trials {
            let findings = auditor.audit(&trial.mutant, &self.red, self.account)?;
            let Some(finding) = findings.iter().find(|it| !trial.expected.is_met_by(it)) else {
                continue;
            };
            let Finding { id, verdict, evidence, .. } = finding;
            let is_untestable = *verdict == Verdict::Skip && trial.mutant.is_empty();
            return Ok(match self.unprovable_when.iter().find(|it| is_untestable && it.holds()) {
                Some(condition) => Outcome::Excused(format!("{condition:?}; {id}: {evidence}")),
                None => Outcome::Wrong(format!(
                    "{}, expected {:?}, but {id} is {}: {evidence}",
                    trial.description,
                    trial.expected,
                    verdict.name()
                )),
            });
        }
        Ok(Outcome::Proved)
    }
}

impl Expected {
    fn is_met_by(self, finding: &Finding) -> bool {
        match self {
            Self::Pass => finding.verdict == Verdict::Pass,
            Self::Fail => finding.verdict == Verdict::Fail,
            Self::Refusal => {
                !finding.got_through()
                    && finding
                        .detail
                        .iter()
                        .chain([&finding.evidence])
                        .any(|it| it.contains(REFUSAL))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{defences, source};

    #[test]
    fn every_edit_still_applies_and_every_scenario_exists() {
        let source = source::read().unwrap();
        let catalogue = blackwall_scenarios::Catalogue::built_in().unwrap();
        let mut complaints = Vec::new();
        for proof in from(&defences::all().unwrap()).unwrap() {
            let edited = proof.trials.iter().map(|it| source::edited(&source, &it.mutant));
            complaints.extend(edited.filter_map(Result::err));
            complaints.extend(proof.red.iter().filter_map(|id| catalogue.named(id).err()));
        }
        assert!(complaints.is_empty(), "{complaints:#?}");
    }

    #[test]
    fn a_verified_defence_is_tried_with_the_verifier_and_without() {
        let text = r#"
            layers = [{ without = ["a", "b"], red = ["y"] }]
            defence = [
                { name = "a", edits = [["f", "a", ""]], red = ["x"], verified = true },
                { name = "b", edits = [["f", "b", ""]] },
                { name = "verifier", edits = [["f", "v", ""]] },
            ]"#;
        let proofs = from(&toml::from_str(text).unwrap()).unwrap();
        let trials = |proof: &Proof| {
            let removed = |trial: &Trial| trial.mutant.iter().map(|it| &*it.1).collect::<String>();
            proof.trials.iter().map(|it| format!("{}:{:?}", removed(it), it.expected)).collect()
        };
        let all: Vec<Vec<String>> = proofs.iter().map(trials).collect();
        assert_eq!(
            all,
            [&[":Pass", "av:Fail", "a:Refusal"][..], &[":Pass", "abv:Fail", "bv:Pass", "av:Pass"]]
        );
    }

    #[test]
    fn a_verifier_that_no_defence_relies_on_is_unproved() {
        let text = r#"defence = [{ name = "verifier", edits = [["f", "v", ""]] }]"#;
        assert!(from(&toml::from_str(text).unwrap()).is_err());
    }
}
