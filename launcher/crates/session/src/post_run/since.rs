//! Telling what has changed since a moment, by the time of change, which no process can set back.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use blackwall_paths::walk;
use rustix::fs::Stat;
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::BUDGET;

/// The clock that files get their times from.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::RealtimeCoarse;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Realtime;

#[derive(Clone, Copy)]
pub struct Since(Timespec);

impl Since {
    pub fn now() -> Self {
        Self(clock_gettime(CLOCK))
    }

    #[allow(clippy::unnecessary_cast, reason = "the field's type differs between systems")]
    pub fn is_before(self, found: &Stat) -> bool {
        match found.st_ctime_nsec as i64 {
            // Some file systems keep whole seconds, or only even ones.
            0 => found.st_ctime >= self.0.tv_sec - 2,
            nanoseconds => (found.st_ctime, nanoseconds) >= (self.0.tv_sec, self.0.tv_nsec),
        }
    }

    /// Whether what is at this path was made, moved or changed.
    pub fn changed(self, path: &Path) -> bool {
        rustix::fs::lstat(path).is_ok_and(|found| self.is_before(&found))
    }

    /// Whether it was made since. Where the file system does not say, it was not.
    pub fn was_born(self, path: &Path) -> bool {
        let moment = UNIX_EPOCH + Duration::new(self.0.tv_sec as u64, self.0.tv_nsec as u32);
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
