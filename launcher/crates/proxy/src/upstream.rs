//! The proxy that the launching environment names. Its password never enters the sandbox.

use std::io;
use std::sync::Arc;

use blackwall_paths::Host;
use blackwall_policy::Destination;
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const HEAD_LIMIT: usize = 16 << 10;

#[derive(Clone)]
pub struct Upstream(Arc<Matcher>);

impl Upstream {
    pub fn of(host: &Host) -> Option<Self> {
        let variable =
            |name: &str| host.variable(name).or(host.variable(&name.to_uppercase()))?.to_str();
        let (http, https) = (variable("http_proxy"), variable("https_proxy"));
        let matcher = Matcher::builder().https(https.or(http)?).http(http.or(https)?);
        Some(Self(Arc::new(matcher.no(variable("no_proxy").unwrap_or_default()).build())))
    }

    /// `None` if `NO_PROXY` exempts the destination.
    pub(super) fn way_to(&self, destination: &Destination, port: u16) -> Option<Intercept> {
        let scheme = if port == 80 { "http" } else { "https" };
        self.0.intercept(&format!("{scheme}://{destination}:{port}").parse::<Uri>().ok()?)
    }
}

/// Always a tunnel, also for plain HTTP: a proxy's error page can quote a request's password.
pub async fn connect(
    way: &Intercept,
    destination: &Destination,
    port: u16,
) -> io::Result<TcpStream> {
    let failure = |why: &str| io::Error::other(format!("your own proxy {why}"));
    if way.uri().scheme_str() != Some("http") {
        return Err(failure("is no http:// one, and Blackwall knows no other kind"));
    }
    let at =
        format!("{}:{}", way.uri().host().unwrap_or_default(), way.uri().port_u16().unwrap_or(80));
    let mut stream = TcpStream::connect(at)
        .await
        .map_err(|error| failure(&format!("did not answer: {error}")))?;
    let password = way
        .basic_auth()
        .and_then(|it| it.to_str().ok())
        .map(|it| format!("Proxy-Authorization: {it}\r\n"));
    let target = format!("{destination}:{port}");
    stream
        .write_all(
            format!(
                "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
                password.unwrap_or_default()
            )
            .as_bytes(),
        )
        .await?;

    // What follows the head is the server's, and must stay unread.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < HEAD_LIMIT {
        head.push(stream.read_u8().await.map_err(|_| failure("hung up"))?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match response.parse(&head).ok().filter(|it| it.is_complete()).and(response.code) {
        Some(200..300) => Ok(stream),
        Some(code) => Err(failure(&format!("answered {code}"))),
        None => Err(failure("gave no HTTP reply")),
    }
}
