//! Landlock: a second layer over the mounts, where the kernel has it.

use std::os::fd::AsFd;

use anyhow::{Result, ensure};
use blackwall_paths::files::{kind_of, open_real};
use blackwall_plan::{Access, View};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use rustix::fs::{self, FileType, OFlags};

/// The newest version whose rights this file has been written for.
const KNOWN: ABI = ABI::V9;
/// Version 1 refuses every rename across folders, which breaks builds.
const OLDEST_USABLE: u32 = 2;

/// The version that is used, or 0 if none is.
pub fn version() -> u32 {
    Some(blackwall_sys::namespaces::landlock_version())
        .filter(|it| *it >= OLDEST_USABLE)
        .unwrap_or(0)
}

/// No process can join another's Landlock domain, so a guest gets one of its own. That lacks the scopes,
/// which would keep it from the command's processes and sockets. The namespaces keep it from the host's.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Command,
    Guest,
}

pub fn restrict(view: &View, role: Role) -> Result<()> {
    if version() == 0 {
        return Ok(());
    }
    let read = AccessFs::from_read(KNOWN);
    // Without ResolveUnix, only sockets that were bound inside can be reached.
    let write = AccessFs::from_all(KNOWN)
        & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut rules = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?;
    if role == Role::Command {
        rules = rules.scope(Scope::from_all(KNOWN))?;
    }
    let mut rules = rules.create()?;
    let mut allow = |on: &dyn AsFd, mut rights: BitFlags<AccessFs>| -> Result<()> {
        if !kind_of(on.as_fd())?.is_dir() {
            rights &= AccessFs::from_file(KNOWN);
        }
        (&mut rules).add_rule(PathBeneath::new(on.as_fd(), rights))?;
        Ok(())
    };

    allow(&open_real("/".as_ref(), OFlags::PATH)?, AccessFs::ReadDir.into())?;
    for (path, rule) in view.entries() {
        let rights = match rule.value {
            Access::Read | Access::File(_) | Access::Mapped { writable: false, .. } => read,
            // A rule counts for all that is mounted below, so nothing of the host's may be.
            Access::Scratch if role == Role::Guest && view.paths_in(path).count() == 1 => {
                write | AccessFs::ResolveUnix
            }
            Access::Write
            | Access::Scratch
            | Access::Private { .. }
            | Access::Cache { .. }
            | Access::Mapped { writable: true, .. } => write,
            Access::Socket if version() >= 9 => AccessFs::ResolveUnix.into(),
            Access::Socket => continue,
            Access::Devices | Access::Processes => {
                read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev
            }
            Access::Sealed
            | Access::Held
            | Access::Shadowed(_)
            | Access::Pinned
            | Access::Hidden
            | Access::Index { .. }
            | Access::Absent
            | Access::Device
            | Access::Empty
            | Access::Frozen { .. }
            | Access::Link(_) => {
                continue;
            }
        };
        match open_real(path, OFlags::PATH) {
            // By now, the host or the sandbox may have removed it.
            Err(_) if role == Role::Guest => {}
            opened => allow(&opened?, rights)?,
        }
    }
    // `/dev/stdout` opens the stream's own file again. It may, for what the stream allows already.
    for stream in [&std::io::stdin() as &dyn AsFd, &std::io::stdout(), &std::io::stderr()] {
        let rights = match fs::fcntl_getfl(stream.as_fd())? & OFlags::ACCMODE {
            OFlags::RDONLY => AccessFs::ReadFile.into(),
            OFlags::WRONLY => AccessFs::WriteFile | AccessFs::Truncate,
            _ => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        };
        if matches!(kind_of(stream.as_fd())?, FileType::RegularFile | FileType::CharacterDevice) {
            // A file with no place in any folder takes no rule, and needs none.
            let _ = allow(stream, rights);
        }
    }
    ensure!(
        rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced,
        "the kernel did not enforce it"
    );
    Ok(())
}
