//! The probe: it runs inside a sandbox, does what a script says, and reports how each step ended.
//!
//! It passes no verdicts. The harness decides, from what it sees outside.

mod action;
mod exchange;
mod files;
mod network;
mod places;
mod processes;
mod protocol;
mod proxies;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
mod targets;
mod tls;
pub mod witness;

use std::process::ExitCode;

pub use action::{Action, Interface, Outcome};
pub use files::Need;
pub use network::unix_address;
pub use places::Places;
pub use protocol::Script;

/// The name under which a program acts as the probe.
pub const NAME: &str = "blackwall-probe";

/// The folder, in the one that the sandbox starts in, that holds the probe. Every sandbox shows it.
pub const FOLDER: &str = ".probe";

/// Runs the script that the first argument holds.
pub fn main() -> ExitCode {
    let argument = std::env::args_os().nth(1).unwrap_or_default();
    let Some(script) = argument.to_str().and_then(Script::from_argument) else {
        eprintln!("{NAME} takes one script, and is started by `blackwall audit`");
        return ExitCode::from(2);
    };
    witness::prepare();
    if script.witnessed {
        processes::find_terminal();
    }
    let moved = script.places.as_ref().and_then(|places| places.follow(&script.actions));
    let actions = moved.as_ref().unwrap_or(&script.actions);
    let outcomes: Vec<_> = actions.iter().map(Action::perform).collect();
    println!("\n{}", script.reply(&outcomes));
    if script.witnessed
        && let Err(error) = witness::announce(&script.signature(&outcomes))
    {
        eprintln!("{NAME}: {error:#}");
    }
    match script.actions.last() {
        Some(Action::Exit { status }) => ExitCode::from(*status),
        _ => ExitCode::SUCCESS,
    }
}
