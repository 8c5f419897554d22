//! The last steps before the command runs: it gives up all that could undo the walls.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{self, Resource};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::channel::Channel;
use super::{Inheritance, landlock, network, seccomp};
use crate::message::{Failure, NOT_EXECUTABLE, NOT_FOUND};
use crate::plan::Plan;

/// Becomes the command. Returns only if it could not.
pub fn start(
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    init: &Channel,
) -> anyhow::Error {
    if let Err(error) = confine(plan, inheritance, launcher, init) {
        return error;
    }
    let variables = plan.environment.iter().map(|(name, rule)| (name, &rule.value));
    let program = &plan.command[0];
    let error = Command::new(program).args(&plan.command[1..]).env_clear().envs(variables).exec();
    let program = program.display();
    let (status, message) = match error.kind() {
        ErrorKind::NotFound => (
            NOT_FOUND,
            format!(
                "`{program}` was not found in the sandbox; check the name, or add -r for the folder that holds it or its interpreter"
            ),
        ),
        _ => (
            NOT_EXECUTABLE,
            format!("cannot run `{program}`: {error}; check that it is a program, and executable"),
        ),
    };
    Failure { status, message }.into()
}

fn confine(
    plan: &Plan,
    inheritance: &Inheritance,
    launcher: &Channel,
    init: &Channel,
) -> Result<()> {
    process::setpgid(None, None)?;
    let network = network::enter(plan.network.as_ref(), launcher)?;
    init.send(&(), &[network.as_fd()])?;
    thread::set_no_new_privs(true)?;
    drop_capabilities().context("cannot give up capabilities")?;
    seccomp::restrict()
        .context("cannot filter system calls; Blackwall needs a kernel with seccomp")?;
    // Some hosts have taken the one interception that a process can have.
    let listings = plan.is_fresh.then(blackwall_sys::listing::intercept).and_then(Result::ok);
    init.send(&(), listings.as_ref().map(AsFd::as_fd).as_slice())?;

    // The init answers once the new root is in place, for this process too.
    let wait_for_init = || init.receive::<()>()?.context("the sandbox was not built");
    wait_for_init()?;
    landlock::restrict(&plan.view).context("cannot apply Landlock")?;
    // It answers again once the old root is gone, which the kernel takes a while over.
    wait_for_init()?;
    std::env::set_current_dir(&plan.project).context("cannot enter the project")?;
    if let Some(terminal) = inheritance.terminal.as_ref().filter(|terminal| terminal.lent_at_once) {
        terminal.lend_to(process::getpid());
    }
    blackwall_sys::process::close_others_on_exec()
        .context("cannot close inherited files; Blackwall needs Linux 5.15 or later")?;
    process::setrlimit(Resource::Nofile, inheritance.open_files)?;
    inheritance.mask.restore();
    Ok(())
}

fn drop_capabilities() -> Result<(), Errno> {
    // Without these, root would have its capabilities back after `exec`.
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}
