//! One function for each subcommand.

mod audit;
mod launch;

use crate::cli::{Command, Request};
use crate::message::{Failure, NOT_CONFINED, WRONG_USAGE_OF_AUDIT, say};
use crate::plan::Task;

/// Returns the exit status.
pub fn perform(Request { flags: earlier, command }: Request) -> u8 {
    let (result, failure_status) = match command {
        Command::Agent { name, arguments } => {
            (launch::agent(earlier, name, arguments), NOT_CONFINED)
        }
        Command::Run { flags, words } => {
            (launch::run(earlier.and(flags), &Task::Command(words)), NOT_CONFINED)
        }
        Command::Shell { flags } => (launch::run(earlier.and(flags), &Task::Shell), NOT_CONFINED),
        Command::Audit { flags, options } => {
            (audit::run(earlier.and(flags), options), WRONG_USAGE_OF_AUDIT)
        }
    };
    result.unwrap_or_else(|error| {
        let failure = Failure::of(error, failure_status);
        say(&failure);
        failure.status
    })
}
