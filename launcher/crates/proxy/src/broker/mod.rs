//! The broker: it ends TLS for the hosts that have a secret, and puts the real token into each request.
//!
//! `exchange` has the whole sequence for one request. Nothing in it passes unparsed: the request is
//! checked and written anew, and the reply has each token taken out.

mod authority;
mod exchange;
mod github;
mod login;
mod presented;
mod push;
mod reply;
mod scope;
mod scrub;
mod server;
mod sign_in;
mod trust;
mod websocket;

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::sync::{Arc, OnceLock};

pub use authority::Authority;
use blackwall_plan::credentials::Credentials;
use blackwall_policy::Destination;
use bytes::Bytes;
pub use exchange::Exchange;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::connection::{Context, HANDSHAKE_LIMIT};
use super::gate::Opened;
use super::{http, origin_tls};

const TLS_HANDSHAKE: u8 = 22;
/// For a body that has to be read before it is decided on.
const BODY_LIMIT: usize = 1 << 20;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Broker {
    credentials: Credentials,
    authority: Authority,
    login: Option<login::Keeper>,
    verifier: OnceLock<Arc<ClientConfig>>,
}

/// Why a request gets no reply from its server.
enum Failure {
    Refused(String),
    /// The same, with a reply in the client's own protocol.
    Answered(String, Box<hyper::Response<Body>>),
    Broken(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

fn refuse_unless(holds: bool, why: impl Into<String>) -> Result<(), Failure> {
    holds.then_some(()).ok_or_else(|| Failure::Refused(why.into()))
}

impl Broker {
    /// `None` if no server has a secret.
    pub fn new(credentials: &Credentials) -> anyhow::Result<Option<Self>> {
        let make = |_| {
            Ok(Self {
                authority: Authority::new(credentials.servers().map(|it| it.0))?,
                login: credentials.login.clone().map(login::Keeper::new),
                credentials: credentials.clone(),
                verifier: OnceLock::new(),
            })
        };
        credentials.servers().next().map(make).transpose()
    }

    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// A server's port for plain HTTP is read too, since a stranger's key would work there as well.
    pub(crate) fn covers(&self, host: &Destination, port: u16) -> bool {
        self.credentials.servers().any(|(own, own_port)| match own.is_localhost() {
            true => host.is_localhost() && port == own_port,
            false => own == *host && [own_port, 80].contains(&port),
        })
    }

    /// A refresh token works once, so the launcher must not exit while its successor is on the way.
    pub(crate) async fn finish(&self) {
        if let Some(login) = &self.login {
            login.wait_for_refresh().await;
        }
    }

    fn verifier(&self) -> &Arc<ClientConfig> {
        self.verifier.get_or_init(|| {
            let mut roots = trust::roots(&self.credentials.roots);
            if cfg!(target_os = "macos") {
                roots.extend(rustls_native_certs::load_native_certs().certs);
            }
            origin_tls::trusting(roots)
        })
    }
}

/// Serves a client that takes its connection for one to the server, and has sent `early` already.
pub async fn serve(
    mut client: TcpStream,
    mut early: Vec<u8>,
    opened: Opened,
    broker: Arc<Broker>,
    context: Context,
) -> io::Result<()> {
    if early.is_empty() {
        timeout(HANDSHAKE_LIMIT, client.read_buf(&mut early)).await??;
    }
    let (is_secure, permit) = (early.first() == Some(&TLS_HANDSHAKE), opened.permit.clone());
    let (reading, writing) = client.into_split();
    let client = tokio::io::join(Cursor::new(early).chain(reading), writing);
    let exchange = Exchange::new(opened, is_secure, broker.clone(), context.clone());
    let work = async {
        if !is_secure {
            return converse(client, exchange).await;
        }
        let config = broker.authority.server(&permit.destination).map_err(io::Error::other)?;
        match timeout(HANDSHAKE_LIMIT, TlsAcceptor::from(config).accept(client)).await? {
            Ok(client) => converse(client, exchange).await,
            Err(error) => {
                if error.get_ref().is_some_and(|it| it.is::<rustls::Error>()) {
                    exchange.report(
                        &format!("a program would not speak TLS with the broker ({error})"),
                        false,
                    );
                }
                Err(error)
            }
        }
    };
    context.shared.gate.while_allowed(&permit, work).await.unwrap_or(Ok(()))
}

async fn converse(
    client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    exchange: Exchange,
) -> io::Result<()> {
    let exchange = Arc::new(exchange);
    let service = hyper::service::service_fn(move |request| {
        let exchange = exchange.clone();
        async move { Ok::<_, Infallible>(exchange.answer(request).await) }
    });
    let connection = http::server().serve_connection(TokioIo::new(client), service);
    connection.with_upgrades().await.map_err(io::Error::other)
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

async fn read_whole(body: Body) -> anyhow::Result<Bytes> {
    let read = timeout(HANDSHAKE_LIMIT, Limited::new(body, BODY_LIMIT).collect()).await?;
    Ok(read.map_err(anyhow::Error::from_boxed)?.to_bytes())
}
