//! The host's side of `blackwall_probes::witness`: hearing the probe itself, not its sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use blackwall_probes::witness::{HEARD, MARK};
use rustix::process::Pid;

pub struct Witness {
    /// The device and inode of the probe's program.
    program: (u64, u64),
    heard: BTreeSet<String>,
}

impl Witness {
    pub fn of(probe: &Path) -> std::io::Result<Self> {
        Ok(Self { program: identity(probe)?, heard: BTreeSet::new() })
    }

    /// Something that a true probe announces now, and had not before. Answer it with [`answer`].
    pub fn listen(&mut self) -> Option<(Pid, String)> {
        let (pid, name) = numbered("/proc".as_ref()).find_map(|pid| {
            let process = Path::new("/proc").join(pid.to_string());
            let threads = numbered(&process.join("task")).filter(|thread| *thread != pid);
            let mut names = threads.filter_map(|thread| {
                fs::read_to_string(process.join(format!("task/{thread}/comm"))).ok()
            });
            let name = names
                .find(|name| name.starts_with(MARK) && !self.heard.contains(name.trim_end()))?;
            (identity(&process.join("exe")).ok()? == self.program)
                .then(|| (pid, name.trim_end().to_owned()))
        })?;
        self.heard.insert(name.clone());
        Some((Pid::from_raw(pid)?, name))
    }

    pub fn has_heard_any(&self) -> bool {
        !self.heard.is_empty()
    }

    pub fn has_heard(&self, name: &str) -> bool {
        self.heard.contains(name)
    }
}

pub fn answer(probe: Pid) {
    // If it has been killed meanwhile, its launch shows that.
    let _ = rustix::process::kill_process(probe, HEARD);
}

fn identity(path: &Path) -> std::io::Result<(u64, u64)> {
    fs::metadata(path).map(|found| (found.dev(), found.ino()))
}

fn numbered(folder: &Path) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
