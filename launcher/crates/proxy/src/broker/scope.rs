//! Whether a request is one of those to which its credentials may be added.

use blackwall_plan::credentials::{Brokered, Requests};
use glob::MatchOptions;
use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::presented::Presented;
use super::server::Server;
use super::{Body, Failure, github, refuse_unless};

pub const UNLISTED: &str = "is added only on the paths that the agent is known to need";
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// At these, a registry tells of its account, and perhaps of its other tokens.
const ABOUT_ACCOUNT: [&str; 5] =
    ["/-/npm/v1/tokens", "/-/npm/v1/user", "/api/v1/me", "/api/security/", "/access/api/"];
/// A registry may keep a package's file away from its index, on a path that names its kind.
const REGISTRIES: [&str; 3] = ["/npm/", "/pypi/", "/cargo/"];
const PACKAGE_FILES: [&str; 7] =
    [".tgz", ".whl", ".metadata", ".tar.gz", ".zip", ".crate", "/download"];
/// `npm audit` asks by a POST.
const ADVISORIES: &str = "/-/npm/v1/security/";

/// Returns the body to pass on.
pub async fn check(
    head: &mut Parts,
    body: Body,
    presented: &[Presented<'_>],
    server: &Server,
) -> Result<Body, Failure> {
    let scopes_of = |secret: &'_ Brokered| -> Vec<Requests> {
        secret
            .uses
            .iter()
            .filter(|it| it.is_at(&server.host, server.port))
            .map(|it| it.scope.clone())
            .collect()
    };
    let lent = presented.iter().filter_map(|it| it.secret);
    // Where only `--github` allows the host, a request with no token must keep to the repository too.
    let is_only_way = |secret: &&Brokered| {
        let rules = server.context.shared.gate.rules().now();
        let mut ways = rules.hosts.iter().filter(|it| it.0.matches(&server.host, server.port));
        scopes_of(secret).iter().any(|it| matches!(it, Requests::Repository(_)))
            && rules.public.is_none()
            && ways.all(|it| *it.1 == secret.origin)
    };
    let is_anonymous = lent.clone().next().is_none();
    let standing =
        server.broker.credentials.secrets.iter().filter(|it| is_anonymous && is_only_way(it));
    let mut repositories = Vec::new();
    for secret in lent.chain(standing) {
        let scopes = scopes_of(secret);
        if scopes.contains(&Requests::Any) {
            continue;
        }
        refuse_unless(
            has_one_meaning(head),
            "a server could take its path or its method for another",
        )?;
        let (path, options) = (
            head.uri.path(),
            MatchOptions { require_literal_separator: true, ..MatchOptions::new() },
        );
        match &scopes[0] {
            Requests::Repository(_) => {
                repositories = scopes
                    .into_iter()
                    .filter_map(
                        |it| if let Requests::Repository(rule) = it { Some(rule) } else { None },
                    )
                    .collect()
            }
            Requests::Downloads(below) => refuse_unless(
                is_download(head, below),
                format!("{} is lent only for downloads", secret.name),
            )?,
            _ => {
                let lists_it = |scope: &Requests| matches!(scope, Requests::Paths(all) if all.iter().any(|it| it.matches_with(path, options)));
                refuse_unless(scopes.iter().any(lists_it), format!("{} {UNLISTED}", secret.name))?
            }
        }
    }
    if repositories.is_empty() {
        Ok(body)
    } else {
        github::check(head, body, &repositories, &server.host).await
    }
}

pub fn has_one_meaning(head: &Parts) -> bool {
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let mut parameters =
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    !path.contains(['\\', '%', ';', '?', '#'])
        && !path.contains(char::is_control)
        && !path.contains("//")
        && !path.split('/').any(|it| it == "." || it == "..")
        && !OVERRIDES.iter().any(|it| head.headers.contains_key(*it))
        && !parameters.any(|it| it.0 == "_method")
}

fn is_download(head: &Parts, below: &str) -> bool {
    let (path, below) = (head.uri.path(), below.trim_end_matches('/'));
    let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let only_reads = [Method::GET, Method::HEAD].contains(&head.method)
        || head.method == Method::POST
            && path.strip_prefix(below).is_some_and(|it| it.starts_with(ADVISORIES));
    let is_below = path.strip_prefix(below).is_some_and(|it| it.is_empty() || it.starts_with('/'));
    let is_package = REGISTRIES.iter().any(|it| decoded.contains(it))
        && PACKAGE_FILES.iter().any(|it| decoded.ends_with(it));
    only_reads && (is_below || is_package) && !ABOUT_ACCOUNT.iter().any(|it| decoded.contains(it))
}
