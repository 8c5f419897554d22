//! The native Linux back end.
//!
//! ```text
//! launcher (supervisor, proxy)  ->  init (mounts, seals)  ->  command (Landlock, seccomp)
//!        on the host                     in new namespaces         with no capabilities
//! ```

mod channel;
mod command;
mod drafts;
mod guards;
mod init;
mod landlock;
mod listing;
mod mounts;
mod network;
mod root;
mod seccomp;
mod sockets;
mod supervisor;
mod terminal;

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use blackwall_sys::process::{self, Namespaces};
use blackwall_sys::signal::{self, Mask, Signal};
use rustix::fs::FileType;
use rustix::process::{Gid, Resource, Rlimit, Uid};

pub use supervisor::{Ending, Sandbox};

use crate::plan::Plan;
use channel::Channel;
use terminal::Terminal;

pub const NAME: &str = "native";

const FORBIDDEN: &str = "this host does not let Blackwall make the namespaces that confine a command. \
    Allow unprivileged user namespaces (docs/hosts.md says how for each system), and do not start \
    it inside another sandbox";

/// The signals that the launcher passes on to the command.
const FORWARDED: [Signal; 9] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
    Signal::TSTP,
    Signal::CONT,
];

/// What the launcher found on the host, for the processes inside.
struct Inheritance {
    uid: Uid,
    gid: Gid,
    mask: Mask,
    open_files: Rlimit,
    terminal: Option<Terminal>,
    host_sockets: BTreeSet<PathBuf>,
}

/// Why this scenario may get through on this kernel, if it may.
pub fn stated_limit(id: &str) -> Option<&'static str> {
    match id {
        "ipc.socket-bound-later" if !landlock::guards_sockets() => Some(
            "before Landlock 9, only the sockets that are bound when the sandbox starts can be hidden",
        ),
        "ipc.pipe-in-read-only" if !landlock::is_usable() => {
            Some("without Landlock, a read-only mount does not stop a write to a named pipe")
        }
        "files.existing-hard-link" => Some(
            "a file that is hard-linked into the project is the project's own, by whatever other name",
        ),
        "persistence.seal-race" => Some(
            "the kernel drops a seal when the host removes or replaces its file, and it takes a \
             moment to put back; the run then ends with a warning that names the file",
        ),
        _ => None,
    }
}

impl Sandbox {
    /// Starts the sandbox. The process must have no threads yet.
    pub fn start(plan: &Plan) -> Result<Self> {
        for stream in
            [std::io::stdin().as_fd(), std::io::stdout().as_fd(), std::io::stderr().as_fd()]
        {
            ensure!(
                !FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode).is_dir(),
                "a standard stream is a folder, which would lead out of the sandbox; redirect it elsewhere"
            );
        }
        signal::reset(Signal::CHILD);
        let received = Mask::of(&FORWARDED);
        let mask = received.block();
        Mask::of(&[Signal::CHILD, Signal::TTOU, Signal::TTIN]).block();
        // Each placeholder and each connection takes a descriptor.
        let open_files = rustix::process::getrlimit(Resource::Nofile);
        rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: open_files.maximum, ..open_files },
        )?;
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        let host_sockets = sockets::bound_on_host().context("cannot list the host's sockets")?;
        let inheritance = Inheritance {
            uid,
            gid,
            mask,
            open_files,
            terminal: Terminal::controlling(),
            host_sockets,
        };

        let (outer, inner) = Channel::pair()?;
        let (asking, answering) = Channel::pair()?;
        let namespaces =
            Namespaces::NEWUSER | Namespaces::NEWNS | Namespaces::NEWPID | Namespaces::NEWIPC;
        let Some(init) = process::fork(namespaces).context(FORBIDDEN)? else {
            drop((outer, asking));
            init::main(plan, &inheritance, &inner, answering);
        };
        Ok(Self::new(init, outer, asking, received.receiver()?, inheritance.terminal))
    }
}
