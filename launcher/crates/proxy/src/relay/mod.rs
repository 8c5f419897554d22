//! Passing bytes on as they come.

#[cfg(any(test, not(target_os = "linux")))]
mod copy;
#[cfg(target_os = "linux")]
mod splice;

use std::io;
use std::pin::pin;

#[cfg(not(target_os = "linux"))]
use copy::pass_on;
use rustix::net::Shutdown;
#[cfg(target_os = "linux")]
use splice::pass_on;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::connection::HANDSHAKE_LIMIT;
use super::gate::{Gate, Opened};
use super::tls;

/// The client has sent `early` already.
pub async fn tunnel(
    client: TcpStream,
    early: Vec<u8>,
    opened: Opened,
    gate: &Gate,
) -> io::Result<()> {
    let outward = async {
        let first = match &opened.name {
            Some(name) => check_hello(&client, early, name, opened.permit.port, gate).await?,
            None => early,
        };
        send(&opened.server, &first).await?;
        drop(first);
        one_way(&client, &opened.server).await
    };
    let both = async {
        // A server may speak first, so its side does not wait for the client's.
        let (mut outward, mut inward) = (pin!(outward), pin!(one_way(&opened.server, &client)));
        tokio::select! {
            ended = &mut inward => return Some(if ended.is_ok() { outward.await } else { ended }),
            ended = &mut outward => if ended.is_err() { return Some(ended) },
        }
        tokio::select! {
            ended = inward => Some(ended),
            () = gate.half_closed.abandoned(&client) => None,
        }
    };
    let ended = gate.while_allowed(&opened.permit, both).await.flatten();
    ended.unwrap_or_else(|| reset_on_close(&opened.server).and(reset_on_close(&client)))
}

/// A reset discards what is still unsent, and the peer cannot take it for the end of a reply.
pub fn reset_on_close(stream: &TcpStream) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_socket_linger(stream, Some(std::time::Duration::ZERO))?)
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
            gate.report.log.add(name, Some(port), Some(why));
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
    pass_on(from, to).await?;
    // The other side may have gone already.
    let _ = rustix::net::shutdown(to, Shutdown::Write);
    Ok(())
}
