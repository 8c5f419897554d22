//! The sandbox's only way out. It runs in the launcher, and serves sockets that were made inside.

mod addresses;
mod alert;
mod gate;
mod http;
mod lookups;
pub mod question;
mod relay;
mod resolver;
mod rules;
mod secret;
mod socks;
mod tls;
mod upstream;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use blackwall_messages::say;
use blackwall_plan::NetworkRules;
use blackwall_policy::Destination;
use blackwall_store::State;
use gate::Gate;
use resolver::Resolver;
pub use rules::PATIENCE;
pub use secret::Secret;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio::runtime::{self, Handle};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
pub use upstream::Upstream;

/// How many connections may be open, and how long each may take to say where it wants to go.
const CONNECTION_LIMIT: usize = 4096;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(30);
/// How long the launcher waits, at the end, for bytes that the command has sent to be passed on.
const LAST_BYTES: Duration = Duration::from_secs(1);

/// What a socket that the proxy is to serve is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ListenerKind {
    /// It speaks HTTP and SOCKS.
    Proxy,
    /// It listens inside. Its address says where its connections are meant to go.
    Outbound,
    /// It listens on the host, for the same port inside.
    Published,
    /// It takes DNS queries.
    Dns,
}

/// Makes a TCP socket on the sandbox's network: one for IPv6 if it is given true.
pub type SocketsInside = Box<dyn Fn(bool) -> io::Result<OwnedFd> + Send + Sync>;

/// How the proxy and one sandbox know each other.
pub struct SandboxHandle {
    pub sockets_inside: SocketsInside,
    /// What a client must give, where the proxy's port is not the sandbox's alone.
    pub secret: Option<Secret>,
}

pub struct Proxy {
    runtime: Handle,
    shared: Arc<Shared>,
    /// Every task that serves the sandbox holds a receiver. Sending tells the listeners to stop.
    tasks: watch::Sender<()>,
}

struct Shared {
    gate: Gate,
    resolver: Resolver,
    handle: SandboxHandle,
    room: Arc<Semaphore>,
    was_busy: AtomicBool,
}

/// What each task holds.
#[derive(Clone)]
struct Serving {
    shared: Arc<Shared>,
    stop: watch::Receiver<()>,
    /// A connection's share of the limit.
    _place: Option<Arc<tokio::sync::OwnedSemaphorePermit>>,
}

impl Proxy {
    /// Starts the proxy's thread, which lasts as long as the process.
    pub fn start(
        rules: NetworkRules,
        upstream: Option<Upstream>,
        state: State,
        project: &std::path::Path,
        handle: SandboxHandle,
    ) -> Result<Self> {
        // The kernel ends the sandbox with the launcher, so nothing runs on behind a dead proxy.
        std::panic::set_hook(Box::new(|panic| {
            say(format_args!(
                "the proxy failed, so the sandbox was ended; please report this: {panic}"
            ));
            std::process::abort();
        }));
        let runtime =
            runtime::Builder::new_current_thread().enable_all().max_blocking_threads(64).build()?;
        let spawner = runtime.handle().clone();
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        let shared = Shared {
            gate: Gate::new(rules, upstream, state, project),
            resolver: Resolver::default(),
            handle,
            room: Arc::new(Semaphore::new(CONNECTION_LIMIT)),
            was_busy: AtomicBool::new(false),
        };
        Ok(Self { runtime: spawner, shared: Arc::new(shared), tasks: watch::Sender::new(()) })
    }

    pub fn serve(&self, kind: ListenerKind, socket: OwnedFd) -> Result<()> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let _context = self.runtime.enter();
        let serving =
            Serving { shared: self.shared.clone(), stop: self.tasks.subscribe(), _place: None };
        match kind {
            ListenerKind::Dns => {
                tokio::spawn(resolver::serve(UdpSocket::from_std(socket.into())?, serving))
            }
            _ => tokio::spawn(accept(TcpListener::from_std(socket.into())?, kind, serving)),
        };
        Ok(())
    }

    /// Hands back the memory of connections that have ended since the last call.
    pub fn tidy(&self) {
        if self.shared.was_busy.swap(false, Ordering::Relaxed) {
            blackwall_sys::process::return_free_memory();
        }
    }

    /// Lets the last connections end. Returns a line that sums up what was refused, if anything was.
    pub fn finish(self) -> Option<String> {
        self.tasks.send_replace(());
        let _ = self.runtime.block_on(async { timeout(LAST_BYTES, self.tasks.closed()).await });
        self.shared.gate.summary()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.shared.was_busy.store(true, Ordering::Relaxed);
    }
}

