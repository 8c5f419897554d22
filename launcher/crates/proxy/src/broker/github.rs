//! What `--github` lets a token do: read one repository, and push, propose and comment on its branches.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use blackwall_policy::{Destination, GitHub};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Response, header};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::push::{self, Commands, Update};
use super::{Body, Failure, read_whole, refuse_unless, whole};
use crate::connection::HANDSHAKE_LIMIT;

/// Below a repository, these hold its settings, its secrets, or other repositories.
const UNREAD: [&str; 15] = [
    "hooks",
    "keys",
    "environments",
    "invitations",
    "secret-scanning",
    "codespaces",
    "dependabot",
    "security-advisories",
    "forks",
    "autolinks",
    "actions/secrets",
    "actions/variables",
    "actions/runners",
    "actions/organization-secrets",
    "actions/organization-variables",
];
const READ_ONLY: &str = "--github names no branch, so the token can only read";

pub async fn check(
    head: &mut Parts,
    body: Body,
    rules: &[GitHub],
    host: &Destination,
) -> Result<Body, Failure> {
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().to_lowercase();
    let (is_api, reads) =
        (host.to_string().starts_with("api."), ["GET", "HEAD"].contains(&head.method.as_str()));
    if is_api && reads && ["/", "/user", "/rate_limit"].contains(&&*path) {
        return Ok(body);
    }
    let name = &rules[0].repository;
    refuse_unless(
        path != "/graphql",
        format!(
            "GraphQL cannot be kept to one repository; use REST, as in `gh api repos/{name}/pulls`, or `gh api repos/{name}/pulls -f head=BRANCH -f base=BASE -f title=TITLE`"
        ),
    )?;
    let words: Vec<_> = path
        .strip_prefix(if is_api { "/repos/" } else { "/" })
        .unwrap_or_default()
        .split('/')
        .collect();
    let (asked, rest) = words.split_at(words.len().min(2));
    let asked = asked.join("/");
    let asked = asked.strip_suffix(".git").filter(|_| !is_api).unwrap_or(&asked);
    let rules: Vec<_> =
        rules.iter().filter(|it| it.repository.eq_ignore_ascii_case(asked)).collect();
    // A name with an encoded slash in it would be cut differently there.
    let is_spelt_out =
        !head.uri.path().split('/').take(if is_api { 4 } else { 3 }).any(|it| it.contains('%'));
    refuse_unless(
        !rules.is_empty() && is_spelt_out,
        format!("--github lends the token only for {name}"),
    )?;
    let may_write = || refuse_unless(rules.iter().any(|it| it.branches.is_some()), READ_ONLY);
    let may_push_to = |branch: &str| rules.iter().any(|it| it.may_push_to(branch));

    let is_number = |it: &str| it.parse::<u64>().is_ok();
    let fields: &[&str] = match (is_api, head.method.as_str(), rest, head.uri.query()) {
        (false, "GET", ["info", "refs"], Some("service=git-upload-pack"))
        | (false, "POST", ["git-upload-pack"], None) => return Ok(body),
        (false, "GET", ["info", "refs"], Some("service=git-receive-pack")) => {
            return may_write().map(|()| body);
        }
        (false, "POST", ["git-receive-pack"], None) => {
            may_write()?;
            refuse_unless(
                !head.headers.contains_key(header::CONTENT_ENCODING),
                "a compressed push cannot be checked",
            )?;
            return checked_push(body, may_push_to).await;
        }
        (true, ..) if reads => {
            let is_unread =
                UNREAD.iter().any(|it| rest.starts_with(&it.split('/').collect::<Vec<_>>()));
            return refuse_unless(!is_unread, "--github does not cover a repository's settings")
                .map(|()| body);
        }
        (true, "POST", ["pulls"], None) => {
            &["title", "body", "head", "base", "draft", "maintainer_can_modify"]
        }
        (true, "PATCH", ["pulls", number], None) if is_number(number) => &["title", "body"],
        (
            true,
            "POST",
            ["issues", number, "comments"] | ["pulls", number, "comments", _, "replies"],
            None,
        ) if is_number(number) => &["body"],
        (true, "POST", ["pulls", number, "comments"], None) if is_number(number) => &[
            "body",
            "commit_id",
            "path",
            "side",
            "line",
            "start_line",
            "start_side",
            "in_reply_to",
            "subject_type",
        ],
        _ => {
            return Err(Failure::Refused(
                "--github covers only fetching, reading, pushing, pull requests and comments"
                    .into(),
            ));
        }
    };
    may_write()?;
    let given: Map<String, Value> = serde_json::from_slice(&read_whole(body).await?)
        .map_err(|_| Failure::Refused("its body is no JSON object".into()))?;
    refuse_unless(
        given.keys().all(|it| fields.contains(&&**it)),
        format!("only these may be given: {}", fields.join(", ")),
    )?;
    if fields.contains(&"head") {
        let named = given.get("head").and_then(Value::as_str).unwrap_or_default();
        let owner = asked.split('/').next().unwrap_or_default();
        let branch = named
            .split_once(':')
            .filter(|it| it.0.eq_ignore_ascii_case(owner))
            .map_or(named, |it| it.1);
        refuse_unless(
            !branch.contains(':') && may_push_to(branch),
            "its head is no branch that --github names",
        )?;
    }
    // It is written anew, so that the server reads just what was checked.
    for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONTENT_ENCODING] {
        head.headers.remove(name);
    }
    head.headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    Ok(whole(Value::Object(given).to_string()))
}

