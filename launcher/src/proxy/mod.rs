//! The sandbox's only way out. It runs in the launcher, and serves listeners that were made inside.

mod addresses;
mod gate;
mod http;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Handle};
use tokio::sync::watch;

use crate::plan::{NetworkRules, PROXY_PORT};
use crate::policy::Destination;
use gate::Gate;

const RELAY_BUFFER: usize = 64 * 1024;
/// How long the launcher waits, at the end, for bytes that the command has sent to be passed on.
const LAST_BYTES: Duration = Duration::from_secs(1);

pub struct Proxy {
    runtime: Handle,
    gate: Arc<Gate>,
    /// Every task that serves the sandbox holds a receiver. Sending tells the listeners to stop.
    tasks: watch::Sender<()>,
}

/// What each task holds.
#[derive(Clone)]
struct Serving {
    gate: Arc<Gate>,
    stop: watch::Receiver<()>,
}

impl Proxy {
    /// Starts the proxy's thread, which lasts as long as the process.
    pub fn start(rules: NetworkRules) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self {
            runtime: handle,
            gate: Arc::new(Gate::new(rules)),
            tasks: watch::Sender::new(()),
        })
    }

    /// Serves one port of the sandbox's loopback: the proxy's own, or one that leads to the host's.
    pub fn serve(&self, port: u16, listener: std::net::TcpListener) -> Result<()> {
        listener.set_nonblocking(true)?;
        let _context = self.runtime.enter();
        let serving = Serving { gate: self.gate.clone(), stop: self.tasks.subscribe() };
        self.runtime.spawn(accept(TcpListener::from_std(listener)?, port, serving));
        Ok(())
    }

    /// Lets the last connections end. Returns a line that sums up what was refused, if anything was.
    pub fn finish(self) -> Option<String> {
        self.tasks.send_replace(());
        let _ = self
            .runtime
            .block_on(async { tokio::time::timeout(LAST_BYTES, self.tasks.closed()).await });
        self.gate.summary()
    }
}

async fn accept(listener: TcpListener, port: u16, serving: Serving) -> std::io::Result<()> {
    let take_on = |client: TcpStream| {
        let _ = client.set_nodelay(true);
        match port {
            PROXY_PORT => tokio::spawn(http::serve(client, serving.clone())),
            _ => tokio::spawn(forward(client, port, serving.clone())),
        };
    };
    let mut stop = serving.stop.clone();
    loop {
        tokio::select! {
            _ = stop.changed() => break,
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => take_on(client),
                // Descriptors have run out. Some come back as connections end.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
    // A command can connect, send and exit before it is even noticed.
    for client in listener.into_std()?.incoming().map_while(Result::ok) {
        client.set_nonblocking(true)?;
        take_on(TcpStream::from_std(client)?);
    }
    Ok(())
}

async fn forward(client: TcpStream, port: u16, serving: Serving) {
    if let Ok(server) = serving.gate.open(&Destination::Name("localhost".into()), port).await {
        relay(client, server, serving).await;
    }
}

/// Copies bytes both ways as they come, for as long as either side sends.
async fn relay<A, B>(mut one: A, mut other: B, _serving: Serving)
where
    A: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    B: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
{
    // Either side may hang up, and the other finds out when its connection closes.
    let _ =
        tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, RELAY_BUFFER, RELAY_BUFFER)
            .await;
}
