//! What the init looks at from time to time: the limits that are its to enforce, and new listeners.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use blackwall_plan::Plan;
use blackwall_sys::inspect;

use super::memory;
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
    /// When the memory that no process need have mapped was last counted, and its bytes.
    unmapped: (Instant, u64),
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
            unmapped: (now, 0),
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
        if self.memory.is_some() && now >= self.unmapped.0 + FIRST {
            self.unmapped = (now, memory::in_nameless_files());
        }
        let (plan, unmapped) = (self.plan, self.unmapped.1);
        if self.memory.take_if(|limit| memory::exceeds(*limit, unmapped, plan)).is_some() {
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
