//! Passing bytes on through a buffer, where the kernel cannot splice.

use std::io;

use tokio::net::TcpStream;

use super::{receive, send};

pub async fn pass_on(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    loop {
        // A quiet connection holds no buffer.
        from.readable().await?;
        let mut bytes = Vec::with_capacity(128 << 10);
        if receive(from, &mut bytes).await? == 0 {
            return Ok(());
        }
        send(to, &bytes).await?;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn every_byte_is_passed_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let pair = async || {
            let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            (near, listener.accept().await.unwrap().0)
        };
        let ((mut sender, from), (to, mut reader)) = (pair().await, pair().await);
        let sent: Vec<_> = (0..5_000_000_u32).map(|number| (number % 251) as u8).collect();
        let mut received = vec![0; sent.len()];
        let sending = async { sender.write_all(&sent).await.and(sender.shutdown().await) };
        tokio::try_join!(sending, pass_on(&from, &to), reader.read_exact(&mut received)).unwrap();
        assert!(received == sent);
    }
}
