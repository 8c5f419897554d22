//! A WebSocket through the broker. What the client sends is passed on as it is. The server's frames, as in
//! RFC 6455, are searched for tokens and written anew, each piece as soon as it comes.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::scrub::{Masks, Scrubber};

const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const CONTROL: u8 = 0x08;
const CONTINUATION: u8 = 0;
const CONTROL_LIMIT: u64 = 125;

pub async fn relay(client: OnUpgrade, server: OnUpgrade, masks: Arc<Masks>) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) =
        (tokio::io::split(TokioIo::new(client)), tokio::io::split(TokioIo::new(server)));
    let outward = async {
        tokio::io::copy(&mut from_client, &mut to_server).await.and(to_server.shutdown().await)
    };
    tokio::try_join!(outward, inward(from_server, to_client, masks)).map(drop)
}

async fn inward(
    server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    masks: Arc<Masks>,
) -> io::Result<()> {
    let (mut server, mut scrubber, mut kind) =
        (BufReader::new(server), Scrubber::new(masks.clone()), CONTINUATION);
    while !server.fill_buf().await?.is_empty() {
        let (first, second) = (server.read_u8().await?, server.read_u8().await?);
        let mut left = match second {
            126 => server.read_u16().await?.into(),
            127 => server.read_u64().await?,
            short => short.into(),
        };
        // A server never masks, and no extension was agreed on.
        if first & RESERVED != 0 || second > 127 || first & CONTROL != 0 && left > CONTROL_LIMIT {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if first & CONTROL != 0 {
            let mut text = vec![0; left as usize];
            server.read_exact(&mut text).await?;
            send(&mut client, first, &masks.apply(text.into())).await?;
            continue;
        }
        kind = kind.max(first & !FINAL);
        loop {
            let mut piece = Vec::with_capacity(left.min(32 << 10) as usize);
            if left > 0 && (&mut server).take(left).read_buf(&mut piece).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            left -= piece.len() as u64;
            let clean = scrubber.push(Bytes::from(piece));
            if left == 0 && first & FINAL != 0 {
                send(
                    &mut client,
                    FINAL | std::mem::take(&mut kind),
                    &[clean, scrubber.finish()].concat(),
                )
                .await?;
            } else if !clean.is_empty() {
                send(&mut client, std::mem::take(&mut kind), &clean).await?;
            }
            if left == 0 {
                break;
            }
        }
    }
    client.shutdown().await
}

async fn send(client: &mut (impl AsyncWrite + Unpin), first: u8, text: &[u8]) -> io::Result<()> {
    let length = match text.len() {
        short @ ..126 => vec![short as u8],
        medium @ ..=0xffff => [&[126][..], &(medium as u16).to_be_bytes()].concat(),
        long => [&[127][..], &(long as u64).to_be_bytes()].concat(),
    };
    client.write_all(&[&[first][..], &length, text].concat()).await?;
    client.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_is_replaced_across_fragments_and_in_a_ping_between_them() {
        let mut masks = Masks::default();
        masks.add("real-token", "a-stand-in");
        let sent = b"\x01\x07is real\x89\x0areal-token\x80\x07-token.\x82\x00\x81\x04real";
        let mut got = Vec::new();
        inward(&sent[..], &mut got, masks.into()).await.unwrap();
        let expected = b"\x01\x03is \x89\x0aa-stand-in\x80\x0ba-stand-in.\x82\x00\x81\x04real";
        assert_eq!(got.escape_ascii().to_string(), expected.escape_ascii().to_string());
    }
}
