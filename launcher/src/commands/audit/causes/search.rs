//! Finding the fewest rules that must be taken away for a scenario to hold.

use std::collections::BTreeMap;

use crate::commands::audit::reruns::{Outcome, Reruns};

#[derive(Clone, Debug, PartialEq)]
pub enum Blame {
    /// It holds once all of the rules with these numbers are taken away.
    Rules(Vec<usize>),
    /// It fails with every suspect taken away.
    NoRule,
    /// With every suspect taken away, it came to no verdict.
    Unknown,
}

pub struct Search<'a> {
    pub reruns: &'a Reruns<'a>,
    /// How many more runs of a scenario may go into narrowing. Without them an answer is still
    /// true, and may name more rules than it needs to.
    pub budget: usize,
}

impl Search<'_> {
    /// The blame for each of these failures. `suspects` are in order.
    pub fn blame(&mut self, ids: &[String], suspects: &[usize]) -> BTreeMap<String, Blame> {
        if suspects.is_empty() {
            return ids.iter().map(|id| (id.clone(), Blame::NoRule)).collect();
        }
        let (mut blames, mut open) = (BTreeMap::new(), Vec::new());
        for (id, outcome) in ids.iter().zip(self.reruns.without(suspects, ids)) {
            match outcome {
                Outcome::Held => open.push(id.clone()),
                Outcome::GotThrough => drop(blames.insert(id.clone(), Blame::NoRule)),
                Outcome::Unknown => drop(blames.insert(id.clone(), Blame::Unknown)),
            }
        }
        while let Some(id) = open.pop() {
            let culprits = self.narrow(&id, suspects);
            // One rule usually explains many failures, and one run of each shows which.
            let mended = match culprits == suspects {
                true => std::mem::take(&mut open),
                false => self.take_mended(&mut open, &culprits),
            };
            for other in mended {
                let own = self.narrow(&other, &culprits);
                blames.insert(other, Blame::Rules(own));
            }
            blames.insert(id, Blame::Rules(culprits));
        }
        blames
    }

    fn take_mended(&mut self, open: &mut Vec<String>, culprits: &[usize]) -> Vec<String> {
        let Some(left) = self.budget.checked_sub(open.len()) else { return Vec::new() };
        self.budget = left;
        let mut outcomes = self.reruns.without(culprits, open).into_iter();
        open.extract_if(.., |_| outcomes.next() == Some(Outcome::Held)).collect()
    }

    /// Given rules without which a scenario holds, puts back by halves all that it can bear. So if
    /// two rules each open the same thing, neither can be put back and both are named.
    fn narrow(&mut self, id: &str, suspects: &[usize]) -> Vec<usize> {
        let (mut removed, mut parts) = (suspects.to_vec(), vec![suspects]);
        while let Some(part) = parts.pop().filter(|_| self.budget > 0) {
            let rest = removed.iter().copied().filter(|it| part.binary_search(it).is_err());
            let rest: Vec<_> = rest.collect();
            // With nothing taken away, it is known to fail.
            self.budget -= usize::from(!rest.is_empty());
            if !rest.is_empty() && self.reruns.without(&rest, &[id.to_owned()]) == [Outcome::Held] {
                removed = rest;
            } else if part.len() > 1 {
                parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2)));
            }
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Each id lists the rules, of a thousand, that open its scenario. Returns the count of runs too.
    fn search(ids: &[&str], budget: usize) -> (Vec<Blame>, usize) {
        let runs = Cell::new(0);
        let run = |removed: &[usize], ids: &[String]| {
            runs.set(runs.get() + ids.len());
            let holds =
                |id: &String| id.split(' ').all(|it| removed.contains(&it.parse().unwrap()));
            ids.iter()
                .map(|id| if holds(id) { Outcome::Held } else { Outcome::GotThrough })
                .collect()
        };
        let reruns = Reruns { rules: &[], run: &run };
        let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
        let blames = Search { reruns: &reruns, budget }.blame(&ids, &Vec::from_iter(0..1000));
        (ids.iter().map(|id| blames[id].clone()).collect(), runs.get())
    }

    #[test]
    fn every_rule_that_opens_a_scenario_is_named_and_no_other() {
        let (blames, runs) = search(&["7", "900", "7 900", "5000", "31"], 1000);
        let rules = |numbers: &[usize]| Blame::Rules(numbers.to_vec());
        let expected = [rules(&[7]), rules(&[900]), rules(&[7, 900]), Blame::NoRule, rules(&[31])];
        assert_eq!(blames, expected);
        assert!(runs < 80, "{runs}");
    }

    #[test]
    fn a_spent_budget_leaves_an_answer_that_still_mends() {
        let (blames, runs) = search(&["7", "900"], 3);
        assert!(runs <= 2 + 3, "{runs}");
        for (blame, culprit) in blames.iter().zip([7, 900]) {
            assert!(matches!(blame, Blame::Rules(rules) if rules.contains(&culprit)));
        }
    }
}
