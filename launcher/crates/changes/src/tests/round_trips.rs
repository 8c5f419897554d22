//! Random edits to random trees, taken back and brought over byte for byte.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Bench;
use super::trees::{Edit, Picture, Seen, edit, edits, picture};
use crate::{Change, Obstacle, Transfer};

/// A project in which a run has made `work`, with a folder beside it at which links aim.
struct Case {
    bench: Bench,
    changes: Vec<Change>,
    before: Picture,
    after: Picture,
}

impl Case {
    fn new(tree: &[Edit], work: &[Edit]) -> Result<Self, TestCaseError> {
        // A closed file with two names cannot be read, which `caps` tests.
        let has = |test: fn(&Edit) -> bool| tree.iter().chain(work).any(test);
        prop_assume!(
            !has(|it| matches!(it, Edit::Mode(_, 0)))
                || !has(|it| matches!(it, Edit::HardLink(..)))
        );
        let mut bench = Bench::new();
        bench.write("../outside/a", "outside");
        edit(&bench.project, tree);
        let before = picture(&bench.project);
        let run = bench.run(|it| edit(&it.project, work));
        Ok(Self { changes: bench.changes(&run), after: picture(&bench.project), before, bench })
    }

    fn now(&self) -> Picture {
        let outside = picture(&self.bench.root.join("outside"));
        assert!(
            matches!(&outside.values().collect::<Vec<_>>()[..], [Seen::File(_, text)] if text == b"outside")
        );
        picture(&self.bench.project)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 500,
        ..Default::default()
    })]

    #[test]
    fn undo_brings_the_tree_back_and_can_be_undone(tree in edits(16), work in edits(12)) {
        let mut case = Case::new(&tree, &work)?;
        let undone = case.bench.undo(case.changes.clone());
        prop_assert_eq!(&undone.left, &Default::default());
        prop_assert_eq!(&case.now(), &case.before);
        case.bench.undo(undone.steps().cloned().collect());
        prop_assert_eq!(case.now(), case.after);
    }

    #[test]
    fn apply_makes_a_twin_the_same(tree in edits(16), work in edits(12)) {
        let mut case = Case::new(&tree, &work)?;
        let (twin, objects) = (case.bench.root.join("twin"), &mut case.bench.history.objects);
        fs::create_dir(&twin).unwrap();
        edit(&twin, &tree);
        Transfer::check(&twin, case.changes.clone(), objects).unwrap().carry_out(objects);
        prop_assert_eq!(picture(&twin), case.now());
    }

    #[test]
    fn an_undo_that_was_cut_short_is_finished_by_the_next(tree in edits(16), work in edits(12), done: prop::sample::Index) {
        let mut case = Case::new(&tree, &work)?;
        // It first removes, from the last path to the first. Then it places, from the first to the last.
        let steps: Vec<_> = case.bench.check_undo(case.changes.clone()).steps().cloned().collect();
        let is_removed = |it: &&Change| it.from.as_ref().is_some_and(|from| it.to.as_ref().is_none_or(|to| to.is_folder() != from.is_folder()));
        let removals = steps.iter().rev().filter(is_removed).map(|it| Change { to: None, ..it.clone() });
        let placings = steps.iter().filter(|it| it.to.is_some()).map(|it| Change { from: it.from.clone().filter(|_| !is_removed(&it)), ..it.clone() });
        let calls: Vec<_> = removals.chain(placings).collect();
        for call in &calls[..done.index(calls.len() + 1)] {
            prop_assert!(case.bench.undo(vec![call.clone().reversed()]).left.is_empty());
        }
        prop_assert_eq!(case.bench.undo(case.changes.clone()).left, Default::default());
        prop_assert_eq!(case.now(), case.before);
    }

    #[test]
    fn undo_leaves_each_file_that_the_user_has_written_since(tree in edits(16), work in edits(12), users in edits(5)) {
        let mut case = Case::new(&tree, &work)?;
        edit(&case.bench.project, &users);
        let edited = case.now();
        let undone = case.bench.undo(case.changes.clone());
        let now = case.now();
        for (path, seen) in edited.iter().filter(|(path, seen)| case.after.get(*path) != Some(seen)) {
            prop_assert!(matches!(seen, Seen::Folder(_)) || now.get(path) == Some(seen), "{:?} was overwritten", path);
        }
        for (path, seen) in case.before.iter().filter(|(path, seen)| case.after.get(*path) != Some(seen)) {
            let is_named = undone.left.get(path) == Some(&Obstacle::Changed);
            prop_assert!(matches!(seen, Seen::Folder(_)) || now.get(path) == Some(seen) || is_named, "{:?} was passed over", path);
        }
    }
}
