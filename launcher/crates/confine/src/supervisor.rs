//! The launcher's part while the sandbox runs: it stands in for the command as the shell's job.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use anyhow::{Context, Result};
use blackwall_messages::say;
use blackwall_policy::Backend;
use blackwall_proxy::{ListenerKind, SandboxHandle};
use blackwall_sys::signal::{Mask, Received, Receiver, Signal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, WaitOptions};

use super::BackendInfo;
use super::calls::{self, Call};
use super::channel::{Channel, Event, Order};
use super::job::{FORWARDED, status_of};
use super::terminal::Terminal;

const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Sockets for the proxy that were made outside. A fork of the launcher must close its copies, or a port
/// stays taken after the launcher has given it up.
pub type Listeners = Vec<(ListenerKind, OwnedFd)>;

/// What a back end hands over once its first process has begun.
pub(super) struct Started {
    pub first: Pid,
    pub channel: Channel,
    pub info: BackendInfo,
    pub handle: Option<SandboxHandle>,
    pub listeners: Listeners,
    /// The locks on placeholders that were made outside.
    pub locks: Vec<OwnedFd>,
    #[cfg(target_os = "linux")]
    pub groups: crate::linux::cgroup::Groups,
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
            #[cfg(target_os = "linux")]
            groups: Default::default(),
        }
    }
}

pub struct Sandbox {
    started: Started,
    /// Whether every process but the first is known to be gone.
    ended: bool,
    signals: Receiver,
    /// Where other commands of Blackwall's call.
    control: Option<UnixListener>,
    terminal: Option<Terminal>,
    wants_terminal: bool,
    is_halted: bool,
    /// Whether the command may be waiting for the terminal, with no shell to resume it.
    resumes_when_idle: bool,
    warnings: Vec<String>,
}

/// What the owner of a sandbox is told while it runs.
pub trait Observer {
    /// A listener has its first connection.
    fn serve(&mut self, _kind: ListenerKind, _listener: OwnedFd) -> Result<()> {
        Ok(())
    }

    /// A second has passed in which nothing happened.
    fn idle(&mut self) {}

    /// A placeholder has taken the place of something that the host removed.
    fn placeholder(&mut self, _path: PathBuf) {}

    /// The host has removed the repository that the seals at and below this path were for.
    fn released(&mut self, _path: PathBuf) {}

    /// Git has changed its private copy of a config. The file holds the old text, a NUL and the new.
    fn changed_config(&mut self, _path: PathBuf, _texts: File) {}

    /// Something inside listens at this port.
    fn listens(&mut self, _port: u16) -> Result<()> {
        Ok(())
    }

    /// The saved grants have changed. Returns what could not be followed.
    fn reload(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// No process inside is running, and the terminal is about to go back to the user. An error ends the run.
    fn halted(&mut self) -> Result<()> {
        Ok(())
    }

    /// The processes that were halted are about to go on.
    fn resuming(&mut self) {}
}

impl Observer for () {}

pub struct Ending {
    pub status: u8,
    pub warnings: Vec<String>,
}

/// What [`Sandbox::wait`] has to act on.
enum News {
    Stopped { wants_terminal: bool },
    Halted(Result<(), String>),
    Ended(u8),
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
        Ok(Self {
            started,
            ended: false,
            signals,
            control: None,
            terminal,
            wants_terminal,
            is_halted: false,
            resumes_when_idle: false,
            warnings: Vec::new(),
        })
    }

    pub fn info(&self) -> BackendInfo {
        self.started.info
    }

    /// There is one to be had, and it must be kept while the sandbox runs.
    pub fn handle(&mut self) -> Option<SandboxHandle> {
        self.started.handle.take()
    }

    pub fn take_calls(&mut self, control: UnixListener) {
        self.control = Some(control);
    }

