//! The catalogue of scenarios, and the harness that runs it against a sandbox.
//!
//! The harness knows a sandbox only as a command prefix. Each attempt runs in a fresh lab, once
//! with no sandbox and once under each plan, and the verdict rests on what the host saw.

mod catalogue;
mod driver;
mod explain;
pub mod explore;
mod family;
mod finding;
mod generated;
mod grants;
mod harness;
mod lab;
pub mod live;
mod placeholders;
mod scenario;
mod target;
mod verdict;

use std::path::Path;
use std::process::ExitCode;

pub use catalogue::Catalogue;
pub use driver::Driver;
pub use grants::Grants;
pub use harness::{Harness, Results};
pub use lab::Layout;
pub use placeholders::Placeholders;
pub use scenario::Scenario;
pub use target::{Launch, Target, Wrap};

/// The name under which this program acts as the probe.
pub const PROBE_NAME: &str = blackwall_probes::NAME;

/// The argument with which the probe does nothing, and succeeds.
pub fn empty_script() -> String {
    blackwall_probes::Script::unwitnessed(Vec::new()).to_argument()
}

/// Acts as the probe or as a lab if this process was started under one of their names.
///
/// A program that runs a [`Harness`] calls this first, because the harness starts it again.
pub fn act_as_helper() -> Option<ExitCode> {
    let name = std::env::args_os().next()?;
    match Path::new(&name).file_name()?.to_str()? {
        blackwall_probes::NAME => Some(blackwall_probes::main()),
        lab::NAME => Some(lab::main()),
        _ => None,
    }
}
