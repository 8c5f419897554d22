//! A granted Unix socket, reached by its path at each connection, so that its service may restart.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use blackwall_paths::files::{HANDLE, kind_of, open_real, path_of};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};

use super::connection::{CONNECTION_LIMIT, Context};

/// The kernel passes at most this many descriptors in one message.
const DESCRIPTORS: usize = 253;

pub async fn serve(listener: UnixListener, target: PathBuf, context: Context) -> io::Result<()> {
    let spawn_for = |client: UnixStream| {
        if let Some(context) = context.with_slot() {
            let target = target.clone();
            tokio::spawn(async move {
                let (server, _slot) = (connect(&target).await?, context);
                tokio::try_join!(one_way(&client, &server), one_way(&server, &client))
            });
        }
    };
    context.accept_until_stopped(|| listener.accept(), &spawn_for).await;
    // A command can connect, send and exit before it is even noticed.
    for client in listener.into_std()?.incoming().map_while(Result::ok).take(CONNECTION_LIMIT) {
        client.set_nonblocking(true)?;
        spawn_for(UnixStream::from_std(client)?);
    }
    Ok(())
}

/// Another sandbox may have put a link there since the launch.
async fn connect(target: &Path) -> io::Result<UnixStream> {
    let socket = open_real(target, HANDLE)?;
    if !kind_of(&socket)?.is_socket() {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    UnixStream::connect(path_of(&socket)?).await
}

/// Passes on bytes, and the descriptors that come with them.
async fn one_way(from: &UnixStream, to: &UnixStream) -> io::Result<()> {
    loop {
        // A quiet connection holds no buffer.
        from.readable().await?;
        let mut bytes = vec![0; 64 << 10];
        let (count, mut attached) =
            from.async_io(Interest::READABLE, || receive(from, &mut bytes)).await?;
        if count == 0 {
            let _ = net::shutdown(to, Shutdown::Write);
            return Ok(());
        }
        let mut rest = &bytes[..count];
        while !rest.is_empty() {
            rest = &rest[to.async_io(Interest::WRITABLE, || send(to, rest, &attached)).await?..];
            attached.clear();
        }
    }
}

fn receive(from: &UnixStream, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        net::recvmsg(from, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::empty())?;
    let attached = control.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
        _ => Vec::new(),
    });
    Ok((received.bytes, attached.collect()))
}

fn send(to: &UnixStream, bytes: &[u8], attached: &[OwnedFd]) -> io::Result<usize> {
    let attached: Vec<_> = attached.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !attached.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&attached));
    }
    Ok(net::sendmsg(to, &[IoSlice::new(bytes)], &mut control, SendFlags::empty())?)
}
