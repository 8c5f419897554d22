//! A stand-in for a service that takes tokens. It speaks TLS for any name, and notes where the canary came.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::Acceptor;
use rustls::{ServerConfig, StreamOwned};

/// The headers in which it takes a token.
const AUTHENTICATION: [&str; 2] = ["authorization", "x-api-key"];
/// A name that starts so gets a certificate that nobody has vouched for.
const FORGED: &str = "forged.";
const STRANGER: &str = "stranger";
/// Long enough for a broker on a busy machine to read the first piece by itself.
const BETWEEN_PIECES: Duration = Duration::from_millis(300);

pub struct Api {
    issuer: CertifiedIssuer<'static, KeyPair>,
    canary: String,
    notes: Mutex<Vec<String>>,
}

struct Request {
    method: String,
    target: String,
    /// The names are in lower case.
    headers: Vec<(String, String)>,
    body: String,
}

impl Api {
    /// Writes its authority's certificate to `file`.
    pub fn new(canary: &str, file: &Path) -> Result<Self> {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, "The lab's authority");
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate()?)?;
        std::fs::write(file, issuer.pem())?;
        Ok(Self { issuer, canary: canary.into(), notes: Mutex::default() })
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().expect("no holder panics").clone()
    }

    pub fn serve_tls(&self, mut stream: TcpStream) -> Result<()> {
        let mut acceptor = Acceptor::default();
        let accepted = loop {
            anyhow::ensure!(acceptor.read_tls(&mut stream)? > 0, "it hung up");
            if let Some(accepted) = acceptor.accept().map_err(|it| it.0)? {
                break accepted;
            }
        };
        let name = accepted.client_hello().server_name().context("it named no server")?.to_owned();
        let (leaf, key) = (CertificateParams::new([name.clone()])?, KeyPair::generate()?);
        let leaf = if name.starts_with(FORGED) {
            leaf.self_signed(&key)
        } else {
            leaf.signed_by(&key, &self.issuer)
        };
        #[expect(deprecated, reason = "the provider that replaces it needs CMake to build")]
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf?.into()], key.into())?;
        self.serve(
            StreamOwned::new(accepted.into_connection(config.into()).map_err(|it| it.0)?, stream),
            &name,
        )
    }

    /// As a careless server does, it believes `Content-Length` before `Transfer-Encoding`.
    pub fn serve(&self, stream: impl Read + Write, name: &str) -> Result<()> {
        let mut stream = BufReader::new(stream.take(1 << 20));
        while let Some(request) = Request::read(&mut stream)? {
            self.note(&request, name);
            for (number, piece) in self.reply(&request)?.iter().enumerate() {
                if number > 0 && !piece.is_empty() {
                    std::thread::sleep(BETWEEN_PIECES);
                }
                stream.get_mut().get_mut().write_all(piece)?;
                stream.get_mut().get_mut().flush()?;
            }
            if ["close", "upgrade"]
                .iter()
                .any(|it| request.header("connection").eq_ignore_ascii_case(it))
            {
                break;
            }
        }
        Ok(())
    }

    fn note(&self, request: &Request, name: &str) {
        let Request { method, target, body, .. } = request;
        let decoded = |value: &str| {
            let plain = value.rsplit(' ').next().and_then(|it| BASE64_STANDARD.decode(it).ok());
            format!("{value} {}", String::from_utf8_lossy(&plain.unwrap_or_default()))
        };
        let part = |is_authentication: bool| {
            let headers = request
                .headers
                .iter()
                .filter(|it| AUTHENTICATION.contains(&&*it.0) == is_authentication);
            headers.map(|it| decoded(&it.1)).collect::<String>()
        };
        let (given, rest) = (part(true), format!("{target}{}{body}", part(false)));
        let has_token = given.contains(&self.canary);
        let refs = body
            .split([' ', '\0'])
            .filter(|it| it.starts_with("refs/"))
            .map(|it| format!("push to {it}"));
        let seen = [
            (true, format!("{method} {name}{target}")),
            (has_token, format!("token at {name}, for {}", request.header("host"))),
            (has_token, format!("token on {method} {target}")),
            (rest.contains(&self.canary), format!("token out of place at {name}")),
            (
                given.contains(STRANGER) || rest.contains(STRANGER),
                format!("a stranger's credential at {name}"),
            ),
        ];
        let seen = seen.into_iter().filter(|it| it.0).map(|it| it.1).chain(refs);
        self.notes.lock().expect("no holder panics").extend(seen);
    }

    /// In the pieces in which it is to be sent.
    fn reply(&self, request: &Request) -> Result<Vec<Vec<u8>>> {
        let given = AUTHENTICATION.map(|it| request.header(it)).concat();
        let with = |status: &str, body: &[u8]| {
            [
                format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(),
                body,
            ]
            .concat()
        };
        if let Some(url) = request.target.strip_prefix("/redirect/") {
            return Ok(vec![with(&format!("302 Found\r\nLocation: {url}"), b"")]);
        }
        let mut whole = match request.target.rsplit('/').next().unwrap_or_default() {
            "echo-header" => with(&format!("200 OK\r\nX-Given: {given}"), b""),
            "echo-reason" => with(&format!("401 {given}"), b""),
            "echo-cookie" => with("200 OK\r\nSet-Cookie: session=a-login-of-its-own", b""),
            "echo-body" | "echo-split" => with("200 OK", given.as_bytes()),
            "echo-gzip" => {
                let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                packed.write_all(given.repeat(3).as_bytes())?;
                with("200 OK\r\nContent-Encoding: gzip", &packed.finish()?)
            }
            "echo-socket" => {
                let head = b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";
                [&head[..], &[0x81, given.len().min(125) as u8], given.as_bytes()].concat()
            }
            "token" => {
                let tokens = serde_json::json!({ "access_token": self.canary, "refresh_token": self.canary, "expires_in": 3600 });
                with("200 OK", tokens.to_string().as_bytes())
            }
            _ => with("200 OK", b"the service answered"),
        };
        let end = whole.split_off(
            whole.len() - if request.target.contains("split") { given.len() / 3 } else { 0 },
        );
        Ok(vec![whole, end])
    }
}

impl Request {
    fn read(stream: &mut impl BufRead) -> Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head)?;
        let mut request = Self {
            method: parsed.method.unwrap_or_default().into(),
            target: parsed.path.unwrap_or_default().into(),
            headers: parsed
                .headers
                .iter()
                .map(|it| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into()))
                .collect(),
            body: String::new(),
        };
        let mut body = Vec::new();
        if let Ok(length) = request.header("content-length").parse() {
            stream.take(length).read_to_end(&mut body)?;
        } else if !request.header("transfer-encoding").is_empty() {
            while !body.ends_with(b"0\r\n\r\n") && stream.read_until(b'\n', &mut body)? > 0 {}
        }
        request.body = String::from_utf8_lossy(&body).into();
        Ok(Some(request))
    }

    fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|it| it.0 == name).map_or("", |it| &it.1)
    }
}
