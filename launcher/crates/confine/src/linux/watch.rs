//! The init's work while the command runs.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use blackwall_plan::Plan;
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, WaitOptions};

use super::guards::Guards;
use super::halt::Halt;
use super::rounds::{Breach, Rounds};
use super::{attendant, listing, network};
use crate::channel::{Channel, Event, Order};
use crate::job::{Inheritance, obey, reap};

/// How long the other processes have to end, once the command has.
const GRACE: Duration = Duration::from_secs(3);
/// How many new listeners one round tells of.
const LISTENER_LIMIT: usize = 20;

pub struct Watch<'a, 'p> {
    command: Pid,
    plan: &'a Plan,
    inheritance: &'a Inheritance,
    is_capable: bool,
    channel: &'a Channel,
    guards: &'a mut Guards<'p>,
    rounds: Rounds<'a>,
    halt: Halt,
    is_halted: bool,
    /// Once the run is over: its status, and until when the other processes may end by themselves.
    ending: Option<(u8, Instant)>,
}

impl<'a, 'p> Watch<'a, 'p> {
    pub fn new(
        command: Pid,
        plan: &'a Plan,
        inheritance: &'a Inheritance,
        is_capable: bool,
        channel: &'a Channel,
        guards: &'a mut Guards<'p>,
    ) -> Self {
        let (rounds, halt) = (Rounds::new(plan, inheritance.limits), Halt::default());
        Self {
            command,
            plan,
            inheritance,
            is_capable,
            channel,
            guards,
            rounds,
            halt,
            is_halted: false,
            ending: None,
        }
    }

    /// Returns the run's status. Some processes may still be left.
    pub fn until_the_end(&mut self, listings: Option<OwnedFd>, sockets: &Channel) -> Result<u8> {
        let children = Mask::of(&[Signal::CHILD]).receiver()?;
        loop {
            let fds =
                [self.guards.as_fd(), children.as_fd(), self.channel.as_fd(), sockets.as_fd()]
                    .into_iter()
                    .chain(listings.as_ref().map(AsFd::as_fd));
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let patience = self.patience().try_into()?;
            rustix::io::retry_on_intr(|| poll(&mut fds, Some(&patience)))?;
            let [change, child, order, socket] =
                [0, 1, 2, 3].map(|index| !fds[index].revents().is_empty());
            if let Some(listings) =
                listings.as_ref().filter(|_| fds[4].revents().contains(PollFlags::IN))
            {
                listing::serve(listings.as_fd(), &self.plan.project, self.guards);
            }
            let is_due = self.rounds.next() <= Instant::now();
            if change || self.guards.patience().is_some() || is_due && self.guards.is_blind() {
                self.guards.restore(self.channel)?;
            }
            if is_due {
                self.make_round()?;
            }
            if child {
                children.next()?;
            }
            if socket {
                network::make_socket(sockets)?;
            }
            if order {
                self.obey()?;
            }
            if !self.is_halted {
                self.halt.release();
            }
            // To its tracer, a held thread would look like a job that has stopped.
            let may_reap = !self.is_halted && !self.halt.holds();
            if may_reap
                && self.ending.is_none()
                && let Some(status) = reap(self.command, self.channel)?
            {
                self.begin_to_end(status, GRACE)?;
            }
            if let Some((status, last)) = self.ending
                && (last <= Instant::now() || may_reap && is_alone())
            {
                return Ok(status);
            }
        }
    }

    fn patience(&self) -> Duration {
        let next = self.ending.map_or(self.rounds.next(), |it| it.1.min(self.rounds.next()));
        let wait = next.saturating_duration_since(Instant::now());
        self.guards.patience().map_or(wait, |it| it.min(wait))
    }

    fn make_round(&mut self) -> Result<()> {
        if let Some(Breach { status, words, gets_grace }) = self.rounds.breach() {
            self.channel.send(&Event::Warning(words.into()), &[])?;
            let status = self.ending.map_or(status, |it| it.0);
            self.begin_to_end(status, if gets_grace { GRACE } else { Duration::ZERO })?;
        }
        self.tell_of_listeners()
    }

    fn tell_of_listeners(&mut self) -> Result<()> {
        let mut ports = self.rounds.new_listeners().into_iter().take(LISTENER_LIMIT);
        Ok(ports.try_for_each(|port| self.channel.send(&Event::Listens(port), &[]))?)
    }

    fn obey(&mut self) -> Result<()> {
        match self.channel.receive()?.context("the launcher has gone")? {
            (Order::Halt, _) => {
                self.is_halted = true;
                let outcome = self.halt.all().map_err(|it| format!("{it:#}"));
                self.channel.send(&Event::Halted(outcome), &[])?;
            }
            (Order::Admit, Some(caller)) if !self.is_halted && self.ending.is_none() => {
                attendant::admit(caller, self.plan, self.inheritance, self.is_capable)
            }
            (order, _) => {
                self.is_halted &= !matches!(order, Order::Resume { .. });
                obey(order, self.command, self.inheritance);
            }
        }
        Ok(())
    }

    /// Asks the other processes to end, so that a database can close its files.
    fn begin_to_end(&mut self, status: u8, grace: Duration) -> Result<()> {
        self.ending = Some((status, Instant::now() + grace));
        if process::getpid().is_init() && !self.is_halted && !is_alone() {
            self.tell_of_listeners()?;
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = process::kill_process_group(Pid::INIT, signal);
            }
        }
        Ok(())
    }
}

/// Reaps what has ended. Every other process descends from this one.
fn is_alone() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            outcome => return outcome.is_err(),
        }
    }
}
