//! A `sandbox-exec` for Linux, which holds a command to the profile that it is given.
//!
//! Landlock cannot deny a path inside an allowed folder, as every profile does. So seccomp hands each call that
//! names a path, an address or a process to a judge, who asks the model. A thread could change a path after it
//! has been judged, so this finds mistakes in a profile, and is no sandbox.

mod calls;
mod files;
mod judge;
mod sockets;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};

use anyhow::{Context, Result, bail};
use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::notification::{self, Request};
use blackwall_sys::process::{exit_child, fork};
use judge::Judge;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, WaitOptions};

use crate::Model;

const BAD_PROFILE: i32 = 65;
const NOT_APPLIED: i32 = 71;

/// `arguments` are the file to which denials are added, and then those of `sandbox-exec`.
pub fn main(arguments: &[OsString]) -> ! {
    let fail = |status, error: anyhow::Error| -> ! {
        eprintln!("sandbox-exec: {error:#}");
        exit(status)
    };
    let (log, model, command) = read(arguments).unwrap_or_else(|error| fail(BAD_PROFILE, error));
    confine(model, log).unwrap_or_else(|error| fail(NOT_APPLIED, error));
    fail(NOT_APPLIED, Command::new(&command[0]).args(&command[1..]).exec().into())
}

fn read(arguments: &[OsString]) -> Result<(&OsString, Model, &[OsString])> {
    let at = arguments.iter().position(|it| it == "--").context("there is no command")?;
    match arguments.split_at(at) {
        ([log, flag, file, parameters @ ..], [_, command @ ..])
            if flag == "-f" && !command.is_empty() =>
        {
            Ok((log, Model::of(&fs::read_to_string(file)?, parameters.iter().cloned())?, command))
        }
        _ => bail!("usage: sandbox-exec -f FILE [-DKEY=VALUE ...] -- COMMAND"),
    }
}

/// The command keeps this process's id, as under the real one. The judge is no child of its.
fn confine(model: Model, log: &OsString) -> Result<()> {
    let ((mut judge, theirs), command) = (UnixStream::pair()?, process::getpid());
    let Some(parent) = fork()? else {
        if fork()?.is_none() {
            drop(judge);
            serve(model, log, command, theirs)
                .unwrap_or_else(|error| eprintln!("sandbox-exec: {error:#}"));
        }
        exit_child(0);
    };
    drop(theirs);
    process::waitpid(Some(parent), WaitOptions::empty())?;
    // This marks the sandbox's processes, and lets the judge read their memory.
    let (uid, gid) = (process::getuid(), process::getgid());
    namespaces::enter(Namespaces::NEWUSER).and_then(|()| namespaces::keep_ids(uid, gid))?;
    let requests = notification::intercept(&calls::numbers())?;
    rustix::io::write(&judge, &requests.as_raw_fd().to_ne_bytes())?;
    judge.read_exact(&mut [0]).context("the judge did not start")
}

/// Returns when no process of the sandbox is left.
fn serve(model: Model, log: &OsString, command: Pid, mut channel: UnixStream) -> Result<()> {
    process::setsid()?;
    let mut number = [0; 4];
    channel.read_exact(&mut number)?;
    let pidfd = process::pidfd_open(command, PidfdFlags::empty())?;
    let requests: OwnedFd =
        process::pidfd_getfd(pidfd, i32::from_ne_bytes(number), PidfdGetfdFlags::empty())?;
    let mut judge =
        Judge::new(model, File::options().append(true).create(true).open(log).ok(), command)?;
    channel.write_all(&[0])?;
    let nothing = File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)
        .and(rustix::stdio::dup2_stdout(&nothing))
        .and(rustix::stdio::dup2_stderr(&nothing))?;
    loop {
        let mut fds = [PollFd::new(&requests, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        if !fds[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        // A thread that has been interrupted asks again.
        let Ok(request) = Request::next(requests.as_fd()) else { continue };
        let _ = match calls::decide(&mut judge, &request) {
            Err(judge::Stop::Refused) => request.refuse(rustix::io::Errno::PERM),
            _ => request.pass_on(),
        };
    }
}
