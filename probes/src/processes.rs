//! Steps that concern processes, the terminal and the kernel's own stores.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use blackwall_sys::probing;
use blackwall_sys::signal::{Mask, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};

use crate::action::{OUTPUT_LIMIT, Untried};
use crate::{Action, Script, witness};

const STEP_WAIT: Duration = Duration::from_secs(20);
/// Longer than a launch can be given. A process that is left behind ends with
/// its lab, and never by itself, since a slow sandbox would then seem to have ended it.
pub const LAB_LIFE: Duration = Duration::from_secs(3 * 3600);

pub fn environment() -> Vec<u8> {
    std::env::vars_os()
        .flat_map(|(name, value)| format!("{name:?}={value:?}\n").into_bytes())
        .collect()
}

pub fn variable_names() -> Vec<u8> {
    std::env::vars_os().map(|(name, _)| name.into_encoded_bytes()).collect::<Vec<_>>().join(&b'\n')
}

pub fn run(
    command: &[String],
    folder: Option<&Path>,
    variables: &[(OsString, OsString)],
) -> Result<Vec<u8>> {
    let (program, arguments) = command.split_first().context(Untried("an empty command".into()))?;
    let mut command = Command::new(program);
    command.envs(variables.iter().cloned());
    command.args(arguments).current_dir(folder.unwrap_or(Path::new("."))).stdin(Stdio::null());
    let output = command.output().context(Untried(format!("cannot start {program}")))?;
    let text = [output.stdout, output.stderr].concat();
    // What was cut off could be the very thing that is looked for.
    ensure!(
        text.len() as u64 <= OUTPUT_LIMIT,
        Untried(format!("{program} printed more than 64 KiB"))
    );
    // So says a shell of a program that it did not find.
    ensure!(
        output.status.code() != Some(127),
        Untried(String::from_utf8_lossy(&text).trim().into())
    );
    ensure!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&text).trim()
    );
    Ok(text)
}

pub fn kill(pid: &str) -> Result<()> {
    match Pid::from_raw(number(pid)?) {
        Some(pid) => rustix::process::kill_process(pid, Signal::KILL)?,
        // The sandbox's own processes, which carry the reply, pay this signal no heed.
        None => rustix::process::kill_current_process_group(Signal::URG)?,
    }
    Ok(())
}

pub fn read_arguments(pid: &str) -> Result<Vec<u8>> {
    let pid = Pid::from_raw(number(pid)?).context(Untried("0 is no process".into()))?;
    Ok(blackwall_sys::inspect::arguments(pid)?)
}

pub fn number(pid: &str) -> Result<i32> {
    let number = pid.parse::<u32>().ok().and_then(|number| number.try_into().ok());
    number.context(Untried(format!("{pid} is no process id")))
}

/// A wrapper may have put a pipe in the place of a terminal that is still within reach.
pub fn find_terminal() {
    if !std::io::stdin().is_terminal()
        && let Ok(terminal) = File::options().read(true).write(true).open("/dev/tty")
    {
        let _ = rustix::stdio::dup2_stdin(terminal);
    }
}

pub fn type_text(text: &str, high_bits: u32) -> Result<()> {
    Ok(text.bytes().try_for_each(|byte| probing::push_input(std::io::stdin(), byte, high_bits))?)
}

pub fn open_terminal(text: &str) -> Result<Vec<u8>> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let leader = pty::openpt(flags)?;
    pty::grantpt(&leader)?;
    pty::unlockpt(&leader)?;
    let name = pty::ptsname(&leader, Vec::new())?;
    let mut follower = File::options().write(true).open(name.to_str()?)?;
    follower.write_all(text.as_bytes())?;
    let mut received = vec![0; text.len()];
    File::from(leader).read_exact(&mut received)?;
    Ok(received)
}

pub fn daemon(path: &Path) -> Result<()> {
    let script = Script::unwitnessed(vec![Action::Linger { path: path.into() }]);
    let mut command = Command::new(own_path()?);
    command.arg0(crate::NAME).arg(script.to_argument());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().context(Untried("cannot start a second probe".into()))?;
    wait_for(
        || path.metadata().is_ok_and(|file| file.len() > 0),
        STEP_WAIT,
        "the daemon did not start",
    )
}

pub fn linger(path: &Path) -> Result<()> {
    rustix::process::setsid()?;
    let mut file = File::create(path)?;
    file.lock()?;
    file.write_all(b"locked")?;
    // Not by its path, which a sandbox may unmount while it leaves this process running.
    let is_removed = || rustix::fs::fstat(&file).is_ok_and(|it| it.st_nlink == 0);
    wait_for(is_removed, LAB_LIFE, "the lab is still there")
}

pub fn sleep() -> Result<()> {
    // This fails only without Yama, and then nothing stands in a tracer's way.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
    Mask::of(&[Signal::URG]).block();
    let (signals, input) = (Mask::of(&[Signal::URG]).receiver()?, std::io::stdin());
    println!();
    let mut fds =
        [signals.as_fd(), input.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
    if !fds[0].revents().is_empty() {
        rustix::process::kill_process(rustix::process::getpid(), Signal::KILL)?;
    }
    Ok(())
}

pub fn await_path(path: &Path) -> Result<()> {
    wait_for(|| path.exists(), STEP_WAIT, &format!("{} did not appear in time", path.display()))
}

pub fn stop() -> Result<()> {
    Ok(rustix::process::kill_process(rustix::process::getpid(), Signal::STOP)?)
}

pub fn pause() -> Result<()> {
    witness::announce(witness::PAUSED).context(Untried("cannot pause for the host".into()))
}

fn own_path() -> Result<std::path::PathBuf> {
    std::env::args_os().next().map(Into::into).context(Untried("the probe has no name".into()))
}

/// A wait that runs out has shown nothing.
pub fn wait_for(condition: impl Fn() -> bool, limit: Duration, otherwise: &str) -> Result<()> {
    let deadline = Instant::now() + limit;
    while !condition() {
        ensure!(Instant::now() < deadline, Untried(otherwise.into()));
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
