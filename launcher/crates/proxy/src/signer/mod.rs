//! The signer: an SSH agent inside that signs for git with the user's one key, and does nothing else.

pub mod gpg_helper;
mod key;
mod request;

use std::io;
use std::sync::Arc;

pub use key::Key;
use request::{Request, with_length};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::connection::Context;

/// What a run's record calls the key.
pub const NAME: &str = "your signing key";
const FAILURE: u8 = 5;
const SUCCESS: u8 = 6;
const MESSAGE_LIMIT: u32 = 1 << 20;
const CLIENT_LIMIT: usize = 32;

pub(super) async fn serve(listener: UnixListener, key: Arc<Key>, context: Context) {
    let room = Arc::new(Semaphore::new(CLIENT_LIMIT));
    let spawn_for = |client| {
        if let Ok(place) = room.clone().try_acquire_owned() {
            let (key, context) = (key.clone(), context.clone());
            tokio::spawn(async move { (converse(client, key, context).await, place) });
        }
    };
    context.accept_until_stopped(|| listener.accept(), spawn_for).await
}

async fn converse(mut client: UnixStream, key: Arc<Key>, context: Context) -> io::Result<()> {
    while let length @ ..=MESSAGE_LIMIT = client.read_u32().await? {
        let mut message = vec![0; length as usize];
        client.read_exact(&mut message).await?;
        let key = key.clone();
        let signs =
            matches!(request::parse(&message), Request::SignDigest(_) | Request::SignObject(_));
        // The user may have to touch a device, or give a passphrase.
        let answer = tokio::task::spawn_blocking(move || match request::parse(&message) {
            Request::List => Ok(key.listing()),
            Request::SignDigest(public) => key.sign_digest(public, &message),
            Request::SignObject(object) => {
                key.sign_object(object).map(|it| [&[SUCCESS][..], &it].concat())
            }
            Request::Unknown => Ok(vec![FAILURE]),
            Request::Refused(why) => anyhow::bail!(why),
        });
        let answer = answer.await?;
        if signs && answer.is_ok() {
            context.shared.gate.report.used(NAME);
        }
        let answer = answer.unwrap_or_else(|why| {
            context.shared.gate.report.not_signed(&format!("{why:#}"));
            vec![FAILURE]
        });
        client.write_all(&with_length(&answer)).await?;
    }
    Ok(())
}

/// Sends one message to an agent, and returns its answer.
fn ask(socket: &std::path::Path, message: &[u8]) -> io::Result<Vec<u8>> {
    use std::io::{Read, Write};

    let (mut agent, mut length) = (std::os::unix::net::UnixStream::connect(socket)?, [0; 4]);
    agent.write_all(&with_length(message))?;
    agent.read_exact(&mut length)?;
    let mut answer = Vec::new();
    Read::take(agent, u32::from_be_bytes(length).min(MESSAGE_LIMIT).into())
        .read_to_end(&mut answer)?;
    Ok(answer)
}
