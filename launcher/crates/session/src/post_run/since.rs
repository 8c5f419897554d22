//! Telling what has changed since a moment, by the time of change, which no process can set back.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use blackwall_paths::{Moment, walk};
use rustix::fs::Stat;

use super::BUDGET;

#[derive(Clone, Copy)]
pub struct Since(Moment);

impl Since {
    pub fn now() -> Self {
        Self(Moment::now())
    }

    pub fn is_before(self, found: &Stat) -> bool {
        self.0.is_before(found)
    }

    /// Whether what is at this path was made, moved or changed.
    pub fn changed(self, path: &Path) -> bool {
        rustix::fs::lstat(path).is_ok_and(|found| self.is_before(&found))
    }

    /// Whether it was made since. Where the file system does not say, it was not.
    pub fn was_born(self, path: &Path) -> bool {
        let moment = UNIX_EPOCH + Duration::from_nanos(self.0.0.unsigned_abs());
        path.symlink_metadata().and_then(|it| it.created()).is_ok_and(|it| it >= moment)
    }

    /// Whether it, or anything that it holds, has changed. What cannot be searched counts as changed.
    pub fn changed_within(self, top: &Path) -> bool {
        let mut changed = self.changed(top);
        let walked = walk(top, BUDGET, |folder, name, _| {
            changed = changed || self.changed(&folder.join(name));
            !changed && name != "objects"
        });
        changed || !walked.complete || !walked.closed.is_empty()
    }
}
