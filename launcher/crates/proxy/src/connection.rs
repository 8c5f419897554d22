//! Accepting the sandbox's connections, and handing each to the code for its protocol.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use blackwall_policy::Destination;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::gate::{Denial, Gate, Opened};
use super::resolver::Resolver;
use super::{ListenerKind, SandboxHandle, http, relay, socks};

/// How many connections may be open, and how long each may take to say where it wants to go.
pub const CONNECTION_LIMIT: usize = 4096;
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(30);

/// What all of one sandbox's connections have in common.
pub struct Shared {
    pub gate: Gate,
    pub resolver: Resolver,
    pub handle: SandboxHandle,
    /// Whether a task has ended, and so may have left memory to hand back.
    pub task_ended: AtomicBool,
    connection_slots: Arc<Semaphore>,
}

impl Shared {
    pub fn new(gate: Gate, handle: SandboxHandle) -> Self {
        Self {
            gate,
            resolver: Resolver::default(),
            handle,
            task_ended: AtomicBool::new(false),
            connection_slots: Arc::new(Semaphore::new(CONNECTION_LIMIT)),
        }
    }
}

/// What each task holds. The proxy has finished when the last is dropped.
#[derive(Clone)]
pub struct Context {
    pub shared: Arc<Shared>,
    pub stop: watch::Receiver<()>,
    /// A connection's share of the limit.
    _slot: Option<Arc<OwnedSemaphorePermit>>,
}

impl Drop for Context {
    fn drop(&mut self) {
        self.shared.task_ended.store(true, Ordering::Relaxed);
    }
}

impl Context {
    pub fn new(shared: Arc<Shared>, stop: watch::Receiver<()>) -> Self {
        Self { shared, stop, _slot: None }
    }

    /// Connects, if the rules allow it. An address of the resolver's stands for its name.
    pub async fn open(&self, destination: Destination, port: u16) -> Result<Opened, Denial> {
        self.shared.gate.open(&self.shared.resolver.name_for(destination), port).await
    }

    pub fn socket_inside(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(
            (self.shared.handle.sockets_inside)(address.is_ipv6())?.into(),
        ))
    }
}

pub async fn accept(listener: TcpListener, kind: ListenerKind, context: Context) -> io::Result<()> {
    let at = listener.local_addr()?;
    // Each connection inherits this.
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    let spawn_for = |client: TcpStream| {
        // Past the limit a connection is closed at once, and those that are open go on.
        let Ok(slot) = context.shared.connection_slots.clone().try_acquire_owned() else {
            return context.shared.gate.report.overloaded();
        };
        let mut context = context.clone();
        context._slot = Some(Arc::new(slot));
        match kind {
            ListenerKind::Published => tokio::spawn(publish(client, at.port(), context)),
            ListenerKind::Proxy => tokio::spawn(detect_protocol(client, context)),
            _ => tokio::spawn(forward(client, at, context)),
        };
    };
    let mut stop = context.stop.clone();
    loop {
        tokio::select! {
            _ = stop.changed() => break,
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => spawn_for(client),
                // Descriptors have run out. Some come back as connections end.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
    // A command can connect, send and exit before it is even noticed.
    for client in listener.into_std()?.incoming().map_while(Result::ok).take(CONNECTION_LIMIT) {
        client.set_nonblocking(true)?;
        spawn_for(TcpStream::from_std(client)?);
    }
    Ok(())
}

/// SOCKS and HTTP share a port, and differ in their first byte.
async fn detect_protocol(client: TcpStream, context: Context) -> io::Result<()> {
    let mut first = [0];
    timeout(HANDSHAKE_LIMIT, client.peek(&mut first)).await??;
    if first == [socks::VERSION] {
        return socks::serve(client, context).await;
    }
    http::serve(client, context).await;
    Ok(())
}

/// Serves a program that knows of no proxy.
async fn forward(client: TcpStream, at: SocketAddr, context: Context) -> io::Result<()> {
    match context.open(Destination::Address(at.ip()), at.port()).await {
        Ok(opened) => relay::tunnel(client, Vec::new(), opened, &context.shared.gate).await,
        Err(_) => relay::reset_on_close(&client),
    }
}

async fn publish(client: TcpStream, port: u16, context: Context) -> io::Result<()> {
    for address in
        [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()]
    {
        if let Ok(server) = context.socket_inside(address)?.connect(address).await {
            server.set_nodelay(true)?;
            return relay::both_ways(client, server).await;
        }
    }
    Ok(())
}
