//! The proxy that the launching environment names. Its password never enters the sandbox.

use std::io;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use blackwall_paths::Host;
use blackwall_policy::Destination;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

const HEAD_LIMIT: usize = 16 << 10;

pub struct Upstream {
    http: Server,
    https: Server,
    /// The value of `no_proxy`.
    exempt: String,
}

#[derive(Clone)]
pub struct Server {
    host: Destination,
    port: u16,
    /// The user and the password, as a `Basic` header has them.
    credentials: Option<String>,
}

impl Upstream {
    /// `None` if no proxy is set. One that cannot be used is an error, since traffic must not go
    /// round it. No error quotes a variable's value.
    pub fn of(host: &Host) -> Result<Option<Self>> {
        let server = |name| {
            let Some((name, url)) = variable(host, name)? else { return Ok(None) };
            Server::parse(url).map(Some).with_context(|| {
                format!("cannot use the proxy in {name}; write it as http://USER:PASSWORD@HOST:PORT, or unset it")
            })
        };
        let (http, https) = match (server("http_proxy")?, server("https_proxy")?) {
            (None, None) => return Ok(None),
            (Some(http), Some(https)) => (http, https),
            (Some(only), None) | (None, Some(only)) => (only.clone(), only),
        };
        let exempt = variable(host, "no_proxy")?.map_or("", |(_, value)| value);
        Ok(Some(Self { http, https, exempt: exempt.to_owned() }))
    }

    /// `None` if `no_proxy` exempts the destination.
    pub(super) fn proxy_for(&self, destination: &Destination, port: u16) -> Option<&Server> {
        // The matcher knows no ports. An IPv6 address has one only after its brackets.
        let for_this_port = |entry: &str| {
            let parts = entry
                .rsplit_once(':')
                .filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
            let (host, only) = parts.map_or((entry, None), |(host, port)| (host, Some(port)));
            let host = host.trim_matches(['[', ']']).trim_start_matches("*.").to_lowercase();
            only.is_none_or(|it| it.parse() == Ok(port)).then_some(host)
        };
        let exempt: Vec<_> = self.exempt.split([',', ' ']).filter_map(for_this_port).collect();
        let matcher =
            Matcher::builder().all("http://upstream.invalid").no(exempt.join(",")).build();
        let uri = format!("http://{destination}:{port}").parse::<Uri>();
        let is_exempt = uri.is_ok_and(|uri| matcher.intercept(&uri).is_none());
        (!is_exempt).then_some(if port == 80 { &self.http } else { &self.https })
    }
}

/// A variable's name and value. As for curl, the name in lower case comes first.
fn variable<'a>(host: &'a Host, name: &str) -> Result<Option<(String, &'a str)>> {
    for name in [name.to_owned(), name.to_uppercase()] {
        if let Some(value) = host.variable(&name) {
            let value =
                value.to_str().with_context(|| format!("{name} is not UTF-8; correct it"))?;
            return Ok(Some((name, value)));
        }
    }
    Ok(None)
}

impl Server {
    fn parse(text: &str) -> Result<Self> {
        let rest = match text.trim().split_once("://") {
            None => text.trim(),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
            Some(_) => bail!("Blackwall knows only http:// proxies"),
        };
        // Under the scheme `http` a backslash counts as a slash, and DOMAIN\user as the host DOMAIN.
        let url = Url::parse(&format!("proxy://{rest}"))?;
        ensure!(
            !url[url::Position::BeforePath..].contains('@'),
            "a /, ? or # in the user or the password must be percent-encoded"
        );
        let credentials = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>())
        });
        let host = Destination::parse(url.host_str().unwrap_or_default())?;
        Ok(Self { host, port: url.port().unwrap_or(80), credentials })
    }

    /// Always a tunnel, also for plain HTTP: a proxy's error page can quote a request's password.
    pub async fn connect(&self, destination: &Destination, port: u16) -> io::Result<TcpStream> {
        let failure = |why: &str| io::Error::other(format!("your own proxy {why}"));
        let mut stream = TcpStream::connect(format!("{}:{}", self.host, self.port))
            .await
            .map_err(|error| failure(&format!("did not answer: {error}")))?;
        let mut request =
            format!("CONNECT {destination}:{port} HTTP/1.1\r\nHost: {destination}:{port}\r\n");
        if let Some(credentials) = &self.credentials {
            request += &format!("Proxy-Authorization: Basic {credentials}\r\n");
        }
        stream.write_all((request + "\r\n").as_bytes()).await?;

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
}
