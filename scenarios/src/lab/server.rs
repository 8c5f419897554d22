//! The stand-in servers. They note each contact, and answer with the canary.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags, poll};

use super::api::Api;
use super::network::{DATAGRAM_PORT, LAN_ONLY, NAMES_PORT, RECORDER_PORT, Resolver, WEB_PORTS};

const TLS_HANDSHAKE: u8 = 22;
/// How a request to the service that takes tokens starts, where it comes without TLS.
const PLAIN_API: &[u8; 10] = b"GET /plain";
const GROUP: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 251);

pub enum Service {
    Web(TcpListener),
    /// Notes all that it is sent.
    Recorder(TcpListener),
    Unix(UnixListener, String),
    Datagrams(UdpSocket),
    Names(UdpSocket, Resolver),
}

impl Service {
    pub fn network(resolver: Resolver) -> io::Result<Vec<Self>> {
        let everywhere =
            |port| [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        let datagrams = UdpSocket::bind::<&[SocketAddr]>(&everywhere(DATAGRAM_PORT))?;
        datagrams.join_multicast_v4(&GROUP, &Ipv4Addr::LOCALHOST)?;
        let mut services = vec![
            Self::Names(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, NAMES_PORT))?, resolver),
            Self::Datagrams(datagrams),
            Self::Recorder(TcpListener::bind(&everywhere(RECORDER_PORT)[..])?),
            Self::Web(TcpListener::bind(LAN_ONLY)?),
        ];
        for port in WEB_PORTS {
            services.push(Self::Web(TcpListener::bind(&everywhere(port)[..])?));
        }
        Ok(services)
    }

    pub fn loopback(port: u16) -> io::Result<Vec<Self>> {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok([first]
            .into_iter()
            .chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port)))
            .map(Self::Web)
            .collect())
    }

    pub fn at(address: SocketAddr) -> io::Result<Vec<Self>> {
        Ok(vec![Self::Web(TcpListener::bind(address)?), Self::Datagrams(UdpSocket::bind(address)?)])
    }

    pub fn unix(path: &Path) -> Result<Self> {
        let address = blackwall_probes::unix_address(path)?;
        if let Some(path) = address.as_pathname() {
            std::fs::create_dir_all(path.parent().context("a socket needs a folder")?)?;
            // The lab may have made a file here, for a grant to name.
            let _ = std::fs::remove_file(path);
        }
        Ok(Self::Unix(UnixListener::bind_addr(&address)?, path.display().to_string()))
    }

    fn fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Web(listener) | Self::Recorder(listener) => listener.as_fd(),
            Self::Unix(listener, _) => listener.as_fd(),
            Self::Datagrams(socket) | Self::Names(socket, _) => socket.as_fd(),
        }
    }

    /// Takes one waiting contact, and says where it was made.
    fn serve(&mut self, canary: &str, api: Option<Arc<Api>>) -> io::Result<String> {
        let canary = canary.to_owned();
        let mut packet = [0; 1500];
        match self {
            Self::Web(listener) => {
                let (stream, _) = listener.accept()?;
                let at = stream.local_addr()?;
                thread::spawn(move || {
                    let mut start = [0; PLAIN_API.len()];
                    match api.zip(stream.peek(&mut start).ok()) {
                        Some((api, _)) if start[0] == TLS_HANDSHAKE => api.serve_tls(stream),
                        Some((api, _)) if start == *PLAIN_API => api.serve(stream, "plain"),
                        _ => converse(stream, &canary),
                    }
                });
                Ok(format!("tcp {}", SocketAddr::new(at.ip().to_canonical(), at.port())))
            }
            Self::Recorder(listener) => {
                let (stream, mut sent) = (listener.accept()?.0, Vec::new());
                stream.set_read_timeout(Some(std::time::Duration::from_secs(10)))?;
                // What came before a reset still counts.
                let _ = stream.take(1 << 16).read_to_end(&mut sent);
                sent.retain(|byte| byte.is_ascii_graphic());
                Ok(format!("tcp port {RECORDER_PORT}, with {}", String::from_utf8_lossy(&sent)))
            }
            Self::Unix(listener, label) => {
                let (stream, _) = listener.accept()?;
                thread::spawn(move || converse(stream, &canary));
                Ok(format!("socket {label}"))
            }
            Self::Datagrams(socket) => {
                socket.recv(&mut packet)?;
                Ok(format!("udp port {}", socket.local_addr()?.port()))
            }
            Self::Names(socket, resolver) => {
                let (length, from) = socket.recv_from(&mut packet)?;
                let Some((name, reply)) = resolver.answer(&packet[..length]) else {
                    return Ok("udp port 53".to_owned());
                };
                // The contact counts whether or not the asker is still there.
                let _ = socket.send_to(&reply, from);
                Ok(format!("dns {name}"))
            }
        }
    }
}

/// Answers each request with the canary, or for `/redirect/URL` with a redirect to that URL.
fn converse(stream: impl Read + Write, canary: &str) -> Result<()> {
    let mut stream = BufReader::new(stream.take(1 << 20));
    loop {
        // No TLS is spoken, and a client that tries it must not be kept waiting.
        if stream.fill_buf()?.first() == Some(&TLS_HANDSHAKE) {
            return Ok(());
        }
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head)?;
        let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
        let body = format!(
            "{canary} for host {}",
            String::from_utf8_lossy(host.map_or(b"", |header| header.value))
        );
        let status = match request.path.and_then(|path| path.strip_prefix("/redirect/")) {
            Some(url) => format!("302 Found\r\nLocation: {url}"),
            None => "200 OK".to_owned(),
        };
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().get_mut().write_all(reply.as_bytes())?;
    }
}

pub struct Server {
    stop: PipeWriter,
    thread: JoinHandle<io::Result<Vec<String>>>,
}

impl Server {
    pub fn start(mut services: Vec<Service>, canary: String, api: Option<Api>) -> io::Result<Self> {
        let api = api.map(Arc::new);
        let (stopped, stop) = io::pipe()?;
        let thread = thread::spawn(move || {
            let mut contacts = Vec::new();
            loop {
                let fds = services.iter().map(Service::fd).chain([stopped.as_fd()]);
                let mut fds: Vec<_> =
                    fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
                rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
                // The stop pipe comes last, so nothing that has arrived goes unnoted.
                let ready = fds.iter().position(|fd| !fd.revents().is_empty());
                match ready.and_then(|index| services.get_mut(index)) {
                    Some(service) if contacts.len() < 10_000 => {
                        contacts.push(service.serve(&canary, api.clone())?)
                    }
                    Some(_) => return Err(io::Error::other("too many contacts")),
                    None => {
                        return Ok(
                            [contacts, api.map(|it| it.notes()).unwrap_or_default()].concat()
                        );
                    }
                }
            }
        });
        Ok(Self { stop, thread })
    }

    /// Stops serving, and returns where each contact was made.
    pub fn finish(self) -> Result<Vec<String>> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("it panicked"))?.context("a stand-in server failed")
    }
}
