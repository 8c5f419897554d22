//! The last steps before the command runs: it gives up all that could undo the sandbox.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use rustix::io::Errno;
use rustix::process;
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::landlock::{self, Role};
use super::{network, seccomp};
use crate::channel::Channel;
use crate::job::{self, Inheritance};

/// Becomes the command. Returns only if it could not.
pub fn start(
    plan: &Plan,
    inheritance: &Inheritance,
    is_capable: bool,
    launcher: &Channel,
    init: &Channel,
) -> anyhow::Error {
    confine(plan, is_capable, launcher, init)
        .map_or_else(|error| error, |()| job::become_command(plan, inheritance))
}

fn confine(plan: &Plan, is_capable: bool, launcher: &Channel, init: &Channel) -> Result<()> {
    process::setpgid(None, None)?;
    // Without capabilities, the network is the one that bubblewrap has made.
    let network = is_capable.then(network::enter).transpose()?;
    if let Some(rules) = &plan.network {
        network::open_listeners(rules, is_capable, launcher)?;
    }
    init.send(&(), network.as_ref().map(AsFd::as_fd).as_slice())?;
    give_up_privileges(is_capable, Role::Command)?;
    // Some hosts have taken the one interception that a process can have.
    let listings = plan.is_fresh.then(blackwall_sys::listing::intercept).and_then(Result::ok);
    init.send(&(), listings.as_ref().map(AsFd::as_fd).as_slice())?;

    // The init answers once the new root is in place, for this process too.
    let wait_for_init = || init.receive::<()>()?.context("the sandbox was not built");
    wait_for_init()?;
    restrict_files(plan, Role::Command)?;
    // It answers again once the old root is gone, which the kernel takes a while over.
    wait_for_init().map(drop)
}

/// For a process that `blackwall exec` adds, which is in the namespaces already.
pub fn confine_guest(plan: &Plan, is_capable: bool) -> Result<()> {
    give_up_privileges(is_capable, Role::Guest)?;
    restrict_files(plan, Role::Guest)
}

fn give_up_privileges(is_capable: bool, role: Role) -> Result<()> {
    thread::set_no_new_privs(true)?;
    drop_capabilities(is_capable).context("cannot give up capabilities")?;
    seccomp::restrict(role)
        .context("cannot filter system calls; Blackwall needs a kernel with seccomp")
}

fn restrict_files(plan: &Plan, role: Role) -> Result<()> {
    landlock::restrict(&plan.view, role).context("cannot apply Landlock")?;
    // Landlock judges a stacked file system by the files beneath it, which no rule covers.
    match std::fs::File::open(&plan.project) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => anyhow::bail!(
            "the project cannot be opened inside; give yourself the right to read it, or if it lies on eCryptfs, which Landlock cannot confine, move it elsewhere"
        ),
        _ => Ok(()),
    }
}

fn drop_capabilities(is_capable: bool) -> Result<(), Errno> {
    // That no new privileges may be gained is then all that keeps them from coming back.
    if is_capable {
        lock_capabilities()?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}

/// Keeps even root from having its capabilities back after `exec`.
fn lock_capabilities() -> Result<(), Errno> {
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
    Ok(())
}
