//! The HTTP side of the proxy: CONNECT, and plain requests. Each request is decided on by itself.

use std::convert::Infallible;
use std::sync::Arc;

use blackwall_policy::Destination;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Scheme;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server, upgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::broker::{Body, Exchange, whole};
use super::connection::{Context, HANDSHAKE_LIMIT};
use super::gate::{Denial, Opened, Permit};
use super::origin_tls;

type Reply = Response<Body>;

const HEAD_LIMIT: usize = 128 << 10;
/// Headers that are about one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 4] =
    ["connection", "keep-alive", "proxy-connection", "proxy-authorization"];

pub async fn serve(client: TcpStream, context: Context) {
    let service = hyper::service::service_fn(|request| {
        let context = context.clone();
        async move { Ok::<_, Infallible>(answer(request, context).await) }
    });
    // A client that breaks the protocol is told so by hyper, and concerns nobody else.
    let _ = server().serve_connection(TokioIo::new(client), service).with_upgrades().await;
}

pub fn server() -> server::conn::http1::Builder {
    let mut server = server::conn::http1::Builder::new();
    server.half_close(true).preserve_header_case(true).auto_date_header(false);
    server.max_buf_size(HEAD_LIMIT).timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_LIMIT);
    server
}

async fn answer(request: Request<Incoming>, context: Context) -> Reply {
    let given =
        request.headers().get(header::PROXY_AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
    if context.shared.handle.secret.as_ref().is_some_and(|secret| !secret.is_in_header(given)) {
        let why =
            "Blackwall's proxy serves only its own sandbox, whose HTTPS_PROXY holds the password";
        let mut reply = text_reply(StatusCode::PROXY_AUTHENTICATION_REQUIRED, why);
        reply.headers_mut().insert(
            header::PROXY_AUTHENTICATE,
            HeaderValue::from_static("Basic realm=\"Blackwall\""),
        );
        return reply;
    }
    let tunnel = request.method() == Method::CONNECT;
    let Some((destination, port)) = destination(request.uri(), tunnel) else {
        return text_reply(
            StatusCode::BAD_REQUEST,
            "Blackwall's proxy takes CONNECT HOST:PORT, or a whole http:// or https:// URL",
        );
    };
    let unreachable = |error: &dyn std::error::Error| {
        text_reply(
            StatusCode::BAD_GATEWAY,
            &format!("Blackwall allows {destination}:{port}, but could not reach it: {error}"),
        )
    };
    let opened = context.open(destination.clone(), port).await;
    match opened {
        Err(Denial::Refused(why)) => text_reply(StatusCode::FORBIDDEN, &why),
        Err(Denial::Unreachable(error)) => unreachable(&error),
        Ok(opened) if tunnel => {
            tokio::spawn(async move {
                let client =
                    upgrade::on(request).await.ok()?.downcast::<TokioIo<TcpStream>>().ok()?;
                context.join(client.io.into_inner(), client.read_buf.into(), opened).await.ok()
            });
            Response::new(whole(""))
        }
        Ok(opened) => {
            let (is_secure, name) =
                (request.uri().scheme() == Some(&Scheme::HTTPS), destination.to_string());
            if let Some(broker) = context.broker_for(&opened) {
                return Exchange::new(opened, is_secure, broker, context).answer(request).await;
            }
            let Opened { server, permit, .. } = opened;
            let is_usual = port == if is_secure { 443 } else { 80 };
            let host = if is_usual { name.clone() } else { format!("{name}:{port}") };
            let reply = async {
                match is_secure {
                    true => {
                        pass_on(
                            request,
                            &host,
                            origin_tls::connect(server, &name, &origin_tls::USUAL).await?,
                            permit,
                            context,
                        )
                        .await
                    }
                    false => pass_on(request, &host, server, permit, context).await,
                }
            };
            reply.await.unwrap_or_else(|error| unreachable(&*error))
        }
    }
}

fn destination(uri: &Uri, tunnel: bool) -> Option<(Destination, u16)> {
    let port = match uri.scheme() {
        None if tunnel => uri.port_u16()?,
        Some(scheme) if !tunnel && *scheme == Scheme::HTTP => uri.port_u16().unwrap_or(80),
        Some(scheme) if !tunnel && *scheme == Scheme::HTTPS => uri.port_u16().unwrap_or(443),
        _ => return None,
    };
    Some((Destination::parse(uri.host()?).ok()?, port))
}

async fn pass_on(
    mut request: Request<Incoming>,
    host: &str,
    server: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    permit: Arc<Permit>,
    context: Context,
) -> anyhow::Result<Reply> {
    let client_side = upgrade::on(&mut request);
    strip_hop_headers(request.headers_mut());
    // A server that hosts many names must be asked for the one that was allowed.
    request.headers_mut().insert(header::HOST, HeaderValue::from_str(host)?);
    *request.uri_mut() =
        request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);

    let handshake = client::conn::http1::Builder::new()
        .preserve_header_case(true)
        .handshake(TokioIo::new(server));
    let (mut sender, connection) = handshake.await?;
    let (shared, stream_permit) = (context.shared.clone(), permit.clone());
    tokio::spawn(async move {
        shared.gate.while_allowed(&stream_permit, connection.with_upgrades()).await
    });
    let mut response = sender.send_request(request).await?;
    strip_hop_headers(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server_side = upgrade::on(&mut response);
        tokio::spawn(async move {
            let (client, server) = tokio::try_join!(client_side, server_side).ok()?;
            let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
            let copy = tokio::io::copy_bidirectional(&mut client, &mut server);
            context.shared.gate.while_allowed(&permit, copy).await
        });
    }
    Ok(response.map(|body| body.map_err(std::io::Error::other).boxed_unsync()))
}

pub fn strip_hop_headers(headers: &mut HeaderMap) {
    let values = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let named: Vec<_> =
        values.flat_map(|it| it.split(',')).map(|it| it.trim().to_lowercase()).collect();
    // Without these, the message would be cut differently, or not be upgraded.
    let is_needed = |name: &&str| ["upgrade", "content-length", "transfer-encoding"].contains(name);
    for name in named.iter().map(String::as_str).filter(|it| !is_needed(it)).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if headers.contains_key(header::UPGRADE) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

pub fn text_reply(status: StatusCode, words: &str) -> Reply {
    let mut reply = Response::new(whole(format!("{words}\n")));
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    reply
}
