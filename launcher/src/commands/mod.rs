//! One function for each subcommand.

mod audit;
mod clean;
mod configure;
mod doctor;
mod launch;
mod network;
mod report;
mod trial;
mod why;
mod worktree;

use anyhow::{Result, ensure};
use blackwall_messages::{Failure, NOT_CONFINED, WRONG_USAGE, print, say};
use blackwall_plan::Task;

use crate::cli;
use crate::cli::{Command, Flags, Request};

/// Returns the exit status.
pub fn perform(Request { flags, command }: Request) -> u8 {
    let launches =
        matches!(command, Command::Agent { .. } | Command::Run { .. } | Command::Shell { .. });
    dispatch(flags, command).unwrap_or_else(|error| {
        let failure = Failure::of(error, if launches { NOT_CONFINED } else { WRONG_USAGE });
        say(&failure);
        failure.status
    })
}

fn dispatch(earlier: Flags, command: Command) -> Result<u8> {
    match command {
        Command::Agent { name, arguments } => return launch::agent(earlier, name, arguments),
        Command::Run { flags, words } => {
            return launch::run(&earlier.and(flags), &Task::Command(words));
        }
        Command::Shell { flags } => return launch::run(&earlier.and(flags), &Task::Shell),
        Command::Audit { flags, options } => return audit::run(&earlier.and(flags), *options),
        Command::Doctor { json, flags } => return doctor::run(&earlier.and(flags), json),
        Command::Why { subject, flags } => why::run(&earlier.and(flags), &subject)?,
        Command::Allow { hosts, reset, flags } => {
            configure::allow(&earlier.and(flags), hosts, reset)?
        }
        command => {
            ensure!(
                earlier.is_empty() && !earlier.print,
                "this command takes no policy flag before it; drop that"
            );
            match command {
                Command::Init { user } => configure::init(user)?,
                Command::Trust { file, print, revoke } => {
                    configure::trust(file.as_deref(), print, revoke)?
                }
                Command::Import { file } => configure::import(&file)?,
                Command::Report { files, outputs } => report::run(&files, &outputs)?,
                Command::Log { json } => network::log(json)?,
                Command::Watch => network::watch()?,
                Command::Clean(options) => clean::run(&options)?,
                Command::Completions { shell } => print(&cli::completions(shell))?,
                Command::Manual => print(&cli::manual()?)?,
                _ => unreachable!("these take a policy"),
            }
        }
    }
    Ok(0)
}
