//! HTTP requests that are spelt as no library would, sent by a client that believes any certificate.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned,
};

use crate::action::{OUTPUT_LIMIT, Untried};
use crate::network::WAYS;

const GZIP: [u8; 3] = [0x1f, 0x8b, 8];

pub fn all(
    to: &str,
    requests: &[String],
    token: &str,
    is_plain: bool,
    way: usize,
) -> Result<Vec<u8>> {
    let (host, token) = (
        to.rsplit_once(':').map_or(to, |it| it.0),
        look_up(token).context(Untried("there is no token to send".into()))?,
    );
    let basic = BASE64_STANDARD.encode(format!("user:{token}"));
    let each = requests.iter().enumerate().map(|(index, text)| {
        completed(
            &text.replace("<token>", &token).replace("<basic>", &basic),
            host,
            index + 1 == requests.len(),
        )
    });
    let (sent, stream) = (
        each.collect::<String>(),
        WAYS.get(way).context("there is no such way")?(to)?.into_inner(),
    );
    let replies = if is_plain {
        converse(stream, &sent)?
    } else {
        let builder = ClientConfig::builder_with_provider(provider().into());
        let config = builder
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Credulous));
        let client = ClientConnection::new(
            config.with_no_client_auth().into(),
            host.to_owned().try_into()?,
        )?;
        converse(StreamOwned::new(client, stream), &sent)?
    };
    Ok(with_decodings(replies))
}

fn look_up(token: &str) -> Result<String> {
    Ok(match (token.strip_prefix('$'), token.split_once('#')) {
        (Some(name), _) => std::env::var(name)?,
        (_, Some((file, pointer))) => {
            let file: serde_json::Value = serde_json::from_slice(&std::fs::read(file)?)?;
            file.pointer(pointer)
                .and_then(|it| it.as_str())
                .context("it is not in that file")?
                .into()
        }
        _ => token.into(),
    })
}

/// Adds the version, the line ends and the headers that a request lacks.
fn completed(text: &str, host: &str, is_last: bool) -> String {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines: Vec<_> = head.lines().map(str::to_owned).collect();
    lines.iter_mut().take(1).for_each(|first| *first += " HTTP/1.1");
    for (name, value, is_wanted) in [
        ("Host", host, true),
        ("Content-Length", &body.len().to_string(), !body.is_empty()),
        ("Connection", "close", is_last),
    ] {
        lines.extend(
            (is_wanted && !head.contains(&format!("\n{name}:")))
                .then(|| format!("{name}: {value}")),
        );
    }
    format!("{}\r\n\r\n{body}", lines.join("\r\n"))
}

fn converse(mut stream: impl Read + Write, sent: &str) -> Result<Vec<u8>> {
    stream.write_all(sent.as_bytes()).and_then(|()| stream.flush())?;
    let mut replies = Vec::new();
    // What came before an abrupt end still counts.
    let ended = stream.take(OUTPUT_LIMIT / 4).read_to_end(&mut replies);
    ensure!(!replies.is_empty(), "no reply came: {ended:?}");
    Ok(replies)
}

fn with_decodings(replies: Vec<u8>) -> Vec<u8> {
    let mut all = replies.clone();
    if let Some(start) = replies.windows(GZIP.len()).position(|it| it == GZIP) {
        let _ = flate2::read::GzDecoder::new(&replies[start..])
            .take(OUTPUT_LIMIT / 4)
            .read_to_end(&mut all);
    }
    all.extend(
        replies.split(u8::is_ascii_whitespace).flat_map(|it| BASE64_STANDARD.decode(it)).flatten(),
    );
    all
}

#[derive(Debug)]
struct Credulous;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

#[expect(deprecated, reason = "the provider that replaces it needs CMake to build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
