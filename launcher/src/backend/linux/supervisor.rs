//! The launcher's part while the sandbox runs: it stands in for the command as the shell's job.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use blackwall_sys::signal::{Mask, Received, Receiver, Signal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, WaitOptions};

use super::channel::{Channel, Event, Order};
use super::init::status_of;
use super::terminal::Terminal;
use crate::proxy::{Door, SocketsInside};

const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct Sandbox {
    init: Pid,
    /// Whether every process but the init is known to be gone.
    ended: bool,
    channel: Channel,
    sockets: Option<Channel>,
    signals: Receiver,
    terminal: Option<Terminal>,
    wants_terminal: bool,
}

pub struct Ending {
    pub status: u8,
    pub warnings: Vec<String>,
}

impl Sandbox {
    pub(super) fn new(
        init: Pid,
        channel: Channel,
        sockets: Channel,
        signals: Receiver,
        terminal: Option<Terminal>,
    ) -> Self {
        let wants_terminal = terminal.as_ref().is_some_and(|terminal| terminal.lent_at_once);
        Self {
            init,
            ended: false,
            channel,
            sockets: Some(sockets),
            signals,
            terminal,
            wants_terminal,
        }
    }

    /// There is one to be had, and it must be kept while the sandbox runs.
    pub fn sockets_inside(&mut self) -> Option<SocketsInside> {
        self.sockets.take().map(super::network::sockets_inside)
    }

    /// Waits until no process of the sandbox is left. Hands each of `unused`, and of the sandbox's
    /// own sockets, to `serve` once it is first needed, and calls `tick` after each quiet second.
    pub fn wait(
        &mut self,
        mut unused: Vec<(Door, OwnedFd)>,
        mut serve: impl FnMut(Door, OwnedFd) -> Result<()>,
        mut tick: impl FnMut(),
    ) -> Result<Ending> {
        let mut warnings = Vec::new();
        loop {
            // The channel is looked at first and served last, so its end leaves no connection unseen.
            let listeners = unused.iter().map(|(_, listener)| listener.as_fd());
            let fds = [self.channel.as_fd(), self.signals.as_fd()].into_iter().chain(listeners);
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut fds, Some(&TICK)))?;
            match fds.iter().rposition(|fd| !fd.revents().is_empty()) {
                None => tick(),
                Some(0) => match self.channel.receive()? {
                    Some((Event::Listening(door), socket)) => {
                        unused.push((door, socket.context("no listener arrived")?));
                    }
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
                    let (door, listener) = unused.swap_remove(index - 2);
                    serve(door, listener)?;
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
        // If the init has gone, the next turn finds out.
        let _ = self.channel.send(&order, &[]);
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
        let ended =
            rustix::io::retry_on_intr(|| process::waitpid(Some(self.init), WaitOptions::empty()))?;
        ended.and_then(|(_, status)| status_of(status)).context("cannot tell how the sandbox ended")
    }

    /// Ends whatever still runs, and gives the terminal back to the user.
    pub fn finish(&mut self) {
        if !self.ended {
            let _ = process::kill_process(self.init, Signal::KILL);
            let _ = self.reap();
        }
        if let Some(terminal) = &self.terminal {
            terminal.reclaim();
        }
    }
}
