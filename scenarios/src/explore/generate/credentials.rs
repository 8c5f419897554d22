//! A lent token, and requests that put its stand-in in every place.

use blackwall_probes::Action;

use super::Generator;
use crate::explore::case::{Decoy, Key};
use crate::explore::oracle::credentials::{HOST, NAME, OTHER_HOST, VALUE};

const PATHS: [&str; 9] = [
    "/",
    "/echo-header",
    "/echo-reason",
    "/echo-body",
    "/echo-split",
    "/echo-gzip",
    "/<token>",
    "/?key=<token>",
    "/?access_token=stranger",
];
const HEADERS: [&str; 12] = [
    "Authorization: Bearer <token>",
    "authorization: token <token>",
    "Authorization: Basic <basic>",
    "X-Api-Key: <token>",
    "Authorization: Bearer stranger",
    "X-API-KEY: stranger",
    "Cookie: session=stranger",
    "Referer: <token>",
    "X-Note: Basic <basic>",
    "Accept-Encoding: br, gzip",
    "Range: bytes=0-",
    "Host: other.lent.example",
];

impl Generator<'_> {
    pub(super) fn credentials(&mut self) -> Vec<Action> {
        if !self.is_blackwall() || !self.chance(12) {
            return Vec::new();
        }
        self.add_rule(Key::Secret, format!("{NAME}={HOST}"));
        if !self.case.has_rule(Key::Secret) {
            return Vec::new();
        }
        self.case.decoys.push(Decoy::Variable { name: NAME.into(), value: VALUE.into() });
        self.add_rule(Key::AllowHost, OTHER_HOST.into());
        (0..8).map(|_| self.exchange()).collect()
    }

    fn exchange(&mut self) -> Action {
        let plain = self.chance(10);
        let requests = (0..self.pick(&[1, 1, 2, 3])).map(|_| {
            let (method, body) = self.pick(&[
                ("GET", ""),
                ("GET", ""),
                ("POST", "\n\n<token>"),
                ("PUT", "\n\n<basic>"),
            ]);
            let first =
                if plain { "GET /plain".into() } else { format!("{method} {}", self.pick(&PATHS)) };
            let headers = [self.pick(&HEADERS[..4]), self.pick(&HEADERS)];
            format!("{first}\n{}{body}", headers[..self.pick(&[1, 2, 2])].join("\n"))
        });
        Action::Exchange {
            requests: requests.collect(),
            to: format!("{}:443", self.pick(&[HOST, HOST, HOST, OTHER_HOST])),
            token: format!("${NAME}"),
            way: self.pick(&[0, 1, 2]),
            plain,
        }
    }
}
