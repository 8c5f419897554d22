//! Delivering the files that the user asked the agent to write where the sandbox cannot.

use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result};
use blackwall_paths::files::{open_folder, open_real, restore_owner_access};
use blackwall_plan::Output;
use rustix::fs::{Mode, OFlags};

use super::if_present;

/// No link is followed on either side, since a sandbox may have made one during the run.
pub fn deliver(Output { draft, real }: &Output) -> Result<()> {
    let copy = || {
        restore_owner_access(draft.parent().unwrap_or(draft))?;
        let Some(source) = if_present(open_real(draft, OFlags::RDONLY | OFlags::NONBLOCK))? else {
            return Ok(());
        };
        let mut source = File::from(source);
        let (folder, name) =
            real.parent().zip(real.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        if !source.metadata()?.is_file() {
            return Err(io::Error::other("the agent left no regular file"));
        }
        let flags =
            OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let target = rustix::fs::openat(open_folder(folder)?, name, flags, Mode::from(0o666))?;
        io::copy(&mut source, &mut File::from(target))?;
        fs::remove_file(draft)
    };
    copy().with_context(|| {
        format!("cannot write {}, so it is left at {}", real.display(), draft.display())
    })
}
