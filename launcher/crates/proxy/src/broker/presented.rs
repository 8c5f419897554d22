//! The credentials that a request carries. Each must be a stand-in, or one that the user has passed in.

use base64::prelude::{BASE64_STANDARD, Engine};
use blackwall_plan::credentials::token::{has_token_prefix, is_no_name};
use blackwall_plan::credentials::{Brokered, SHORTEST_KEY, Token};
use hyper::header;
use hyper::http::request::Parts;

use super::server::Server;
use super::{Failure, refuse_unless};

/// The headers by which services authenticate a request.
const HEADERS: [&str; 13] = [
    "authorization",
    "x-api-key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "private-token",
    "job-token",
    "deploy-token",
    "x-auth-token",
    "x-vault-token",
    "x-nuget-apikey",
    "x-jfrog-art-api",
    "ocp-apim-subscription-key",
];
const PARAMETERS: [&str; 6] =
    ["access_token", "private_token", "api_key", "apikey", "api-key", "client_secret"];
/// What stands beside a token in a `Basic` header is a name or a filler, and no second token.
const NAME_LIMIT: usize = 100;
const FILLER_LIMIT: usize = 15;
const FOREIGN: &str = "it carries a credential that is not this sandbox's";

pub struct Presented<'a> {
    pub header: &'static str,
    /// With its space. It is empty if the token is the header's whole value.
    pub scheme: String,
    form: Form,
    /// The secret whose stand-in it is, if that is lent for this server.
    pub secret: Option<&'a Brokered>,
}

enum Form {
    Token,
    Password { user: String },
    User { password: String },
}

pub fn all<'a>(head: &Parts, server: &'a Server) -> Result<Vec<Presented<'a>>, Failure> {
    let credentials = &server.broker.credentials;
    let own = credentials
        .secrets
        .iter()
        .filter(|it| it.uses.iter().any(|it| it.is_at(&server.host, server.port)));
    let own: Vec<_> = own.collect();
    let secret_for = |text: &str| own.iter().copied().find(|it| it.stand_in == text);
    // Another server's stand-in is worth nothing here, and goes on as it is.
    let is_known = |text: &str| {
        text.is_empty()
            || credentials.secrets.iter().any(|it| it.stand_in == text)
            || credentials.admitted.iter().any(|it| has_in_it(it.expose(), text))
            || own.iter().any(|it| it.value.as_ref().is_some_and(|it| it.expose() == text))
    };
    refuse_unless(
        !head.headers.contains_key(header::COOKIE),
        "it carries a cookie, which could be another's login",
    )?;
    let mut protocols = head.headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    refuse_unless(
        protocols
            .all(|it| it.to_str().is_ok_and(|it| !it.contains("key") && !it.contains("earer"))),
        FOREIGN,
    )?;
    for (name, value) in
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
    {
        let is_googles = ["key", "$key"].contains(&&*name)
            && server.host.to_string().ends_with(".googleapis.com");
        refuse_unless(
            is_known(&value) || !is_googles && !PARAMETERS.contains(&&*name.to_lowercase()),
            FOREIGN,
        )?;
    }
    // Some servers read an underscore as a dash.
    let is_disguised =
        |name: &str| name.contains('_') && HEADERS.contains(&&*name.replace('_', "-"));
    refuse_unless(!head.headers.keys().any(|it| is_disguised(it.as_str())), FOREIGN)?;

    let mut found = Vec::new();
    for header in HEADERS {
        let values: Vec<_> = head.headers.get_all(header).iter().collect();
        refuse_unless(values.len() <= 1, FOREIGN)?;
        let Some(value) = values.first().map(|it| String::from_utf8_lossy(it.as_bytes())) else {
            continue;
        };
        let (scheme, text) =
            value.split_at(value.find(' ').filter(|_| header == HEADERS[0]).map_or(0, |it| it + 1));
        refuse_unless(scheme.len() <= FILLER_LIMIT, FOREIGN)?;
        let is_basic = scheme.eq_ignore_ascii_case("basic ") && secret_for(text.trim()).is_none();
        let pair = is_basic
            .then(|| String::from_utf8(BASE64_STANDARD.decode(text.trim()).ok()?).ok())
            .flatten();
        let (form, token) = match pair.as_ref().and_then(|it| it.split_once(':')) {
            None => (Form::Token, text.trim()),
            Some((user, password))
                if password.len() <= FILLER_LIMIT
                    && !user.is_empty()
                    && secret_for(password).is_none()
                    && is_known(user) =>
            {
                (Form::User { password: password.into() }, user)
            }
            Some((user, password)) => {
                // Beside a stand-in, the user may be an account's number.
                let is_token = match secret_for(password) {
                    Some(_) => has_token_prefix(user),
                    None => is_no_name(user),
                } && !is_known(user);
                refuse_unless(
                    user.len() <= NAME_LIMIT
                        && !is_token
                        && (!password.is_empty() || user.is_empty()),
                    FOREIGN,
                )?;
                (Form::Password { user: user.into() }, password)
            }
        };
        refuse_unless(is_known(token) || token.eq_ignore_ascii_case("bearer"), FOREIGN)?;
        found.push(Presented { header, scheme: scheme.into(), form, secret: secret_for(token) });
    }
    Ok(found)
}

/// A short text is a part of many a value by chance.
fn has_in_it(value: &str, text: &str) -> bool {
    value.split_whitespace().any(|word| word == text)
        || text.len() >= SHORTEST_KEY && value.contains(text)
}

impl Presented<'_> {
    /// What follows the scheme: as it came, and with the real token.
    pub fn with(&self, secret: &Brokered, real: &Token) -> (String, String) {
        let basic =
            |user: &str, password: &str| BASE64_STANDARD.encode(format!("{user}:{password}"));
        let (stand_in, real, own_user) =
            (&*secret.stand_in, real.expose(), secret.user.as_ref().map(Token::expose));
        match &self.form {
            Form::Token => (stand_in.into(), real.into()),
            Form::Password { user } => {
                (basic(user, stand_in), basic(own_user.unwrap_or(user), real))
            }
            Form::User { password } => (basic(stand_in, password), basic(real, password)),
        }
    }
}
