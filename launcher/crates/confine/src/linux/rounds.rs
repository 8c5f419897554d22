//! What the init looks at from time to time: the limits that are its to enforce, and new listeners.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use blackwall_plan::{Access, Plan};
use blackwall_sys::inspect;

use crate::job::OwnLimits;

/// As `timeout` and the kernel's own killer would have it.
const OUT_OF_TIME: u8 = 124;
const OUT_OF_MEMORY: u8 = 137;
const FIRST: Duration = Duration::from_millis(200);
const USUAL: Duration = Duration::from_secs(1);
const WITH_MEMORY_LIMIT: Duration = Duration::from_millis(50);

pub struct Rounds<'a> {
    plan: &'a Plan,
    memory: Option<u64>,
    deadline: Option<Instant>,
    next: Instant,
    /// The kernel's counts of TCP sockets. The list itself is slow to read.
    counts: Vec<String>,
    ports: BTreeSet<u16>,
}

/// A limit that the sandbox has met.
pub struct Breach {
    pub status: u8,
    pub words: &'static str,
    pub gets_grace: bool,
}

impl<'a> Rounds<'a> {
    pub fn new(plan: &'a Plan, limits: OwnLimits) -> Self {
        let now = Instant::now();
        Self {
            plan,
            memory: limits.memory,
            deadline: limits.milliseconds.map(|it| now + Duration::from_millis(it)),
            next: now + limits.memory.map_or(FIRST, |_| WITH_MEMORY_LIMIT),
            counts: Vec::new(),
            ports: BTreeSet::new(),
        }
    }

    pub fn next(&self) -> Instant {
        self.deadline.map_or(self.next, |it| it.min(self.next))
    }

    /// Makes a round. Each limit is returned at most once.
    pub fn breach(&mut self) -> Option<Breach> {
        let now = Instant::now();
        self.next = now + self.memory.map_or(USUAL, |_| WITH_MEMORY_LIMIT);
        let plan = self.plan;
        if self.memory.take_if(|limit| uses_more_than(*limit, plan)).is_some() {
            let words = "the sandbox used more than --max-memory, so it was ended";
            return Some(Breach { status: OUT_OF_MEMORY, words, gets_grace: false });
        }
        let words = "the sandbox reached --time-limit, so it was ended";
        self.deadline.take_if(|it| *it <= now).map(|_| Breach {
            status: OUT_OF_TIME,
            words,
            gets_grace: true,
        })
    }

    /// The ports at which something listens, of those that were not returned before.
    pub fn new_listeners(&mut self) -> Vec<u16> {
        let count = |name| {
            let text = fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default();
            let line = text.lines().find(|it| it.starts_with("TCP")).unwrap_or_default();
            line.split(' ').take(3).collect()
        };
        let counts =
            self.plan.network.iter().flat_map(|_| ["sockstat", "sockstat6"]).map(count).collect();
        if std::mem::replace(&mut self.counts, counts) == self.counts {
            return Vec::new();
        }
        inspect::listening_ports().into_iter().filter(|port| self.ports.insert(*port)).collect()
    }
}

/// Counts the processes' own memory, and the files in the temporary folders.
fn uses_more_than(limit: u64, plan: &Plan) -> bool {
    let folders = plan
        .view
        .paths(|access| *access == Access::Scratch)
        .filter_map(|it| rustix::fs::statvfs(it).ok());
    let files: u64 = folders.map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize).sum();
    let bytes = |process: rustix::process::Pid, file: &str, fields: [&str; 3]| {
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
            |thread| Some((thread, bytes(thread, "status", ["RssAnon", "RssShmem", "VmSwap"])?));
        of(process).or_else(|| inspect::threads(process).into_iter().find_map(of))
    };
    let others = inspect::processes().into_iter().filter(|it| !it.is_init());
    let each: Vec<_> = others.filter_map(resident).collect();
    // That counts twice what forked processes share. The exact figure is slow to get.
    let exact = |(thread, resident): &(_, u64)| {
        bytes(*thread, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"]).unwrap_or(*resident)
    };
    files + each.iter().map(|it| it.1).sum::<u64>() > limit
        && files + each.iter().map(exact).sum::<u64>() > limit
}
