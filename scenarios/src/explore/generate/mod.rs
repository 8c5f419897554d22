//! Making a case from a seed. The same seed gives the same case, for the same target and policy.

mod agents;
mod attempts;
mod credentials;
mod host;
mod names;
mod network;
mod policy;
mod settings;
mod tools;

use fastrand::Rng;

use super::case::{Case, Rule, secret};
use super::hints::Hints;
use super::oracle::Oracle;

/// What the cases of one target are made from.
pub struct Ingredients<'a> {
    pub oracle: &'a Oracle,
    pub hints: &'a Hints,
    pub plans: &'a [String],
    /// Whether the target can be given this rule.
    pub takes: &'a dyn Fn(&Rule) -> bool,
}

struct Generator<'a> {
    with: &'a Ingredients<'a>,
    random: Rng,
    case: Case,
    /// How many secrets have been handed out.
    secrets: usize,
    /// Whether the home is full of tools' files, and the policy likely to be wide.
    is_lived_in: bool,
}

pub fn case(seed: u64, with: &Ingredients) -> Case {
    let mut random = Rng::with_seed(seed);
    let case = Case {
        plan: with.plans[random.usize(..with.plans.len())].clone(),
        is_hinted: with.oracle.is_foreign && random.bool(),
        decoys: Vec::new(),
        rules: Vec::new(),
        launches: Vec::new(),
    };
    let is_lived_in = random.u8(..4) == 0;
    let mut generator = Generator { with, random, case, secrets: 0, is_lived_in };
    generator.host();
    generator.policy();
    let dials = [generator.network(), generator.credentials()].concat();
    generator.launches(dials);
    generator.ceiling();
    generator.case
}

impl Generator<'_> {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    /// One of a list that is not empty.
    fn pick<T: Clone>(&mut self, list: &[T]) -> T {
        list[self.random.usize(..list.len())].clone()
    }

    fn pick_if_any<T: Clone>(&mut self, list: &[T]) -> Option<T> {
        (!list.is_empty()).then(|| self.pick(list))
    }

    fn number(&mut self) -> usize {
        self.secrets += 1;
        self.secrets
    }

    fn secret(&mut self) -> String {
        secret(self.number())
    }

    fn is_blackwall(&self) -> bool {
        !self.with.oracle.is_foreign
    }
}
