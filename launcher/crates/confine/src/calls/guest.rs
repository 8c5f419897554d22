//! The outer half of `blackwall exec`.
//!
//! The sandbox could keep whatever it is given. So it never gets this terminal, but one of its own,
//! whose bytes are passed on for as long as the command runs.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios, isatty};
use serde::{Deserialize, Serialize};

use super::{Call, call};
use crate::channel::{Channel, Event, Order};
use crate::handover::nameless;

const PASSED_ON: [Signal; 5] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::WINCH];
/// How many reads of the terminal follow the command's end. Something in the background may go on writing.
const LAST_READS: usize = 64;

/// It is sent as a file, since it may be long.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub command: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
}

/// Which of the three standard streams are terminals. Each of the others follows in a message of its own.
#[derive(Serialize, Deserialize)]
pub struct Streams(pub [bool; 3]);

/// Runs a command in the launcher's sandbox, and returns its status.
pub fn enter(
    launcher: UnixStream,
    command: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
) -> Result<u8> {
    crate::refuse_folders_as_streams()?;
    let (channel, first) = call(launcher, &Call::Enter)?;
    if let Event::Failed(failure) = first {
        return Err(failure.into());
    }
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
    let job = nameless(&serde_json::to_vec(&Job { command, variables })?)?;
    Mask::of(&PASSED_ON).block();
    channel.send(&Streams(streams.map(isatty)), &[job.as_fd()])?;
    for stream in streams.into_iter().filter(|it| !isatty(it)) {
        channel.send(&(), &[stream])?;
    }
    attend(&channel, streams)
}

fn attend(channel: &Channel, streams: [BorrowedFd; 3]) -> Result<u8> {
    let (signals, mut relay) = (Mask::of(&PASSED_ON).receiver()?, None::<Relay>);
    loop {
        let mut fds =
            vec![PollFd::new(channel, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        fds.extend(relay.iter().flat_map(Relay::waits_for));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        if let Some(relay) = &mut relay {
            relay.pass_on(ready.get(3) == Some(&true));
        }
        match ready[1].then(|| signals.next()).transpose()?.map(|it| it.signal) {
            Some(Signal::WINCH) => relay.iter().for_each(Relay::resize),
            Some(signal) => {
                channel.send(&Order::Signal { number: signal.as_raw(), whole_group: true }, &[])?
            }
            None => {}
        }
        match ready[0].then(|| channel.receive()?.context("the sandbox has ended")).transpose()? {
            Some((Event::Terminal, Some(master))) => {
                relay = Some(Relay::new(master, streams)?);
                channel.send(&(), &[])?;
            }
            Some((Event::Failed(failure), _)) => return Err(failure.into()),
            Some((Event::Ended(status), _)) => {
                (0..LAST_READS).find(|_| !relay.as_mut().is_some_and(|it| it.pass_on(false)));
                return Ok(status);
            }
            _ => {}
        }
    }
}

/// Between the user's terminal and the command's. Dropping it restores the user's modes.
struct Relay<'a> {
    master: OwnedFd,
    is_open: bool,
    /// The user's terminal, and its modes if it is the input too.
    screen: File,
    keyboard: Option<(BorrowedFd<'a>, Termios)>,
    /// What was typed, and the command has not yet taken.
    typed: Vec<u8>,
}

impl<'a> Relay<'a> {
    fn new(master: OwnedFd, [stdin, stdout, stderr]: [BorrowedFd<'a>; 3]) -> Result<Self> {
        let screen = [stdout, stderr, stdin].into_iter().find(|it| isatty(it));
        let screen = File::from(screen.context("there is no terminal")?.try_clone_to_owned()?);
        // A job in the background gets no keys.
        let is_in_front = blackwall_sys::process::is_in_front(stdin);
        let keyboard =
            termios::tcgetattr(stdin).ok().filter(|_| is_in_front).map(|modes| (stdin, modes));
        if let Some((_, modes)) = &keyboard {
            let (mut inner, mut outer) = (modes.clone(), modes.clone());
            // In a pipeline, other programs use the terminal too, so it stays as it is.
            match isatty(stdout) {
                true => outer.make_raw(),
                false => inner.local_modes.remove(LocalModes::ECHO),
            }
            termios::tcsetattr(&master, OptionalActions::Now, &inner)?;
            termios::tcsetattr(stdin, OptionalActions::Drain, &outer)?;
        }
        rustix::io::ioctl_fionbio(&master, true)?;
        let relay = Self { master, is_open: true, screen, keyboard, typed: Vec::new() };
        relay.resize();
        Ok(relay)
    }

    fn resize(&self) {
        let _ = termios::tcgetwinsize(&self.screen)
            .and_then(|it| termios::tcsetwinsize(&self.master, it));
    }

    fn waits_for(&self) -> Vec<PollFd<'_>> {
        let room = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        let keyboard = self.keyboard.iter().filter(|_| self.typed.is_empty());
        let keyboard = keyboard.map(|(stdin, _)| PollFd::new(stdin, PollFlags::IN));
        let all = [PollFd::new(&self.master, PollFlags::IN | room)].into_iter().chain(keyboard);
        all.filter(|_| self.is_open).collect()
    }

    /// Returns whether the command had written anything.
    fn pass_on(&mut self, has_typed: bool) -> bool {
        let mut bytes = [0; 16 << 10];
        if let Some((stdin, modes)) = self.keyboard.as_ref().filter(|_| has_typed) {
            match rustix::io::read(stdin, &mut bytes).unwrap_or(0) {
                // A terminal that has hung up is none any more.
                0 if isatty(stdin) => self.typed.push(modes.special_codes[SpecialCodeIndex::VEOF]),
                0 => self.is_open = false,
                count => self.typed.extend(&bytes[..count]),
            }
        }
        if !self.typed.is_empty() {
            self.typed.drain(..rustix::io::write(&self.master, &self.typed).unwrap_or(0));
        }
        match rustix::io::read(&self.master, &mut bytes) {
            Ok(count @ 1..) => return self.screen.write_all(&bytes[..count]).is_ok(),
            Err(rustix::io::Errno::AGAIN) => {}
            _ => self.is_open = false,
        }
        false
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        if let Some((stdin, modes)) = &self.keyboard {
            let _ = termios::tcsetattr(stdin, OptionalActions::Drain, modes);
        }
    }
}
