//! Adding up a sandbox's memory, where no control group does.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use blackwall_plan::{Access, Plan};
use blackwall_sys::inspect;

/// Counts the processes' own memory, and the files in the temporary folders. What they have mapped of
/// the `nameless` bytes is counted once.
pub fn exceeds(limit: u64, nameless: u64, plan: &Plan) -> bool {
    let folders = plan
        .view
        .paths(|access| *access == Access::Scratch)
        .filter_map(|it| rustix::fs::statvfs(it).ok());
    let files: u64 = folders.map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize).sum();
    let bytes = |process: rustix::process::Pid, file: &str, fields: &[&str]| {
        let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
        let kibibytes = |line: &str| {
            let (_, rest) = line.split_once(':').filter(|it| fields.contains(&it.0))?;
            rest.trim().strip_suffix(" kB")?.parse::<u64>().ok()
        };
        String::from_utf8_lossy(&text)
            .lines()
            .filter_map(kibibytes)
            .reduce(|a, b| a + b)
            .map(|it| it << 10)
    };
    // A process whose first thread has ended shows its memory only through another.
    let resident = |process| {
        let of =
            |thread| Some((thread, bytes(thread, "status", &["RssAnon", "RssShmem", "VmSwap"])?));
        of(process).or_else(|| inspect::threads(process).into_iter().find_map(of))
    };
    let others = inspect::processes().into_iter().filter(|it| !it.is_init());
    let each: Vec<_> = others.filter_map(resident).collect();
    // That counts twice what forked processes share. The exact figure is slow to get.
    let exact = |fields: &[&str]| -> u64 {
        each.iter()
            .map(|(thread, resident)| bytes(*thread, "smaps_rollup", fields).unwrap_or(*resident))
            .sum()
    };
    files + nameless + each.iter().map(|it| it.1).sum::<u64>() > limit
        && files + exact(&["Pss_Anon", "SwapPss"]) + exact(&["Pss_Shmem"]).max(nameless) > limit
}

/// The bytes in open memfds and in System V segments.
pub fn in_nameless_files() -> u64 {
    let mut files = BTreeMap::new();
    for process in inspect::processes().into_iter().filter(|it| !it.is_init()) {
        for file in fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten() {
            let is_memfd = fs::read_link(file.path())
                .is_ok_and(|it| it.as_os_str().as_bytes().starts_with(b"/memfd:"));
            let found = is_memfd.then(|| file.path().metadata().ok()).flatten();
            files.extend(found.map(|it| (it.ino(), it.blocks() * 512)));
        }
    }
    // Its last two columns are the bytes in memory and in swap.
    let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let sizes = segments.lines().flat_map(|it| it.split_whitespace().rev().take(2));
    files.into_values().chain(sizes.filter_map(|it| it.parse().ok())).sum()
}
