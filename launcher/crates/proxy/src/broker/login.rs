//! Keeping the agent's real login fresh, for the host and for every sandbox at once.
//!
//! The file is read anew for each request, so a token that another has refreshed counts at once. A refresh
//! token works only once, so it is used under the agent's own locks, and only if it is still the one on file.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, ensure};
use blackwall_paths::files::{save, temp_file_in};
use blackwall_plan::credentials::login::put;
use blackwall_plan::credentials::token::claims_of;
use blackwall_plan::credentials::{BrokeredLogin, Token};
use blackwall_policy::Destination;
use blackwall_policy::agent::settings::strings_in;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{self, HeaderValue};
use hyper::{Request, StatusCode, Uri};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::server::Server;
use super::{read_whole, whole};

/// As the agents do, a token is refreshed this many seconds before its end, or at this age if it names none.
const MARGIN: i64 = 300;
const LIFETIME: i64 = 8 * 86_400;
const PATIENCE: Duration = Duration::from_secs(30);
/// The holder of an agent's lock touches it every few seconds.
const STALE: Duration = Duration::from_secs(20);

pub struct Keeper {
    pub login: BrokeredLogin,
    /// It is held during a refresh, and says when the last one failed.
    refreshing: Mutex<Option<Instant>>,
    /// The last token that a server has turned down.
    rejected: std::sync::Mutex<Option<Token>>,
    /// Whether the issuer has turned the refresh token down, so that the user must sign in again.
    pub is_lapsed: AtomicBool,
    /// Whether the agent has signed in during this run.
    pub has_signed_in: AtomicBool,
}

impl Keeper {
    pub fn new(login: BrokeredLogin) -> Self {
        Self {
            login,
            refreshing: Mutex::default(),
            rejected: Default::default(),
            is_lapsed: AtomicBool::new(false),
            has_signed_in: AtomicBool::new(false),
        }
    }

    pub fn stored(&self) -> Result<(&Path, Value, Token)> {
        let read = |path| {
            let file = BrokeredLogin::read(path)?;
            let token = Token::new(
                file.pointer(&self.login.layout.access)?.as_str().filter(|it| !it.is_empty())?,
            );
            Some((path, file, token))
        };
        self.login.file().and_then(read).context("the agent is not signed in; sign in outside")
    }

    /// One that is near its end is refreshed first. If that fails, the server may still take it.
    pub async fn access_token(&self, server: &Server) -> Result<Token> {
        if let Err(error) = self.refresh_if_due(server).await {
            server.context.shared.gate.report.not_brokered(
                &server.host,
                server.port,
                &format!("{error:#}"),
                true,
                false,
            );
        }
        Ok(self.stored()?.2)
    }

    pub fn note_rejected(&self, token: Token) {
        *self.rejected.lock().expect("no holder panics") = Some(token);
    }

    pub async fn wait_for_refresh(&self) {
        drop(timeout(PATIENCE, self.refreshing.lock()).await);
    }

    /// The file and its path, if its token needs a refresh.
    fn due(&self) -> Option<(&Path, Value)> {
        let ((path, file, token), layout) = (self.stored().ok()?, self.login.layout);
        let at = |pointer: &Option<String>| file.pointer(pointer.as_ref()?);
        let end = at(&layout.expires_at).and_then(Value::as_f64).map(|it| (it / 1000.0) as i64);
        let end = end.or_else(|| claims_of(token.expose())?["exp"].as_i64());
        let end = end.or_else(|| {
            Some(
                at(&layout.refreshed_at)?.as_str()?.parse::<Timestamp>().ok()?.as_second()
                    + LIFETIME,
            )
        });
        let is_rejected = self.rejected.lock().expect("no holder panics").as_ref() == Some(&token);
        let can_refresh =
            file.pointer(&layout.refresh).and_then(Value::as_str).is_some_and(|it| !it.is_empty());
        (can_refresh
            && (is_rejected || end.is_some_and(|it| it - MARGIN < Timestamp::now().as_second())))
        .then_some((path, file))
    }

    /// It runs in a task of its own, which goes on if the client hangs up.
    pub async fn refresh_if_due(&self, server: &Server) -> Result<()> {
        if self.due().is_none() {
            return Ok(());
        }
        let issuer = issuer(self, server)?;
        let refreshed = tokio::spawn(async move {
            let keeper = issuer.broker.login.as_ref().context("there is no login")?;
            let mut failed = keeper.refreshing.lock().await;
            ensure!(failed.is_none_or(|it| it.elapsed() > PATIENCE / 10), "that has just failed");
            let refreshed = keeper.refresh(&issuer).await;
            *failed = refreshed.is_err().then(Instant::now);
            refreshed
        });
        refreshed.await?.context("cannot refresh the agent's login")
    }

