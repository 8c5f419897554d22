//! The SOCKS5 side of the proxy: CONNECT.

mod request;

use std::io;

use blackwall_policy::Destination;
use request::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Secret;
use super::connection::{Context, HANDSHAKE_LIMIT};
use super::gate::Denial;

pub const VERSION: u8 = 5;
const NO_PASSWORD: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;
const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const UNREACHABLE: u8 = 4;

pub async fn serve(mut client: TcpStream, context: Context) -> io::Result<()> {
    let (request, early) =
        timeout(HANDSHAKE_LIMIT, handshake(&mut client, context.shared.handle.secret.as_ref()))
            .await??;
    let opened = match request {
        Request::Connect(host, port) => match Destination::parse(&host) {
            Ok(destination) => {
                context.open(destination, port).await.map_err(|denial| match denial {
                    Denial::Refused(_) => NOT_ALLOWED,
                    Denial::Unreachable(_) => UNREACHABLE,
                })
            }
            Err(_) => Err(NOT_ALLOWED),
        },
        Request::Unsupported(code) => Err(code),
    };
    let code = opened.as_ref().err().copied().unwrap_or(SUCCEEDED);
    client.write_all(&[VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    let Ok(opened) = opened else { return Ok(()) };
    context.join(client, early, opened).await
}

/// The request, and whatever the client has sent after it.
async fn handshake(
    client: &mut TcpStream,
    secret: Option<&Secret>,
) -> io::Result<(Request, Vec<u8>)> {
    client.read_u8().await?;
    let method = if secret.is_some() { PASSWORD } else { NO_PASSWORD };
    let mut admitted = counted(client).await?.contains(&method);
    client.write_all(&[VERSION, if admitted { method } else { NO_METHOD }]).await?;
    // As RFC 1929 lays it out.
    if let Some(secret) = secret.filter(|_| admitted) {
        client.read_u8().await?;
        admitted = secret.is(&[counted(client).await?, counted(client).await?].join(&b':'));
        client.write_all(&[1, u8::from(!admitted)]).await?;
    }
    let mut bytes = Vec::with_capacity(512);
    while admitted && client.read_buf(&mut bytes).await? > 0 {
        if let Some((request, rest)) = request::parse(&bytes) {
            return Ok((request, rest.to_vec()));
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

/// As many bytes as the first one says.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
