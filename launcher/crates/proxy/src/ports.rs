//! The ports that lead between the host's loopback and the sandbox's, and hints at those that are missing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use blackwall_plan::{Decision, PROXY_PORT};
use blackwall_policy::Destination;
use rustix::net::RecvFlags;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio::task::AbortHandle;

use super::connection::{Context, accept};
use super::gate::Gate;
use super::{ListenerKind, relay};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// From here on, the kernel hands ports out to servers that do not care which they get.
const EPHEMERAL: u16 = 32768;
const BACKLOG: u32 = 4096;
/// How long a list of the host's listeners is used.
const KEPT_FOR: Duration = Duration::from_millis(200);

/// Listens on the host's loopback, and nowhere else. The kernel may have no IPv6.
pub fn listen_on_host(port: u16) -> io::Result<Vec<std::net::TcpListener>> {
    let four = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    Ok([four].into_iter().chain(std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, port))).collect())
}

/// Fails if anything listens at this port, at any address of this machine.
pub fn check_unused(port: u16) -> io::Result<()> {
    let own = if_addrs::get_if_addrs()?.into_iter().map(|it| it.ip());
    // On a Mac, a listener at one address does not keep another from the rest.
    for address in own.chain([Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]) {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let bound = socket
            .and_then(|it| it.set_reuseaddr(true).and_then(|()| it.bind((address, port).into())));
        bound.err().filter(|it| it.kind() == io::ErrorKind::AddrInUse).map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// The tasks that accept connections at each published port, and at each port of the host's.
#[derive(Default)]
pub struct Listeners {
    published: BTreeMap<u16, Vec<AbortHandle>>,
    host_ports: BTreeMap<u16, Vec<AbortHandle>>,
}

impl Listeners {
    pub fn serve(
        &mut self,
        kind: ListenerKind,
        listener: TcpListener,
        context: Context,
    ) -> io::Result<()> {
        let at = listener.local_addr()?;
        let task = tokio::spawn(accept(listener, kind, context)).abort_handle();
        match kind {
            ListenerKind::Published => self.published.entry(at.port()).or_default().push(task),
            ListenerKind::Outbound if at.ip().is_loopback() => {
                self.host_ports.entry(at.port()).or_default().push(task)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn follow(&mut self, context: &Context) -> Vec<String> {
        let (rules, mut failures) = (context.shared.gate.rules().now(), Vec::new());
        let published =
            self.published.extract_if(.., |port, _| !rules.published.contains_key(port));
        let host_ports =
            self.host_ports.extract_if(.., |port, _| !rules.host_ports.contains_key(port));
        published.chain(host_ports).flat_map(|it| it.1).for_each(|task| task.abort());

        for (&port, inside) in &rules.published {
            if !self.published.contains_key(&port) {
                let conflict = rules.conflict(port, inside.value).map(io::Error::other);
                let outcome = conflict.map_or_else(|| self.publish(port, context), Err);
                failures
                    .extend(outcome.err().map(|it| format!("port {port} is not published: {it}")));
            }
        }
        for &port in rules.host_ports.keys() {
            if !self.host_ports.contains_key(&port) {
                let failure = self.open_inside(port, context).err();
                failures
                    .extend(failure.map(|it| format!("port {port} cannot be opened inside: {it}")));
            }
        }
        failures.truncate(20);
        failures
    }

    fn publish(&mut self, port: u16, context: &Context) -> io::Result<()> {
        listen_on_host(port)?.into_iter().try_for_each(|listener| {
            listener.set_nonblocking(true)?;
            self.serve(ListenerKind::Published, TcpListener::from_std(listener)?, context.clone())
        })
    }

    fn open_inside(&mut self, port: u16, context: &Context) -> io::Result<()> {
        let mut open = |address| {
            let at = SocketAddr::new(address, port);
            let socket = context.socket_inside(at)?;
            socket.set_reuseaddr(true)?;
            socket.bind(at)?;
            self.serve(ListenerKind::Outbound, socket.listen(BACKLOG)?, context.clone())
        };
        open(LOOPBACK[0]).map(|()| drop(open(LOOPBACK[1])))
    }
}

/// Passes a connection to a published port on, for as long as that stays published.
pub async fn lead_in(client: TcpStream, port: u16, context: Context) -> io::Result<()> {
    let rules = context.shared.gate.rules();
    let Some(inside) = rules.now().published.get(&port).map(|it| it.value) else { return Ok(()) };
    for address in LOOPBACK.map(|it| SocketAddr::new(it, inside)) {
        if let Ok(server) = context.socket_inside(address)?.connect(address).await {
            server.set_nodelay(true)?;
            let mut changes = rules.subscribe();
            let revoked =
                async { drop(changes.wait_for(|it| !it.published.contains_key(&port)).await) };
            return tokio::select! {
                ended = relay::both_ways(client, server) => ended,
                () = revoked => Ok(()),
            };
        }
    }
    Ok(())
}

pub fn note_listener(port: u16, gate: &Gate) {
    let rules = gate.rules().now();
    let is_known =
        rules.host_ports.contains_key(&port) || rules.published.values().any(|it| it.value == port);
    if !is_known && port < EPHEMERAL {
        gate.report.unpublished(port);
    }
}

/// Notes each port that refuses a program inside, and at which the host listens.
pub async fn note_refusals(socket: OwnedFd, context: Context) -> io::Result<()> {
    // A raw socket is read as one for datagrams is.
    let socket = UdpSocket::from_std(socket.into())?;
    let (mut stop, gate) = (context.stop.clone(), &context.shared.gate);
    let (mut seen, mut on_host) = (BTreeSet::from([PROXY_PORT]), None::<(Instant, BTreeSet<u16>)>);
    let localhost = Destination::Name("localhost".into());
    loop {
        let is_last = tokio::select! {
            _ = stop.changed() => true,
            ready = socket.async_io(Interest::READABLE, || Ok(rustix::net::recv(&socket, &mut [0; 1], RecvFlags::PEEK)?)) => ready.map(|_| false)?,
        };
        let mut packet = [0; 64];
        while let Ok(1..) = rustix::io::read(&socket, &mut packet) {
            // The IPv4 header holds its own length and the source. The TCP header starts with its port.
            let at = usize::from(packet[0] & 0xf) * 4;
            let port = u16::from_be_bytes([packet[at], packet[at + 1]]);
            on_host.take_if(|it| it.0.elapsed() > KEPT_FOR);
            let is_wanted = packet[12] == 127
                && !seen.contains(&port)
                && on_host
                    .get_or_insert_with(|| (Instant::now(), ports_of_host()))
                    .1
                    .contains(&port);
            if is_wanted
                && seen.insert(port)
                // That listener is Blackwall's own.
                && !gate.rules().now().published.contains_key(&port)
                && matches!(gate.rules().now().decide(&localhost, port), Decision::Unlisted)
            {
                gate.report.closed_port(port);
            }
            tokio::task::coop::consume_budget().await;
        }
        if is_last {
            return Ok(());
        }
    }
}

fn ports_of_host() -> BTreeSet<u16> {
    #[cfg(target_os = "linux")]
    return blackwall_sys::inspect::listening_ports();
    #[cfg(not(target_os = "linux"))]
    BTreeSet::new()
}
