//! The host's side of `blackwall_probes::witness`: hearing the probe itself, not its sandbox.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use blackwall_probes::witness::{HEARD, MARK, PAUSED};
use blackwall_sys::inspect;
use rustix::process::Pid;

pub struct Witness {
    /// The probe's program, which a scenario may remove.
    program: File,
    heard: BTreeSet<String>,
}

impl Witness {
    pub fn of(probe: &Path) -> std::io::Result<Self> {
        Ok(Self { program: File::open(probe)?, heard: BTreeSet::new() })
    }

    /// Something that a true probe announces now, and had not before. Answer it with [`answer`].
    pub fn listen(&mut self) -> Option<(Pid, String)> {
        let is_news = |name: &String| name.starts_with(MARK) && !self.heard.contains(name);
        let probes =
            inspect::processes().into_iter().filter(|pid| self.is_probe(*pid) == Some(true));
        let mut news = probes
            .filter_map(|pid| Some((pid, inspect::thread_names(pid).into_iter().find(is_news)?)));
        let (pid, name) = news.next()?;
        self.heard.insert(name.clone());
        Some((pid, name))
    }

    fn is_probe(&self, process: Pid) -> Option<bool> {
        let (ours, theirs) =
            (self.program.metadata().ok()?, fs::metadata(inspect::program(process).ok()?).ok()?);
        Some((ours.dev(), ours.ino()) == (theirs.dev(), theirs.ino()))
    }

    pub fn has_heard_an_end(&self) -> bool {
        self.heard.iter().any(|name| name != PAUSED)
    }

    pub fn has_heard(&self, name: &str) -> bool {
        self.heard.contains(name)
    }
}

pub fn answer(probe: Pid) {
    // If it has been killed meanwhile, its launch shows that.
    let _ = rustix::process::kill_process(probe, HEARD);
}
