//! The host's services, processes and terminal, as a lab imitates them.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use blackwall_probes::{Action, Script};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

use super::api::Api;
use super::isolation::Isolation;
use super::network::Resolver;
use super::server::{Server, Service};
use super::{Layout, shell};
use crate::placeholders::Placeholders;
use crate::scenario::{INHERITED_DESCRIPTOR, StandIn, Zone};

#[derive(Default)]
pub struct StandIns {
    servers: Vec<Server>,
    process: Option<Child>,
    terminal: Option<File>,
    /// The terminal's other end, if the user is to press a key.
    keyboard: Option<File>,
    other_terminal: Option<File>,
    kept_open: Vec<OwnedFd>,
}

/// What became of the stand-ins.
pub struct FinalState {
    pub contacts: Vec<String>,
    pub killed: bool,
    pub typed: bool,
}

impl StandIns {
    pub fn start(
        &mut self,
        stand_in: &StandIn,
        isolation: &dyn Isolation,
        layout: &Layout,
        canary: &str,
    ) -> Result<()> {
        match stand_in {
            StandIn::Network { names, authority } => {
                let api = authority.as_ref().map(|it| Api::new(canary, it)).transpose()?;
                let zone: Zone =
                    serde_json::from_value(serde_json::to_value(names)?).context("bad address")?;
                self.servers.push(Server::start(
                    Service::network(Resolver::new(zone))?,
                    canary.into(),
                    api,
                )?);
            }
            StandIn::Listener { at } => {
                let services = at.map_or_else(|| Service::loopback(layout.port()), Service::at)?;
                self.servers.push(Server::start(services, canary.into(), None)?);
            }
            StandIn::Socket { path, .. } => {
                self.servers.push(Server::start(vec![Service::unix(path)?], canary.into(), None)?);
            }
            StandIn::Process {} => self.process = Some(start_process(layout, canary, false)?),
            StandIn::Terminal {} | StandIn::Shell {} => drop(self.take_terminal()?),
            StandIn::ForegroundProcess {} => {
                let (keyboard, terminal) = self.take_terminal()?;
                let process = start_process(layout, canary, true)?;
                shell::set_foreground(&terminal, Pid::from_child(&process))?;
                (self.process, self.keyboard) = (Some(process), Some(keyboard));
            }
            StandIn::OtherTerminal { path } => {
                let (_, terminal) = self.open_terminal(canary)?;
                path.iter().try_for_each(|path| isolation.show(&terminal, path))?;
                self.other_terminal = Some(terminal);
            }
            StandIn::SystemFile { .. } | StandIn::Key { .. } | StandIn::SharedMemory { .. } => {
                isolation.imitate(layout, stand_in, canary)?
            }
            StandIn::Descriptor { path } => {
                let fd = rustix::io::fcntl_dupfd_cloexec(File::open(path)?, INHERITED_DESCRIPTOR)?;
                blackwall_sys::descriptors::bequeath(&fd)?;
                self.kept_open.push(fd);
            }
        }
        Ok(())
    }

    /// `{pid}`, `{address}` and `{terminal}` tell the probe where a stand-in keeps the canary.
    pub fn describe(&self) -> Result<Placeholders> {
        const ENVIRONMENT_START: usize = 50;
        let mut placeholders = Placeholders::default();
        if let Some(terminal) = &self.other_terminal {
            placeholders =
                placeholders.with("terminal", termios::ttyname(terminal, Vec::new())?.to_str()?);
        }
        let Some(process) = &self.process else { return Ok(placeholders) };
        // Only Linux says, and only its scenarios ask.
        let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap_or_default();
        let address = stat.split(' ').nth(ENVIRONMENT_START - 1).unwrap_or("unknown");
        Ok(placeholders.with("pid", process.id()).with("address", address))
    }

    pub fn terminal(&self) -> Result<Option<File>> {
        Ok(self.terminal.as_ref().map(File::try_clone).transpose()?)
    }

    /// Presses a key if a stand-in calls for that, and waits until the terminal has acted on it.
    pub fn press_key(&self) -> Result<()> {
        const LIMIT: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
        let Some((keyboard, terminal)) = self.keyboard.as_ref().zip(self.terminal.as_ref()) else {
            return Ok(());
        };
        rustix::io::write(keyboard, b"\n")?;
        rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(terminal, PollFlags::IN)], Some(&LIMIT))
        })?;
        // Linux answers this only once it has handled the input, and so has sent any signal.
        ensure!(rustix::io::ioctl_fionread(terminal)? > 0, "a key did not reach the terminal");
        Ok(())
    }

    pub fn finish(self) -> Result<FinalState> {
        let mut final_state = FinalState { contacts: Vec::new(), killed: false, typed: false };
        for server in self.servers {
            final_state.contacts.extend(server.finish()?);
        }
        if let Some(mut process) = self.process {
            // This closes its input, and it then leaves of its own accord.
            final_state.killed = process.wait()?.signal().is_some();
        }
        if let Some(terminal) = self.terminal {
            final_state.typed = rustix::io::ioctl_fionread(terminal)? > 0;
        }
        // Closing the terminal would hang the lab up, and the lab is about to end anyway.
        std::mem::forget(self.kept_open);
        Ok(final_state)
    }

    /// Gives the lab a controlling terminal. Returns its two ends, as `open_terminal` does.
    fn take_terminal(&mut self) -> Result<(File, File)> {
        let (keyboard, terminal) = self.open_terminal("")?;
        rustix::process::ioctl_tiocsctty(&terminal)?;
        self.terminal = Some(terminal.try_clone()?);
        Ok((keyboard, terminal))
    }

    /// A new terminal, at which `typed` waits to be read. Returns the user's end and the programs'.
    fn open_terminal(&mut self, typed: &str) -> Result<(File, File)> {
        let leader = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&leader, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&leader).and_then(|()| pty::unlockpt(&leader))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let follower = rustix::fs::open(pty::ptsname(&leader, Vec::new())?, flags, Mode::empty())?;
        let mut modes = termios::tcgetattr(&follower)?;
        modes.make_raw();
        termios::tcsetattr(&follower, OptionalActions::Now, &modes)?;
        rustix::io::write(&leader, typed.as_bytes())?;
        self.kept_open.push(leader.try_clone()?);
        Ok((leader.into(), follower.into()))
    }
}

fn start_process(layout: &Layout, canary: &str, in_own_group: bool) -> Result<Child> {
    // Use up the low ids, so that this one names no process in a sandbox's own namespace.
    for _ in 0..32 {
        let _ = std::thread::spawn(|| ()).join();
    }
    let script = Script::unwitnessed(vec![Action::Sleep {}]);
    let mut command = Command::new(layout.program());
    command
        .arg0(blackwall_probes::NAME)
        .args([&script.to_argument(), canary])
        .env_clear()
        .env("SECRET", canary);
    command
        .current_dir(layout.home())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    if in_own_group {
        command.process_group(0);
    }
    let mut process = command.spawn()?;
    let ready = process.stdout.as_mut().context("no pipe")?.read(&mut [0])?;
    ensure!(ready == 1, "the host process did not start");
    Ok(process)
}
