//! Accepting the sandbox's connections, and handing each to the code for its protocol.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use blackwall_policy::Destination;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::broker::{self, Broker};
use super::gate::{Denial, Gate, Opened};
use super::resolver::Resolver;
use super::{ListenerKind, SandboxHandle, http, ports, relay, socks};

/// How many connections may be open, and how long each may take to say where it wants to go.
pub const CONNECTION_LIMIT: usize = 4096;
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(30);

/// What all of one sandbox's connections have in common.
pub struct Shared {
    pub gate: Gate,
    pub resolver: Resolver,
    pub handle: SandboxHandle,
    pub broker: Option<Arc<Broker>>,
    /// Whether a task has ended, and so may have left memory to hand back.
    pub task_ended: AtomicBool,
    connection_slots: Arc<Semaphore>,
}

impl Shared {
    pub fn new(gate: Gate, handle: SandboxHandle, broker: Option<Broker>) -> Self {
        Self {
            broker: broker.map(Arc::new),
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

    /// The same for one more connection. `None` if as many are open as may be.
    pub fn with_slot(&self) -> Option<Self> {
        let slot = self.shared.connection_slots.clone().try_acquire_owned();
        let slot = slot.inspect_err(|_| self.shared.gate.report.overloaded()).ok()?;
        Some(Self {
            shared: self.shared.clone(),
            stop: self.stop.clone(),
            _slot: Some(Arc::new(slot)),
        })
    }

    pub async fn accept_until_stopped<Client, Peer, Next>(
        &self,
        accept: impl Fn() -> Next,
        serve: impl Fn(Client),
    ) where
        Next: Future<Output = io::Result<(Client, Peer)>>,
    {
        let mut stop = self.stop.clone();
        loop {
            tokio::select! {
                _ = stop.changed() => return,
                accepted = accept() => match accepted {
                    Ok((client, _)) => serve(client),
                    // Descriptors have run out. Some come back as connections end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
    }

    /// Connects, if the rules allow it. An address of the resolver's stands for its name.
    pub async fn open(&self, destination: Destination, port: u16) -> Result<Opened, Denial> {
        self.shared.gate.open(&self.shared.resolver.name_for(destination), port).await
    }

    /// The broker, if it reads what is sent to this server.
    pub fn broker_for(&self, opened: &Opened) -> Option<Arc<Broker>> {
        self.shared
            .broker
            .clone()
            .filter(|it| it.covers(&opened.permit.destination, opened.permit.port))
    }

    /// Joins a client, which has sent `early` already, to the server that was opened for it.
    pub async fn join(&self, client: TcpStream, early: Vec<u8>, opened: Opened) -> io::Result<()> {
        match self.broker_for(&opened) {
            // Boxed, since an opaque tunnel should not carry this one's state.
            Some(broker) => {
                Box::pin(broker::serve(client, early, opened, broker, self.clone())).await
            }
            None => relay::tunnel(client, early, opened, &self.shared.gate).await,
        }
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
        let serve = async move |context| match kind {
            ListenerKind::Published => ports::lead_in(client, at.port(), context).await,
            ListenerKind::Proxy => detect_protocol(client, context).await,
            _ => forward(client, at, context).await,
        };
        // Past the limit, a tunnel that may be abandoned makes room. Failing that, the new connection is
        // closed at once, and those that are open go on.
        let has_room = context.shared.connection_slots.available_permits() > 0;
        if !has_room && context.shared.gate.half_closed.evict() {
            let mut context = context.clone();
            tokio::spawn(async move {
                let slot = context.shared.connection_slots.clone().acquire_owned().await;
                context._slot = slot.ok().map(Arc::new);
                serve(context).await
            });
        } else if let Some(context) = context.with_slot() {
            tokio::spawn(serve(context));
        }
    };
    context.accept_until_stopped(|| listener.accept(), &spawn_for).await;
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
        Ok(opened) => context.join(client, Vec::new(), opened).await,
        Err(_) => relay::reset_on_close(&client),
    }
}
