//! What the launcher and the init say to each other. The command never holds either end.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::message::Failure;
use crate::proxy::Door;

const MESSAGE_LIMIT: usize = 16 * 1024;

/// From the init, or from the command's process before it runs the command.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Comes with a socket of the sandbox's network, for the proxy to serve.
    Listening(Door),
    Failed(Failure),
    /// The command was stopped, for want of the terminal or otherwise.
    Stopped {
        wants_terminal: bool,
    },
    /// Something for the user to hear when the run ends.
    Warning(String),
    /// The command ended with this status, and no other process is left.
    Ended(u8),
}

/// From the launcher.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Signal { number: i32, whole_group: bool },
    Resume { with_terminal: bool },
}

pub struct Channel(OwnedFd);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !attached.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(attached));
        }
        let bytes = serde_json::to_vec(message)?;
        net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Returns `None` once the other side has gone.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut bytes = vec![0; MESSAGE_LIMIT];
        let length = match net::recvmsg(
            &self.0,
            &mut [IoSliceMut::new(&mut bytes)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        ) {
            // The other side left a message unread. Its own are still to be had.
            Err(Errno::CONNRESET) => return self.receive(),
            received => received?.bytes,
        };
        if length == 0 {
            return Ok(None);
        }
        let attached = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        Ok(Some((serde_json::from_slice(&bytes[..length])?, attached)))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