/// The API names a further page by the repository's number, which no rule has. This puts its name back.
pub fn respell_links(asked: &str, reply: &mut HeaderMap) {
    let Some(links) = reply.get(header::LINK).and_then(|it| it.to_str().ok()) else { return };
    let repository = asked.split('/').take(4).collect::<Vec<_>>().join("/");
    let after = links.split_once("/repositories/").filter(|_| asked.starts_with("/repos/"));
    let Some((number, _)) = after.and_then(|it| it.1.split_once('/')) else { return };
    let links = links.replace(&format!("/repositories/{number}/"), &format!("{repository}/"));
    links.parse().into_iter().for_each(|it| drop(reply.insert(header::LINK, it)));
}

async fn checked_push(mut body: Body, may_push_to: impl Fn(&str) -> bool) -> Result<Body, Failure> {
    let mut start = Vec::new();
    let commands = loop {
        match push::parse(&start) {
            Ok(Some(commands)) => break commands,
            Ok(None) => {}
            Err(why) => return Err(Failure::Refused(why.into())),
        }
        let frame = tokio::time::timeout(HANDSHAKE_LIMIT, body.frame()).await?;
        start.extend(
            frame
                .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))??
                .into_data()
                .unwrap_or_default(),
        );
    };
    let fault = |update: &Update| match update.name.strip_prefix("refs/heads/") {
        _ if update.deletes => {
            Some(format!("--github lets nothing be deleted, and so not {}", update.name))
        }
        Some(branch) if may_push_to(branch) => None,
        _ => Some(format!("{} is no branch that --github names", update.name)),
    };
    let Some(why) = commands.updates.iter().find_map(fault) else {
        return Ok(Resumed(Some(start.into()), body).boxed_unsync());
    };
    // Git reads the answer only once it has sent all.
    let _ = tokio::time::timeout(HANDSHAKE_LIMIT, async {
        while let Some(Ok(_)) = body.frame().await {}
    })
    .await;
    Err(Failure::Answered(why.clone(), Box::new(rejection(&commands, &why)?)))
}

fn rejection(commands: &Commands, why: &str) -> anyhow::Result<Response<Body>> {
    let reply =
        Response::builder().header(header::CONTENT_TYPE, "application/x-git-receive-pack-result");
    Ok(reply.body(whole(commands.rejected(&format!("Blackwall: {why}"))))?)
}

/// A body of which the start has been read already.
struct Resumed(Option<Bytes>, Body);

impl hyper::body::Body for Resumed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.0.take() {
            Some(start) => Poll::Ready(Some(Ok(Frame::data(start)))),
            None => Pin::new(&mut self.1).poll_frame(context),
        }
    }
}
