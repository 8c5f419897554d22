//! Passing bytes on as they come, through a pipe, so that they are never copied into this process.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;

use rustix::net::Shutdown;
use rustix::pipe::{self, PipeFlags, SpliceFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::gate::{Gate, Opened};
use super::{HANDSHAKE_LIMIT, tls};

const PIPE_SIZE: usize = 1 << 20;
const SPARE_PIPES: usize = 2;

thread_local! {
    /// Only bytes on their way need a pipe, so a quiet connection holds none.
    static SPARE: RefCell<Vec<(OwnedFd, OwnedFd)>> = const { RefCell::new(Vec::new()) };
}

/// Joins a client, which has sent `early` already, to the server that was opened for it.
pub async fn tunnel(
    client: TcpStream,
    early: Vec<u8>,
    opened: Opened,
    gate: &Gate,
) -> io::Result<()> {
    let outward = async {
        let first = match &opened.name {
            Some(name) => check_hello(&client, early, name, opened.port, gate).await?,
            None => early,
        };
        send(&opened.server, &first).await?;
        drop(first);
        one_way(&client, &opened.server).await
    };
    // A server may speak first, so its side does not wait for the client's.
    tokio::try_join!(outward, one_way(&opened.server, &client)).map(drop)
}

pub async fn both_ways(one: TcpStream, other: TcpStream) -> io::Result<()> {
    tokio::try_join!(one_way(&one, &other), one_way(&other, &one)).map(drop)
}

/// Holds the client's first bytes back until it is clear that they ask for no other TLS server.
async fn check_hello(
    client: &TcpStream,
    mut first: Vec<u8>,
    name: &str,
    port: u16,
    gate: &Gate,
) -> io::Result<Vec<u8>> {
    if first.is_empty() && receive(client, &mut first).await? == 0 {
        return Ok(first);
    }
    let mut hello = tls::Hello::default();
    let read = async {
        let mut seen = 0;
        loop {
            let verdict = hello.take(&first[seen..], name);
            seen = first.len();
            match verdict {
                Some(verdict) => return io::Result::Ok(verdict),
                None if receive(client, &mut first).await? == 0 => {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                None => {}
            }
        }
    };
    match tokio::time::timeout(HANDSHAKE_LIMIT, read).await?? {
        Ok(()) => Ok(first),
        Err(why) => {
            gate.note_bad_hello(name, port, why);
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }
}

async fn receive(from: &TcpStream, bytes: &mut Vec<u8>) -> io::Result<usize> {
    from.async_io(Interest::READABLE, || {
        bytes.reserve(4096);
        Ok(rustix::io::read(from, rustix::buffer::spare_capacity(bytes))?)
    })
    .await
}

async fn send(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes =
            &bytes[to.async_io(Interest::WRITABLE, || Ok(rustix::io::write(to, bytes)?)).await?..];
    }
    Ok(())
}

/// Ends when `from` has no more to send, and tells `to` so. The other way may go on.
async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let flags = SpliceFlags::NONBLOCK | SpliceFlags::MOVE;
    loop {
        let fill = || {
            let pipe = take_pipe()?;
            match pipe::splice(from, None, &pipe.1, None, PIPE_SIZE, flags) {
                Ok(count) => Ok((pipe, count)),
                Err(error) => {
                    give_back(pipe);
                    Err(error.into())
                }
            }
        };
        let (pipe, count) = from.async_io(Interest::READABLE, fill).await?;
        let mut left = count;
        while left > 0 {
            left -= to
                .async_io(Interest::WRITABLE, || {
                    Ok(pipe::splice(&pipe.0, None, to, None, left, flags)?)
                })
                .await?;
        }
        give_back(pipe);
        if count == 0 {
            // The other side may have gone already.
            let _ = rustix::net::shutdown(to, Shutdown::Write);
            return Ok(());
        }
    }
}

fn take_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    if let Some(pipe) = SPARE.with_borrow_mut(Vec::pop) {
        return Ok(pipe);
    }
    let pipe = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // Past the user's allowance it stays small, which is only slower.
    let _ = pipe::fcntl_setpipe_size(&pipe.1, PIPE_SIZE);
    Ok(pipe)
}

/// The pipe must be empty.
fn give_back(pipe: (OwnedFd, OwnedFd)) {
    SPARE.with_borrow_mut(|spare| spare.extend((spare.len() < SPARE_PIPES).then_some(pipe)));
}