impl Serving {
    /// Connects, if the rules allow it. An address of the resolver's stands for its name.
    async fn open(
        &self,
        destination: Destination,
        port: u16,
    ) -> Result<gate::Opened, gate::Denial> {
        self.shared.gate.open(&self.shared.resolver.name_for(destination), port).await
    }

    fn socket_inside(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(
            (self.shared.handle.sockets_inside)(address.is_ipv6())?.into(),
        ))
    }
}

async fn accept(listener: TcpListener, kind: ListenerKind, serving: Serving) -> io::Result<()> {
    let at = listener.local_addr()?;
    // Each connection inherits this.
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    let take_on = |client: TcpStream| {
        // Past the limit a connection is closed at once, and those that are open go on.
        let Ok(place) = serving.shared.room.clone().try_acquire_owned() else {
            return serving.shared.gate.note_overload();
        };
        let mut serving = serving.clone();
        serving._place = Some(Arc::new(place));
        alert::stay_awake();
        match kind {
            ListenerKind::Published => tokio::spawn(publish(client, at.port(), serving)),
            ListenerKind::Proxy => tokio::spawn(greet(client, serving)),
            _ => tokio::spawn(forward(client, at, serving)),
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
    for client in listener.into_std()?.incoming().map_while(Result::ok).take(CONNECTION_LIMIT) {
        client.set_nonblocking(true)?;
        take_on(TcpStream::from_std(client)?);
    }
    Ok(())
}

/// SOCKS and HTTP share a port, and differ in their first byte.
async fn greet(client: TcpStream, serving: Serving) -> io::Result<()> {
    let mut first = [0];
    timeout(HANDSHAKE_LIMIT, client.peek(&mut first)).await??;
    if first == [socks::VERSION] {
        return socks::serve(client, serving).await;
    }
    http::serve(client, serving).await;
    Ok(())
}

/// Serves a program that knows of no proxy.
async fn forward(client: TcpStream, at: SocketAddr, serving: Serving) -> io::Result<()> {
    match serving.open(Destination::Address(at.ip()), at.port()).await {
        Ok(opened) => relay::tunnel(client, Vec::new(), opened, &serving.shared.gate).await,
        // A reset, so that the program does not take it for an empty reply.
        Err(_) => Ok(rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO))?),
    }
}

async fn publish(client: TcpStream, port: u16, serving: Serving) -> io::Result<()> {
    for address in
        [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()]
    {
        if let Ok(server) = serving.socket_inside(address)?.connect(address).await {
            server.set_nodelay(true)?;
            return relay::both_ways(client, server).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A failure ends the whole process, so this test starts itself again to have one.
    #[test]
    fn a_proxy_that_fails_ends_the_launcher_and_says_so() {
        const AGAIN: &str = "BLACKWALL_TEST_FAILING_PROXY";
        if let Some(folder) = std::env::var_os(AGAIN) {
            let state = State::at(blackwall_paths::ResolvedPath::of(folder.as_ref()));
            let handle =
                SandboxHandle { sockets_inside: Box::new(|_| panic!("no socket")), secret: None };
            let proxy =
                Proxy::start(NetworkRules::default(), None, state, "/".as_ref(), handle).unwrap();
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            proxy.serve(ListenerKind::Published, listener.into()).unwrap();
            return drop(client.peek(&mut [0]));
        }
        let folder = tempfile::tempdir().unwrap();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.arg("a_proxy_that_fails").env(AGAIN, folder.path()).current_dir(&folder);
        let output = again.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("the proxy failed, so the sandbox was ended"), "{said}");
        assert_eq!(output.status.code(), None);
    }
}
