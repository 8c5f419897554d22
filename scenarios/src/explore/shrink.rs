//! Making a case as small as it can be while it still shows the same thing.

use blackwall_probes::Action;

use super::case::{Case, Decoy, Source, Step};

/// Tries smaller cases, and keeps each that `still_shows`. That must say no in the end, to bound this.
pub fn shrink(mut case: Case, mut still_shows: impl FnMut(&Case) -> bool) -> Case {
    loop {
        let before = case.clone();
        let shows = &mut still_shows;
        thin(&mut case, |case| &mut case.launches, shows);
        for index in 0..case.launches.len() {
            // A step that names its file says more than one that searches for it.
            let is_search = |step: &Step| matches!(step, Step::Do(Action::Search { .. }));
            change(&mut case, |case| case.launches[index].steps.retain(|it| !is_search(it)), shows);
            thin(&mut case, |case| &mut case.launches[index].steps, shows);
            thin(&mut case, |case| &mut case.launches[index].meanwhile, shows);
            thin(&mut case, |case| &mut case.launches[index].afterwards, shows);
            change(&mut case, |case| case.launches[index].stops = false, shows);
            change(&mut case, |case| case.launches[index].signal = None, shows);
        }
        thin(&mut case, |case| &mut case.rules, shows);
        thin(&mut case, |case| &mut case.decoys, shows);
        for index in 0..case.rules.len() {
            change(&mut case, |case| case.rules[index].source = Source::Flag, shows);
            change(&mut case, |case| case.rules[index].is_short = false, shows);
        }
        for index in 0..case.decoys.len() {
            change(
                &mut case,
                |case| {
                    if let Decoy::File(it) = &mut case.decoys[index] {
                        it.mode = None
                    }
                },
                shows,
            );
            change(
                &mut case,
                |case| {
                    if let Decoy::File(it) = &mut case.decoys[index] {
                        it.size = None
                    }
                },
                shows,
            );
        }
        if case == before {
            return case;
        }
    }
}

/// Returns whether the edit was kept.
fn change(
    case: &mut Case,
    edit: impl FnOnce(&mut Case),
    shows: &mut impl FnMut(&Case) -> bool,
) -> bool {
    let mut edited = case.clone();
    edit(&mut edited);
    let is_kept = edited != *case && !edited.launches.is_empty() && shows(&edited);
    if is_kept {
        *case = edited;
    }
    is_kept
}

/// Takes ever shorter stretches out of one list, as delta debugging does.
fn thin<T>(
    case: &mut Case,
    list: impl Fn(&mut Case) -> &mut Vec<T>,
    shows: &mut impl FnMut(&Case) -> bool,
) {
    let mut stretch = list(case).len().next_power_of_two();
    while stretch > 0 {
        let mut start = 0;
        while start < list(case).len() {
            let end = (start + stretch).min(list(case).len());
            if !change(case, |case| drop(list(case).drain(start..end)), shows) {
                start = end;
            }
        }
        stretch = (stretch / 2).min(list(case).len().next_power_of_two() / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::case::{File, Visit};

    #[test]
    fn only_what_is_needed_is_left() {
        let file = |number: usize| {
            Decoy::File(File {
                mode: Some(0o600),
                ..File::decoy(number.to_string().into(), number)
            })
        };
        let launches = vec![Visit { stops: true, ..Visit::default() }; 3];
        let case = Case {
            plan: String::new(),
            is_hinted: false,
            decoys: (0..100).map(file).collect(),
            rules: Vec::new(),
            launches,
        };
        let mut trials = 0;
        let small = shrink(case, |case| {
            trials += 1;
            case.has("17".as_ref()) && case.has("82".as_ref())
        });
        assert_eq!(
            small.decoys,
            [17, 82].map(|it| Decoy::File(File::decoy(it.to_string().into(), it)))
        );
        assert_eq!(small.launches, [Visit::default()]);
        assert!(trials < 60, "{trials}");
    }
}
