//! What the agent asks of the server that issues its login. The broker answers, with stand-ins.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use anyhow::Context;
use blackwall_plan::credentials::login::CLOSED;
use blackwall_plan::credentials::token::NEVER;
use blackwall_policy::Destination;
use blackwall_policy::agent::settings::strings_in;
use hyper::http::request::Parts;
use hyper::{Response, StatusCode, Uri, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::login::{Keeper, issuer, post};
use super::server::Server;
use super::{Body, Failure, read_whole, refuse_unless, scope, whole};

/// What an agent is told of its account at a sign-in, beside the tokens.
const HARMLESS: [&str; 4] = ["token_type", "scope", "account", "organization"];

pub enum Endpoint {
    Token,
    Revoke,
}

pub fn is_issuer(server: &Server) -> bool {
    let issuer =
        server.broker.login.as_ref().and_then(|it| Destination::of_url(&it.login.layout.token_url));
    issuer.is_some_and(|(host, _)| host == server.host)
}

/// By any spelling that the issuer might take for it.
pub fn endpoint(head: &Parts, server: &Server) -> Option<Endpoint> {
    let layout = server.broker.login.as_ref().filter(|_| is_issuer(server))?.login.layout;
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().to_lowercase();
    let is_at =
        |url: &str| url.parse::<Uri>().is_ok_and(|it| path.starts_with(&it.path().to_lowercase()));
    if is_at(&layout.revoke_url) {
        return Some(Endpoint::Revoke);
    }
    (is_at(&layout.token_url) || !scope::has_one_meaning(head)).then_some(Endpoint::Token)
}

pub async fn answer(
    endpoint: Endpoint,
    head: &Parts,
    body: Body,
    server: &Server,
) -> Result<Response<Body>, Failure> {
    let keeper = server.broker.login.as_ref().context("there is no login")?;
    let (body, login) = (read_whole(body).await?, &keeper.login);
    let as_form = || json!(url::form_urlencoded::parse(&body).collect::<BTreeMap<_, _>>());
    let given: Value = serde_json::from_slice(&body).unwrap_or_else(|_| as_form());
    let (status, answer) = match (endpoint, given["grant_type"].as_str()) {
        (Endpoint::Revoke, _) => (StatusCode::OK, sign_out(keeper, server).await?),
        (Endpoint::Token, Some("refresh_token")) => {
            refuse_unless(
                given["refresh_token"] == login.refresh,
                "it would refresh a login that is not this sandbox's",
            )?;
            match keeper.refresh_if_due(server).await {
                Err(_) if keeper.is_lapsed.load(Ordering::Relaxed) => {
                    (StatusCode::BAD_REQUEST, json!({ "error": "invalid_grant" }))
                }
                refreshed => {
                    (StatusCode::OK, refreshed.and_then(|()| stand_ins(keeper, &Value::Null))?)
                }
            }
        }
        (Endpoint::Token, Some("authorization_code")) => {
            // Otherwise a command could sign in to a stranger's account, and send the project there.
            let is_first = !keeper.has_signed_in.load(Ordering::Relaxed)
                && (login.is_for_sign_in || !login.is_signed_in && keeper.stored().is_err());
            let is_wanted = is_first || keeper.is_lapsed.load(Ordering::Relaxed);
            refuse_unless(
                is_wanted,
                "the agent is signed in already; to change its account, start it with its command for signing in",
            )?;
            let (status, answer) = post(
                &*issuer(keeper, server)?,
                &login.layout.token_url,
                head.headers.get(header::CONTENT_TYPE),
                body,
            )
            .await?;
            if status.is_success() {
                blackwall_store::make_folder(login.own.parent().unwrap_or(&login.own))?;
                keeper.store(&login.own, json!({}), &answer)?;
                blackwall_store::store(&login.marker, CLOSED)?;
                keeper.has_signed_in.store(true, Ordering::Relaxed);
                keeper.is_lapsed.store(false, Ordering::Relaxed);
                (status, stand_ins(keeper, &answer)?)
            } else {
                (
                    status,
                    json!({ "error": answer["error"], "error_description": answer["error_description"] }),
                )
            }
        }
        // Codex tries to exchange its ID token for an API key, and goes on without one.
        _ => (
            StatusCode::FORBIDDEN,
            json!({ "error": "unsupported_grant_type", "error_description": "Blackwall lets no other key be issued; see --login inside" }),
        ),
    };
    Ok(Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "application/json")
        .body(whole(answer.to_string()))?)
}

/// A login that was made inside ends. The user's own does not.
async fn sign_out(keeper: &Keeper, server: &Server) -> anyhow::Result<Value> {
    let login = &keeper.login;
    if let Some((path, file, _)) = keeper.stored().ok().filter(|it| it.0 == login.own) {
        let request = json!({ "token": file.pointer(&login.layout.refresh), "token_type_hint": "refresh_token", "client_id": login.layout.client_id });
        let _ = post(
            &*issuer(keeper, server)?,
            &login.layout.revoke_url,
            None,
            request.to_string().into(),
        )
        .await;
        std::fs::remove_file(path)?;
    }
    Ok(json!({}))
}

fn stand_ins(keeper: &Keeper, real_answer: &Value) -> anyhow::Result<Value> {
    let (login, (_, file, _)) = (&keeper.login, keeper.stored()?);
    let at = |pointer: &Option<String>| file.pointer(pointer.as_ref()?);
    let lifetime = NEVER.saturating_sub(std::time::UNIX_EPOCH.elapsed()?.as_secs());
    let mut answer = json!({ "access_token": login.access, "refresh_token": login.refresh, "expires_in": lifetime, "token_type": "Bearer" });
    at(&login.layout.scopes)
        .into_iter()
        .for_each(|it| answer["scope"] = strings_in(it).join(" ").into());
    at(&login.layout.id)
        .and_then(Value::as_str)
        .into_iter()
        .for_each(|it| answer["id_token"] = login.id_for(it).into());
    HARMLESS
        .iter()
        .filter_map(|key| Some((key, real_answer.get(key)?)))
        .for_each(|(key, it)| answer[key] = it.clone());
    Ok(answer)
}
