//! What holds for every policy, on a small tree.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FOLDERS: [&str; 9] = [
    "",
    "a",
    "a/b",
    "work",
    "work/p",
    "work/p/src",
    "work/p/src/deep",
    "work/p/.vscode",
    "work/p2",
];
const ABSENT: [&str; 2] = ["a/absent", "work/p/out/absent"];

fn some(paths: Vec<&'static str>) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(paths), 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_plan_opens_only_what_was_granted_and_keeps_it_in_place(
        read in some(FOLDERS.into()),
        write in some(FOLDERS.into()),
        deny in some([&FOLDERS[..], &ABSENT].concat()),
    ) {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("home");
        FOLDERS.iter().for_each(|folder| fs::create_dir_all(home.join(folder)).unwrap());
        let rules = |paths: &[&str]| paths.iter().map(|path| Rule { value: home.join(path), origin: Origin::Flag("-".into()) }).collect();
        let policy = Policy { read: rules(&read), write: rules(&write), deny: rules(&deny), ..Policy::default() };
        let covers = |paths: &[&str], path: &str| paths.iter().any(|above| Path::new(path).starts_with(above));

        let plan = Plan::resolve(&policy, &Host::new(BTreeMap::new(), home.join("work/p"), &home), &Task::Shell);
        prop_assert_eq!(plan.is_err(), covers(&deny, "work/p"));
        let Ok(Plan { view, .. }) = plan else { return Ok(()) };
        for path in FOLDERS.iter().chain(&ABSENT) {
            let (shown, writable) = (view.shows(&home.join(path)), view.is_writable(&home.join(path)));
            let granted = covers(&write, path) || covers(&["work/p"], path);
            prop_assert!(!writable || granted, "{path} is writable");
            prop_assert!(!shown || (granted || covers(&read, path)) && !covers(&deny, path), "{path} is shown");
            let narrowed = read.contains(path) && !write.contains(path);
            prop_assert!(!(writable && narrowed), "{path} was to be read-only");
            prop_assert!(writable || !write.contains(path) || path.is_empty() || covers(&deny, path), "{path} is not writable");
        }
        prop_assert!(!view.is_writable(&home.join("work/p/.git")) && !view.is_writable(&home.join(".bashrc")));
        prop_assert!(write.contains(&"work/p/.vscode") || !view.is_writable(&home.join("work/p/.vscode")));
        for above in view.paths(Access::is_guard).flat_map(Path::ancestors) {
            let loose = above.parent().is_some_and(|parent| view.is_writable(parent)) && view.at(above).is_none();
            prop_assert!(!loose, "{} can be renamed", above.display());
        }
    }
}
