//! The launcher's part while the sandbox runs: it stands in for the command as the shell's job.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use blackwall_policy::Backend;
use blackwall_proxy::{ListenerKind, SandboxHandle};
use blackwall_sys::signal::{Mask, Received, Receiver, Signal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, WaitOptions};

use super::BackendInfo;
use super::channel::{Channel, Event, Order};
use super::job::{FORWARDED, status_of};
use super::terminal::Terminal;

const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// What a back end hands over once its first process has begun.
pub(super) struct Started {
    pub first: Pid,
    pub channel: Channel,
    pub info: BackendInfo,
    pub handle: Option<SandboxHandle>,
    /// Sockets for the proxy that were made outside.
    pub listeners: Vec<(ListenerKind, OwnedFd)>,
    /// The locks on placeholders that were made outside.
    pub locks: Vec<OwnedFd>,
}

impl Started {
    pub fn new(first: Pid, channel: Channel, info: BackendInfo, handle: SandboxHandle) -> Self {
        Self {
            first,
            channel,
            info,
            handle: Some(handle),
            listeners: Vec::new(),
            locks: Vec::new(),
        }
    }
}

pub struct Sandbox {
    started: Started,
    /// Whether every process but the first is known to be gone.
    ended: bool,
    signals: Receiver,
    terminal: Option<Terminal>,
    wants_terminal: bool,
}

pub struct Ending {
    pub status: u8,
    pub warnings: Vec<String>,
}

/// Waits for the first process to begin. Returns whether it is capable, or `None` if it died.
pub(super) fn await_beginning(first: Pid, channel: &Channel) -> Result<Option<bool>> {
    let event = channel.receive()?.map(|(event, _)| event);
    if let Some(Event::Begun { is_capable }) = event {
        return Ok(Some(is_capable));
    }
    channel.hang_up();
    rustix::io::retry_on_intr(|| process::waitpid(Some(first), WaitOptions::empty()))?;
    match event {
        Some(Event::Failed(failure)) => Err(failure.into()),
        _ => Ok(None),
    }
}

impl Sandbox {
    pub(super) fn new(started: Started, terminal: Option<Terminal>) -> Result<Self> {
        let wants_terminal = terminal.as_ref().is_some_and(|terminal| terminal.lent_at_once);
        let signals = Mask::of(&FORWARDED).receiver()?;
        Ok(Self { started, ended: false, signals, terminal, wants_terminal })
    }

    pub fn info(&self) -> BackendInfo {
        self.started.info
    }

    /// There is one to be had, and it must be kept while the sandbox runs.
    pub fn handle(&mut self) -> Option<SandboxHandle> {
        self.started.handle.take()
    }

    /// Waits until no process of the sandbox is left. Hands each of `unused`, and of the sandbox's
    /// own sockets, to `serve` once it is first needed, and calls `tick` after each quiet second.
    pub fn wait(
        &mut self,
        mut unused: Vec<(ListenerKind, OwnedFd)>,
        mut serve: impl FnMut(ListenerKind, OwnedFd) -> Result<()>,
        mut tick: impl FnMut(),
    ) -> Result<Ending> {
        let mut warnings = Vec::new();
        unused.append(&mut self.started.listeners);
        loop {
            // The channel is looked at first and served last, so its end leaves no connection unseen.
            let listeners = unused.iter().map(|(_, listener)| listener.as_fd());
            let fds =
                [self.started.channel.as_fd(), self.signals.as_fd()].into_iter().chain(listeners);
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut fds, Some(&TICK)))?;
            match fds.iter().rposition(|fd| !fd.revents().is_empty()) {
                None => tick(),
                Some(0) => match self.started.channel.receive()? {
                    Some((Event::Listening(kind), socket)) => {
                        unused.push((kind, socket.context("no listener arrived")?));
                    }
                    Some((Event::Begun { .. }, _)) => anyhow::bail!("the sandbox began twice"),
                    Some((Event::Failed(failure), _)) => return Err(failure.into()),
                    Some((Event::Stopped { wants_terminal }, _)) => {
                        self.follow_stop(wants_terminal)?
                    }
                    Some((Event::Warning(warning), _)) => warnings.push(warning),
                    Some((Event::Ended(status), _)) => {
                        self.ended = true;
                        return Ok(Ending { status, warnings });
                    }
                    None => return Ok(Ending { status: self.reap()?, warnings }),
                },
                Some(1) => self.forward(self.signals.next()?),
                Some(index) => {
                    let (kind, listener) = unused.swap_remove(index - 2);
                    serve(kind, listener)?;
                }
            }
        }
    }

    fn forward(&self, received: Received) {
        let order = match received.signal {
            Signal::CONT => Order::Resume {
                with_terminal: self.wants_terminal
                    && self.terminal.as_ref().is_some_and(Terminal::is_ours),
            },
            // What the terminal sends is meant for the whole job.
            signal => Order::Signal { number: signal.as_raw(), whole_group: received.from_kernel },
        };
        // If the first process has gone, the next turn finds out.
        let _ = self.started.channel.send(&order, &[]);
    }

    /// Stops this job as the command was stopped, so that the shell's prompt returns.
    fn follow_stop(&mut self, wants_terminal: bool) -> Result<()> {
        let Some(terminal) = &self.terminal else { return Ok(()) };
        self.wants_terminal |= wants_terminal;
        if !(wants_terminal && terminal.is_ours()) {
            let earlier = Mask::of(&[Signal::TSTP]).unblock();
            process::kill_current_process_group(Signal::TSTP)?;
            earlier.restore();
        }
        // With no shell above it a job is not stopped, and nobody else would resume the command.
        if !wants_terminal || terminal.is_ours() {
            process::kill_process(process::getpid(), Signal::CONT)?;
        }
        Ok(())
    }

    fn reap(&mut self) -> Result<u8> {
        self.ended = true;
        let ended = rustix::io::retry_on_intr(|| {
            process::waitpid(Some(self.started.first), WaitOptions::empty())
        })?;
        ended.and_then(|(_, status)| status_of(status)).context("cannot tell how the sandbox ended")
    }

    /// Ends whatever still runs, and gives the terminal back to the user.
    pub fn finish(&mut self) {
        if !self.ended {
            // Where there is no process namespace, the first process must end the others itself.
            self.started.channel.hang_up();
            if self.started.info.backend != Backend::Seatbelt {
                let _ = process::kill_process(self.started.first, Signal::KILL);
            }
            let _ = self.reap();
        }
        // Another process may still have a copy of the descriptor.
        for lock in &self.started.locks {
            let _ = rustix::fs::flock(lock, rustix::fs::FlockOperation::Unlock);
        }
        if let Some(terminal) = &self.terminal {
            terminal.reclaim();
        }
    }
}
