//! The tokens in a package manager's settings. They are brokered for downloads alone.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use blackwall_policy::{Destination, Origin};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::credentials::token::is_no_name;
use crate::credentials::{Brokered, Requests, Token, Use};
use crate::discover::Scope;
use crate::facts::Findings;

/// The user that goes with a stand-in. The real one may be a token too.
const USER: &str = "blackwall";

pub struct Tokens<'a> {
    pub scope: &'a Scope<'a>,
    pub origin: &'a Origin,
    pub found: Findings,
}

impl Tokens<'_> {
    /// Returns its stand-in. `None` if it could only go over plain HTTP.
    fn lend(&mut self, url: &Url, below: &str, user: Option<&str>, value: &str) -> Option<String> {
        let (host, port) = Destination::of_url(url.as_str())?;
        let is_safe = if host.is_this_machine() {
            !self.scope.policy.is_for_mac()
        } else {
            url.scheme() == "https"
        };
        if !is_safe || value.is_empty() || value.contains(char::is_control) {
            return None;
        }
        let stand_in = Token::new(format!("{value:_<24}")).random_stand_in().ok()?;
        self.found.credentials.secrets.push(Brokered {
            name: format!("your token for {host}"),
            value: Some(Token::new(value)),
            user: user.map(Token::new),
            stand_in: stand_in.clone(),
            uses: vec![Use { host, port, scope: Requests::Downloads(below.into()) }],
            is_agents: false,
            origin: self.origin.clone(),
        });
        Some(stand_in)
    }

    /// Gives `clean` a stand-in for the user and the password that `real` has.
    pub fn in_url(&mut self, real: &Url, clean: &mut Url) {
        let [user, password] = [real.username(), real.password().unwrap_or_default()]
            .map(|it| percent_decode_str(it).decode_utf8_lossy());
        if password.is_empty() {
            if is_no_name(&user) {
                self.lend(real, above_index(real), None, &user).map(|it| clean.set_username(&it));
            }
        } else if let Some(stand_in) = self.lend(real, above_index(real), Some(&user), &password) {
            let _ = (clean.set_username(USER), clean.set_password(Some(&stand_in)));
        }
    }

    /// Takes the keys such as `//registry.example/path/:_authToken` that it can broker out of `settings`,
    /// and returns their lines for inside.
    pub fn of_npm(&mut self, settings: &mut BTreeMap<String, String>) -> String {
        let plain: Vec<_> = settings
            .values()
            .filter_map(|it| {
                Some(Url::parse(it.strip_prefix("http:").map(|_| it)?).ok()?.authority().to_owned())
            })
            .collect();
        let places = settings.keys().filter_map(|it| {
            Some(it.rsplit_once(":_").filter(|_| it.starts_with("//"))?.0.to_owned())
        });
        let mut lines = String::new();
        for place in places.collect::<std::collections::BTreeSet<_>>() {
            let get = |key: &str| {
                let look_up = |name: &str| {
                    self.scope.host.variable(name).and_then(|it| it.to_str()).map(Some).ok_or(())
                };
                let text = settings.get(&format!("{place}:{key}"))?;
                if text.contains("${") {
                    shellexpand::env_with_context(text, look_up).ok().map(Into::into)
                } else {
                    Some(text.clone())
                }
            };
            let decode = |text: String| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
            let pair = get("_auth").and_then(decode).and_then(|it| {
                it.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
            });
            let (token, pair) = (
                get("_authToken"),
                pair.or(get("username").zip(get("_password").and_then(decode))),
            );
            let is_plain = plain.iter().any(|it| place[2..].split('/').next() == Some(it));
            let Ok(url) =
                Url::parse(&format!("{}:{place}", if is_plain { "http" } else { "https" }))
            else {
                continue;
            };
            let line = match (token, pair) {
                (Some(token), _) => {
                    self.lend(&url, url.path(), None, &token).map(|it| format!("_authToken={it}"))
                }
                (None, Some((user, password))) => self
                    .lend(&url, url.path(), Some(&user), &password)
                    .map(|it| format!("_auth={}", BASE64_STANDARD.encode(format!("{USER}:{it}")))),
                (None, None) => None,
            };
            if let Some(line) = line {
                lines += &format!("{place}:{line}\n");
                settings.retain(|key, _| key.rsplit_once(':').is_none_or(|it| it.0 != place));
            }
        }
        lines
    }

    /// For each of the `registries` in Cargo's config. The token for crates.io serves only to publish.
    pub fn of_cargo(&mut self, config: &mut toml::Value, credentials: &std::path::Path) {
        let Some(registries) = config.get_mut("registries").and_then(toml::Value::as_table_mut)
        else {
            return;
        };
        let text = self
            .scope
            .users_settings(credentials, &mut self.found)
            .and_then(|it| it.read_text().ok());
        let saved: Option<toml::Value> =
            text.and_then(|it| toml::from_str(it.trim_start_matches('\u{feff}')).ok());
        for (name, registry) in registries {
            let variable =
                format!("CARGO_REGISTRIES_{}_TOKEN", name.to_uppercase().replace('-', "_"));
            let mut lend = || {
                let in_files = saved
                    .as_ref()
                    .and_then(|it| it.get("registries")?.get(name)?.get("token"))
                    .or(registry.get("token"));
                let token = self
                    .scope
                    .host
                    .variable(&variable)
                    .and_then(|it| it.to_str())
                    .or(in_files.and_then(toml::Value::as_str))?;
                let url =
                    Url::parse(registry.get("index")?.as_str()?.strip_prefix("sparse+")?).ok()?;
                // It is the header's whole value, and some registries want a scheme in it.
                let (scheme, token) = token.split_at(token.find(' ').map_or(0, |it| it + 1));
                Some(format!("{scheme}{}", self.lend(&url, above_index(&url), None, token)?))
            };
            if let Some(stand_in) = lend() {
                self.found.set_variable(variable, stand_in, self.origin.clone());
                self.found.set_variable(
                    "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS",
                    "cargo:token",
                    self.origin.clone(),
                );
                registry.as_table_mut().map(|it| it.remove("token"));
            }
        }
    }
}

/// A registry keeps its packages beside its index. The rest of its host may be a whole forge.
fn above_index(url: &Url) -> &str {
    url.path().trim_end_matches('/').rsplit_once('/').map_or("", |it| it.0)
}