    /// Waits until no process of the sandbox is left. The observer gets each of `listeners`, and of the
    /// sandbox's own, once it is first needed.
    pub fn wait(&mut self, listeners: Listeners, observer: &mut impl Observer) -> Result<Ending> {
        self.started.listeners.extend(listeners);
        loop {
            // The channel is looked at first and served last, so its end leaves no connection unseen.
            let listeners = self.started.listeners.iter().map(|(_, listener)| listener.as_fd());
            let fds =
                [self.started.channel.as_fd(), self.signals.as_fd()].into_iter().chain(listeners);
            let fds = fds.chain(self.control.as_ref().map(AsFd::as_fd));
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| poll(&mut fds, Some(&TICK)))?;
            let mut news = None;
            match fds.iter().rposition(|fd| !fd.revents().is_empty()) {
                None => {
                    observer.idle();
                    if self.resumes_when_idle {
                        process::kill_process(process::getpid(), Signal::CONT)?;
                    }
                }
                Some(0) => news = self.receive(observer)?,
                Some(1) => news = self.forward(self.signals.next()?, observer),
                Some(index) if index == self.started.listeners.len() + 2 => {
                    self.answer(observer)?
                }
                Some(index) => {
                    let (kind, listener) = self.started.listeners.swap_remove(index - 2);
                    observer.serve(kind, listener)?;
                }
            }
            if let Some(News::Stopped { wants_terminal }) = news {
                news = self.follow_stop(wants_terminal, observer)?;
            }
            if let Some(News::Ended(status)) = news {
                #[cfg(target_os = "linux")]
                self.warnings.extend(self.started.groups.reports());
                return Ok(Ending { status, warnings: std::mem::take(&mut self.warnings) });
            }
        }
    }

    /// A caller that has gone, or is none of Blackwall's, is no concern of the sandbox's.
    fn answer(&mut self, observer: &mut impl Observer) -> Result<()> {
        let Some(Ok(Some((caller, call)))) = self.control.as_ref().map(calls::accept) else {
            return Ok(());
        };
        let _ = match call {
            Call::Enter => self.started.channel.send(&Order::Admit, &[caller.as_fd()]),
            Call::Reload => {
                for (kind, listener) in std::mem::take(&mut self.started.listeners) {
                    observer.serve(kind, listener)?;
                }
                caller.send(&observer.reload()?, &[])
            }
        };
        Ok(())
    }

    fn receive(&mut self, observer: &mut impl Observer) -> Result<Option<News>> {
        let Some((event, attached)) = self.started.channel.receive()? else {
            return Ok(Some(News::Ended(self.reap()?)));
        };
        match event {
            Event::Listening(kind) => {
                self.started.listeners.push((kind, attached.context("no listener arrived")?))
            }
            Event::Placeholder(path) => observer.placeholder(path.into()),
            Event::Warning(warning) => self.warnings.push(warning),
            Event::Released(path) => observer.released(path.into()),
            Event::Config(path) => {
                observer.changed_config(path.into(), attached.context("no text arrived")?.into())
            }
            Event::Listens(port) => observer.listens(port)?,
            Event::Begun { .. } | Event::Terminal => anyhow::bail!("the sandbox began twice"),
            Event::Failed(failure) => return Err(failure.into()),
            Event::Stopped { wants_terminal } => return Ok(Some(News::Stopped { wants_terminal })),
            Event::Halted(outcome) => return Ok(Some(News::Halted(outcome))),
            Event::Ended(status) => {
                self.ended = true;
                return Ok(Some(News::Ended(status)));
            }
        }
        Ok(None)
    }

    fn forward(&mut self, received: Received, observer: &mut impl Observer) -> Option<News> {
        let order = match received.signal {
            // The rest of the job has stopped, and the command might pay the signal no heed.
            Signal::TSTP if self.terminal.is_some() => {
                return Some(News::Stopped { wants_terminal: false });
            }
            Signal::CONT => {
                if std::mem::take(&mut self.is_halted) {
                    observer.resuming();
                }
                let is_in_front = self.terminal.as_ref().is_some_and(Terminal::is_ours);
                Order::Resume { with_terminal: self.wants_terminal && is_in_front }
            }
            // What the terminal sends is meant for the whole job.
            signal => Order::Signal { number: signal.as_raw(), whole_group: received.from_kernel },
        };
        // If the first process has gone, the next turn finds out.
        let _ = self.started.channel.send(&order, &[]);
        None
    }

    /// Halts the sandbox and then stops this job, so that the shell's prompt returns. It returns news
    /// only if the sandbox has ended meanwhile.
    fn follow_stop(
        &mut self,
        wants_terminal: bool,
        observer: &mut impl Observer,
    ) -> Result<Option<News>> {
        let is_in_front = |this: &Self| this.terminal.as_ref().is_some_and(Terminal::is_ours);
        if self.terminal.is_none() {
            return Ok(None);
        }
        self.wants_terminal |= wants_terminal;
        if !(wants_terminal && is_in_front(self)) {
            let _ = self.started.channel.send(&Order::Halt, &[]);
            let outcome = loop {
                match self.receive(observer)? {
                    Some(News::Halted(outcome)) => break outcome,
                    ended @ Some(News::Ended(_)) => return Ok(ended),
                    Some(News::Stopped { .. }) | None => {}
                }
            };
            if let Err(why) = outcome {
                // The terminal must stay with this job. One that asks for it tries again in a second.
                if !(wants_terminal && std::mem::replace(&mut self.resumes_when_idle, true)) {
                    say(format_args!("the sandbox cannot be halted, since {why}, so it goes on"));
                }
                if !wants_terminal {
                    process::kill_process(process::getpid(), Signal::CONT)?;
                }
                return Ok(None);
            }
            (self.is_halted, self.resumes_when_idle) = (true, false);
            observer.halted()?;
            let earlier = Mask::of(&[Signal::TSTP]).unblock();
            process::kill_current_process_group(Signal::TSTP)?;
            earlier.restore();
        }
        // With no shell above it a job is not stopped, and nobody else would resume the command.
        if !wants_terminal || is_in_front(self) {
            process::kill_process(process::getpid(), Signal::CONT)?;
        }
        Ok(None)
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
        self.control = None;
        // A group can be removed only once the first process has left it.
        #[cfg(target_os = "linux")]
        if !self.started.groups.is_empty() {
            self.started.channel.hang_up();
            let _ = self.reap();
        }
    }
}
