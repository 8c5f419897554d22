//! The command as a job: what it inherits, how it starts, and how its first process attends to it.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use blackwall_messages::{Failure, NOT_CONFINED, NOT_EXECUTABLE, NOT_FOUND};
use blackwall_paths::files::users_umask;
use blackwall_plan::Plan;
use blackwall_sys::signal::{self, Mask, Signal};
use rustix::fs::Mode;
use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde::{Deserialize, Serialize};

use super::channel::{Channel, Event, Order};
use super::terminal::Terminal;

/// The signals that the launcher passes on to the command.
pub const FORWARDED: [Signal; 9] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
    Signal::TSTP,
    Signal::CONT,
];

/// What the launcher started with, for the command to have in its turn.
pub struct Inheritance {
    pub mask: Mask,
    pub open_files: Rlimit,
    pub umask: Mode,
    pub terminal: Option<Terminal>,
    pub limits: OwnLimits,
}

/// The limits that no control group enforces, and the sandbox's own processes must.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OwnLimits {
    pub processes: Option<u64>,
    pub memory: Option<u64>,
    pub milliseconds: Option<u64>,
}

impl Inheritance {
    /// Notes it, and then changes it to what the launcher needs.
    pub fn take(terminal: Option<Terminal>) -> Result<Self> {
        signal::reset(Signal::CHILD);
        let mask = Mask::of(&FORWARDED).block();
        Mask::of(&[Signal::CHILD, Signal::TTOU, Signal::TTIN]).block();
        // Each placeholder and each connection takes a descriptor. A Mac refuses "no limit".
        let open_files = process::getrlimit(Resource::Nofile);
        let current = open_files.maximum.or(open_files.current.max(Some(10240)));
        process::setrlimit(Resource::Nofile, Rlimit { current, ..open_files })?;
        Ok(Self { mask, open_files, umask: users_umask(), terminal, limits: OwnLimits::default() })
    }

    fn restore(&self, plan: &Plan) -> Result<()> {
        std::env::set_current_dir(&plan.project).context("cannot enter the project")?;
        if let Some(terminal) = self.terminal.as_ref().filter(|terminal| terminal.lent_at_once) {
            terminal.lend_to(process::getpid());
        }
        blackwall_sys::descriptors::close_others_on_exec()
            .context("cannot close inherited files; on Linux, Blackwall needs 5.15 or later")?;
        process::setrlimit(Resource::Nofile, self.open_files)?;
        // The first process counts too.
        let processes = self.limits.processes.map(|it| it + 1);
        // The init enforces that limit. This only bounds a burst, and leaves room for what runtimes reserve.
        let data = self.limits.memory.map(|it| it.saturating_add(1 << 30));
        for (resource, limit) in [(Resource::Nproc, processes), (Resource::Data, data)] {
            if let Some(limit) = limit {
                let lower = |now: Option<u64>| Some(now.map_or(limit, |it| it.min(limit)));
                let Rlimit { current, maximum } = process::getrlimit(resource);
                process::setrlimit(
                    resource,
                    Rlimit { current: lower(current), maximum: lower(maximum) },
                )?;
            }
        }
        process::umask(self.umask);
        self.mask.restore();
        Ok(())
    }
}

/// Becomes the command, in a process that is confined already. Returns only if it could not.
pub fn become_command(plan: &Plan, inheritance: &Inheritance) -> anyhow::Error {
    if let Err(error) = inheritance.restore(plan) {
        return error;
    }
    let variables = plan.environment.iter().map(|(name, rule)| (name, &rule.value));
    let program = &plan.command[0];
    let error = Command::new(program).args(&plan.command[1..]).env_clear().envs(variables).exec();
    let program = program.display();
    let (status, message) = match error.kind() {
        ErrorKind::NotFound => (
            NOT_FOUND,
            format!(
                "`{program}` was not found in the sandbox; check the name, or add -r for the folder that holds it or its interpreter"
            ),
        ),
        _ => (
            NOT_EXECUTABLE,
            format!("cannot run `{program}`: {error}; check that it is a program, and executable"),
        ),
    };
    Failure { status, message }.into()
}

/// Forks, and names the cause if the user may have no more processes.
pub fn fork() -> Result<Option<Pid>> {
    blackwall_sys::process::fork().map_err(explain_fork)
}

pub fn explain_fork(error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::WouldBlock => Failure {
            status: NOT_CONFINED,
            message: "no more processes may be started; end some, or raise `ulimit -u` or --max-processes".into(),
        }
        .into(),
        _ => error.into(),
    }
}

/// Tells the launcher, and ends this process.
pub fn fail(error: anyhow::Error, channel: &Channel) -> ! {
    let _ = channel.send(&Event::Failed(Failure::of(error, NOT_CONFINED)), &[]);
    blackwall_sys::process::exit_child(NOT_CONFINED)
}

/// A reader of the command's output must not be kept waiting by the first process.
pub fn let_go_of_streams() -> Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&nothing).and(dup2_stdout(&nothing)).and(dup2_stderr(&nothing))?)
}

/// Reaps every orphan. Returns the command's status once it has ended.
pub fn reap(command: Pid, channel: &Channel) -> Result<Option<u8>> {
    while let Some((pid, status)) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
        match status.stopping_signal().map(Signal::from_named_raw) {
            _ if pid != command => {}
            Some(signal) => {
                let wants_terminal = matches!(signal, Some(Signal::TTIN | Signal::TTOU));
                channel.send(&Event::Stopped { wants_terminal }, &[])?;
            }
            None => return Ok(status_of(status)),
        }
    }
    Ok(None)
}

pub fn obey(order: Order, command: Pid, inheritance: &Inheritance) {
    let (signal, whole_group) = match order {
        Order::Signal { number, whole_group } => (Signal::from_named_raw(number), whole_group),
        // That is all that a back end can do without a process namespace.
        Order::Halt => (Some(Signal::STOP), true),
        Order::Admit => return,
        Order::Resume { with_terminal } => {
            if let Some(terminal) = inheritance.terminal.as_ref().filter(|_| with_terminal) {
                terminal.lend_to(command);
            }
            (Some(Signal::CONT), true)
        }
    };
    // The command may have just ended, or left its group.
    if let Some(signal) = signal
        && !(whole_group && process::kill_process_group(command, signal).is_ok())
    {
        let _ = process::kill_process(command, signal);
    }
}

/// The status as a shell gives it.
pub fn status_of(status: WaitStatus) -> Option<u8> {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))?.try_into().ok()
}
