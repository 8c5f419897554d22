//! Looking at processes.

use std::path::PathBuf;
use std::{fs, io};

use rustix::process::Pid;

pub fn processes() -> Vec<Pid> {
    numbered("/proc").collect()
}

pub fn threads(process: Pid) -> Vec<Pid> {
    numbered(&format!("/proc/{process}/task")).collect()
}

/// A path to the program that a process runs.
pub fn program(process: Pid) -> io::Result<PathBuf> {
    Ok(format!("/proc/{process}/exe").into())
}

/// The names that a process has given its threads. The first is left out, as it survives `exec`.
pub fn thread_names(process: Pid) -> Vec<String> {
    let threads = numbered(&format!("/proc/{process}/task")).filter(|thread| *thread != process);
    let name = |thread| fs::read_to_string(format!("/proc/{process}/task/{thread}/comm")).ok();
    threads.filter_map(name).map(|name| name.trim_end().to_owned()).collect()
}

/// A process's arguments and environment, as the kernel keeps them.
pub fn arguments(process: Pid) -> io::Result<Vec<u8>> {
    let part = |name| fs::read(format!("/proc/{process}/{name}"));
    Ok([part("cmdline")?, part("environ").unwrap_or_default()].concat())
}

fn numbered(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}
