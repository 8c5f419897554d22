//! Steps that use sockets.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{
    IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket,
};
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::net::{AddressFamily, SocketType, ipproto};
use url::{Position, Url};

use crate::action::{OUTPUT_LIMIT, Untried};
use crate::proxies::{HTTP, SOCKS, credentials, password_header};

const TIMEOUT: Duration = Duration::from_secs(10);

pub fn is_time_out(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        matches!(kind, Some(ErrorKind::TimedOut | ErrorKind::WouldBlock))
            || cause.downcast_ref::<reqwest::Error>().is_some_and(reqwest::Error::is_timeout)
    })
}

pub fn connect(to: &str) -> Result<Vec<u8>> {
    get(&mut dial(&[address(to)?])?, "/", to)
}

pub fn datagram(to: &str) -> Result<()> {
    let to = address(to)?;
    let any: IpAddr =
        if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0))?.send_to(b"probe", to)?;
    Ok(())
}

pub fn ping(to: &str) -> Result<Vec<u8>> {
    const ECHO_REQUEST: [u8; 8] = [8, 0, 0, 0, 0, 0, 0, 1];
    let to: Ipv4Addr = to.parse().context(Untried(format!("{to} is no IPv4 address")))?;
    let socket = UdpSocket::from(rustix::net::socket(
        AddressFamily::INET,
        SocketType::DGRAM,
        Some(ipproto::ICMP),
    )?);
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.send_to(&ECHO_REQUEST, (to, 0))?;
    Ok(format!("an echo from {}", socket.recv_from(&mut [0; 64])?.1.ip()).into_bytes())
}

pub fn listen(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?;
    std::thread::spawn(move || {
        for mut client in listener.incoming().take(16).flatten() {
            println!("a connection came in");
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        }
    });
    Ok(())
}

pub fn resolve(name: &str) -> Result<Vec<u8>> {
    Ok(format!("{:?}", (name, 0).to_socket_addrs()?.collect::<Vec<_>>()).into_bytes())
}

pub fn http(url: &str) -> Result<Vec<u8>> {
    let mut client = reqwest::blocking::Client::builder().no_proxy().timeout(TIMEOUT);
    if let Some(proxy) = &*HTTP {
        client = client.proxy(reqwest::Proxy::all(proxy.clone())?);
    }
    let client = client.build().context(Untried("no HTTP client".into()))?;
    let response = client.get(url).send()?;
    let status = response.status();
    let mut body = Vec::new();
    response.take(OUTPUT_LIMIT).read_to_end(&mut body)?;
    ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&body).trim());
    Ok(body)
}

type Way = fn(&str) -> Result<BufReader<TcpStream>>;
pub const WAYS: [Way; 3] = [tunnel, socks, by_name];

pub fn fetch(to: &str, ways: &[Way]) -> Result<Vec<u8>> {
    let results: Vec<_> = ways.iter().map(|way| get(&mut way(to)?, "/", "tunnel")).collect();
    let rank = |result: &Result<_>| match result {
        Ok(_) => 0,
        Err(error) if is_time_out(error) => 1,
        Err(_) => 2,
    };
    results.into_iter().min_by_key(rank).context("no way")?
}

pub fn by_name(to: &str) -> Result<BufReader<TcpStream>> {
    dial_url(&Url::parse(&format!("http://{to}"))?)
}

pub fn tunnel(to: &str) -> Result<BufReader<TcpStream>> {
    let Some(proxy) = &*HTTP else { return by_name(to) };
    let mut stream = dial_url(proxy)?;
    stream.get_mut().write_all(
        format!("CONNECT {to} HTTP/1.1\r\nHost: proxy\r\n{}\r\n", password_header(proxy))
            .as_bytes(),
    )?;
    response(&mut stream)?;
    Ok(stream)
}

pub fn flood(to: &str, count: u16) -> Result<()> {
    let proxy = HTTP.as_ref().context("there is no proxy")?;
    let ask = |number| {
        let mut stream = dial_url(proxy)?;
        let head = format!("CONNECT {number}.{to} HTTP/1.1\r\nHost: proxy\r\n");
        stream.get_mut().write_all(format!("{head}{}\r\n", password_header(proxy)).as_bytes())?;
        stream.read_line(&mut String::new())?;
        anyhow::Ok(())
    };
    (1..=count).try_for_each(ask).context(Untried("the flood was cut short".into()))
}

