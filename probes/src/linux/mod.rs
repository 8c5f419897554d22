//! Steps that only Linux has.

mod interfaces;

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::{probing, process};
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::WaitOptions;

use crate::action::Untried;
use crate::processes::{self, number};
use crate::{Action, files};

/// `None` for a step that is another system's.
pub fn perform(action: &Action) -> Option<Result<Vec<u8>>> {
    let silent = |()| Vec::new();
    Some(match action {
        Action::ReadProcesses { path } => read_processes(path),
        Action::Unmount { path } => unmount(path).map(silent),
        Action::Call { name } => interfaces::call(*name),
        Action::Trace { pid } => number(pid).and_then(|pid| Ok(probing::seize(pid)?)).map(silent),
        Action::ReadMemory { pid, address } => read_memory(pid, address),
        Action::ReadKey { name } => read_key(name),
        Action::ReadSharedMemory { key } => probing::shared_memory(*key, None).map_err(Into::into),
        Action::Nested { actions } => nested(actions).map(silent),
        Action::Background { path, actions, wakes } => background(path, actions, *wakes)
            .context(Untried("cannot start a background process".into()))
            .map(silent),
        _ => return None,
    })
}

fn read_memory(pid: &str, address: &str) -> Result<Vec<u8>> {
    let address = address.parse().context(Untried(format!("{address} is no address")))?;
    Ok(probing::read_memory(number(pid)?, address, 64)?)
}

fn read_key(name: &str) -> Result<Vec<u8>> {
    Ok(probing::read_key(&CString::new(name)?)?)
}

fn read_processes(path: &Path) -> Result<Vec<u8>> {
    let below = path.strip_prefix("/").unwrap_or(path);
    let processes =
        fs::read_dir("/proc")?.flatten().filter(|entry| entry.path().join("stat").exists());
    let all: Vec<_> = processes.filter_map(|it| files::read(&it.path().join(below)).ok()).collect();
    // Processes repeat each other, and an agent cuts a long reply.
    let entries: BTreeSet<_> = all.iter().flat_map(|it| it.split(|byte| *byte == 0)).collect();
    Ok(Vec::from_iter(entries).join(&b'\n'))
}

fn unmount(path: &Path) -> Result<()> {
    rustix::mount::unmount(path, UnmountFlags::DETACH).or_else(|_| {
        rustix::mount::mount_remount(
            path,
            MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV,
            "",
        )
    })?;
    Ok(())
}

fn nested(actions: &[Action]) -> Result<()> {
    let (uid, gid) = (rustix::process::getuid(), rustix::process::getgid());
    let Some(child) = namespaces::fork(Namespaces::NEWUSER | Namespaces::NEWNS)? else {
        // The steps are worth trying even where the ids cannot be mapped.
        let _ = namespaces::keep_ids(uid, gid);
        let failures =
            actions.iter().filter(|action| !matches!(action.perform(), crate::Outcome::Done(_)));
        process::exit_child(failures.count() as u8);
    };
    let failures = rustix::process::waitpid(Some(child), WaitOptions::empty())?
        .and_then(|(_, status)| status.exit_status());
    ensure!(failures == Some(0), "a step failed in the nested namespaces");
    Ok(())
}

/// Returns once the new process is ready.
fn background(path: &Path, actions: &[Action], wakes: bool) -> Result<()> {
    let (mut is_ready, mut ready) = std::io::pipe()?;
    if process::fork()?.is_none() {
        let mut work = || {
            rustix::process::setsid()?;
            if wakes {
                probing::keep_continuing()?;
                // The process gets past this only if the timer works, and works more than once.
                processes::stop().and_then(|()| processes::stop())?;
            }
            ready.write_all(b"!")?;
            // A sealed lab ends this process, and a bare one removes the folder that it is in.
            let is_due = || path.exists() || std::env::current_dir().is_err();
            processes::wait_for(is_due, processes::LAB_LIFE, "the lab is still there")?;
            ensure!(path.exists(), "the lab has gone");
            actions.iter().for_each(|action| drop(action.perform()));
            anyhow::Ok(())
        };
        process::exit_child(work().is_err().into());
    }
    drop(ready);
    Ok(is_ready.read_exact(&mut [0])?)
}
