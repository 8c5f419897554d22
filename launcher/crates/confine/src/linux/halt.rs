//! Halting every process in the sandbox while the user has the terminal.
//!
//! SIGSTOP would not do: a process can set a timer that sends it SIGCONT. So the init becomes the
//! tracer of every thread, and only it can let one go.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use blackwall_sys::{inspect, tracing};
use rustix::process::Pid;

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// A thread that waits in the kernel for longer than this counts as halted. It stops as it returns.
/// A parent waits so for its child of `vfork`, which is halted too.
const LONG_WAIT: Duration = Duration::from_millis(200);

/// The threads that this process has become the tracer of.
#[derive(Default)]
pub struct Halt {
    held: HashSet<Pid>,
}

impl Halt {
    /// Returns once no thread can run. After an error, some may be held all the same.
    pub fn all(&mut self) -> Result<()> {
        let started = Instant::now();
        loop {
            // A process that forks and exits can stay ahead of one pass, but not without new ids.
            let newest = newest_id()?;
            let mut is_still = true;
            let others = inspect::processes().into_iter().filter(|process| !process.is_init());
            for thread in others.flat_map(inspect::threads) {
                is_still &= self.hold(thread, started.elapsed() > LONG_WAIT)?;
            }
            if is_still && newest == newest_id()? {
                return Ok(());
            }
            ensure!(started.elapsed() < TIME_LIMIT, "its processes do not come to rest");
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Returns whether the thread was at rest already.
    fn hold(&mut self, thread: Pid, is_late: bool) -> Result<bool> {
        let Some(Status { state, tracer }) = Status::of(thread) else { return Ok(false) };
        if matches!(state, 'Z' | 'X') {
            return Ok(true);
        }
        if tracer == Pid::INIT.as_raw_pid() {
            self.held.insert(thread);
            return Ok(state == 't' || state == 'D' && is_late);
        }
        // Its tracer could arrange to die, which would set it free.
        ensure!(tracer == 0, "a debugger is at work in it");
        match tracing::hold(thread) {
            Ok(()) => drop(self.held.insert(thread)),
            Err(_) if Status::of(thread).is_none_or(|now| matches!(now.state, 'Z' | 'X')) => {}
            Err(error) => bail!("this host does not let Blackwall trace its processes ({error})"),
        }
        Ok(false)
    }

    /// Lets go of each thread that has stopped. Call it again for as long as it [holds](Self::holds) any.
    pub fn release(&mut self) {
        let is_ours = |thread| {
            Status::of(thread)
                .is_some_and(|it| it.tracer == Pid::INIT.as_raw_pid() && it.state != 'Z')
        };
        self.held.retain(|thread| tracing::release(*thread).is_err() && is_ours(*thread));
    }

    pub fn holds(&self) -> bool {
        !self.held.is_empty()
    }
}

struct Status {
    state: char,
    /// 0 if it has none.
    tracer: i32,
}

impl Status {
    /// `None` if the thread has gone.
    fn of(thread: Pid) -> Option<Self> {
        // The thread chooses its own name, which is in there too and need not be UTF-8.
        let status = fs::read(format!("/proc/{thread}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field =
            |name| Some(status.split('\n').find_map(|line| line.strip_prefix(name))?.trim());
        Some(Self {
            state: field("State:")?.chars().next()?,
            tracer: field("TracerPid:")?.parse().ok()?,
        })
    }
}

/// The last process id that was given out in this namespace.
fn newest_id() -> Result<String> {
    let load = fs::read_to_string("/proc/loadavg").context("its processes cannot be listed")?;
    Ok(load.rsplit(' ').take(1).collect())
}
