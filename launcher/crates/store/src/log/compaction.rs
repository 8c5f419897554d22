//! Making a full log smaller, at the cost of the runs that wrote the most.

use std::collections::BTreeMap;

use super::files::to_lines;
use super::{Decision, Entry};

/// The bytes that a run keeps for its refusals, and again for what was allowed, until it is dropped.
const SMALLEST_SHARE: usize = 4 << 10;

/// An entry, and the length of its line.
type Measured = (Entry, usize);

/// Adds each entry that has a count to the same run's latest entry for that decision.
pub fn merge_counts(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut merged, mut latest) = (Vec::<Entry>::new(), BTreeMap::<_, usize>::new());
    for entry in entries {
        let key = (entry.run, Decision::of(&entry));
        if let Some((count, index)) = entry.count.zip(latest.get(&key)) {
            add_count(&mut merged[*index], count);
        } else {
            latest.insert(key, merged.len());
            merged.push(entry);
        }
    }
    merged
}

/// Returns entries whose lines take at most `limit` bytes.
///
/// Every run gets the same share, which is halved until all fit. So the oldest entries are dropped
/// only once no run has more than the smallest share.
pub fn fit(entries: Vec<Entry>, limit: usize) -> Vec<Entry> {
    let mut entries: Vec<_> = merge_counts(entries).into_iter().map(measure).collect();
    let total = |entries: &[Measured]| entries.iter().map(|(_, size)| size).sum::<usize>();
    let mut share = limit;
    while total(&entries) > limit && share > SMALLEST_SHARE {
        share = SMALLEST_SHARE.max(share / 2);
        entries = shorten_runs(entries, share);
    }
    let mut left = total(&entries);
    let is_too_old = |(_, size): &Measured| {
        let is_over = left > limit;
        left -= size;
        is_over
    };
    entries.into_iter().skip_while(is_too_old).map(|(entry, _)| entry).collect()
}

/// Keeps each run's first entry for each decision as far as `share` goes, and counts the others.
fn shorten_runs(entries: Vec<Measured>, share: usize) -> Vec<Measured> {
    let mut kept = Vec::<Measured>::new();
    let (mut positions, mut used) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    for (mut entry, size) in entries {
        // An entry that names no run can be charged to none.
        if entry.run.is_none() {
            kept.push((entry, size));
            continue;
        }
        let used = used.entry((entry.run, entry.allowed)).or_default();
        if !positions.contains_key(&(entry.run, Decision::of(&entry))) {
            *used += size;
            if *used > share {
                let others = Decision::about_other_hosts(entry.allowed);
                entry = others.into_entry(entry.time, entry.run, entry.count.or(Some(1)));
            }
        }
        let index = *positions.entry((entry.run, Decision::of(&entry))).or_insert(kept.len());
        match kept.get_mut(index) {
            Some((first, _)) => add_count(first, entry.count.unwrap_or(1)),
            None => kept.push((entry, size)),
        }
    }
    let measure_again = |(entry, size): Measured| {
        if entry.count.is_some() { measure(entry) } else { (entry, size) }
    };
    kept.into_iter().map(measure_again).collect()
}

fn measure(entry: Entry) -> Measured {
    let size = to_lines(std::slice::from_ref(&entry)).len();
    (entry, size)
}

fn add_count(entry: &mut Entry, count: u64) {
    entry.count = Some(entry.count.unwrap_or(1).saturating_add(count));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_long_run_to_shorten_the_oldest_go() {
        let entry = |run| {
            let decision = Decision { host: "a".into(), port: None, refusal: None };
            decision.into_entry(0, Some(run), None)
        };
        let newest: Vec<_> = (100..200).map(entry).collect();
        let kept = fit((0..200).map(entry).collect(), to_lines(&newest).len());
        assert_eq!(to_lines(&kept), to_lines(&newest));
    }
}
