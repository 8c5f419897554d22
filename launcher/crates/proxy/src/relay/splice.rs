//! Passing bytes on through a pipe, so that they are never copied into this process.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;

use rustix::pipe::{self, PipeFlags, SpliceFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;

const PIPE_SIZE: usize = 1 << 20;
const SPARE_PIPES: usize = 2;

thread_local! {
    /// Only bytes on their way need a pipe, so a quiet connection holds none.
    static SPARE: RefCell<Vec<(OwnedFd, OwnedFd)>> = const { RefCell::new(Vec::new()) };
}

pub async fn pass_on(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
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
