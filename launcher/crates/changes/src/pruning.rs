//! Keeping the history within its caps. The last run, a running one and a draft's are never dropped.

use std::collections::HashSet;

use anyhow::Result;
use blackwall_paths::Moment;

use crate::objects::Id;
use crate::{History, Run, compare};

const DAY: i64 = 86_400;
const DAYS: i64 = 30;
const RUNS: usize = 100;
/// For what the runs need beyond the latest snapshot.
const BYTES: u64 = 2 << 30;
/// Pruning reads the whole store. So it waits until a cap is passed by this much, or one run has added
/// this many bytes.
const SLACK: (i64, usize, u64) = (DAY, 20, 16 << 20);

impl History {
    pub(crate) fn prune(&mut self) -> Result<()> {
        let ids = self.ids()?;
        let is_due = ids.len() > RUNS + SLACK.1
            || self.objects.added > SLACK.2
            || self
                .runs()?
                .iter()
                .rev()
                .skip(1)
                .any(|it| !is_pinned(it) && age(it) > DAYS * DAY + SLACK.0);
        if is_due { self.prune_to(BYTES) } else { Ok(()) }
    }

    pub(crate) fn prune_to(&mut self, bytes: u64) -> Result<()> {
        let mut needed = HashSet::new();
        for (_, snapshot) in self.latest() {
            needed.extend(self.objects_in(snapshot)?);
        }
        let mut total = 0;
        for (number, run) in self.runs()?.iter().rev().enumerate() {
            let mut own = self.objects_of(run)?;
            own.retain(|id| !needed.contains(id));
            total += own.iter().filter_map(|id| self.objects.size(*id)).sum::<u64>();
            let is_past_a_cap = number >= RUNS || age(run) > DAYS * DAY || total > bytes;
            if is_past_a_cap && number > 0 && !is_pinned(run) {
                self.forget(run.id)?;
            } else {
                needed.extend(own);
            }
        }
        Ok(self.objects.keep_only(|id| needed.contains(&id))?)
    }

    fn objects_in(&self, snapshot: Id) -> Result<HashSet<Id>> {
        let mut ids = HashSet::from([snapshot]);
        compare::each_entry(&self.objects, snapshot, |_, it| {
            ids.extend(it.inside.or(it.node.content()))
        })?;
        Ok(ids)
    }

    fn objects_of(&self, run: &Run) -> Result<HashSet<Id>> {
        let mut ids = HashSet::new();
        for tree in run.watches.iter().flat_map(|it| &it.trees) {
            ids.extend(self.objects_in(tree.before)?);
        }
        for part in &run.parts {
            ids.insert(part.changes);
            ids.extend(
                self.all_changes(part)?
                    .iter()
                    .flat_map(|it| it.nodes())
                    .filter_map(|it| it.content()),
            );
        }
        Ok(ids)
    }
}

fn is_pinned(run: &Run) -> bool {
    run.is_running() || run.draft().is_some()
}

fn age(run: &Run) -> i64 {
    Moment::now().seconds() - run.started().seconds()
}
