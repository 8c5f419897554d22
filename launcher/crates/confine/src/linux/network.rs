//! The sandbox's network: a loopback of its own, and no route out.

use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Mutex;

use anyhow::{Context, Result};
use blackwall_plan::{MADE_UP_ADDRESSES, NetworkRules, PROXY_PORT};
use blackwall_proxy::{ListenerKind, SandboxHandle};
use blackwall_sys::namespaces::{self, Namespaces};
use blackwall_sys::netlink;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use crate::channel::{Channel, Event};

const BACKLOG: i32 = 4096;

/// Moves this process into a new network namespace, and returns that.
pub fn enter() -> Result<File> {
    let forbidden = "this host does not let Blackwall make network namespaces; `blackwall doctor` prints the fix";
    namespaces::enter(Namespaces::NEWNET).context(forbidden)?;
    netlink::bring_up_loopback().context("cannot bring up the sandbox's loopback")?;
    Ok(File::open("/proc/self/ns/net")?)
}

/// The sockets are made in here and served from outside, so no route out is needed.
pub fn open_listeners(rules: &NetworkRules, is_capable: bool, launcher: &Channel) -> Result<()> {
    let open = |kind: ListenerKind, at: SocketAddr| -> Result<()> {
        let listener =
            TcpListener::bind(at).with_context(|| format!("cannot open {at} in the sandbox"))?;
        rustix::net::listen(&listener, BACKLOG)?;
        // Loopback loses nothing, and a sender that paces itself, as BBR does, is a third slower.
        let _ = rustix::net::sockopt::set_tcp_congestion(&listener, "reno");
        Ok(launcher.send(&Event::Listening(kind), &[listener.as_fd()])?)
    };
    let listen = |at| open(ListenerKind::Outbound, at);
    open(ListenerKind::Proxy, (Ipv4Addr::LOCALHOST, PROXY_PORT).into())?;
    for &port in rules.host_ports.keys() {
        listen((Ipv4Addr::LOCALHOST, port).into())?;
        // The kernel may have no IPv6.
        let _ = listen((Ipv6Addr::LOCALHOST, port).into());
    }
    if !is_capable {
        return Ok(());
    }
    // Without it, the user only goes without a hint.
    if let Ok(socket) = refusals() {
        launcher.send(&Event::Listening(ListenerKind::Refusals), &[socket.as_fd()])?;
    }
    // Where this fails, the address is still reached through the proxy.
    for (address, ports) in rules.hosts.keys().filter_map(|it| Some((it.address()?, it.ports()))) {
        if !address.is_loopback() && !address.is_unspecified() {
            let _ = netlink::add_address(address);
            ports.iter().for_each(|port| drop(listen((address, *port).into())));
        }
    }
    // With no address of its own, the C library would take the machine to have no IPv4.
    netlink::add_address(MADE_UP_ADDRESSES.0.into())?;
    netlink::add_local_route(MADE_UP_ADDRESSES.0.into(), MADE_UP_ADDRESSES.1)?;
    let resolver =
        UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).context("cannot open the sandbox's resolver")?;
    Ok(launcher.send(&Event::Listening(ListenerKind::Dns), &[resolver.as_fd()])?)
}

/// A socket that gets the head of each reset by which a closed port refuses a connection.
fn refusals() -> std::io::Result<Socket> {
    use libc::{
        BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W,
    };
    const RESET: u32 = 4;
    let step = |code: u32, k, if_not| SockFilter::new(code as u16, 0, if_not, k);
    let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?;
    // Past the IP header, the flags must hold a reset, and the sequence number must be 0.
    socket.attach_filter(&[
        step(BPF_LDX | BPF_B | BPF_MSH, 0, 0),
        step(BPF_LD | BPF_B | BPF_IND, 13, 0),
        step(BPF_JMP | BPF_JSET, RESET, 3),
        step(BPF_LD | BPF_W | BPF_IND, 4, 0),
        step(BPF_JMP | BPF_JEQ, 0, 1),
        step(BPF_RET, 64, 0),
        step(BPF_RET, 0, 0),
    ])?;
    Ok(socket)
}

/// The init's side of [`handle`]: answers one request.
pub fn make_socket(launcher: &Channel) -> Result<()> {
    let (ipv6, _) = launcher.receive::<bool>()?.context("the launcher has gone")?;
    let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = rustix::net::socket_with(
        family,
        SocketType::STREAM,
        SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
        None,
    )
    .ok();
    Ok(launcher.send(&(), socket.as_ref().map(AsFd::as_fd).as_slice())?)
}

/// A socket belongs to the network that it was made in, whoever then binds or connects it.
pub fn handle(init: Channel) -> SandboxHandle {
    let init = Mutex::new(init);
    let sockets_inside = Box::new(move |ipv6| {
        let init = init.lock().expect("no holder panics");
        init.send(&ipv6, &[])?;
        init.receive::<()>()?
            .and_then(|(_, socket)| socket)
            .ok_or(std::io::ErrorKind::Unsupported.into())
    });
    SandboxHandle { sockets_inside, secret: None }
}
