//! The credentials that rules lend to the sandbox, and what programs inside need in order to use them.

mod github;
pub mod registries;
mod signing;
mod trust;

use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::{Context, Result, ensure};
use blackwall_policy::{HostPattern, Origin, Reason, Rule};

use super::{Layers, Scope};
use crate::credentials::{Brokered, Requests, Token, Use};
use crate::facts::{Findings, GrantKind};
use crate::git::Repository;

/// A shorter value could not be told from other text in a reply.
const LENGTHS: std::ops::RangeInclusive<usize> = 8..=8192;

/// Call it once all other variables have been found.
pub fn add(
    scope: &Scope,
    layers: Option<&Layers>,
    repository: Option<&Repository>,
    found: &mut Findings,
) -> Result<()> {
    asked_for(scope, found)?;
    github::lend(scope, found)?;
    signing::lend(scope, repository, found)?;
    for (_, rule) in found.variables.iter_mut().filter(|it| !it.1.origin.is_asked_for()) {
        rule.value = OsStringExt::from_vec(found.credentials.conceal(rule.value.as_bytes()));
    }
    for grant in &mut found.grants {
        if let GrantKind::Made(text) | GrantKind::Replacement(text) = &mut grant.kind {
            *text = found.credentials.conceal(text);
        }
    }
    if found.credentials.servers().next().is_some() && scope.policy.has_network() {
        let values = found.variables.iter().filter_map(|it| it.1.value.to_str().map(Token::new));
        found.credentials.admitted.extend(values);
        trust::add(scope, layers, found);
    }
    super::git_settings::pass_by_variables(found, Reason::Broker);
    Ok(())
}

fn asked_for(scope: &Scope, found: &mut Findings) -> Result<()> {
    let mut secrets: Vec<Brokered> = Vec::new();
    for Rule { value: rule, origin } in &scope.policy.secrets {
        let name = format!("${}", rule.name);
        let Some(value) = scope.host.variable(&rule.name) else {
            ensure!(
                !matches!(origin, Origin::Flag(_)),
                "--secret needs the variable {}, which is not set; export it first",
                rule.name
            );
            found
                .warnings
                .push(format!("{} is not set, so the secret in {origin} is left out", rule.name));
            continue;
        };
        ensure!(
            !scope.policy.is_for_mac() || !rule.host.is_this_machine(),
            "on a Mac, loopback is not reached through the proxy, so --secret cannot be used there; use --env"
        );
        if !secrets.iter().any(|it| it.name == name) {
            let value = checked(value.to_str())
                .with_context(|| format!("cannot keep {} outside", rule.name))?;
            let mut others = found.credentials.secrets.iter();
            let stand_in = match others.find(|it| is_registrys(it, Some(&value))) {
                Some(same) => same.stand_in.clone(),
                None => value.random_stand_in()?,
            };
            if scope.policy.variables.iter().any(|it| it.value.name == *rule.name) {
                found.notes.push(format!("{name} is lent, so --env does not pass its value in"));
            }
            found.set_variable(&rule.name, &stand_in, origin.clone());
            secrets.push(Brokered {
                name: name.clone(),
                value: Some(value),
                user: None,
                stand_in,
                uses: Vec::new(),
                is_agents: false,
                origin: origin.clone(),
            });
        }
        for secret in secrets.iter_mut().filter(|it| it.name == name) {
            secret.uses.push(Use {
                host: rule.host.clone(),
                port: rule.port,
                scope: Requests::Any,
            });
            // At this host, the rule takes the place of the limit to downloads.
            let others = found.credentials.secrets.iter_mut();
            for same in others.filter(|it| is_registrys(it, secret.value.as_ref())) {
                same.uses.retain(|it| !it.is_at(&rule.host, rule.port));
            }
            let url = format!("https://{}:{}", rule.host, rule.port);
            found.git_settings.extend(credential_helper(&url, &secret.stand_in));
        }
        found.hosts.push(Rule {
            value: HostPattern::exactly(rule.host.clone(), rule.port),
            origin: origin.clone(),
        });
    }
    found.credentials.secrets.retain(|it| !it.uses.is_empty());
    found.credentials.secrets.extend(secrets);
    Ok(())
}

/// Whether a package manager's settings hold this very token.
fn is_registrys(secret: &Brokered, value: Option<&Token>) -> bool {
    !secret.is_agents && secret.user.is_none() && secret.value.as_ref() == value
}

/// A value that is read from a file often ends in a newline.
fn checked(value: Option<&str>) -> Result<Token> {
    let value = value.map(str::trim).filter(|it| !it.contains(char::is_control));
    let value = value.context("its value cannot be sent in a header")?;
    ensure!(
        LENGTHS.contains(&value.len()),
        "a token must have from {} to {} characters; --env passes any other in",
        LENGTHS.start(),
        LENGTHS.end()
    );
    Ok(Token::new(value))
}

/// Git asks for it only when a server does. The empty value drops the repository's own helpers.
fn credential_helper(url: &str, stand_in: &str) -> [(String, String); 2] {
    let script = format!(
        "!f() {{ test $1 != get || printf 'username=x-access-token\\npassword=%s\\n' {stand_in}; }}; f"
    );
    [String::new(), script].map(|value| (format!("credential.{url}.helper"), value))
}
