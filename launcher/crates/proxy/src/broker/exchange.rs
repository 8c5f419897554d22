//! One request through the broker, from the client's head to the server's reply.

use std::io;
use std::sync::Arc;

use blackwall_plan::credentials::{Brokered, Token};
use blackwall_policy::Destination;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode, Uri, upgrade};

use super::presented::{self, Presented};
use super::scrub::Masks;
use super::server::Server;
use super::{Body, Broker, Failure, github, refuse_unless, reply, scope, sign_in, websocket};
use crate::connection::Context;
use crate::gate::Opened;
use crate::http::{strip_hop_headers, text_reply};

/// With these, a server's front may take the request for one to another host or path.
const REROUTING: [&str; 5] =
    ["forwarded", "x-forwarded-host", "x-host", "x-original-url", "x-rewrite-url"];
/// How much of a path the log takes.
const PATH_LIMIT: usize = 200;

pub struct Exchange(Server);

impl Exchange {
    pub fn new(opened: Opened, is_secure: bool, broker: Arc<Broker>, context: Context) -> Self {
        let at = (opened.permit.destination.clone(), opened.permit.port);
        Self(Server::new(at, Some(opened), is_secure, broker, context))
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let what = format!("{:.20} {:.PATH_LIMIT$}", head.method.as_str(), head.uri.path());
        // An agent tries a few such paths at each start, and does well without them.
        let is_routine = |why: &str| why.ends_with(scope::UNLISTED);
        match self.pass_on(head, body.map_err(io::Error::other).boxed_unsync()).await {
            Ok(reply) => reply,
            Err(Failure::Refused(why)) => text_reply(
                StatusCode::FORBIDDEN,
                &self.report(&format!("{what}: {why}"), is_routine(&why)),
            ),
            Err(Failure::Answered(why, reply)) => {
                self.report(&format!("{what}: {why}"), false);
                *reply
            }
            Err(Failure::Broken(error)) => text_reply(
                StatusCode::BAD_GATEWAY,
                &self.report(&format!("{what}: {error:#}"), false),
            ),
        }
    }

    /// Returns the words for the client.
    pub(super) fn report(&self, why: &str, is_routine: bool) -> String {
        let Server { host, port, broker, context, .. } = &self.0;
        let is_agents =
            |it: &Brokered| it.is_agents && it.uses.iter().any(|it| it.is_at(host, *port));
        let is_agents =
            broker.credentials.secrets.iter().any(is_agents) || sign_in::is_issuer(&self.0);
        context.shared.gate.report.not_brokered(host, *port, why, is_agents, is_routine)
    }

    async fn pass_on(&self, mut head: Parts, body: Body) -> Result<Response<Body>, Failure> {
        let (server, broker) = (&self.0, &self.0.broker);
        let client_side = head.extensions.remove::<upgrade::OnUpgrade>();
        check_head(&mut head, server)?;
        let presented = presented::all(&head, server)?;
        if let Some(endpoint) = sign_in::endpoint(&head, server) {
            return sign_in::answer(endpoint, &head, body, server).await;
        }
        let body = scope::check(&mut head, body, &presented, server).await?;

        let (mut masks, mut of_login) = (Masks::default(), None);
        for secret in &broker.credentials.secrets {
            secret.value.iter().for_each(|it| masks.add(it.expose(), &secret.stand_in));
        }
        for (presented, secret) in presented.iter().filter_map(|it| Some((it, it.secret?))) {
            refuse_unless(
                server.is_secure || server.host.is_localhost(),
                "a token never goes over plain HTTP",
            )?;
            let real = match (&secret.value, &broker.login) {
                (Some(value), _) => value.clone(),
                (None, Some(login)) => of_login.insert(login.access_token(server).await?).clone(),
                (None, None) => continue,
            };
            swap(&mut head.headers, presented, secret, &real, &mut masks)?;
            server.context.shared.gate.report.used(&secret.name);
        }
        let is_upgrade = head.headers.contains_key(header::UPGRADE);
        let asked = head.uri.clone();
        let (mut response, permit) = server.send(Request::from_parts(head, body)).await?;
        github::respell_links(asked.path(), response.headers_mut());
        if let (StatusCode::UNAUTHORIZED, Some(token), Some(login)) =
            (response.status(), of_login, &broker.login)
        {
            login.note_rejected(token);
        }
        if response.headers().contains_key("cf-mitigated") {
            self.report("its front took the broker for a robot", false);
        }
        let masks = Arc::new(masks);
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let is_plain_socket = is_upgrade
                && is_websocket(response.headers())
                && !response.headers().contains_key(header::SEC_WEBSOCKET_EXTENSIONS);
            let client_side = client_side
                .filter(|_| is_plain_socket)
                .ok_or(io::Error::other("it switched to an unknown protocol"))?;
            let (relay, context) = (
                websocket::relay(client_side, upgrade::on(&mut response), masks.clone()),
                server.context.clone(),
            );
            tokio::spawn(async move { context.shared.gate.while_allowed(&permit, relay).await });
        }
        Ok(reply::scrubbed(response, masks)?)
    }
}

fn swap(
    headers: &mut HeaderMap,
    presented: &Presented,
    secret: &Brokered,
    real: &Token,
    masks: &mut Masks,
) -> anyhow::Result<()> {
    let (stand_in, value) = presented.with(secret, real);
    if secret.value.is_none() {
        masks.add(real.expose(), &secret.stand_in);
    }
    masks.add_exactly(&value, &stand_in);
    let mut value = HeaderValue::from_bytes(format!("{}{value}", presented.scheme).as_bytes())?;
    value.set_sensitive(true);
    headers.insert(presented.header, value);
    Ok(())
}

fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get_all(header::UPGRADE)
        .iter()
        .map(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
        .eq([true])
}

/// Leaves a head that means the same to every server, and whose reply can be searched.
fn check_head(head: &mut Parts, server: &Server) -> Result<(), Failure> {
    let is_the_servers = |authority: &Authority| {
        let host =
            Destination::parse(authority.host()).ok().filter(|_| !authority.as_str().contains('@'));
        host.is_some_and(|it| it == server.host || it.is_localhost() && server.host.is_localhost())
            && authority.port_u16().is_none_or(|it| it == server.port)
    };
    let hosts =
        head.headers.get_all(header::HOST).iter().map(|it| Authority::try_from(it.as_bytes()).ok());
    let mut named = hosts.chain(head.uri.authority().cloned().map(Some));
    refuse_unless(
        named.all(|it| it.is_some_and(|it| is_the_servers(&it))),
        "its Host header names another server",
    )?;
    refuse_unless(
        ![Method::CONNECT, Method::TRACE].contains(&head.method)
            && head.uri.path().starts_with('/'),
        "that method is not passed on",
    )?;
    head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);

    let headers = &mut head.headers;
    if let Some(coding) = headers.remove(header::TRANSFER_ENCODING) {
        let is_clear = coding.as_bytes().eq_ignore_ascii_case(b"chunked")
            && !headers.contains_key(header::CONTENT_LENGTH);
        refuse_unless(is_clear, "its length is ambiguous")?;
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if !is_websocket(headers) {
        headers.remove(header::UPGRADE);
    }
    strip_hop_headers(headers);
    for name in REROUTING.into_iter().chain(["sec-websocket-extensions", "te", "trailer", "expect"])
    {
        headers.remove(name);
    }
    let takes_gzip = headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|it| it.to_str().ok())
        .is_some_and(|it| it.contains("gzip"));
    let coding =
        if takes_gzip && !headers.contains_key(header::RANGE) { "gzip" } else { "identity" };
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(coding));
    Ok(())
}
