//! The sandbox's only way out. It runs in the launcher, and serves sockets that were made inside.

mod addresses;
mod broker;
mod connection;
mod gate;
mod half_closed;
mod http;
mod lookups;
mod origin_tls;
mod ports;
pub mod question;
mod relay;
mod report;
mod resolver;
mod rules;
mod secret;
pub mod signer;
mod socket_relay;
mod socks;
mod tls;
mod upstream;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use blackwall_messages::say;
use blackwall_plan::NetworkRules;
use blackwall_store::State;
pub use broker::Broker;
use connection::{Context, Shared};
use gate::Gate;
pub use ports::{check_unused, listen_on_host};
pub use report::Summary;
pub use rules::PATIENCE;
pub use secret::Secret;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, UdpSocket, UnixListener};
use tokio::runtime::{self, Handle};
use tokio::sync::watch;
use tokio::time::timeout;
pub use upstream::Upstream;

/// How long the launcher waits, at the end, for bytes that the command has sent to be passed on.
const LAST_BYTES: Duration = Duration::from_secs(1);

/// What a socket that the proxy is to serve is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ListenerKind {
    /// It speaks HTTP and SOCKS.
    Proxy,
    /// It listens inside. Its address says where its connections are meant to go.
    Outbound,
    /// It listens on the host, for a port inside.
    Published,
    /// It takes DNS queries.
    Dns,
    /// It gets the resets by which closed ports inside refuse connections.
    Refusals,
    /// It stands in for the granted Unix socket with this number.
    Relay(usize),
    /// It takes requests for signatures.
    Signer,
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
    ports: ports::Listeners,
}

impl Proxy {
    /// Starts the proxy's thread, which lasts as long as the process.
    pub fn start(
        rules: NetworkRules,
        upstream: Option<Upstream>,
        state: State,
        project: &std::path::Path,
        handle: SandboxHandle,
        broker: Option<Broker>,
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
        let shared = Shared::new(Gate::new(rules, upstream, state, project), handle, broker);
        Ok(Self {
            runtime: spawner,
            shared: Arc::new(shared),
            tasks: watch::Sender::new(()),
            ports: Default::default(),
        })
    }

    fn context(&self) -> Context {
        Context::new(self.shared.clone(), self.tasks.subscribe())
    }

    pub fn serve(&mut self, kind: ListenerKind, socket: OwnedFd) -> Result<()> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let (context, _entered) = (self.context(), self.runtime.enter());
        match kind {
            ListenerKind::Dns => {
                tokio::spawn(resolver::serve(UdpSocket::from_std(socket.into())?, context));
            }
            ListenerKind::Refusals => drop(tokio::spawn(ports::note_refusals(socket, context))),
            _ => self.ports.serve(kind, TcpListener::from_std(socket.into())?, context)?,
        }
        Ok(())
    }

    /// Passes each connection to `listener` on to the socket that is then at the real path `target`.
    pub fn relay(&self, listener: OwnedFd, target: PathBuf) -> Result<()> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        let _entered = self.runtime.enter();
        tokio::spawn(socket_relay::serve(
            UnixListener::from_std(listener.into())?,
            target,
            self.context(),
        ));
        Ok(())
    }

    pub fn sign(&self, listener: OwnedFd, key: Arc<signer::Key>) -> Result<()> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        let _entered = self.runtime.enter();
        tokio::spawn(signer::serve(UnixListener::from_std(listener.into())?, key, self.context()));
        Ok(())
    }

    /// Opens and closes ports as the saved grants now say. Returns what could not be done.
    pub fn follow_saved_ports(&mut self) -> Vec<String> {
        let (context, _entered) = (self.context(), self.runtime.enter());
        self.ports.follow(&context)
    }

    /// Something inside listens at this port.
    pub fn note_listener(&self, port: u16) {
        ports::note_listener(port, &self.shared.gate);
    }

    /// Writes the log's counts, and hands back the memory of connections that have ended.
    pub fn tidy(&self) {
        self.shared.gate.report.log.flush();
        if self.shared.task_ended.swap(false, Ordering::Relaxed) {
            blackwall_sys::process::return_free_memory();
        }
    }

    /// Lets the last connections end. Returns what there is to tell the user.
    pub fn finish(self) -> Summary {
        self.tasks.send_replace(());
        let _ = self.runtime.block_on(async { timeout(LAST_BYTES, self.tasks.closed()).await });
        self.shared.broker.iter().for_each(|it| self.runtime.block_on(it.finish()));
        self.shared.gate.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    /// A failure ends the whole process, so this test starts itself again to have one.
    #[test]
    fn a_proxy_that_fails_ends_the_launcher_and_says_so() {
        const AGAIN: &str = "BLACKWALL_TEST_FAILING_PROXY";
        if let Some(folder) = std::env::var_os(AGAIN) {
            let state = State::at(blackwall_paths::ResolvedPath::of(folder.as_ref()));
            let handle =
                SandboxHandle { sockets_inside: Box::new(|_| panic!("no socket")), secret: None };
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            let rule = blackwall_policy::Rule {
                value: 1,
                origin: blackwall_policy::Reason::Internal.into(),
            };
            let published = [(listener.local_addr().unwrap().port(), rule)].into();
            let rules = NetworkRules { published, ..Default::default() };
            let mut proxy = Proxy::start(rules, None, state, "/".as_ref(), handle, None).unwrap();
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
