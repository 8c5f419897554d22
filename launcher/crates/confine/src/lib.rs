//! Enforcing a plan. A back end that cannot enforce all of it does not start.
//!
//! Each starts a first process, which starts the command and tells the launcher how it fares.

pub mod calls;
mod channel;
mod handover;
mod job;
mod limits;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod seatbelt;
mod supervisor;
mod terminal;
pub mod tree;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use blackwall_paths::Host;
use blackwall_paths::files::kind_of;
use blackwall_plan::{Access, Plan};
use blackwall_store::placeholder::{self, Shape};
use job::Inheritance;
pub use limits::BackendInfo;
pub use supervisor::{Ending, Listeners, Observer, Sandbox};

/// Acts as a back end's helper if this process was started under the name of one.
pub fn act_as_helper() -> Option<ExitCode> {
    let name = PathBuf::from(std::env::args_os().next()?);
    match name.file_name()?.to_str()? {
        seatbelt::HELPER => Some(handover::take(seatbelt::go_on_confined)),
        name if seatbelt::processes::PROGRAMS.contains(&name) => {
            Some(seatbelt::processes::main(name))
        }
        #[cfg(target_os = "linux")]
        linux::bwrap::HELPER => Some(handover::take(linux::bwrap::go_on_inside)),
        #[cfg(target_os = "linux")]
        linux::afresh::HELPER => Some(handover::take(linux::afresh::go_on)),
        _ => None,
    }
}

/// For a back end that cannot make placeholders itself. Returns their locks, and the paths at which
/// nothing can be.
fn claim_placeholders(plan: &Plan) -> Result<(Vec<OwnedFd>, Vec<&Path>)> {
    claim_some(plan, plan.view.paths(Access::is_guard))
}

fn claim_some<'a>(
    plan: &Plan,
    paths: impl Iterator<Item = &'a Path>,
) -> Result<(Vec<OwnedFd>, Vec<&'a Path>)> {
    let paths = paths.filter(|path| plan.placeholder_at(path).is_some());
    placeholder::claim_all(paths, |path| plan.placeholder_at(path).unwrap_or(Shape::Usual))
}

/// The real paths of the host's sockets that take connections as streams. A Mac does not list them.
pub fn stream_sockets() -> BTreeSet<PathBuf> {
    #[cfg(target_os = "linux")]
    return linux::sockets::streams_on_host().unwrap_or_default();
    #[cfg(not(target_os = "linux"))]
    BTreeSet::new()
}

fn refuse_folders_as_streams() -> Result<()> {
    for stream in [std::io::stdin().as_fd(), std::io::stdout().as_fd(), std::io::stderr().as_fd()] {
        ensure!(
            !kind_of(stream)?.is_dir(),
            "a standard stream is a folder, which would lead out of the sandbox; redirect it elsewhere"
        );
    }
    Ok(())
}

impl Sandbox {
    /// Starts the sandbox. The process must have no threads yet. It keeps `listeners`, of which the
    /// sandbox's first process gets no copy.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn start(plan: &Plan, host: &Host, listeners: &mut Listeners) -> Result<Self> {
        refuse_folders_as_streams()?;
        #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
        let mut inheritance = Inheritance::take(terminal::Terminal::controlling())?;
        let started = match plan.is_for_mac() {
            true => seatbelt::start(plan, &inheritance)?,
            #[cfg(target_os = "linux")]
            false => linux::start(plan, host, &mut inheritance, listeners)?,
            #[cfg(not(target_os = "linux"))]
            false => anyhow::bail!("that back end needs Linux; drop --backend"),
        };
        Self::new(started, inheritance.terminal)
    }
}
