//! A moment by the clock that gives files their times of change, which no process can set back.

use rustix::fs::Stat;
use rustix::time::{ClockId, clock_gettime};

const SECOND: i64 = 1_000_000_000;

#[cfg(target_os = "linux")]
const FILE_CLOCK: ClockId = ClockId::RealtimeCoarse;
#[cfg(not(target_os = "linux"))]
const FILE_CLOCK: ClockId = ClockId::Realtime;

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Moment(pub i64);

impl Moment {
    /// Whatever changes from now on has this time or a later one.
    pub fn now() -> Self {
        Self::by(FILE_CLOCK)
    }

    /// Whatever has changed until now has this time or an earlier one.
    pub fn exactly_now() -> Self {
        Self::by(ClockId::Realtime)
    }

    fn by(clock: ClockId) -> Self {
        let now = clock_gettime(clock);
        Self::at(now.tv_sec, now.tv_nsec)
    }

    pub fn at(seconds: i64, nanoseconds: i64) -> Self {
        Self(seconds.saturating_mul(SECOND).saturating_add(nanoseconds))
    }

    #[allow(clippy::unnecessary_cast, reason = "the field's type differs between systems")]
    pub fn of_change(found: &Stat) -> Self {
        Self::at(found.st_ctime, found.st_ctime_nsec as i64)
    }

    pub fn seconds(self) -> i64 {
        self.0 / SECOND
    }

    /// Whether a file may have changed at this moment or since.
    pub fn is_before(self, found: &Stat) -> bool {
        match found.st_ctime_nsec {
            // Some file systems keep whole seconds, or only even ones.
            0 => found.st_ctime >= self.seconds() - 2,
            _ => Self::of_change(found) >= self,
        }
    }
}