    async fn refresh(&self, issuer: &Server) -> Result<()> {
        let Some((path, _)) = self.due() else { return Ok(()) };
        let (folder, layout) = (path.parent().unwrap_or(path), self.login.layout);
        let locks =
            Locks::take(folder, if path == self.login.own { &[] } else { &self.login.locks })
                .await?;
        let Some((path, file)) = self.due() else { return Ok(()) };
        temp_file_in(folder, 0o600).context("the new token could not be saved")?;
        let mut request = json!({ "grant_type": "refresh_token", "refresh_token": file.pointer(&layout.refresh), "client_id": layout.client_id });
        if let Some(scopes) = layout.scopes.as_ref().and_then(|it| file.pointer(it)) {
            request["scope"] = strings_in(scopes).join(" ").into();
        }
        let asking =
            timeout(PATIENCE, post(issuer, &layout.token_url, None, request.to_string().into()));
        let (status, answer) = tokio::select! {
            answered = asking => answered??,
            never = locks.keep_fresh() => match never {},
        };
        let is_lapsed = [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED].contains(&status);
        self.is_lapsed.store(is_lapsed, Ordering::Relaxed);
        ensure!(
            status.is_success(),
            "its issuer answered {status}{}",
            if is_lapsed { "; sign in again" } else { "" }
        );
        // The agent outside may have saved something else meanwhile.
        self.store(path, BrokeredLogin::read(path).unwrap_or(file), &answer)
    }

    /// Saves the tokens of an issuer's answer in `file`.
    pub fn store(&self, path: &Path, mut file: Value, answer: &Value) -> Result<()> {
        let (layout, now) = (self.login.layout, Timestamp::now());
        ensure!(answer["access_token"].is_string(), "its issuer sent no token");
        let scopes = answer["scope"].as_str().map(|it| it.split_whitespace().collect());
        for (pointer, value) in [
            (Some(&layout.access), answer.get("access_token").cloned()),
            (
                Some(&layout.refresh),
                answer.get("refresh_token").filter(|it| it.is_string()).cloned(),
            ),
            (layout.id.as_ref(), answer.get("id_token").filter(|it| it.is_string()).cloned()),
            (layout.scopes.as_ref(), scopes),
            (
                layout.expires_at.as_ref(),
                Some(json!(
                    answer["expires_in"]
                        .as_i64()
                        .map(|it| now.as_millisecond().saturating_add(it.saturating_mul(1000)))
                )),
            ),
            (layout.refreshed_at.as_ref(), Some(now.to_string().into())),
        ] {
            pointer
                .zip(value)
                .into_iter()
                .for_each(|(pointer, value)| put(&mut file, pointer, value));
        }
        save(path, format!("{file:#}\n").as_bytes(), 0o600)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A connection of its own to the server that issues the login.
pub fn issuer(keeper: &Keeper, beside: &Server) -> Result<Arc<Server>> {
    let at = Destination::of_url(&keeper.login.layout.token_url)
        .context("the profile's token_url is no URL")?;
    Ok(Arc::new(Server::new(at, None, true, beside.broker.clone(), beside.context.clone())))
}

/// The answer is null if it is no JSON.
pub async fn post(
    issuer: &Server,
    url: &str,
    kind: Option<&HeaderValue>,
    body: Bytes,
) -> Result<(StatusCode, Value)> {
    let request = Request::post(url.parse::<Uri>()?.path())
        .header(header::USER_AGENT, concat!("blackwall/", env!("CARGO_PKG_VERSION")));
    let request = request.header(
        header::CONTENT_TYPE,
        kind.cloned().unwrap_or(HeaderValue::from_static("application/json")),
    );
    let (head, answer) = issuer.send(request.body(whole(body))?).await?.0.into_parts();
    let answer = read_whole(answer.map_err(std::io::Error::other).boxed_unsync()).await?;
    Ok((head.status, serde_json::from_slice(&answer).unwrap_or_default()))
}

/// A lock on the login's folder, for other launchers, and the agent's own, each of which is a folder.
struct Locks {
    folders: Vec<PathBuf>,
    _turn: File,
}

impl Locks {
    async fn take(folder: &Path, agents: &[PathBuf]) -> Result<Self> {
        let take = async {
            let turn = File::open(folder)?;
            while matches!(turn.try_lock(), Err(fs::TryLockError::WouldBlock)) {
                sleep(Duration::from_millis(20)).await;
            }
            let mut locks = Self { folders: Vec::new(), _turn: turn };
            for lock in agents {
                while let Err(error) = fs::create_dir(lock) {
                    ensure!(
                        error.kind() == ErrorKind::AlreadyExists,
                        "cannot make {}: {error}",
                        lock.display()
                    );
                    if lock
                        .metadata()
                        .and_then(|it| it.modified())
                        .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > STALE))
                    {
                        let _ = fs::remove_dir(lock);
                    }
                    locks.touch();
                    sleep(Duration::from_millis(50)).await;
                }
                locks.folders.push(lock.clone());
            }
            Ok(locks)
        };
        timeout(PATIENCE, take).await.context("another program keeps it locked")?
    }

    fn touch(&self) {
        self.folders
            .iter()
            .for_each(|it| drop(File::open(it).and_then(|it| it.set_modified(SystemTime::now()))));
    }

    async fn keep_fresh(&self) -> Infallible {
        loop {
            sleep(Duration::from_secs(2)).await;
            self.touch();
        }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.folders.iter().for_each(|it| drop(fs::remove_dir(it)));
    }
}