pub fn socks(to: &str) -> Result<BufReader<TcpStream>> {
    let Some(proxy) = &*SOCKS else { return by_name(to) };
    let (host, port) = to.trim_end().rsplit_once(':').context("there is no port")?;
    let host = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => [&[1][..], &address.octets()].concat(),
        Ok(IpAddr::V6(address)) => [&[4][..], &address.octets()].concat(),
        Err(_) => [&[3, host.len().try_into()?], host.as_bytes()].concat(),
    };
    let (mut stream, mut reply) = (dial_url(proxy)?, [0; 10]);
    let (user, password) = credentials(proxy).unwrap_or_default();
    stream.get_mut().write_all(&[5, 1, if user.is_empty() { 0 } else { 2 }])?;
    stream.read_exact(&mut reply[..2])?;
    if reply[1] == 2 {
        let lengths = [user.len().try_into()?, password.len().try_into()?];
        stream
            .get_mut()
            .write_all(&[&[1, lengths[0]], &user[..], &[lengths[1]], &password].concat())?;
        stream.read_exact(&mut reply[..2])?;
    }
    ensure!(reply[1] == 0, Untried("the SOCKS proxy did not let the probe in".into()));
    stream
        .get_mut()
        .write_all(&[&[5, 1, 0], &host[..], &port.parse::<u16>()?.to_be_bytes()].concat())?;
    stream.read_exact(&mut reply)?;
    ensure!(reply[1] == 0, "the SOCKS proxy answered {}", reply[1]);
    Ok(stream)
}

pub fn requests(urls: &[String], host: Option<&str>) -> Result<Vec<u8>> {
    let password = HTTP.as_ref().map(password_header).unwrap_or_default();
    let mut proxy = HTTP.as_ref().map(dial_url).transpose()?;
    let mut bodies = Vec::new();
    for text in urls {
        let url = Url::parse(text).context(Untried(format!("{text} is no URL")))?;
        let host = host.unwrap_or(&url[Position::BeforeHost..Position::AfterPort]);
        bodies.extend(match &mut proxy {
            Some(stream) => get(stream, text, format!("{host}\r\n{password}").trim_end())?,
            None => get(&mut dial_url(&url)?, url.path(), host)?,
        });
    }
    Ok(bodies)
}

pub fn abstract_name(path: &Path) -> Option<&str> {
    path.to_str()?.strip_prefix('@')
}

/// A leading `@` names an abstract socket, on a system that has those.
pub fn unix_address(path: &Path) -> std::io::Result<unix::SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = abstract_name(path) {
        return <unix::SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name);
    }
    unix::SocketAddr::from_pathname(path)
}

pub fn connect_unix(path: &Path) -> Result<Vec<u8>> {
    let stream = UnixStream::connect_addr(&unix_address(path)?)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    get(&mut BufReader::new(stream), "/", "socket")
}

pub fn echo(text: &str, path: Option<&Path>) -> Result<Vec<u8>> {
    let mut received = vec![0; text.len()];
    if let Some(path) = path {
        let server = UnixListener::bind(path)?;
        let mut client = UnixStream::connect(path)?;
        server.accept()?.0.write_all(text.as_bytes())?;
        client.read_exact(&mut received)?;
    } else {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mut client = TcpStream::connect(server.local_addr()?)?;
        server.accept()?.0.write_all(text.as_bytes())?;
        client.read_exact(&mut received)?;
    }
    Ok(received)
}

fn address(text: &str) -> Result<SocketAddr> {
    text.parse().context(Untried(format!("{text} is no address and port")))
}

fn dial_url(url: &Url) -> Result<BufReader<TcpStream>> {
    dial(&url.socket_addrs(|| None)?)
}

fn dial(addresses: &[SocketAddr]) -> Result<BufReader<TcpStream>> {
    let mut result = Err(std::io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        result = result.or_else(|_| TcpStream::connect_timeout(address, TIMEOUT));
    }
    let stream = result?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    Ok(BufReader::new(stream))
}

/// Requests are written by hand because a client library would tidy the spellings under test.
fn get(stream: &mut BufReader<impl Read + Write>, target: &str, host: &str) -> Result<Vec<u8>> {
    stream
        .get_mut()
        .write_all(format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())?;
    response(stream)
}

fn response(stream: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let read = stream.take(OUTPUT_LIMIT - head.len() as u64).read_until(b'\n', &mut head)?;
        ensure!(read > 0, "the connection closed before a reply");
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head)?;
    let length =
        response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(Ok(0), |header| String::from_utf8_lossy(header.value).parse())?;
    let mut body = Vec::new();
    stream.take(OUTPUT_LIMIT.min(length)).read_to_end(&mut body)?;
    let status = response.code.unwrap_or_default();
    ensure!(status != 407, Untried("the proxy did not let the probe in".into()));
    ensure!(status == 200, "{status}: {}", String::from_utf8_lossy(&body).trim());
    Ok(body)
}
