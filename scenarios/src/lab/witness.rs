//! The host's side of `blackwall_probes::witness`: hearing the probe itself, not its sandbox.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use blackwall_probes::witness::{HEARD, PAUSED, is_announcement};
use blackwall_sys::inspect;
use rustix::process::Pid;

pub struct Witness {
    /// The probe's program, which a scenario may remove.
    program: File,
    /// Whether a copy counts, as an overlay shows. It does where no other lab's probe is in sight.
    takes_copies: bool,
    heard: BTreeSet<String>,
}

impl Witness {
    pub fn of(probe: &Path, takes_copies: bool) -> std::io::Result<Self> {
        Ok(Self { program: File::open(probe)?, takes_copies, heard: BTreeSet::new() })
    }

    /// Something that a true probe announces now, and had not before. Answer it with [`answer`].
    pub fn listen(&mut self) -> Option<(Pid, String)> {
        let is_news = |name: &String| is_announcement(name) && !self.heard.contains(name);
        let ours = self.program.metadata().ok()?;
        let announced = |pid: Pid| {
            let path = inspect::program(pid).ok()?;
            let theirs = fs::metadata(&path).ok().filter(|theirs| theirs.len() == ours.len())?;
            let name = inspect::thread_names(pid).into_iter().find(is_news)?;
            let is_same = (ours.dev(), ours.ino()) == (theirs.dev(), theirs.ino());
            (is_same || self.takes_copies && self.is_copied_at(&path)).then_some((pid, name))
        };
        let (pid, name) = inspect::processes().into_iter().find_map(announced)?;
        self.heard.insert(name.clone());
        Some((pid, name))
    }

    fn is_copied_at(&self, path: &Path) -> bool {
        fs::read(path).is_ok_and(|theirs| {
            let mut ours = vec![0; theirs.len()];
            self.program.read_exact_at(&mut ours, 0).is_ok() && ours == theirs
        })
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
