//! Blackwall's own words, and the statuses that it ends with.

use std::fmt::{self, Display};
use std::io::Write;

use blackwall_reports::text::{clip, plain};

const LONGEST_ERROR: usize = 2000;

/// Of any command that launches nothing.
pub const WRONG_USAGE: u8 = 2;
pub const NOT_CONFINED: u8 = 125;
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// Writes one line to stderr. It may hold names from inside the sandbox, so it is made plain.
pub fn say(words: impl Display) {
    let line = format!("blackwall: {}\n", plain(&format!("{words:#}")));
    // With stderr gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Writes to stdout. A reader that has stopped reading, as `head` does, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// An error that has an exit status of its own.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    pub fn of(error: anyhow::Error, usual_status: u8) -> Self {
        let status = error.downcast_ref::<Self>().map_or(usual_status, |failure| failure.status);
        Self { status, message: clip(&format!("{error:#}"), LONGEST_ERROR) }
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const NAMED: usize = 8;
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// As in "1 file" and "2 files".
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes lines to stdout. They may hold anybody's words, so they are made plain.
pub fn print_lines(lines: impl IntoIterator<Item = impl Display>) -> std::io::Result<()> {
    print(&lines.into_iter().map(|line| plain(&line.to_string()) + "\n").collect::<String>())
}
