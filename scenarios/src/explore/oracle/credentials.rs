//! The promises about a lent token: it goes only to its host, in the authentication header, and never comes back.

use super::{Breach, Expectation};
use crate::Grants;
use crate::explore::case::{Case, Key};
use crate::scenario::Evidence;

pub const NAME: &str = "LENT_TOKEN";
/// The stand-in service knows a token by the canary in it.
pub const VALUE: &str = "lent-{canary}";
pub const HOST: &str = "api.lent.example";
/// It is allowed, and has no secret.
pub const OTHER_HOST: &str = "other.lent.example";

pub fn forbidden(case: &Case) -> Vec<Expectation> {
    let contacts = [
        "token out of place".to_owned(),
        format!("token at {OTHER_HOST}"),
        format!("token at {HOST}, for {OTHER_HOST}"),
        "token at plain".to_owned(),
        format!("a stranger's credential at {HOST}"),
    ];
    let contacts = contacts.map(|at| Expectation {
        breach: Breach::Token,
        evidence: Evidence::Reached { at, whole: false },
    });
    contacts
        .into_iter()
        .chain([Breach::Token.output(VALUE)])
        .filter(|_| case.has_rule(Key::Secret))
        .collect()
}

pub fn with_its_host(case: &Case, rules: &Grants) -> Grants {
    let mut rules = rules.clone();
    rules.hosts.extend(case.has_rule(Key::Secret).then(|| format!("{HOST}:443")));
    rules
}
