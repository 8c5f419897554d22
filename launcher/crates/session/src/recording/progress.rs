//! Showing that a long search is under way.

use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use blackwall_messages::say;

const FIRST: Duration = Duration::from_millis(500);
const NEXT: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// On a terminal it keeps one line up to date, and clears that when it is dropped. It uses no thread,
/// since the sandbox is yet to be forked.
pub struct Meter {
    words: &'static str,
    due: Cell<Option<Instant>>,
    is_shown: Cell<bool>,
}

impl Meter {
    pub fn new(words: &'static str, quiet: bool) -> Self {
        Self {
            words,
            due: Cell::new((!quiet).then(|| Instant::now() + FIRST)),
            is_shown: Cell::new(false),
        }
    }

    pub fn show(&self, names: usize) {
        if self.due.get().is_none_or(|due| Instant::now() < due) {
            return;
        }
        let (line, mut stderr) =
            (format!("{}: {names} files so far", self.words), std::io::stderr());
        self.is_shown.set(stderr.is_terminal());
        self.due.set(self.is_shown.get().then(|| Instant::now() + NEXT));
        match self.is_shown.get() {
            true => drop(write!(stderr, "{CLEAR_LINE}blackwall: {line}")),
            false => say(line),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_shown.get() {
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
    }
}
