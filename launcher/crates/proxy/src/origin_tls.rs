//! TLS to a server, for the broker, and for a client that asks the proxy for an `https://` URL.

use std::sync::{Arc, LazyLock};

use rustls::crypto::ring;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connection::HANDSHAKE_LIMIT;

/// It trusts the system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
pub static USUAL: LazyLock<Arc<ClientConfig>> =
    LazyLock::new(|| trusting(rustls_native_certs::load_native_certs().certs));

pub fn trusting(certificates: Vec<CertificateDer>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    #[expect(deprecated, reason = "the provider that replaces it needs CMake to build")]
    let builder = ClientConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has them");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

pub async fn connect(
    server: TcpStream,
    host: &str,
    config: &Arc<ClientConfig>,
) -> anyhow::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let handshake = TlsConnector::from(config.clone()).connect(name, server);
    Ok(tokio::time::timeout(HANDSHAKE_LIMIT, handshake).await??)
}
