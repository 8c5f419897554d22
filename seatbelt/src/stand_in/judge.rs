//! Asking the model, and logging what it refuses in the words of a Mac's kernel.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use rustix::process::Pid;

use crate::{Model, Object};

/// Why a call is judged no further.
pub enum Stop {
    Refused,
    /// The kernel will fail it for a reason of its own, or a Mac has no such thing to judge.
    Undecided,
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Undecided
    }
}

pub type Judged<T = ()> = Result<T, Stop>;

pub struct Judge {
    pub model: Model,
    log: Option<File>,
    /// The user namespace that the sandbox's processes are in.
    namespace: PathBuf,
    /// The terminals that were not made inside.
    pub older_terminals: HashSet<PathBuf>,
    /// Folders that may be looked at.
    pub passable: HashSet<PathBuf>,
    /// The thread whose call is being judged.
    pub thread: u32,
}

impl Judge {
    pub fn new(model: Model, log: Option<File>, command: Pid) -> io::Result<Self> {
        let namespace = fs::read_link(format!("/proc/{command}/ns/user"))?;
        let older_terminals = fs::read_dir("/dev/pts")?.flatten().map(|it| it.path()).collect();
        Ok(Self { model, log, namespace, older_terminals, passable: HashSet::new(), thread: 0 })
    }

    pub fn check(&self, operation: &str, object: Object, target: impl Display) -> Judged {
        let Some(message) = self.model.refusal(operation, object) else { return Ok(()) };
        let program = fs::read_to_string(format!("/proc/{}/comm", self.thread)).unwrap_or_default();
        let line = format!(
            "Sandbox: {}({}) deny(1) {operation} {target}\n{message}",
            program.trim(),
            self.thread
        );
        if let Some(mut log) = self.log.as_ref() {
            let _ = log.write_all(format!("{{\"eventMessage\":{line:?}}}\n").as_bytes());
        }
        Err(Stop::Refused)
    }

    pub fn check_process(&self, operation: &str, process: impl Display) -> Judged {
        fs::symlink_metadata(format!("/proc/{process}"))?;
        let is_own =
            fs::read_link(format!("/proc/{process}/ns/user")).is_ok_and(|it| it == self.namespace);
        self.check(operation, if is_own { Object::Own } else { Object::Foreign }, process)
    }
}
