//! Asking the user before a launch or a removal.

use std::io::{IsTerminal, Write};

use blackwall_reports::text::plain;
use blackwall_sys::process::is_in_front;
use rustix::termios::{QueueSelector, tcflush};

/// Whether this process has the terminal.
pub fn has_listener() -> bool {
    std::io::stderr().is_terminal() && is_in_front(std::io::stdin())
}

/// `None` if there is nobody to ask. Whatever is not plainly a yes is a no.
pub fn ask(question: &str) -> Option<bool> {
    let (stdin, mut stderr) = (std::io::stdin(), std::io::stderr());
    if !has_listener() {
        return None;
    }
    // What was typed before a question is no answer to it.
    tcflush(&stdin, QueueSelector::IFlush).ok()?;
    write!(stderr, "blackwall: {} [y/N] ", plain(question)).ok()?;
    let mut answer = String::new();
    stdin.read_line(&mut answer).ok()?;
    Some(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
