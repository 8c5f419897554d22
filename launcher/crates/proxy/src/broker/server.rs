//! The broker's connection to a real server. It is kept for as long as the client keeps its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use blackwall_policy::Destination;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use super::{Body, Broker};
use crate::connection::Context;
use crate::gate::{Denial, Opened, Permit};
use crate::origin_tls;

/// A server may have given up on a connection that has been silent for longer.
const FRESH: Duration = Duration::from_secs(2);

pub struct Server {
    pub host: Destination,
    pub port: u16,
    pub is_secure: bool,
    pub broker: Arc<Broker>,
    pub context: Context,
    link: Mutex<Link>,
}

enum Link {
    None,
    Opened(Opened, Instant),
    Speaking(SendRequest<Body>, Arc<Permit>),
}

impl Server {
    pub fn new(
        (host, port): (Destination, u16),
        opened: Option<Opened>,
        is_secure: bool,
        broker: Arc<Broker>,
        context: Context,
    ) -> Self {
        let link = opened.map_or(Link::None, |it| Link::Opened(it, Instant::now()));
        Self { host, port, is_secure, broker, context, link: Mutex::new(link) }
    }

    /// As a `Host` header has it.
    pub fn authority(&self) -> String {
        let is_usual = self.port == if self.is_secure { 443 } else { 80 };
        if is_usual { self.host.to_string() } else { format!("{}:{}", self.host, self.port) }
    }

    /// Nothing of the request leaves before the server has been verified.
    pub async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<(Response<Incoming>, Arc<Permit>)> {
        let mut link = self.link.lock().await;
        request.headers_mut().insert(hyper::header::HOST, self.authority().parse()?);
        if let Link::Speaking(sender, permit) = &mut *link
            && sender.ready().await.is_ok()
        {
            match sender.try_send_request(request).await {
                Ok(response) => return Ok((response, permit.clone())),
                Err(mut error) => {
                    request = error.take_message().ok_or_else(|| error.into_error())?
                }
            }
        }
        let Opened { server, permit, .. } =
            match std::mem::replace(&mut *link, Link::None) {
                Link::Opened(opened, at) if at.elapsed() < FRESH => opened,
                _ => self.context.open(self.host.clone(), self.port).await.map_err(|denial| {
                    match denial {
                        Denial::Refused(why) => anyhow!(why),
                        Denial::Unreachable(error) => error.into(),
                    }
                })?,
            };
        let mut sender = if self.is_secure {
            let server =
                origin_tls::connect(server, &self.host.to_string(), self.broker.verifier()).await;
            self.speak(server.context("its certificate or its TLS is not sound")?, &permit).await?
        } else {
            self.speak(server, &permit).await?
        };
        let response = sender.send_request(request).await?;
        *link = Link::Speaking(sender, permit.clone());
        Ok((response, permit))
    }

    async fn speak(
        &self,
        server: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        permit: &Arc<Permit>,
    ) -> Result<SendRequest<Body>> {
        let (sender, connection) =
            Builder::new().preserve_header_case(true).handshake(TokioIo::new(server)).await?;
        let (shared, permit) = (self.context.shared.clone(), permit.clone());
        tokio::spawn(async move {
            shared.gate.while_allowed(&permit, connection.with_upgrades()).await
        });
        Ok(sender)
    }
}
