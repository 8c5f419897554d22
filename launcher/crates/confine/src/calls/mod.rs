//! Calling the launcher of a running sandbox, from another command of Blackwall's.

mod guest;

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result};
pub use guest::enter;
#[cfg(target_os = "linux")]
pub(crate) use guest::{Job, Streams};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::channel::Channel;

/// How long either side waits for the other's first word.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    /// The saved grants have changed. The answer lists what could not be followed.
    Reload,
    /// The connection is passed to the first process, which starts a command for it.
    Enter,
}

/// Tells a sandbox that the saved grants have changed. Returns what it could not follow.
pub fn reload(launcher: UnixStream) -> Result<Vec<String>> {
    call(launcher, &Call::Reload).map(|(_, answer)| answer)
}

fn call<T: DeserializeOwned>(launcher: UnixStream, call: &Call) -> Result<(Channel, T)> {
    let channel = Channel::from(OwnedFd::from(launcher));
    channel.set_patience(Some(PATIENCE))?;
    channel.send(call, &[])?;
    let answer = match channel.receive() {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            anyhow::bail!("it does not answer; if it is suspended, `fg` continues it")
        }
        answer => answer?.context("it has ended, or takes no calls from here")?.0,
    };
    channel.set_patience(None)?;
    Ok((channel, answer))
}

/// The next call. No sandbox sees the socket, and one that somehow did is not listened to.
pub(crate) fn accept(listener: &UnixListener) -> io::Result<Option<(Channel, Call)>> {
    let (caller, _) = listener.accept()?;
    #[cfg(target_os = "linux")]
    if !blackwall_sys::inspect::is_peer_beside(std::os::fd::AsFd::as_fd(&caller)) {
        return Ok(None);
    }
    let caller = Channel::from(OwnedFd::from(caller));
    caller.set_patience(Some(PATIENCE))?;
    let call = caller.receive()?;
    caller.set_patience(None)?;
    Ok(call.map(|(call, _)| (caller, call)))
}
