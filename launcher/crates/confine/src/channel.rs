//! What the launcher and the first process say to each other. The command never holds either end.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use blackwall_messages::Failure;
use blackwall_proxy::ListenerKind;
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// From the first process, or from the command's process before it runs the command.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The back end has done what this host might have forbidden.
    Begun {
        is_capable: bool,
    },
    /// Comes with a socket of the sandbox's network, for the proxy to serve.
    Listening(ListenerKind),
    Failed(Failure),
    /// The command was stopped, for want of the terminal or otherwise.
    Stopped {
        wants_terminal: bool,
    },
    /// The answer to [`Order::Halt`]. It says why, if some process may still be running.
    Halted(Result<(), String>),
    /// A placeholder has taken the place of something that the host removed.
    Placeholder(std::ffi::OsString),
    /// The host has removed the repository that this seal was for, so the seal has ended.
    Released(std::ffi::OsString),
    /// Git has changed its private copy of this config. Comes with a file that holds the text as it was
    /// and as it is, with a NUL between.
    Config(std::ffi::OsString),
    /// Something inside listens at this port.
    Listens(u16),
    /// For `exec`. Comes with the master of the command's terminal.
    Terminal,
    /// Something for the user to hear when the run ends.
    Warning(String),
    /// The command ended with this status, and no other process is left.
    Ended(u8),
}

/// From the launcher.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Signal {
        number: i32,
        whole_group: bool,
    },
    /// Let no process run until [`Order::Resume`].
    Halt,
    Resume {
        with_terminal: bool,
    },
    /// Comes with the connection of a `blackwall exec`.
    Admit,
}

/// Each message is its length in two bytes, and then JSON.
pub struct Channel(UnixStream);

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub fn set_patience(&self, time: Option<std::time::Duration>) -> io::Result<()> {
        self.0.set_read_timeout(time)
    }

    /// Shows the other side that this one has gone.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }

    /// Ends both directions, even if another process has a copy of this end.
    #[cfg(target_os = "linux")]
    pub fn close(self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }

    pub fn send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !attached.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(attached));
        }
        let bytes = serde_json::to_vec(message)?;
        let length = u16::try_from(bytes.len()).map_err(io::Error::other)?.to_ne_bytes();
        let parts = [IoSlice::new(&length), IoSlice::new(&bytes)];
        net::sendmsg(&self.0, &parts, &mut control, SendFlags::empty())?;
        Ok(())
    }

    /// Returns `None` once the other side has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut length = [0; 2];
        match net::recvmsg(
            &self.0,
            &mut [IoSliceMut::new(&mut length)],
            &mut control,
            RecvFlags::WAITALL,
        ) {
            Ok(received) if received.bytes == length.len() => {}
            Ok(_) | Err(Errno::CONNRESET) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        let mut bytes = vec![0; u16::from_ne_bytes(length).into()];
        (&self.0).read_exact(&mut bytes)?;
        let attached = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        Ok(Some((serde_json::from_slice(&bytes)?, attached)))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
