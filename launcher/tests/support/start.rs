//! Makes a test the same however its runner was started.

use blackwall_sys::signal::{self, Mask, Signal};
use rustix::fs::Mode;

const SIGNALS: [Signal; 12] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::ALARM,
    Signal::USR1,
    Signal::USR2,
    Signal::TSTP,
    Signal::TTIN,
    Signal::TTOU,
    Signal::CONT,
    Signal::WINCH,
];

/// A program inherits its parent's umask, and the signals that it ignores or blocks. A shell's
/// background job ignores SIGINT, for example, and `nohup` ignores SIGHUP.
pub fn normalise() {
    SIGNALS.into_iter().for_each(signal::reset);
    Mask::of(&SIGNALS).unblock();
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
}
