//! The sandbox's only way out. It runs in the launcher, and serves listeners that were made inside.

mod addresses;
mod gate;
mod http;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Handle};

use crate::plan::{NetworkRules, PROXY_PORT};
use crate::policy::Destination;
use gate::Gate;

const RELAY_BUFFER: usize = 64 * 1024;

pub struct Proxy {
    runtime: Handle,
    gate: Arc<Gate>,
}

impl Proxy {
    /// Starts the proxy's thread, which lasts as long as the process.
    pub fn start(rules: NetworkRules) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self { runtime: handle, gate: Arc::new(Gate::new(rules)) })
    }

    /// Serves one port of the sandbox's loopback: the proxy's own, or one that leads to the host's.
    pub fn serve(&self, port: u16, listener: std::net::TcpListener) -> Result<()> {
        listener.set_nonblocking(true)?;
        let _context = self.runtime.enter();
        self.runtime.spawn(accept(TcpListener::from_std(listener)?, port, self.gate.clone()));
        Ok(())
    }

    /// One line that sums up what was refused, if anything was.
    pub fn refusals(&self) -> Option<String> {
        self.gate.summary()
    }
}

async fn accept(listener: TcpListener, port: u16, gate: Arc<Gate>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Descriptors have run out. Some come back as connections end.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = client.set_nodelay(true);
        if port == PROXY_PORT {
            tokio::spawn(http::serve(client, gate.clone()));
        } else {
            tokio::spawn(forward(client, port, gate.clone()));
        }
    }
}

async fn forward(client: TcpStream, port: u16, gate: Arc<Gate>) {
    if let Ok(server) = gate.open(&Destination::Name("localhost".into()), port).await {
        relay(client, server).await;
    }
}

/// Copies bytes both ways as they come, for as long as either side sends.
async fn relay<A, B>(mut one: A, mut other: B)
where
    A: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
    B: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
{
    // Either side may hang up, and the other finds out when its connection closes.
    let _ =
        tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, RELAY_BUFFER, RELAY_BUFFER)
            .await;
}
