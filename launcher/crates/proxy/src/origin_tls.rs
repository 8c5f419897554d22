//! TLS to a server, for a client that asks the proxy for an `https://` URL and opens no tunnel.

use std::sync::{Arc, LazyLock};

use rustls::crypto::ring;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connection::HANDSHAKE_LIMIT;

/// It trusts the system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
static CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(deprecated, reason = "the provider that replaces it needs CMake to build")]
    let builder = ClientConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has them");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
});

pub async fn connect(server: TcpStream, host: &str) -> anyhow::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let handshake = TlsConnector::from(CONFIG.clone()).connect(name, server);
    Ok(tokio::time::timeout(HANDSHAKE_LIMIT, handshake).await??)
}
