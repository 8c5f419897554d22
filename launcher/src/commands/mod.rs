//! One function for each subcommand.

mod allow;
mod audit;
mod bundle;
mod changes;
mod clean;
mod configure;
mod doctor;
mod launch;
mod network;
mod policy_diff;
mod question;
mod report;
mod running;
mod trial;
mod trust;
mod why;
mod worktree;

use anyhow::{Result, ensure};
use blackwall_messages::{Failure, NOT_CONFINED, WRONG_USAGE, print, say};
use blackwall_plan::Task;

use crate::cli;
use crate::cli::{Command, Flags, PolicyCommand, Request};

/// Returns the exit status.
pub fn perform(Request { flags, command }: Request) -> u8 {
    let launches = matches!(
        command,
        Command::Agent { .. } | Command::Run { .. } | Command::Shell { .. } | Command::Exec { .. }
    );
    dispatch(flags, command).unwrap_or_else(|error| {
        let failure = Failure::of(error, if launches { NOT_CONFINED } else { WRONG_USAGE });
        say(&failure);
        failure.status
    })
}

fn dispatch(earlier: Flags, command: Command) -> Result<u8> {
    let is_launch =
        matches!(command, Command::Agent { .. } | Command::Run { .. } | Command::Shell { .. });
    ensure!(is_launch || !earlier.json, "put --json after the command's name");
    match command {
        Command::Agent { name, arguments } => return launch::agent(earlier, name, arguments),
        Command::Run { flags, words } => {
            return launch::run(&earlier.and(flags.into()), &Task::Command(words));
        }
        Command::Shell { flags } => return launch::run(&earlier.and(flags.into()), &Task::Shell),
        Command::Audit { flags, options } => return audit::run(&earlier.and(flags), *options),
        Command::Doctor { json, bundle, flags } => {
            return doctor::run(&earlier.and(flags), json, bundle.as_deref());
        }
        Command::Why { subject, flags } => why::run(&earlier.and(flags), &subject)?,
        Command::Allow { hosts, reset, remove, flags } => {
            allow::run(&earlier.and(flags), &hosts, reset, remove)?
        }
        command => {
            ensure!(
                earlier.is_empty() && !earlier.print,
                "this command takes no policy flag before it; drop that"
            );
            match command {
                Command::Init { user } => configure::init(user)?,
                Command::Trust { file, print, revoke } => {
                    trust::run(file.as_deref(), print, revoke)?
                }
                Command::Import { file, ceiling } => configure::import(&file, ceiling)?,
                Command::Policy(PolicyCommand::Diff { old, new }) => {
                    return policy_diff::run(&old, &new);
                }
                Command::Report { files, outputs } => report::run(&files, &outputs)?,
                Command::Log { json } => network::log(json)?,
                Command::Status { json } => running::status(json)?,
                Command::Exec { id, words } => return running::exec(id, words),
                Command::Runs { json } => changes::runs::run(json)?,
                Command::Diff(options) => changes::diff::run(&options)?,
                Command::Undo(selection) => return changes::undo::run(&selection),
                Command::Apply(selection) => return changes::apply::run(&selection),
                Command::Discard(selection) => changes::discard::run(&selection)?,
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
